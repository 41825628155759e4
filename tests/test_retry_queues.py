"""The queues behind RetryingConsumer, and replay."""

import struct
import warnings

import pika
import pytest

from labsupport import ConfirmedPublisher, RetryingConsumer, RetryQueues, replay
from shop import QUEUES, fail, send, succeed
from support import declare, logged, stored_ids

DEAD_LETTERS = {
    "x-queue-type": "quorum",
    "x-dead-letter-exchange": "",
    "x-dead-letter-strategy": "at-least-once",
    "x-overflow": "reject-publish",
}
FORMAT_1 = {
    "orders.parked": {"x-queue-type": "quorum", "x-delivery-limit": -1},
    "orders": {**DEAD_LETTERS, "x-dead-letter-routing-key": "orders.parked", "x-delivery-limit": 2},
    "orders.wait-50ms": {
        **DEAD_LETTERS,
        "x-dead-letter-routing-key": "orders",
        "x-message-ttl": 50,
    },
    "orders.wait-200ms": {
        **DEAD_LETTERS,
        "x-dead-letter-routing-key": "orders",
        "x-message-ttl": 200,
    },
}


class DeeplyNested(pika.BasicProperties):
    """Headers 34 deep, as another client can send them and pika itself will not."""

    def encode(self):
        table = struct.pack(">I", 0)
        for _ in range(34):
            table = struct.pack(">I", len(table) + 3) + b"\x01aF" + table
        return [struct.pack(">H", self.FLAG_HEADERS), table]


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


def test_messages_with_no_id_are_replayed_only_on_request_and_get_none_made_up(shop, caplog):
    with shop.connect() as connection:
        channel = connection.channel()
        for number in range(50):
            channel.basic_publish("", "orders", f'{{"order": {number}}}')
    with RetryingConsumer(shop.url, QUEUES, succeed):
        shop.wait_for(QUEUES.parked, ready=50)
    assert sum("no message ID" in line for line in logged(caplog)) == 50
    assert replay(shop.url, QUEUES) == 0
    assert "50 left" in logged(caplog)[-1] and "without_id=True" in logged(caplog)[-1]
    assert replay(shop.url, QUEUES, without_id=True) == 50

    def id_of(delivery):
        return delivery.properties.message_id or delivery.data["order"]

    with RetryingConsumer(shop.url, QUEUES, succeed, id_of=id_of):
        shop.wait_for_events("processed", 50)
    assert sorted(int(event.id) for event in shop.events()) == list(range(50))


def test_replay_goes_past_headers_that_pika_cannot_read(shop, caplog):
    with shop.connect() as connection:
        connection.channel().basic_publish("", "orders", "deep", DeeplyNested())
    with RetryingConsumer(shop.url, QUEUES, succeed):
        shop.wait_for(QUEUES.parked, ready=1)
        send(shop, "a", "b", body="garbled")
        shop.wait_for(QUEUES.parked, ready=3)
    assert replay(shop.url, QUEUES) == 2
    assert "nest more than 32 deep" in logged(caplog)[-1]
    shop.wait_for(QUEUES.parked, ready=1)
    assert stored_ids(shop, "orders") == ["a", "b"]


def test_replay_takes_a_clusters_urls_and_finds_the_route_of_what_the_broker_parked(shop):
    gone = shop.link()
    gone.close()
    with shop.connect() as connection:
        channel = connection.channel()
        channel.queue_bind("orders", "amq.topic", "#")
        channel.basic_publish("amq.topic", "a.b", "{}", pika.BasicProperties(message_id="a"))
        shop.wait_for("orders", ready=1)
        channel.basic_reject(channel.basic_get("orders")[0].delivery_tag, requeue=False)
    shop.wait_for(QUEUES.parked, ready=1)
    assert replay(shop.url, QUEUES, lambda _body: None) == 0
    assert replay([gone.url, shop.url], QUEUES) == 1
    seen = []
    with RetryingConsumer([gone.url, shop.url], QUEUES, seen.append):
        (got,) = shop.wait_until(lambda: seen)
    assert (got.exchange, got.routing_key, got.headers) == ("amq.topic", "a.b", {})


