import asyncio
import datetime
import functools
import json
import threading

import pika
import pytest

import labsupport
from labsupport import PermanentError, RetryingConsumer, RetryQueues, record, replay
from shop import QUEUES, fail, send, succeed
from support import declare, logged, stored_ids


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
    with RetryingConsumer(link.url, QUEUES, succeed):
        shop.wait_for(QUEUES.parked, ready=1)
    names = [f"{f.sender} {f.name}" for f in link.frames("Basic.Publish", "Basic.Ack")]
    assert names == [*["client Basic.Publish"] * 2, "broker Basic.Ack", "client Basic.Ack"]


def test_it_reconnects_and_says_so(shop, caplog):
    send(shop, *"abcdef")
    link = shop.link()
    link.cut_at("Basic.Deliver", nth=3)
    with RetryingConsumer(link.url, QUEUES, succeed, prefetch=1) as consumer:
        shop.wait_until(lambda: shop.ledger()["processed"] == 6)
        assert consumer.connected and consumer.counters["reconnects"] == 1
    assert not consumer.connected
    assert any("The consumer has no connection" in line for line in logged(caplog))


def test_shutdown_finishes_the_message_in_hand_and_returns_the_rest(shop):
    send(shop, *"abcde")

    def stop_after_one(delivery):
        consumer.stop()
        succeed(delivery)

    consumer = RetryingConsumer(shop.url, QUEUES, stop_after_one)
    consumer.run()
    shop.wait_for("orders", ready=4, consumers=0)
    assert [event.id for event in shop.events()] == ["a"]
    assert not [thread for thread in threading.enumerate() if "consumer" in thread.name]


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


def test_every_attempt_and_a_replay_see_the_message_as_first_published(shop):
    headers = {"tenant": "eu", "tags": ["a"], "CC": ["audit"], "x-first-death-queue": "upstream"}
    with shop.connect() as connection:
        channel = connection.channel()
        channel.queue_bind("orders", "amq.topic", "order.*")
        properties = pika.BasicProperties(message_id="a", headers=headers, correlation_id="c")
        declare(shop, "audit")
        channel.basic_publish("amq.topic", "order.refunded", '{"n": 1}', properties)
    seen = []

    def meddle(got):
        route = got.exchange, got.routing_key, got.properties.correlation_id
        seen.append((*route, got.body, json.loads(json.dumps(got.headers))))
        got.headers["tags"].append("changed")
        got.headers.pop("tenant")
        got.properties.correlation_id = 5
        raise TimeoutError

    for attempts in (3, 6):
        with RetryingConsumer(shop.url, QUEUES, meddle):
            shop.wait_until(lambda attempts=attempts: len(seen) == attempts)
        assert attempts == 6 or replay(shop.url, QUEUES) == 1
    assert seen == [("amq.topic", "order.refunded", "c", b'{"n": 1}', headers)] * 6
    parked = shop.take(QUEUES.parked)[0].properties.headers
    assert parked["original-exchange"] == "amq.topic"
    assert parked["original-routing-key"] == "order.refunded"
    assert shop.drain("audit") == []


def test_the_user_can_supply_the_decoding_and_the_id(shop):
    with shop.connect() as connection:
        channel = connection.channel()
        for body in b"order=7", b"\xff", b"other=1", b"order=", b"order=8":
            channel.basic_publish("", "orders", body)

    def decode(body):
        return dict([body.decode().split("=")])

    def handle(delivery):
        fail(delivery) if (delivery.id, delivery.attempt) == ("7", 1) else succeed(delivery)

    with RetryingConsumer(shop.url, QUEUES, handle, decode=decode, id_of=lambda d: d.data["order"]):
        shop.wait_for_events("processed", 2)
    assert [event.id for event in shop.events("processed")] == ["8", "7"]
    parked = [message.properties for message in shop.take(QUEUES.parked)]
    assert [each.headers["parked-because"].split("(")[0] for each in parked] == [
        "body cannot be decoded: UnicodeDecodeError",
        "id_of failed: KeyError",
        "id_of failed: TypeError",
    ]


