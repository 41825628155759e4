import asyncio
import random
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pika
import pytest

from labsupport import ConfirmedPublisher, UnconfirmedError
from labsupport.broker.address import parse_url
from support import declare, outcomes, stored_ids


def test_each_outcome_is_reported_for_the_right_message(lab):
    declare(lab, "open")
    declare(lab, "full", max_length=0, overflow="reject-publish")
    keys = random.Random(1).choices(["open", "full", "nowhere"], k=3000)
    with ConfirmedPublisher(lab.url) as publisher:
        for key in keys:
            publisher.publish("", key, key)
        report = publisher.flush()
    count = Counter(keys)
    assert outcomes(report) == (count["open"], count["nowhere"], count["full"], 0)
    assert {(f.body, f.outcome) for f in report.failures} == {
        (b"nowhere", "returned"),
        (b"full", "nacked"),
    }
    assert lab.counts("open").ready == count["open"]


def test_a_shared_id_cannot_get_an_unroutable_message_confirmed(lab):
    declare(lab, "open", queue_type="quorum")
    with ConfirmedPublisher(lab.url) as publisher:
        for key in ["open", "nowhere", "nowhere", "open"] * 10:
            publisher.publish("", key, key, pika.BasicProperties(message_id="same"))
        report = publisher.flush()
    assert [failure.routing_key for failure in report.failures] == ["nowhere"] * 20
    assert report.confirmed == 20


def test_properties_are_copied_and_never_changed(lab):
    declare(lab, "q")
    properties = pika.BasicProperties(headers={})
    with ConfirmedPublisher(lab.url) as publisher:
        for value in (1, True, "x"):
            properties.headers["value"] = value
            publisher.publish("", "q", bytearray(b"b"), properties)
        properties.headers, properties.type = None, "plain"
        publisher.publish("", "q", "b", properties)
    got = [message.properties for message in lab.take("q")]
    assert [repr(each.headers["value"]) for each in got[:3]] == ["1", "True", "'x'"]
    assert (got[3].headers, got[3].type) == (None, "plain")
    assert len({each.message_id for each in got}) == 4
    assert {each.delivery_mode for each in got} == {2}
    assert properties.message_id is None


@pytest.mark.parametrize("resends", [0, 20])
def test_with_50_cuts_nothing_confirmed_is_missing(lab, resends):
    declare(lab, "q")
    link, chance, seen, sent = lab.link(record=False), random.Random(50), [], []
    options = {"resends": resends, "backoff": 0.001, "on_outcome": lambda *pair: seen.append(pair)}
    with ConfirmedPublisher(link.url, window=30, **options) as publisher:
        for cuts in range(1, 51):
            frame, latest = chance.choice([("Basic.Publish", 100), ("Basic.Ack", 3)])
            link.cut_at(frame, nth=chance.randint(1, latest))
            while link.cuts < cuts:
                sent += [publisher.publish("", "q", "x") for _ in range(20)]
        report = publisher.flush()
    stored = set(stored_ids(lab, "q"))
    assert sorted(id for _, id in seen) == sorted(sent)
    assert sum(outcomes(report)) == len(sent)
    assert {id for outcome, id in seen if outcome == "confirmed"} <= stored <= set(sent)
    if resends:
        assert report.confirmed == len(sent) and report.resends >= 50
    else:
        assert report.unknown >= 50


def test_resends_are_bounded_and_keep_the_id(lab):
    declare(lab, "full", max_length=0, overflow="reject-publish")
    link = lab.link()
    with ConfirmedPublisher(link.url, resends=3, backoff=0.05) as publisher:
        message_id = publisher.publish("", "full", "x")
        report = publisher.flush()
    frames = link.frames("Basic.Publish")
    assert (report.nacked, report.resends) == (1, 3)
    assert [frame.properties.message_id for frame in frames] == [message_id] * 4
    assert frames[3].sent - frames[2].sent > 0.14


def test_a_nack_after_a_silence_is_still_unknown(lab):
    declare(lab, "one", max_length=1, overflow="reject-publish")
    link = lab.link()
    link.cut_at("Basic.Ack")
    with ConfirmedPublisher(link.url, resends=1) as publisher:
        publisher.publish("", "one", "stored the first time")
        assert outcomes(publisher.flush()) == (0, 0, 0, 1)
    assert lab.counts("one").ready == 1


@pytest.mark.parametrize("limit", [{"window": 5}, {"window_bytes": 50}])
def test_a_full_window_makes_publish_wait_and_then_refuse(lab, limit):
    declare(lab, "q")
    link = lab.link()
    with ConfirmedPublisher(link.url, timeout=0.2, **limit) as publisher:
        link.stall()
        for _ in range(5):
            publisher.publish("", "q", "ten bytes.")
        with pytest.raises(TimeoutError, match="not sent"):
            publisher.publish("", "q", "one too many")
        link.resume()
        assert outcomes(publisher.flush(10)) == (5, 0, 0, 0)


