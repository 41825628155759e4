"""A replay says what the broker did, and nothing else."""

import itertools
import time
from xml.etree import ElementTree

import pika
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import labsupport
from labsupport import LabError, record
from labsupport.views import layout
from support import declare, fill


@pytest.fixture
def channel(lab):
    lab.reset(watch=True)
    return lab.connect().channel()


def bind(channel, queue, exchange, key="", **arguments):
    arguments = {f"x-{name.replace('_', '-')}": value for name, value in arguments.items()}
    channel.queue_declare(queue, durable=True, arguments=arguments)
    channel.queue_bind(queue, exchange, key)


def paths(lab, *only):
    return [line.replace("publisher -> ", "") for line in lab.replay(*only).text.splitlines()]


def packer(url, auto_ack, stuck_on=b"1"):
    def pack(channel, method, _properties, body):
        record("delivered", body)
        time.sleep(60 * (body == stuck_on))
        record("processed", body)
        if not auto_ack:
            channel.basic_ack(method.delivery_tag)

    with pika.Connection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=1)
        channel.basic_consume("q", pack, auto_ack=auto_ack)
        labsupport.run_until_stopped()


def test_changing_a_binding_changes_the_replay(lab):
    def replay_with(pattern):
        lab.reset(watch=True)
        with lab.connect("shop") as connection:
            channel = connection.channel()
            channel.exchange_declare("logs", "topic")
            bind(channel, "pager", "logs", pattern)
            channel.basic_publish("logs", "order.pay.error", "failure")
        return lab.replay()

    missed, paged = replay_with("*.error"), replay_with("#.error")
    assert missed.text == "failure: shop -> logs (no queue takes it, so it is dropped)"
    assert paged.text == "failure: shop -> logs -> pager (ready)"
    assert missed.steps[0].endswith("dropped.") and paged.steps[0].endswith("It goes to pager.")
    assert missed.png != paged.png and missed.svg != paged.svg


def test_each_message_follows_the_bindings_of_its_own_moment(lab, channel):
    channel.exchange_declare("shop")
    bind(channel, "north", "shop", "orange")
    channel.basic_publish("shop", "purple", "early")
    channel.queue_bind("north", "shop", "purple")
    channel.basic_publish("shop", "purple", "in time")
    channel.queue_unbind("north", "shop", "purple")
    channel.basic_publish("shop", "purple", "late")
    channel.queue_declare("north", passive=True)
    assert [line.endswith("dropped)") for line in paths(lab)] == [True, False, True]
    assert lab.replay().steps[1::2] == [
        'north is bound to shop with "purple".',
        'north is unbound from shop with "purple".',
    ]
    channel.queue_bind("north", "shop", "purple")
    channel.basic_publish("shop", "purple", "late")
    lab.wait_for("north", ready=2)
    with pytest.raises(LabError, match=r"exactly alike.*own body or message ID"):
        lab.replay()


def test_it_leaves_the_queues_as_they_were_and_gives_the_same_again(lab, channel):
    channel.queue_declare("mine", exclusive=True)
    declare(lab, "quorum", queue_type="quorum")
    for queue, body in itertools.product(("mine", "quorum"), "ABC"):
        channel.basic_publish("", queue, body)
    lab.wait_for("quorum", ready=3)
    first = lab.replay()
    assert lab.replay().steps == first.steps
    assert lab.drain("mine") == lab.drain("quorum") == ["A", "B", "C"]
    assert lab.replay().steps == first.steps and first.text.count("(ready)") == 6
    assert lab.replay().text.count("(taken)") == 6


@pytest.mark.parametrize(
    ("auto_ack", "fate", "caption"),
    [
        (False, "Ann (killed) -> q (ready)", 'What it had not acked goes back: "1".'),
        (True, "Ann (auto-acked, killed, lost)", "What it had not finished is lost: 1 and 2."),
    ],
)
def test_a_kill_shows_with_what_it_cost(lab, channel, auto_ack, fate, caption):
    declare(lab, "q")
    fill(lab, "q", 3)
    ann = lab.worker(packer, lab.url, auto_ack, name="Ann")
    lab.wait_for_events("delivered", 2)
    lab.wait_for("q", ready=0 if auto_ack else 1)
    ann.kill()
    lab.wait_for("q", consumers=0, unacked=0)
    replay = lab.replay()
    assert replay.text.splitlines()[1].endswith(fate)
    assert replay.steps[-1] == f"Ann is killed. {caption}"


