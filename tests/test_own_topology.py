"""lab.load, lab.route and lab.risks, and pictures of a large system."""

import json
import random

import pika
import pytest
from hypothesis import given
from hypothesis import strategies as st

import labsupport
from benchmarks.topology import system
from labsupport import ConfirmedPublisher, LabError
from labsupport.broker.discovery import find_broker
from labsupport.sandbox import definitions
from labsupport.tools.classroom import Classroom
from support import ROOT

SAMPLE = ROOT / "notebooks" / "samples" / "definitions.json"


def queue(name, kind="classic", **arguments):
    named = {"x-" + key.replace("_", "-"): value for key, value in arguments.items()}
    return {"name": name, "arguments": {"x-queue-type": kind, **named}}


def exchange(name, kind="direct", alternate=None, **fields):
    return {"name": name, "type": kind, "arguments": {"alternate-exchange": alternate}, **fields}


def binding(source, destination, key="", to="queue", arguments=None):
    ends = {"source": source, "destination": destination, "destination_type": to}
    return ends | {"routing_key": key, "arguments": arguments}


def policy(name, pattern, definition, priority=0):
    return {"name": name, "pattern": pattern, "definition": definition, "priority": priority}


def load(lab, vhost=None, **sections):
    path = lab.folder / "definitions.json"
    path.write_text(json.dumps(sections))
    return lab.load(path, vhost)


def everything(lab):
    """Scratch queues and exchanges too."""
    api, vhost = lab.broker.api, lab.address.vhost
    kinds = ("queues", "exchanges", "policies")
    return [{each["name"] for each in api.get(kind, vhost)} for kind in kinds], len(
        api.get("bindings", vhost)
    )


def found(lab):
    return {(risk.where, risk.kind, bool(risk.shown)) for risk in lab.risks()}


def reason_for(loaded, name):
    return " ".join(why for why, names in loaded.notes.items() if name in names)


def test_the_sample_loads_twice_and_shows_its_four_risks(lab):
    users = lab.broker.api.get("users")
    first = repr(lab.load(SAMPLE))
    assert "7 queues, 4 exchanges, 9 bindings, 2 policies" in first and "shovel (1)" in first
    assert "example" not in first
    before = everything(lab)
    assert repr(lab.load(SAMPLE)) == first
    assert lab.route("orders", "order.placed") == ["audit", "emails", "payments"]
    assert lab.route("orders", "refund") == ["strays"]
    assert lab.route("orders", "refund.asked") == []
    assert found(lab) == {
        ("refunds", "unbound exchange", True),
        ("shipping", "dead end", True),
        ("emails", "drops the head", True),
        ("invoices", "delivery limit", True),
    }
    assert everything(lab) == before and lab.broker.api.get("users") == users
    assert lab.counts("audit").ready == 0


def test_an_old_export_is_adapted_and_says_how(lab):
    loaded = load(
        lab,
        queues=[
            {"name": "transient", "durable": False, "arguments": []},
            {"name": "amq.gen-1"},
            queue("rabbitlab.lock"),
            queue("lazy", "quorum", queue_mode="lazy", max_priority=5, max_length=7),
            queue("mirrored", message_ttl=1000),
        ],
        exchanges=[
            {"name": "later", "type": "x-delayed-message"}
            | {"arguments": {"x-delayed-type": "topic"}},
            exchange("hashed", "x-consistent-hash"),
            exchange("amq.topic", "topic"),
        ],
        bindings=[
            binding("later", "lazy", "a.*"),
            binding("amq.topic", "transient", "#"),
            binding("later", "amq.gen-1"),
        ],
        policies=[
            policy("ha", ".*", {"ha-mode": "all", "ha-sync-mode": "automatic"}, 9),
            policy("far", "^hashed$", {"federation-upstream-set": "all"}),
            policy("general", ".*", {"max-length": 3}),
            policy("wrong", "(", {"max-length": 3}),
        ],
    )
    assert loaded.names["queues"] == ["lazy", "mirrored", "transient"]
    for name, why in {
        "transient": "Made durable",
        "amq.gen-1": "only the broker",
        "rabbitlab.lock": "cannot use the name",
        "lazy": "x-max-priority",
        "later": "plain topic",
        "hashed": "plain fanout",
        "later -> amq.gen-1": "does not exist",
        "ha-mode in ha": "no mirrored",
        "federation-upstream-set in far": "another host",
        "wrong": "the broker says",
    }.items():
        assert why in reason_for(loaded, name)
    queues = {each["name"]: each for each in lab.broker.api.get("queues", lab.address.vhost)}
    assert queues["lazy"]["arguments"] == {"x-queue-type": "quorum", "x-max-length": 7}
    # The emptied policy still keeps the general one off classic queues, and off those alone.
    assert (queues["mirrored"]["policy"], queues["lazy"]["policy"]) == ("ha", "general")
    assert lab.route("later", "a.b") == ["lazy"]
    assert lab.route("amq.topic", "a.b") == ["transient"]
    assert "other settings" in reason_for(load(lab, queues=[queue("mirrored")]), "mirrored")


