import datetime
import threading

import pika
import pytest

import labsupport
from labsupport import ConfirmedPublisher, RetryingConsumer, RetryQueues, record, replay
from support import ROOT, declare

QUEUES = RetryQueues("orders", delays=(0.05, 0.2), delivery_limit=2)


@pytest.fixture
def shop(lab):
    with lab.connect() as connection:
        QUEUES.declare(connection.channel())
    return lab


def send(lab, *ids, body="{}"):
    with ConfirmedPublisher(lab.url) as publisher:
        for id in ids:
            publisher.publish("", "orders", body, pika.BasicProperties(message_id=id))


def succeed(delivery):
    record("processed", delivery.id, attempt=delivery.attempt)


def fail(delivery):
    record("failed", delivery.id, attempt=delivery.attempt)
    raise TimeoutError("bank")


def test_bad_input_is_parked_whole_with_its_reason(shop):
    good = b'{"cents": 1}'
    odd = {"when": datetime.datetime(2020, 1, 1), "raw": b"\xff", "list": [1.5, None], "CC": ["x"]}
    cases = [
        (b"cents=1", {}, "body is not JSON"),
        (b"[" * 100_000, {}, "body is not JSON"),
        (b'{"cents": NaN}', {"headers": {"huge": "x" * 130_700}}, "body is not JSON"),
        (b"[1]", {}, "body is not a JSON object"),
        (b"{}", {"expiration": "60000", "headers": odd}, "missing field: cents"),
        (b"", {}, "empty body"),
        (b"\xff\xfe{}", {}, "body is not UTF-8"),
        (good, {"message_id": None}, "no message ID"),
        (good, {"message_id": b"\xff"}, "no message ID"),
        (good, {"headers": {"attempt": "two"}}, "garbled attempt header: 'two'"),
        (good, {"headers": {"attempt": -1}}, "garbled attempt header: -1"),
    ]
    with shop.connect() as connection:
        channel = connection.channel()
        for body, fields, _ in [*cases, (b"\xef\xbb\xbf" + good, {"message_id": "good"}, "")]:
            properties = pika.BasicProperties(**{"message_id": "bad", **fields})
            channel.basic_publish("", "orders", body, properties)
    with RetryingConsumer(shop.url, QUEUES, succeed, required="cents"):
        shop.wait_for_events("processed")
    parked = shop.take(QUEUES.parked)
    assert [(m.body, m.properties.headers["parked-because"]) for m in parked] == [
        (body, reason) for body, _, reason in cases
    ]
    assert parked[4].properties.expiration is None
    assert [event.id for event in shop.events()] == ["good"]
    assert shop.drain("orders") == []


def test_attempts_are_bounded_and_back_off_and_replay_starts_afresh(shop):
    send(shop, "a")
    with RetryingConsumer(shop.url, QUEUES, fail):
        shop.wait_for(QUEUES.parked, ready=1)
    first, second, third = shop.events("failed")
    assert [event.details["attempt"] for event in (first, second, third)] == [1, 2, 3]
    assert second.time - first.time >= 0.045 and third.time - second.time >= 0.19
    assert replay(shop.url, QUEUES) == 1
    with RetryingConsumer(shop.url, QUEUES, succeed):
        shop.wait_for_events("processed")
    assert [(e.id, e.details["attempt"]) for e in shop.events("processed")] == [("a", 1)]


def test_the_original_is_kept_if_its_copy_never_arrives(shop):
    send(shop, "a", body="garbled")
    link = shop.link()
    link.cut_at("Basic.Publish")
    with RetryingConsumer(link.url, RetryQueues("orders"), succeed):
        shop.wait_for(QUEUES.parked, ready=1)
    names = [f"{f.sender} {f.name}" for f in link.frames("Basic.Publish", "Basic.Ack")]
    assert names == [*["client Basic.Publish"] * 2, "broker Basic.Ack", "client Basic.Ack"]


def test_replay_keeps_what_it_could_not_move(shop):
    send(shop, "a", "b", body="garbled")
    with RetryingConsumer(shop.url, QUEUES, succeed):
        shop.wait_for(QUEUES.parked, ready=2)
    link = shop.link()
    link.cut_at("Basic.Publish", nth=2)
    with pytest.raises(ConnectionError, match="unknown"):
        replay(link.url, QUEUES)
    shop.wait_for(QUEUES.parked, ready=1)
    assert shop.drain("orders") == ["garbled"]


def test_a_missing_waiting_queue_is_an_error_and_loses_nothing(lab):
    declare(lab, "orders")
    send(lab, "a")
    with pytest.raises(LookupError, match="declare"):
        RetryingConsumer(lab.url, QUEUES, fail).run()
    assert lab.counts("orders").total == 1


def test_it_reconnects(shop):
    send(shop, *"abcdef")
    link = shop.link()
    link.cut_at("Basic.Deliver", nth=3)
    with RetryingConsumer(link.url, QUEUES, succeed, prefetch=1):
        shop.wait_until(lambda: shop.ledger()["processed"] == 6)
    assert link.cuts == 1


def test_shutdown_finishes_the_message_in_hand_and_returns_the_rest(shop):
    send(shop, *"abcde")

    def stop_after_one(delivery):
        consumer.stop()
        succeed(delivery)

    consumer = RetryingConsumer(shop.url, QUEUES, stop_after_one)
    consumer.run()
    shop.wait_for("orders", ready=4, consumers=0)
    assert [event.id for event in shop.events()] == ["a"]
    assert not [thread for thread in threading.enumerate() if "publisher" in thread.name]


def test_a_message_that_kills_its_consumer_is_parked_alone(shop):
    send(shop, "killer", "b", "c")

    def consume(url, queues):
        def handle(delivery):
            labsupport.crash() if delivery.id == "killer" else record("processed", delivery.id)

        RetryingConsumer(url, queues, handle).run()

    for _ in range(QUEUES.delivery_limit + 1):
        shop.worker(consume, shop.url, QUEUES).join()
        shop.wait_for("orders", consumers=0)
    shop.worker(consume, shop.url, QUEUES)
    shop.wait_until(lambda: shop.ledger().ids("processed") == ["b", "c"])
    shop.wait_for(QUEUES.parked, ready=1)
    (parked,) = shop.take(QUEUES.parked)
    assert parked.properties.headers["x-first-death-reason"] == "delivery_limit"


def test_it_holds_its_prefetch_and_no_more(shop):
    send(shop, *"abcdefgh")
    release = threading.Event()
    with RetryingConsumer(shop.url, QUEUES, lambda delivery: release.wait(30), prefetch=5):
        try:
            shop.wait_for("orders", ready=3, unacked=5)
        finally:
            release.set()


def test_a_message_that_came_with_no_id_is_not_replayed(shop):
    with shop.connect() as connection:
        connection.channel().basic_publish("", "orders", "{}")
    with RetryingConsumer(shop.url, QUEUES, succeed):
        shop.wait_for(QUEUES.parked, ready=1)
    assert replay(shop.url, QUEUES) == 0
    shop.wait_for(QUEUES.parked, ready=1)


def test_a_handler_that_would_do_no_work_is_refused(shop):
    async def handle(delivery):
        pass

    with pytest.raises(TypeError, match="async def"):
        RetryingConsumer(shop.url, QUEUES, handle)


def test_the_folder_can_be_copied_into_a_service():
    for path in (ROOT / "labsupport/messaging").glob("*.py"):
        assert "labsupport" not in path.read_text(encoding="utf-8")
