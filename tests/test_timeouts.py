"""A wait that runs out says what the broker holds, and why."""

import time

import pytest

import labsupport
from labsupport import LabError
from shop import QUEUES
from support import declare, fill


def complaint(lab, timeout=0.2):
    with pytest.raises(TimeoutError) as caught:
        lab.wait_until(lambda: False, timeout)
    return str(caught.value)


def causes(text):
    return [line for line in text.splitlines() if line.startswith("Likely cause")]


def once_known(lab, words):
    """Some findings come from the broker's statistics, which a real wait of 10 s outlasts."""
    return lab.wait_until(lambda: words in (text := complaint(lab)) and text, 20)


def consume(lab, callback, prefetch=2):
    declare(lab, "orders")
    fill(lab, "orders", 100)
    channel = lab.connect().channel()
    channel.basic_qos(prefetch_count=prefetch)
    channel.basic_consume("orders", callback)


def test_a_consumer_that_never_acks(lab):
    consume(lab, lambda *_: None)
    text = once_known(lab, "whole prefetch")
    assert "Queue 'orders': 98 ready, 2 unacked, 1 consumer" in text
    (cause,) = causes(text)
    assert "basic_ack" in cause


def test_a_slow_consumer_is_not_blamed_for_missing_acks(lab):
    consume(lab, lambda channel, m, *_: (time.sleep(0.1), channel.basic_ack(m.delivery_tag)))
    (cause,) = causes(complaint(lab, 2))
    assert "longer timeout" in cause


def test_a_poison_loop(lab):
    consume(lab, lambda channel, method, *_: channel.basic_reject(method.delivery_tag), 1)
    assert len(causes(once_known(lab, "again and again"))) == 1


def test_a_message_that_no_queue_took(lab):
    declare(lab, "orders")
    lab.connect().channel().basic_publish("", "odrers", "x")
    assert len(causes(once_known(lab, "No queue took 1 message."))) == 1


def test_a_queue_with_no_consumer_and_a_worker_that_has_ended(lab):
    declare(lab, "orders")
    fill(lab, "orders", 1)
    lab.worker(labsupport.record, "procesed", name="Ann").join()
    text = complaint(lab)
    assert "Ann has ended" in text and "1 'procesed'" in text
    assert "should take from 'orders'" in text


@pytest.mark.parametrize(
    ("exchange", "key", "told"),
    [
        ("ded", None, "the exchange 'ded', which does not exist"),
        ("", "morge", "the queue 'morge', which does not exist"),
        ("", None, "no x-dead-letter-routing-key"),
        ("unbound", None, "nothing is bound"),
        ("dead", "ded", "with the key 'ded', but its bindings are ['dead']"),
        ("dead", None, "with the key 'orders', but its bindings are ['dead']"),
        ("dead", "dead", "Perhaps nothing was sent"),
        ("", "morgue", "Perhaps nothing was sent"),
    ],
)
def test_a_dead_letter_path_is_blamed_only_if_it_leads_nowhere(lab, exchange, key, told):
    declare(lab, "morgue")
    with lab.connect() as connection:
        channel = connection.channel()
        channel.exchange_declare("dead")
        channel.exchange_declare("unbound")
        channel.queue_bind("morgue", "dead", "dead")
    routing = {"dead_letter_routing_key": key} if key else {}
    declare(lab, "orders", dead_letter_exchange=exchange, **routing)
    assert told in complaint(lab).splitlines()[-1]


def test_what_a_retrying_handler_raised(shop):
    with labsupport.ConfirmedPublisher(shop.url) as publisher:
        publisher.publish("", QUEUES.name, "{}")
    with labsupport.RetryingConsumer(shop.url, QUEUES, lambda delivery: delivery.data["cent"]):
        assert 'delivery.data["cent"]' in once_known(shop, "It raised KeyError('cent')")


def test_a_mistyped_queue_and_a_condition_with_no_lambda(lab):
    declare(lab, "orders")
    with pytest.raises(TimeoutError, match=r"(?s)no queue named 'odrers'.*Queue 'orders'"):
        lab.wait_for("odrers", ready=1, timeout=0.1)
    with pytest.raises(LabError, match="lambda"):
        lab.wait_until(False)


@pytest.mark.parametrize(
    ("given", "meant"),
    [("x-message-tll", "x-message-ttl"), ("dead-letter-exchange", "x-dead-letter-exchange")],
)
def test_an_argument_that_the_broker_ignores(lab, given, meant):
    with lab.connect() as connection:
        connection.channel().queue_declare("q", durable=True, arguments={given: "a", "team": "b"})
    (cause,) = causes(complaint(lab))
    assert cause.endswith(f"Write {meant!r}.") and "dead letters" not in lab.topology().text


def test_a_wait_for_a_confirm_that_was_never_asked_for(lab):
    declare(lab, "orders")
    lab.connect().channel().basic_publish("", "orders", "x")
    assert not causes(once_known(lab, "confirm_delivery"))


def test_an_ack_that_pika_could_not_send(lab):
    consume(lab, lambda channel, method, *_: channel.basic_ack(method), prefetch=1)
    with pytest.raises(LabError, match=r"could not send a basic_ack.*method\.delivery_tag"):
        lab.wait_until(lambda: False)


def test_a_queue_that_is_meant_to_hold_messages_is_not_said_to_lack_a_consumer(lab):
    declare(lab, "morgue")
    route = {"dead_letter_exchange": "", "dead_letter_routing_key": "morgue"}
    declare(lab, "timer", message_ttl=60_000, **route)
    for queue in ("morgue", "timer"):
        fill(lab, queue, 1)
    with pytest.raises(TimeoutError, match="in 'timer' have a TTL") as caught:
        lab.wait_for("morgue", ready=2, timeout=0.2)
    assert "consumer is missing" not in str(caught.value)


def test_a_wait_for_more_unacked_does_not_ask_for_acks_and_a_stalled_link_is_named(lab):
    consume(lab, lambda *_: None)
    lab.link().stall()
    with pytest.raises(TimeoutError, match="one is stalled") as caught:
        lab.wait_for("orders", unacked=500, timeout=0.5)
    assert not causes(str(caught.value))
