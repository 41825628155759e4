import io
import re

import pandas as pd
import pytest

from labsupport import LabError, RetryQueues, repeat, summary, views
from labsupport.link.frames import Frame
from support import declare, fill


def test_the_topology_says_what_the_broker_holds(lab):
    with lab.connect() as connection:
        channel = connection.channel()
        channel.exchange_declare("shop", "topic", arguments={"alternate-exchange": "gone"})
        channel.queue_declare("$x_$", durable=True, arguments={"x-dead-letter-exchange": "shop"})
        channel.queue_bind("$x_$", "shop", "b.#")
        channel.queue_bind("$x_$", "shop", "a.*")
    picture = lab.topology()
    assert picture.png.startswith(b"\x89PNG")
    assert picture.text.splitlines() == [
        "exchange gone: does not exist",
        "exchange shop: topic exchange",
        "queue $x_$: 0 ready",
        "$x_$ -> shop: dead letters",
        "shop -> $x_$: a.*, b.#",
        "shop -> gone: unroutable",
    ]


def test_an_empty_vhost_and_a_retry_loop_can_be_drawn(lab):
    assert lab.topology().text == "The vhost is empty."
    with lab.connect() as connection:
        RetryQueues("orders", [1]).declare(connection.channel())
    declare(lab, "self", dead_letter_exchange="", dead_letter_routing_key="self")
    assert "orders.wait-1000ms -> orders: dead letters" in lab.topology().text


def test_too_much_to_draw_is_refused_with_the_limit(lab):
    with lab.connect() as connection:
        channel = connection.channel()
        for number in range(61):
            channel.queue_declare(str(number), durable=True)
    with pytest.raises(LabError, match="limit is 60"):
        lab.topology()
    with pytest.raises(LabError, match=r"100,000 frames.*limit is 80"):
        views.sequence([Frame("a", "client", 1, "Basic.Publish", None, 0, 0)] * 100_000)
    with pytest.raises(LabError, match="no events"):
        views.timeline([])


def test_a_queue_shows_the_ttl_and_the_limits_that_are_in_force(lab):
    declare(lab, "q", message_ttl=5000, max_length=10)
    lab.set_policy("short", "^q$", {"max-length": 3})
    lab.wait_until(lambda: "queue q: 0 ready, TTL 5,000 ms, limit 3" in lab.topology().text)


def test_the_matrix_counts_copies():
    picture = views.delivery_matrix(["a", "b"], {"one": ["a", "a"], "two": [b"a"]})
    assert picture.text == "a: one=2 copies, two=1 copy\nb: nowhere"


def test_the_playground_redraws_and_shows_errors():
    def draw(key):
        return views.matrix({key: {"n": 1 / len(key)}})

    box, result = views.playground(draw, key="a").widget.children
    box.value = '"><b'
    assert result.value.endswith('alt="&quot;&gt;&lt;b: n=0.25">')
    box.value = ""
    assert result.value.startswith("ZeroDivisionError")


def test_an_alternate_exchange_from_a_policy_is_drawn(lab):
    with lab.connect() as connection:
        for name in ("shop", "leftovers"):
            connection.channel().exchange_declare(name)
    policy = {"pattern": "^shop$", "definition": {"alternate-exchange": "leftovers"}}
    lab.broker.api.put("policies", lab.address.vhost, "spare", body=policy)
    assert "shop -> leftovers: unroutable" in lab.topology().text


def test_a_long_chain_is_drawn_downwards_and_so_is_a_part_of_it(lab):
    for n in range(28):
        declare(lab, f"wait-{n}", dead_letter_exchange="", dead_letter_routing_key=f"wait-{n + 1}")
    assert lab.topology().width <= 600
    part = lab.topology(around="wait-7")
    assert re.findall(r"queue (\S+):", part.text) == ["wait-6", "wait-7", "wait-8"]
    with pytest.raises(LabError, match="no queue or exchange named 'wait'"):
        lab.topology(around="wait")


def test_a_sequence_shows_gets_the_brokers_closes_and_three_connections(lab):
    link = lab.link()
    declare(lab, "q")
    fill(lab, "q", 1)
    with lab.connect("getter", via=link) as connection:
        channel = connection.channel()
        for _ in range(2):
            channel.basic_get("q", auto_ack=True)
    with lab.connect("lost", via=link) as connection, lab.expect_close(404):
        connection.channel().basic_publish("missing", "", "x")
    with lab.expect_close(541):
        lab.connect("old", via=link).channel().queue_declare("transient")
    assert views.sequence(link.frames()).text.splitlines() == [
        "getter -> broker: get, get",
        "getter <- broker: getok 0, getempty",
        "lost -> broker: publish x",
        "lost <- broker: channel.close 404",
        "old <- broker: connection.close 541",
    ]


def test_runs_with_different_settings_are_never_pooled():
    results = repeat(lambda size, window: {"rate": size}, size=[1, 100], window=[1, 2], repeats=2)
    for draw in (views.sweep, views.bars):
        with pytest.raises(LabError, match=r"differ in 'size'.*split='size'"):
            draw(results, "window")
        assert draw(results, "window", "size").text.endswith("for 1, 100")
    saved = pd.read_csv(io.StringIO(results.to_csv()))
    assert list(summary(saved, "window")["median"]) == [1, 1, 100, 100]
    with pytest.raises(LabError, match="no column 'windw'"):
        views.sweep(results, "windw")