@pytest.mark.parametrize("message_id", [None, b"\xff", "a"])
def test_id_of_sees_the_same_message_id_on_every_attempt(shop, message_id):
    with shop.connect() as connection:
        properties = pika.BasicProperties(message_id=message_id)
        connection.channel().basic_publish("", "orders", "{}", properties)
    with RetryingConsumer(shop.url, QUEUES, fail, id_of=lambda d: f"{d.properties.message_id!r}"):
        shop.wait_for(QUEUES.parked, ready=1)
        replay(shop.url, QUEUES)
        shop.wait_for_events("failed", 6)
    assert {event.id for event in shop.events()} == {repr(message_id)}


def test_handlers_run_at_once_and_a_slow_one_holds_up_no_ack(shop):
    send(shop, "slow", *"abcdefg")
    together, release = threading.Barrier(4, timeout=10), threading.Event()

    def handle(delivery):
        if delivery.id in ("slow", *"abc"):
            together.wait()
        if delivery.id == "slow":
            release.wait(30)
        succeed(delivery)

    with RetryingConsumer(shop.url, QUEUES, handle, concurrency=4) as consumer:
        try:
            shop.wait_for("orders", ready=0, unacked=1)
            assert consumer.counters["handled"] == 7
            consumer.stop()
        finally:
            release.set()
    assert shop.ledger()["processed"] == 8 and shop.counts("orders").total == 0


def test_one_at_a_time_no_ack_waits_for_the_next_handler_and_none_runs_ahead(shop):
    send(shop, *"abcde", "slow", *"fg")
    release = threading.Event()
    with RetryingConsumer(shop.url, QUEUES, lambda got: got.id == "slow" and release.wait(30)):
        try:
            shop.wait_for("orders", ready=0, unacked=3)
        finally:
            release.set()
        shop.wait_for("orders", ready=0, unacked=0)


@pytest.mark.parametrize("redelivered", [False, True])
def test_under_an_alarm_it_drains_the_good_and_makes_one_copy_of_the_bad(private_lab, redelivered):
    lab = private_lab
    lab.reset()
    QUEUES.declare_on(lab.url)
    send(lab, "bad", body="garbled")
    send(lab, *map(str, range(100)))
    if redelivered:
        with lab.connect() as connection:
            connection.channel().basic_get("orders")
    lab.nodes[0].set_memory_alarm(True)
    with RetryingConsumer(lab.url, QUEUES, succeed) as consumer:
        lab.wait_for_events("processed", 100)
        lab.wait_for("orders", ready=0, unacked=1)
        assert consumer.counters["unconfirmed_copies"] == 1
        lab.nodes[0].set_memory_alarm(False)
        lab.wait_for("orders", ready=0, unacked=0)
    assert lab.drain(QUEUES.parked) == ["garbled"] and consumer.counters["parked"] == 1


def test_changed_delays_are_refused_at_the_start(shop):
    send(shop, "a")
    consumer = RetryingConsumer(shop.url, RetryQueues("orders", delays=[7]), fail)
    for start in consumer.__enter__, consumer.run:
        with pytest.raises(LookupError, match=r"'orders\.wait-7000ms'.*declare"):
            start()
    assert shop.events() == [] and shop.counts("orders").total == 1


def test_a_queue_that_is_deleted_under_it_stops_it_loudly_and_loses_nothing(shop, caplog):
    with pytest.raises(LookupError), RetryingConsumer(shop.url, QUEUES, fail) as consumer:
        shop.connect().channel().queue_delete(QUEUES.waiting(0.05))
        send(shop, "a")
        shop.wait_until(lambda: not consumer.connected)
        assert "wait-50ms" in logged(caplog, "ERROR")[0]
    shop.wait_for("orders", ready=1)


def test_a_failure_of_its_io_thread_is_raised_and_frees_what_it_held(shop, caplog):
    send(shop, "a", "b")

    def break_it(_delivery):
        consumer._subscription.io.call(lambda: 1 / 0)
        shop.wait_until(lambda: not consumer.connected)

    consumer = RetryingConsumer(shop.url, QUEUES, break_it)
    with pytest.raises(RuntimeError, match="I/O thread"):
        consumer.run()
    assert "ZeroDivisionError" in logged(caplog, "ERROR")[0]
    shop.wait_for("orders", ready=2, consumers=0)


def test_it_waits_for_its_work_queue_to_be_declared_again(shop):
    with RetryingConsumer(shop.url, QUEUES, succeed) as consumer:
        shop.connect().channel().queue_delete("orders")
        shop.wait_until(lambda: not consumer.connected)
        QUEUES.declare_on(shop.url)
        send(shop, "a")
        shop.wait_for_events("processed")