@pytest.mark.parametrize("again", ["started", "replaced"])
def test_a_kill_at_the_first_message_is_not_undone_by_the_next_run(lab, channel, again):
    def send(body):
        channel.basic_publish("", "q", body)
        record("accepted", body)

    declare(lab, "q")
    send("1")
    send("2")
    ann = lab.worker(packer, lab.url, True, name="Ann")
    lab.wait_for_events("delivered")
    lab.wait_until(lambda: "2: publisher -> (default) -> q -> Ann" in lab.replay().text)
    ann.kill()
    lab.wait_for("q", consumers=0)
    if again == "started":
        ann.start()
    else:
        lab.worker(packer, lab.url, True, name="Ann")
    send("2")
    lab.wait_for_events("processed")
    assert [line.partition("Ann ")[2] for line in paths(lab)] == [
        "(auto-acked, killed, lost)",
        "(auto-acked, killed, lost)",
        "(auto-acked, finished)",
    ]


def test_what_is_cut_off_keeps_its_place_in_the_order(lab, channel):
    declare(lab, "q")
    link = lab.link(rtt_ms=100)
    link.cut_at("Basic.Publish", nth=2)
    with lab.expect_disconnect():
        cut = lab.connect("Ann", via=link).channel()
        for body in "AB":
            cut.basic_publish("", "q", body)
    assert [step.split('"')[1] for step in lab.replay().steps[:2]] == ["A", "B"]


def test_a_delivery_on_a_stalled_link_is_not_lost_yet(lab, channel):
    declare(lab, "q")
    link = lab.link()
    lab.connect("Ann", via=link).channel().basic_consume("q", print, auto_ack=True)
    link.stall()
    channel.basic_publish("", "q", "A")
    lab.wait_until(lambda: link.frames("Basic.Deliver"))
    assert paths(lab) == ["A: (default) -> q -> Ann (auto-acked)"]
    assert "it has not arrived" in lab.replay().steps[-1]
    with lab.expect_disconnect():
        link.cut()
    assert paths(lab) == ["A: (default) -> q -> Ann (lost)"]


def test_an_ack_that_is_cut_off_is_no_ack(lab, channel):
    declare(lab, "q")
    fill(lab, "q", 1)
    link = lab.link()
    link.cut_at("Basic.Ack")
    with lab.expect_disconnect():
        cut = lab.connect("Ann", via=link).channel()
        cut.basic_ack(cut.basic_get("q")[0].delivery_tag)
    lab.wait_for("q", ready=1)
    assert paths(lab) == ["0: (default) -> q -> Ann (cut off) -> q (ready)"]
    assert lab.replay().steps[-1].startswith("The link of Ann is cut.")


def test_what_a_closing_channel_ignored_is_not_shown_as_done(lab, channel):
    declare(lab, "q")
    fill(lab, "q", 1)
    link = lab.link()
    doomed = lab.connect("Ann", via=link).channel()
    tag = doomed.basic_get("q")[0].delivery_tag
    link.stall()
    with lab.expect_close(404):
        doomed.basic_publish("", "nowhere", "before")
        doomed.basic_publish("missing", "", "stray")
        doomed.basic_ack(tag)
        doomed.basic_publish("", "q", "after")
        lab.wait_until(lambda: len(link.frames("Basic.Publish")) == 3)
        link.resume()
    lab.wait_for("q", ready=1)
    closed = "(no queue has it, and the broker closes the channel with 404)"
    assert paths(lab) == [
        "0: (default) -> q -> Ann (never acked) -> q (ready)",
        "before: Ann -> (default) (no queue takes it, so it is dropped)",
        f"stray: Ann -> missing {closed}",
        f"after: Ann -> (default) {closed}",
    ]


def test_a_queue_that_discards_in_silence_is_not_taken_for_a_missing_binding(lab, channel):
    channel.exchange_declare("shop")
    bind(channel, "short", "shop", "a", max_length=1)
    for key, body in ("a", "old"), ("a", "new"), ("b", "stray"):
        channel.basic_publish("shop", key, body)
    channel.queue_declare("short", passive=True)
    assert paths(lab) == [
        "old: shop -> short (gone, as the queue is over its limit)",
        "new: shop -> short (ready)",
        "stray: shop (no queue takes it, so it is dropped)",
    ]
    assert lab.replay().steps[2].startswith('The queue short lets go of "old"')
    before = paths(lab)
    channel.queue_unbind("short", "shop", "a")
    channel.queue_bind("short", "shop", "b")
    assert paths(lab) == before