def test_one_vhost_is_chosen_and_its_default_queue_type_holds(lab):
    export = {
        "vhosts": [{"name": "a"}, {"name": "b", "metadata": {"default_queue_type": "quorum"}}],
        "queues": [{"name": f"in-{vhost}", "vhost": vhost} for vhost in "ab"],
    }
    for vhost in None, "c":
        with pytest.raises(LabError, match=r"\['a', 'b'\]"):
            load(lab, vhost, **export)
    assert load(lab, "b", **export).names["queues"] == ["in-b"]
    with lab.connect() as connection:
        connection.channel().queue_declare("in-b", durable=True)
    assert found(lab) == {("in-b", "delivery limit", True)}
    lab.reset()
    assert lab.broker.api.get("vhosts", lab.address.vhost)["default_queue_type"] == "classic"


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "not valid JSON"),
        (SAMPLE.read_bytes()[:-30], "not valid JSON.*line"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"name": "a package"}', "no list of queues"),
        (b'{"queues": [{"name": "a"}, {"durable": true}]}', "entry 2 of its queues, 'name'"),
        (b'{"queues": [{"name": "a"}], "bindings": {"a": 1}}', "list of objects"),
        (json.dumps(system(2002, "classic")).encode(), "2,000 queues"),
        (SAMPLE.read_bytes() + b" " * definitions.MAX_BYTES, "20 MiB"),
    ],
    ids=range(8),
)
def test_a_broken_or_huge_file_changes_nothing(lab, content, complaint):
    before, path = everything(lab), lab.folder / "export.json"
    with pytest.raises(LabError, match="Check the path"):
        lab.load(path)
    path.write_bytes(content)
    with pytest.raises(LabError, match=complaint):
        lab.load(path)
    assert everything(lab) == before


@given(
    st.lists(st.text(max_size=20), max_size=5),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_names_read_the_same_however_the_file_was_saved(names, encoding, line_end):
    text = json.dumps({"queues": [{"name": name} for name in names]}, indent=1, ensure_ascii=False)
    parsed = definitions.parse(text.replace("\n", line_end).encode(encoding))
    assert [each["name"] for each in parsed.entries["queues"]] == names


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)


@given(st.data(), JSON)
def test_a_damaged_export_is_refused_or_read_into_the_right_types(data, junk):
    export = json.loads(SAMPLE.read_text())
    section = data.draw(st.sampled_from(["vhosts", "parameters", *definitions.FIELDS]))
    place = data.draw(st.sampled_from([export, *export[section]]))
    place[data.draw(st.sampled_from(sorted(place)))] = junk
    try:
        parsed = definitions.parse(json.dumps(export).encode())
    except LabError:
        return
    for kind, fields in definitions.FIELDS.items():
        for entry in parsed.entries[kind]:
            for name, default in fields.items():
                assert isinstance(entry[name], str if default is str else type(default))