class UnspeakableError(Exception):
    def __repr__(self):
        raise ValueError


@pytest.mark.parametrize(
    "error",
    [asyncio.CancelledError(), GeneratorExit(), UnspeakableError(), ValueError("x" * 200_000)],
    ids=lambda error: type(error).__name__,
)
def test_whatever_a_handler_raises_is_retried_parked_and_logged(shop, caplog, error):
    send(shop, "bad", "good")

    def handle(delivery):
        if delivery.id == "bad":
            raise error

    with RetryingConsumer(shop.url, QUEUES, handle) as consumer:
        shop.wait_for(QUEUES.parked, ready=1)
    assert consumer.counters == {
        **{"handled": 1, "retried": 2, "parked": 1},
        **{"unacked": 0, "unconfirmed_copies": 0, "reconnects": 0},
    }
    first, last = logged(caplog)
    assert "'bad'" in first and "raise error" in first
    assert "Parking 'bad'" in last and type(error).__name__ in last


def test_a_reason_that_is_not_valid_text_is_escaped(shop):
    send(shop, "a")

    def handle(_delivery):
        raise PermanentError("no file \udc80")

    with RetryingConsumer(shop.url, QUEUES, handle):
        shop.wait_for(QUEUES.parked, ready=1)
    assert shop.take(QUEUES.parked)[0].properties.headers["parked-because"] == r"no file \udc80"


@pytest.mark.parametrize("concurrency", [1, 3])
@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt])
def test_a_handler_that_exits_stops_it_and_its_message_goes_back(shop, caplog, kind, concurrency):
    send(shop, "a")

    def leave(_delivery):
        raise kind

    with pytest.raises(kind):
        RetryingConsumer(shop.url, QUEUES, leave, concurrency=concurrency).run()
    assert kind.__name__ in logged(caplog)[0]
    shop.wait_for("orders", ready=1, consumers=0)


def generator(delivery):
    yield


async def coroutine(delivery):
    pass


async def async_generator(delivery):
    yield


class Generating:
    def __call__(self, delivery):
        yield


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(
    "handler", [generator, coroutine, async_generator, Generating(), functools.partial(generator)]
)
def test_a_handler_that_would_do_no_work_is_refused_and_never_passes_for_done(shop, handler):
    with pytest.raises(TypeError, match="async def"):
        RetryingConsumer(shop.url, QUEUES, handler)
    send(shop, "a")
    with RetryingConsumer(shop.url, QUEUES, lambda delivery: handler(delivery)):
        shop.wait_for(QUEUES.parked, ready=1)
    assert "did no work" in shop.take(QUEUES.parked)[0].properties.headers["parked-because"]


@pytest.mark.parametrize("concurrency", [1, 8])
def test_through_cuts_and_failures_each_message_is_handled_or_parked(shop, concurrency):
    ids, link = [str(number) for number in range(3000)], shop.link(record=False)
    send(shop, *ids)

    def handle(delivery):
        if delivery.id.endswith("7"):
            raise PermanentError("declined")
        if delivery.id.endswith(("1", "2")) and delivery.attempt == 1:
            raise TimeoutError
        handled.add(delivery.id)

    handled = set()
    for frame, nth in ("Basic.Deliver", 500), ("Basic.Deliver", 1500), ("Basic.Publish", 600):
        link.cut_at(frame, nth=nth)
    link.cut_at("Basic.Ack", sender="client", nth=30)
    link.cut_at("Basic.Ack", sender="broker", nth=30)
    with RetryingConsumer(link.url, QUEUES, handle, concurrency=concurrency, prefetch=50):
        shop.wait_until(lambda: len(handled) == 2700, 60)
        shop.wait_for("orders", ready=0, unacked=0)
    parked = set(stored_ids(shop, QUEUES.parked))
    assert link.cuts == 5 and parked == set(ids) - handled


@pytest.mark.parametrize(
    "options", [{"prefetch": 0}, {"concurrency": 0}, {"concurrency": 5, "prefetch": 4}]
)
def test_a_setting_that_cannot_work_is_refused(options):
    with pytest.raises(ValueError, match="must be a whole number from"):
        RetryingConsumer("amqp://127.0.0.1:1", QUEUES, succeed, **options)
