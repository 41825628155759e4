import pytest
from hypothesis import given
from hypothesis import strategies as st
from pika import frame

from labsupport import ConfirmedPublisher, LabError
from labsupport.link.frames import frame_ends
from support import declare


@given(st.lists(st.binary(max_size=30), max_size=6), st.integers(0, 250))
def test_frame_ends_finds_the_whole_frames_in_any_prefix(bodies, length):
    data, ends = b"", []
    for piece in [frame.ProtocolHeader(), *(frame.Body(1, body) for body in bodies)]:
        data += piece.marshal()
        ends.append(len(data))
    assert list(frame_ends(data[:length])) == [end for end in ends if end <= length]


def test_it_records_what_crossed_and_never_the_password(lab):
    declare(lab, "q")
    link, body = lab.link(rtt_ms=30), bytes(range(256)) * 2000
    with ConfirmedPublisher(link.url) as publisher:
        publisher.publish("", "q", body)
    publish, ack = link.frames("Basic.Publish", "Basic.Ack")
    assert (publish.sender, publish.body, ack.sender) == ("client", body, "broker")
    assert ack.arrived - publish.sent >= 0.029
    assert lab.take("q")[0].body == body
    (login,) = link.frames("Connection.StartOk")
    assert login.method.response is None


def test_a_new_delay_reaches_an_open_connection_and_reorders_nothing(lab):
    declare(lab, "q")
    link = lab.link()
    with ConfirmedPublisher(link.url) as publisher:
        link.delay(200)
        publisher.publish("", "q", "slow")
        lab.wait_until(lambda: link.frames("Basic.Publish"))
        link.delay(0)
        publisher.publish("", "q", "quick")
    slow, _ = link.frames("Basic.Publish")
    assert slow.arrived - slow.sent >= 0.099
    assert lab.drain("q") == ["slow", "quick"]


def test_a_cut_at_a_frame_lets_through_exactly_what_came_before(lab):
    declare(lab, "q")
    link = lab.link()
    link.cut_at("Basic.Publish", nth=7)
    with lab.expect_disconnect(), lab.connect(via=link) as connection:
        channel = connection.channel()
        for number in range(10):
            channel.basic_publish("", "q", str(number))
        lab.wait_until(lambda: not connection.is_open)
    crossed = [frame.body.decode() for frame in link.frames("Basic.Publish") if frame.arrived]
    assert crossed == list("012345")
    # A busy broker drops, with the connection, what it had read and not yet routed.
    assert "012345".startswith("".join(lab.drain("q")))


def test_an_ack_with_multiple_counts_for_each_tag_that_it_covers(lab):
    declare(lab, "q")
    link = lab.link()
    link.cut_at("Basic.Ack", sender="client", delivery_tag=2)
    with ConfirmedPublisher(link.url) as publisher:
        for body in "abc":
            publisher.publish("", "q", body)
    with lab.expect_disconnect(), lab.connect(via=link) as connection:
        channel = connection.channel()
        for _ in range(3):
            channel.basic_get("q")
        channel.basic_ack(1)
        channel.basic_ack(3, multiple=True)
        lab.wait_until(lambda: not connection.is_open)
    lab.wait_for("q", ready=2)


def test_after_a_cut_on_demand_it_takes_new_clients(lab):
    link = lab.link()
    with lab.expect_disconnect():
        lab.connect(via=link)
        link.cut()
    assert lab.connect(via=link).is_open


def test_bad_requests_are_refused(lab):
    with pytest.raises(LabError, match="rtt_ms"):
        lab.link(-1)
    link = lab.link(record=False)
    with pytest.raises(LabError, match="rtt_ms"):
        link.delay("40")
    with pytest.raises(LabError, match="not an AMQP method"):
        link.cut_at("ack")
    with pytest.raises(LabError, match="no recording"):
        link.frames()
    lab.reset()
    with pytest.raises(LabError, match="closed"):
        link.cut()