def test_a_message_at_its_delivery_limit_survives_being_looked_for(lab, channel):
    declare(lab, "q", queue_type="quorum", delivery_limit=1)
    fill(lab, "q", 1)
    channel.basic_reject(channel.basic_get("q")[0].delivery_tag, requeue=True)
    lab.wait_for("q", ready=1)
    for _ in range(2):
        assert paths(lab) == ["0: (default) -> q -> consumer (requeued) -> q (ready)"]
    assert lab.drain("q") == ["0"]


def test_a_short_expiry_waits_behind_a_long_one(lab, channel):
    declare(lab, "orders")
    declare(lab, "wait", dead_letter_exchange="", dead_letter_routing_key="orders")
    for delay in ("300", "10"):
        channel.basic_publish("", "wait", f"{delay} ms", pika.BasicProperties(expiration=delay))
    lab.wait_for("orders", ready=2)
    assert [step.split('"')[1] for step in lab.replay().steps[2:]] == ["300 ms", "10 ms"]


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_a_look_does_not_bring_an_expired_message_to_the_head(lab, channel, kind):
    declare(lab, "wait", queue_type=kind)
    for delay in ("600000", "1"):
        channel.basic_publish("", "wait", delay, pika.BasicProperties(expiration=delay))
    lab.wait_for("wait", ready=2)
    assert paths(lab) == [f"{delay}: (default) -> wait (ready)" for delay in (600000, 1)]
    assert lab.counts("wait").ready == 2


def test_a_look_does_not_expire_a_message_that_an_urgent_one_has_overtaken(lab, channel):
    declare(lab, "q", max_priority=9)
    for priority in (0, 9):
        channel.basic_publish("", "q", str(priority), pika.BasicProperties(priority=priority))
    lab.wait_for("q", ready=2)
    lab.set_policy("ttl", "q", {"message-ttl": 600_000})
    assert paths(lab) == [f"{priority}: (default) -> q (ready)" for priority in (0, 9)]
    assert not any(message.method.redelivered for message in lab.take("q"))


def test_a_look_does_not_put_a_quorum_queues_messages_ahead_of_an_urgent_one(lab, channel):
    declare(lab, "q", queue_type="quorum")
    channel.basic_publish("", "q", "routine", pika.BasicProperties(priority=1))
    assert paths(lab) == ["routine: (default) -> q (ready)"]
    channel.basic_publish("", "q", "urgent", pika.BasicProperties(priority=8))
    lab.wait_for("q", ready=2)
    assert lab.drain("q") == ["urgent", "routine"]


def test_a_full_priority_queue_is_not_shown_to_drop_its_oldest_first(lab, channel):
    declare(lab, "q", max_priority=9, max_length=2)
    for number, priority in enumerate((0, 0, 9, 0)):  # "2" goes at once, and "0" makes way for "3".
        channel.basic_publish("", "q", str(number), pika.BasicProperties(priority=priority))
    steps = lab.replay().steps
    assert [step.split('"')[1] for step in steps[:4]] == ["0", "1", "2", "3"]
    assert all("publishes" in step for step in steps[:4])
    assert lab.drain("q") == ["1", "3"]


@pytest.mark.parametrize("how", ["purge", "limit", "expiry"])
def test_it_does_not_guess_which_twin_a_queue_let_go_of(lab, channel, how):
    declare(lab, "morgue")
    arguments = {"dead_letter_exchange": "", "dead_letter_routing_key": "morgue"}
    declare(lab, "q", **arguments, **{"max_length": 1} if how == "limit" else {})
    first = pika.BasicProperties(expiration="1" if how == "expiry" else None)
    channel.basic_publish("", "q", "hello", first)
    if how == "purge":
        channel.queue_purge("q")
    elif how == "expiry":
        lab.wait_for("morgue", ready=1)
    channel.basic_publish("", "q", "hello")
    channel.basic_get("q")
    with pytest.raises(LabError, match=r"exactly alike.*which the queue 'q' let go of"):
        lab.replay()
    channel.basic_publish("", "morgue", "other")
    assert paths(lab, "other") == ["other: (default) -> morgue (ready)"]


def test_a_dead_letter_that_a_quorum_queue_keeps_is_not_called_gone(lab, channel):
    safe = {"overflow": "reject-publish", "dead_letter_strategy": "at-least-once"}
    declare(lab, "q", queue_type="quorum", dead_letter_exchange="missing", **safe)
    fill(lab, "q", 1)
    channel.basic_reject(channel.basic_get("q")[0].delivery_tag, requeue=False)
    lab.wait_for("q", unacked=0)
    assert "(rejected; perhaps the queue keeps it" in lab.replay().text