def test_a_blocked_broker_is_unknown_and_then_recovers(private_lab):
    lab = private_lab
    declare(lab, "q")
    lab.nodes[0].set_memory_alarm(True)
    with ConfirmedPublisher(lab.url) as publisher:
        publisher.publish("", "q", b"x" * 8_000_000)
        (failure,) = publisher.flush(2).failures
        assert failure.outcome == "unknown" and "low on memory" in failure.reason
        lab.nodes[0].set_memory_alarm(False)
        publisher.publish("", "q", "x")
        assert outcomes(publisher.flush()) == (1, 0, 0, 0)


def test_a_broker_that_stays_away_does_not_hang_it(lab):
    link = lab.link()
    with ConfirmedPublisher(link.url, resends=100) as publisher:
        link.close()
        publisher.publish("", "q", "x")
        assert outcomes(publisher.flush(0.5)) == (0, 0, 0, 1)


def test_failures_that_nobody_read_are_raised_at_the_end(lab):
    with (
        pytest.raises(UnconfirmedError, match="returned"),
        ConfirmedPublisher(lab.url) as publisher,
    ):
        publisher.publish("", "nowhere", "x")
    with pytest.raises(RuntimeError, match="closed"):
        publisher.publish("", "nowhere", "x")


def test_threads_can_share_one(lab):
    declare(lab, "q")
    with ConfirmedPublisher(lab.url, window=50) as publisher, ThreadPoolExecutor(4) as pool:
        ids = list(pool.map(lambda n: publisher.publish("", "q", str(n)), range(2000)))
    assert sorted(stored_ids(lab, "q")) == sorted(set(ids))
    assert len(set(ids)) == 2000


@pytest.mark.parametrize(
    "message",
    [
        ("", "q", 5),
        ("", "q", {"order": 1}),
        ("", None, "x"),
        ("", "k" * 256, "x"),
        ("", "q", "x", pika.BasicProperties(expiration=5)),
        ("", "q", "x", pika.BasicProperties(expiration="5s")),
        ("", "q", "x", pika.BasicProperties(headers={"CC": "other"})),
        ("", "q", "x", pika.BasicProperties(headers={b"CC": "other"})),
        ("", "q", "x", pika.BasicProperties(reply_to="amq.rabbitmq.reply-to")),
        ("", "q", "x", {"message_id": "a"}),
        ("", "q", "x", pika.BasicProperties(message_id=7)),
        ("", "q", "x", pika.BasicProperties(message_id=0)),
        ("", "q", "x", pika.BasicProperties(headers={"a": object()})),
        ("", "q", "x", pika.BasicProperties(headers={"a": "x" * 200_000})),
    ],
)
def test_a_message_that_cannot_be_sent_is_refused_and_harms_no_other(lab, message):
    declare(lab, "q")
    with ConfirmedPublisher(lab.url) as publisher:
        with pytest.raises((TypeError, ValueError)):
            publisher.publish(*message)
        publisher.publish("", "q", "good")
        assert outcomes(publisher.flush()) == (1, 0, 0, 0)


def test_a_wrong_login_fails_at_once_without_the_password(lab):
    with pytest.raises(ConnectionError, match="ACCESS_REFUSED") as caught:
        ConfirmedPublisher(replace(lab.address, password="hunter2").url)
    assert "hunter2" not in str(caught.value)


def test_a_malformed_url_is_refused_without_the_password():
    with pytest.raises(ValueError, match="should look like") as caught:
        ConfirmedPublisher("amqp://user:hunter2/x@127.0.0.1")
    assert "hunter2" not in str(caught.value)


def test_a_flush_does_not_wait_for_later_messages(lab):
    declare(lab, "q")
    done = threading.Event()

    def keep_publishing():
        while not done.wait(0.005):
            publisher.publish("", "q", "x")

    with ConfirmedPublisher(lab.link(50).url) as publisher, ThreadPoolExecutor() as pool:
        pool.submit(keep_publishing)
        try:
            lab.wait_until(lambda: lab.counts("q").ready)
            report = publisher.flush(float("inf"))
        finally:
            done.set()
    assert report.confirmed and not report.failures