def test_what_replay_leaves_does_not_wear_out_under_a_delivery_limit_policy(lab):
    lab.set_policy("limit", "^orders", {"delivery-limit": 2})
    QUEUES.declare_on(lab.url)
    send(lab, *"abc", body="garbled")
    with RetryingConsumer(lab.url, QUEUES, succeed):
        lab.wait_for(QUEUES.parked, ready=3)
    assert [replay(lab.url, QUEUES, lambda _body: None) for _ in range(5)] == [0] * 5
    parked = [message.properties for message in lab.take(QUEUES.parked)]
    assert [(each.message_id, each.headers["parked-because"]) for each in parked] == [
        (id, "body is not JSON") for id in "abc"
    ]


def test_replay_names_a_missing_parking_lot(lab):
    with pytest.raises(LookupError, match=r"orders\.parked"):
        replay(lab.url, QUEUES)


def test_under_a_length_policy_a_full_parking_lot_loses_nothing(lab):
    lab.set_policy("limit", "parked", {"max-length": 10})
    QUEUES.declare_on(lab.url)
    ids = [f"{number:02}" for number in range(20)]
    parked = []
    with RetryingConsumer(lab.url, QUEUES, succeed) as consumer:
        for count, id in enumerate(ids, 1):
            send(lab, id, body="garbled")
            lab.wait_until(lambda count=count: consumer.counters["parked"] == count)
        assert consumer.counters["unconfirmed_copies"] > 0
        lab.wait_until(lambda: parked.extend(stored_ids(lab, QUEUES.parked)) or len(parked) >= 20)
    assert sorted(parked) == ids and lab.counts("orders").total == 0


def test_the_work_queue_refuses_past_its_length_limit(lab):
    RetryQueues("orders", max_length=5).declare_on(lab.url)
    with ConfirmedPublisher(lab.url, window=1) as publisher:
        ids = [publisher.publish("", "orders", "{}") for _ in range(20)]
        report = publisher.flush()
    assert report.nacked >= 10 and stored_ids(lab, "orders") == ids[: report.confirmed]


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
def test_it_serves_a_work_queue_that_someone_else_declared(lab, queue_type):
    declare(lab, "orders", queue_type=queue_type, message_ttl=60_000)
    queues = RetryQueues("orders", delays=[0.05], existing=True)
    queues.declare_on(lab.url)
    with lab.connect() as connection:
        connection.channel().basic_publish("", "orders", "deep", DeeplyNested())
    lab.wait_for("orders", ready=1)
    send(lab, "a")
    with RetryingConsumer(lab.url, queues, fail):
        lab.wait_for(queues.parked, ready=2)
    assert [event.details["attempt"] for event in lab.events()] == [1, 2]
    assert lab.drain(queues.parked) == ["deep", "{}"]


@pytest.mark.parametrize("adapter", [pika.Connection, pika.BlockingConnection])
def test_queues_of_format_1_still_work_with_what_they_hold(lab, caplog, adapter):
    held = {
        "orders": ("new", None),
        "orders.wait-50ms": ("waiting", {"attempt": 2}),
        "orders.parked": ("parked", {"attempt": 3, "parked-because": "gave up"}),
    }
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        connection = adapter(pika.URLParameters(lab.url))
    with connection, ConfirmedPublisher(lab.url) as publisher:
        channel = connection.channel()
        for name, arguments in FORMAT_1.items():
            channel.queue_declare(name, durable=True, arguments=arguments)
        for queue, (id, headers) in held.items():
            properties = pika.BasicProperties(message_id=id, headers=headers)
            publisher.publish_and_wait("", queue, "{}", properties)
        QUEUES.declare(channel)
        assert channel.is_open and "overflow: reject-publish" in logged(caplog)[0]
    assert replay(lab.url, QUEUES) == 1
    with RetryingConsumer(lab.url, QUEUES, succeed):
        lab.wait_for_events("processed", 3)
    attempts = {event.id: event.details["attempt"] for event in lab.events()}
    assert attempts == {"new": 1, "waiting": 2, "parked": 1}


@pytest.mark.parametrize(
    "options",
    [
        {"delays": [0]},
        {"delays": 5},
        {"delays": ["1"]},
        {"delays": map(float, "12")},
        {"max_length": 0},
        {"max_length": 2.5},
        {"max_length": 5, "existing": True},
    ],
)
def test_queues_that_cannot_be_are_refused(options):
    with pytest.raises(ValueError, match=r"must be|keeps its own"):
        RetryQueues("orders", **options)
