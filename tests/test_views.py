import pytest

from labsupport import LabError, RetryQueues, views
from labsupport.experiments.frames import Frame
from support import declare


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


def test_the_matrix_counts_copies():
    picture = views.delivery_matrix(["a", "b"], {"one": ["a", "a"], "two": ["a"]})
    assert picture.text == "a: one=2 copies, two=1 copy\nb: nowhere"


def test_the_playground_redraws_and_shows_errors():
    def draw(key):
        return views.matrix({key: {"n": 1 / len(key)}})

    box, result = views.playground(draw, key="a").widget.children
    box.value = '"><b'
    assert result.value.endswith('alt="&quot;&gt;&lt;b: n=0.25">')
    box.value = ""
    assert result.value.startswith("ZeroDivisionError")