@pytest.mark.parametrize("seed", range(3))
def test_a_route_is_where_a_message_really_goes(lab, seed):
    pick = random.Random(seed).choice
    kinds = {
        f"x{n}": kind for n, kind in enumerate(["direct", "topic", "headers", "fanout", "topic"])
    }
    exchanges, queues = list(kinds), [f"q{n}" for n in range(6)]
    keys = ["", "a", "a.b", "b.a", "a.*", "#", "*.b", "#.b"]
    matches = [{"x-match": pick(["all", "any"]), "size": n, "hot": True} for n in (1, 2)]
    ends = [(name, "queue") for name in queues] + [(name, "exchange") for name in exchanges]
    load(
        lab,
        queues=[queue(name) for name in queues],
        exchanges=[exchange(x, kinds[x], pick([None, "gone", *exchanges])) for x in exchanges],
        policies=[policy("spill", ".*", {"alternate-exchange": pick(exchanges)})],
        bindings=[
            binding(pick(exchanges), name, pick(keys), to, pick(matches))
            for name, to in (pick(ends) for _ in range(16))
        ],
    )
    answers = set()
    with lab.connect() as connection:
        channel = connection.channel()
        channel.confirm_delivery(lambda frame: confirms.append(frame))
        for _ in range(15):
            source, key = pick(["", *exchanges]), pick([*keys, "q1"])
            headers = pick([None, {"size": 1}, {"size": 2, "hot": True}, {"CC": ["a", "q2"]}])
            routed, confirms = lab.route(source, key, headers), []
            channel.basic_publish(source, key, "real", pika.BasicProperties(headers=headers))
            lab.wait_until(confirms.copy)
            assert routed == [q for q in queues if channel.queue_purge(q).method.message_count]
            answers.add(tuple(routed))
    assert len(answers) > 3


def test_route_and_risks_leave_the_queues_alone(lab):
    queues = [
        queue("full", max_length=1),
        queue("refusing", max_length=1, overflow="reject-publish"),
        queue("quorum", "quorum"),
        queue("stream", "stream"),
        queue("instant", message_ttl=0),
        queue("watched"),
    ]
    names = sorted(each["name"] for each in queues)
    load(
        lab,
        queues=[*queues, queue("spilled")],
        exchanges=[exchange("all", "fanout"), exchange("spill", "fanout")],
        bindings=[binding("all", name) for name in names] + [binding("spill", "spilled")],
        # This one would take in the scratch queues and exchanges too.
        policies=[
            policy("wide", "^r.*\\.", {"message-ttl": 0, "dead-letter-exchange": "spill"}),
            policy("exchanges", ".*", {"alternate-exchange": "spill"}, 1)
            | {"apply-to": "exchanges"},
        ],
    )
    seen = []
    channel = lab.connect().channel()
    channel.basic_consume("watched", lambda *message: seen.append(message[-1]), auto_ack=True)
    with ConfirmedPublisher(lab.url) as publisher:
        publisher.publish("all", "", "mine")
    assert lab.route("all", "") == names
    assert lab.route("", "instant") == ["instant"] and lab.route("", "absent") == []
    assert ("full", "drops the head") in {each[:2] for each in found(lab)}
    for name in "full", "refusing", "quorum", "stream":
        assert [(m.body, m.method.redelivered) for m in lab.take(name)] == [(b"mine", False)]
    assert seen == [b"mine"] and lab.drain("spilled") == []


def test_route_names_what_is_wrong(lab):
    load(lab, exchanges=[exchange("orders"), exchange("inner", internal=True)])
    before = everything(lab)
    for arguments, complaint in [
        (("order", "a"), "no exchange named 'order'. Try orders"),
        (("inner", "a"), "internal"),
        (("orders", 7), "routing key is a text"),
        (("orders", "a" * 256), "routing key is a text"),
        (("orders", "a", {"when": object()}), "headers are a dictionary"),
        (("orders", "a", {"CC": "not a list"}), "406"),
    ]:
        with pytest.raises(LabError, match=complaint):
            lab.route(*arguments)
    assert everything(lab) == before