def test_an_exclusive_queue_takes_messages_only_while_its_connection_lasts(lab, channel):
    channel.exchange_declare("shop", "fanout")
    with lab.connect("screen") as screen:
        own = screen.channel()
        own.queue_declare("wall", exclusive=True)
        own.queue_bind("wall", "shop")
        channel.basic_publish("shop", "", "seen")
        lab.wait_for("wall", ready=1)
    lab.wait_until(lambda: "wall" not in lab.topology().text)
    channel.basic_publish("", "wall", "late")
    channel.exchange_declare("shop", passive=True)
    assert paths(lab) == [
        "seen: shop -> wall (gone, as the queue is deleted)",
        "late: (default) (no queue takes it, so it is dropped)",
    ]
    assert "closes a channel" not in str(lab.replay().steps)


def test_a_dead_letter_that_may_have_been_is_not_denied(lab, channel):
    declare(lab, "morgue")
    declare(lab, "q", message_ttl=1, dead_letter_exchange="", dead_letter_routing_key="morgue")
    fill(lab, "q", 1)
    lab.wait_for("morgue", ready=1)
    channel.queue_purge("morgue")
    assert "its time ran out; perhaps morgue had a dead letter" in lab.replay().text


def test_of_two_ways_to_one_queue_each_message_takes_its_own(lab, channel):
    channel.exchange_declare("in", "topic")
    for region in ("eu", "us"):
        channel.exchange_declare(region, "fanout")
        channel.exchange_bind(region, "in", f"{region}.#")
        bind(channel, "paid", region)
        channel.basic_publish("in", f"{region}.paid", region)
    lab.wait_for("paid", ready=2)
    assert paths(lab) == ["eu: in -> eu -> paid (ready)", "us: in -> us -> paid (ready)"]


def test_a_dead_letter_loop_is_unrolled_and_a_fanout_copies_it(lab, channel):
    channel.exchange_declare("dead", "fanout")
    declare(lab, "work", dead_letter_exchange="dead")
    bind(channel, "log", "dead")
    bind(channel, "wait", "dead", message_ttl=1, dead_letter_exchange="")
    channel.basic_publish("", "work", "m")
    for _ in range(2):
        lab.wait_for("work", ready=1)
        channel.basic_reject(channel.basic_get("work")[0].delivery_tag, requeue=False)
    lab.wait_until(lambda: lab.counts("work").ready == 1 and lab.counts("log").ready == 2)
    dies, returns = (
        " -> consumer (rejected) -> work (dead-lettered: rejected) -> dead",
        " -> wait (dead-lettered: expired) -> (default) -> work",
    )
    assert {*paths(lab)} == {
        f"m: (default) -> work{dies} -> log (ready)",
        f"m: (default) -> work{dies}{returns}{dies} -> log (ready)",
        f"m: (default) -> work{dies}{returns}{dies}{returns} (ready)",
    }


ACTIONS = st.lists(
    st.sampled_from(["x", "y", "get", "ack", "requeue", "reject", "close"]), max_size=20
)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(ACTIONS)
def test_the_books_balance_whatever_is_done_to_messages_that_are_alike(lab, actions):
    lab.reset(watch=True)
    declare(lab, "morgue")
    declare(lab, "q", dead_letter_exchange="", dead_letter_routing_key="morgue")
    connection = lab.connect()
    channel, held, acked = connection.channel(), [], []
    for action in ["x", "x", "get", *actions]:
        if action in "xy":
            channel.basic_publish("", "q", action)
        elif action == "get" and (message := channel.basic_get("q"))[0]:
            held.append(message)
        elif action == "close":
            channel.close()
            channel, held = connection.channel(), []
        elif held and action == "ack":
            acked.append(held[0][2].decode())
            channel.basic_ack(held.pop(0)[0].delivery_tag)
        elif held and action != "get":
            channel.basic_reject(held.pop()[0].delivery_tag, requeue=action == "requeue")
    channel.queue_declare("q", passive=True)
    lab.wait_for("q", unacked=len(held))
    lines = paths(lab)
    ends = {
        "(acked)": acked,
        "(unacked)": [message[2].decode() for message in held],
        "q (ready)": lab.drain("q"),
        "morgue (ready)": lab.drain("morgue"),
    }
    for end, bodies in ends.items():
        assert sorted(line[0] for line in lines if line.endswith(end)) == sorted(bodies), lines
    assert len(lines) == sum(map(len, ends.values()))