def test_on_outcome_can_publish_into_a_full_window_and_during_close(lab):
    declare(lab, "fallback")

    def divert(outcome, _id):
        if outcome == "returned":
            publisher.publish("", "fallback", "diverted")

    with ConfirmedPublisher(lab.url, window=1, on_outcome=divert) as publisher:
        publisher.publish("", "nowhere", "x")
        assert publisher.flush().returned == 1
        publisher.publish("", "nowhere", "returned while the block ends")
    assert lab.drain("fallback") == ["diverted"] * 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("window", 0),
        ("timeout", None),
        ("resends", -1),
        ("on_outcome", 5),
        ("on_outcome", asyncio.sleep),
    ],
)
def test_a_setting_that_cannot_work_is_refused_by_name(name, value):
    with pytest.raises((TypeError, ValueError), match=f"{name} must"):
        ConfirmedPublisher("amqp://127.0.0.1:1", **{name: value})


def test_many_messages_to_a_missing_exchange_close_one_channel_between_them(lab):
    declare(lab, "q")
    link = lab.link()
    with ConfirmedPublisher(link.url) as publisher:
        link.stall()
        for exchange in ["", "typo"] * 100:
            publisher.publish(exchange, "q", "x")
        link.resume()
        report = publisher.flush()
    assert outcomes(report) == (100, 0, 0, 100) and lab.counts("q").ready == 100
    assert all("'typo'" in failure.reason and not failure.sent for failure in report.failures)
    assert len(link.frames("Basic.Publish")) == 101


def test_a_deadline_between_two_resends_keeps_the_brokers_last_word(lab):
    declare(lab, "full", max_length=0, overflow="reject-publish")
    with ConfirmedPublisher(lab.url, resends=8, backoff=20) as publisher:
        for exchange in "typo", "":
            publisher.publish(exchange, "full", "x")
        missing, full = publisher.flush(2).failures
    assert (full.outcome, missing.outcome, missing.sent) == ("nacked", "unknown", False)
    assert "no exchange 'typo'" in missing.reason


@pytest.mark.parametrize(
    ("exchange", "size", "fields", "clue"),
    [
        ("missing", 1, {}, "no exchange 'missing'"),
        ("", 1, {"user_id": "someone else"}, "user_id"),
        ("", 17 * 2**20, {}, "larger than"),
        ("", 1, {"headers": {"a": "x" * 20_000}}, "Closed|Lost"),
    ],
)
def test_a_message_that_closes_the_channel_takes_no_other_with_it(
    lab, exchange, size, fields, clue
):
    declare(lab, "q")
    with ConfirmedPublisher(f"{lab.link(5, record=False).url}?frame_max=8192") as publisher:
        for number in range(2000):
            if number == 1000:
                bad = publisher.publish(exchange, "q", b"x" * size, pika.BasicProperties(**fields))
            publisher.publish("", "q", str(number))
        report = publisher.flush()
    assert outcomes(report) == (2000, 0, 0, 1)
    assert report.failures[0].sent == ("headers" in fields)  # That one closes the connection.
    assert report.failures[0].message_id == bad and re.search(clue, report.failures[0].reason)
    assert lab.drain("q") == [str(number) for number in range(2000)]


def test_what_follows_a_message_to_a_deleted_exchange_is_sent_again_and_stored_once(lab):
    declare(lab, "q")
    link, channel = lab.link(30), lab.connect().channel()
    channel.exchange_declare("shop", "fanout")
    channel.queue_bind("q", "shop")
    with ConfirmedPublisher(link.url) as publisher:
        publisher.publish_and_wait("shop", "", "proof")
        channel.exchange_delete("shop")
        publisher.publish("shop", "", "too late")
        for number in range(500):
            publisher.publish("", "q", str(number))
        report = publisher.flush()
    assert (*outcomes(report), report.resends) == (500, 0, 0, 1, 0)
    assert len(link.frames("Basic.Publish")) > 502
    assert lab.drain("q") == ["proof", *map(str, range(500))]


@pytest.mark.parametrize(
    "spelling", ["{}/", " {} \r\n", '"{}"', "\u201c{}/\u201d", "<{}>", "\ufeff{}?heartbeat=9"]
)
def test_a_url_reaches_the_vhost_that_the_lab_reads_in_it(lab, spelling):
    declare(lab, "q")
    url = spelling.format(lab.url.replace("amqp", "AMQP"))
    assert parse_url(url).vhost == lab.address.vhost
    with ConfirmedPublisher(url) as publisher:
        publisher.publish_and_wait("", "q", "here")
    assert lab.drain("q") == ["here"]


@pytest.mark.parametrize("tail", ["//shop", "/shop/eu", "/shop#1", "/a,amqp://u:p@127.0.0.1/a"])
def test_a_url_that_could_mean_another_vhost_is_refused(tail):
    with pytest.raises(ValueError, match=r"ambiguous|several URLs"):
        ConfirmedPublisher(f"amqp://u:p@127.0.0.1:1{tail}")