def test_each_risk_is_found_and_its_sound_neighbour_is_not(lab):
    dlx = {"dead_letter_exchange": "failed"}
    held = {"dead_letter_strategy": "at-least-once", "overflow": "reject-publish"}
    load(
        lab,
        queues=[
            queue("parked"),
            queue("sound", "quorum", max_length=5, message_ttl=9, **dlx),
            queue("refuses", max_length=5, overflow="reject-publish"),
            queue("unlimited", "quorum", delivery_limit=-1),
            queue("trimmed", "stream", max_age="1D"),
            queue("wrong-key", dead_letter_routing_key="slip", **dlx),
            queue("no-dlx", dead_letter_exchange="gone"),
            queue("wild", **dlx),
            queue("by-header", dead_letter_exchange="sorter"),
            queue("loop", message_ttl=9, dead_letter_exchange=""),
            queue("held", "quorum", **held, **dlx),
            queue("bytes", max_length_bytes=99),
            queue(
                "overruled", "quorum", max_length=5, overflow="reject-publish", delivery_limit=-1
            ),
            queue("unsupported", "quorum", max_length=5, overflow="reject-publish-dlx"),
            queue("timed", "quorum", delivery_limit=3),
            queue("fleeting", expires=600_000),
            queue("endless", "stream"),
        ],
        exchanges=[
            exchange("in", "topic", alternate="gone"),
            exchange("failed"),
            exchange("sorter", "headers"),
            exchange("caught", alternate="failed"),
            exchange("bare"),
        ],
        bindings=[
            binding("in", "sound", "a"),
            binding("in", "wild", "*"),
            binding("failed", "parked", "a"),
            binding("sorter", "parked", arguments={"kind": "order"}),
        ],
        policies=[
            policy("ttl", "^timed$", {"message-ttl": 60_000}),
            policy("drop", "^overruled$", {"overflow": "drop-head"}),
        ],
    )
    assert found(lab) == {
        ("wrong-key", "dead end", True),
        ("no-dlx", "dead end", False),
        ("wild", "possible dead end", False),
        ("by-header", "possible dead end", False),
        ("loop", "dead-letter loop", False),
        ("held", "held dead letters", True),
        ("bytes", "drops the head", True),
        ("overruled", "drops the head", True),
        ("unsupported", "drops the head", True),
        ("unsupported", "delivery limit", True),
        ("timed", "delivery limit", True),
        ("timed", "expires messages", True),
        ("fleeting", "deletes itself", False),
        ("endless", "endless stream", False),
        ("in", "lost alternate", False),
        ("bare", "unbound exchange", True),
    }
    # The real queues do as was said, where that rests on a rule of precedence.
    with ConfirmedPublisher(lab.url) as publisher:
        for number in range(7):
            publisher.publish("", "overruled", str(number))
    assert lab.drain("overruled") == list("23456")


@pytest.mark.slow
def test_a_large_system_stays_readable(lab):
    load(lab, **system(400, "classic"))
    with pytest.raises(LabError, match=r"too many to draw.*around=.*'hub'"):
        lab.topology()
    assert "192 more queues: work.008 … work.199" in lab.topology(around="hub").text
    assert lab.topology(around="work.12*").text.count("queue work.12") == 10
    assert len(lab.route("hub", "everyone")) == 200
    assert lab.route("hub", "order.77.paid") == ["work.077"]
    risks = lab.risks()
    assert len(risks) == 220 and len(repr(risks).splitlines()) < 40


def test_in_a_seat_all_but_policies_works(elsewhere, monkeypatch):
    room = Classroom(find_broker())
    monkeypatch.setenv("RABBITLAB_URL", room.create(1)[0].url)
    try:
        with labsupport.open_lab("seated") as lab:
            with pytest.raises(LabError, match="may hold 100 queues"):
                load(lab, **system(200, "classic"))
            assert "seat sets no policy" in reason_for(lab.load(SAMPLE), "cap-emails")
            assert lab.route("orders", "order.paid") == ["audit", "emails", "invoices", "shipping"]
            assert ("invoices", "delivery limit", True) in found(lab)
            typed = load(lab, metadata={"default_queue_type": "quorum"}, queues=[{"name": "q"}])
            assert "file's queues alone" in reason_for(typed, "quorum")
    finally:
        room.remove()