def test_too_many_are_refused_and_a_part_is_shown(lab, channel):
    declare(lab, "q")
    fill(lab, "q", 31)
    with pytest.raises(LabError, match=r"31 messages.*limit is 30.*lab\.replay\("):
        lab.replay()
    assert paths(lab, 7, b"30") == ["7: (default) -> q (ready)", "30: (default) -> q (ready)"]
    with pytest.raises(LabError, match="No message has '31'"):
        lab.replay("31")


def test_a_body_that_is_not_text_can_be_picked_out(lab, channel):
    declare(lab, "q")
    for body in b"\xff", b"\xfe":
        channel.basic_publish("", "q", body)
    assert paths(lab, b"\xff") == [r"\xff: (default) -> q (ready)"]


def test_a_direct_reply_passes_no_queue(lab):
    def serve(channel, method, properties, _body):
        channel.basic_publish("", properties.reply_to, "in stock")
        channel.basic_ack(method.delivery_tag)

    lab.reset(watch=True)
    declare(lab, "stock")
    lab.connect("server").channel().basic_consume("stock", serve)
    client, replies, direct = lab.connect("till").channel(), [], "amq.rabbitmq.reply-to"
    client.basic_consume(direct, lambda *reply: replies.append(reply), auto_ack=True)
    client.basic_publish("", "stock", "teapot?", pika.BasicProperties(reply_to=direct))
    lab.wait_until(lambda: replies)
    assert paths(lab) == [
        "teapot?: till -> (default) -> stock -> server (acked)",
        "in stock: server -> (default) -> till (auto-acked)",
    ]


def test_what_it_cannot_know_is_refused(lab):
    with pytest.raises(LabError, match=r"lab\.reset\(watch=True\)"):
        lab.replay()
    unwatched = lab.url
    lab.reset(watch=True)
    with pytest.raises(LabError, match="Nothing was published"):
        lab.replay()
    declare(lab, "q")
    with labsupport.ConfirmedPublisher(unwatched) as publisher:
        publisher.publish("", "q", "smuggled")
    with pytest.raises(LabError, match=r"did not see published.*new lab\.url"):
        lab.replay()
    declare(lab, "log", queue_type="stream")
    with pytest.raises(LabError, match="cannot follow a stream"):
        lab.replay()


def test_a_learners_text_stays_text(lab, channel, tmp_path):
    name = '"><script>alert(1)</script>&'
    declare(lab, name)
    channel.basic_publish("", name, b"\xff\x00</text>" + name.encode())
    lab.wait_for(name, ready=1)
    replay = lab.replay()
    replay.save(tmp_path / "moving.svg")
    drawing = ElementTree.parse(tmp_path / "moving.svg")
    assert not [each for each in drawing.iter() if each.tag.endswith("script")]
    assert name in "".join(drawing.getroot().itertext())
    assert replay._repr_html_().count("<script>") == 1


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.floats(0.5, 2), st.floats(0.4, 1)), min_size=2, max_size=12),
    st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11), st.floats(0, 1.2)), max_size=14),
)
def test_in_any_layout_no_box_lies_on_another_or_under_a_line(sizes, ends):
    pairs = [(a % len(sizes), b % len(sizes), width) for a, b, width in ends]
    lines = [layout.Line(a, b, (width, 0.14), words=width) for a, b, width in pairs if a != b]
    found = layout.arrange(dict(enumerate(sizes)), lines, 6.25, clients=[0])
    if not found:
        assert len(lines) > 4
        return
    assert found.size[0] <= 6.25

    def is_on(box, point, size=(0, 0)):
        centre = found.centres[box]
        return all(abs(centre[n] - point[n]) < (sizes[box][n] + size[n]) / 2 - 1e-6 for n in (0, 1))

    for one, other in itertools.combinations(range(len(sizes)), 2):
        assert not is_on(one, found.centres[other], sizes[other])
    for line, route, spot in zip(lines, found.routes, found.labels, strict=True):
        assert is_on(line.source, route[0], (0.01, 0.01)) and is_on(
            line.target, route[-1], (0.01, 0.01)
        )
        for box in range(len(sizes)):
            assert not is_on(box, spot, line.label) and not any(is_on(box, p) for p in route)
