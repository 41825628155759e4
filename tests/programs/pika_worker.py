"""A consumer in plain pika, sound unless a flaw is named: pika_worker.py STORE [FLAW]"""

import json
import os
import signal
import sys
import time
import warnings

import pika
from store import Store

warnings.simplefilter("ignore", DeprecationWarning)
store, flaw = Store(sys.argv[1]), "".join(sys.argv[2:])
seen = set()


def charge(id):
    if flaw == "marks-first":
        if store.mark(id):
            time.sleep(0.04)
            store.add(id)
        return
    time.sleep(0.02)
    if flaw == "not-idempotent" or (flaw == "remembers-in-memory" and id not in seen):
        seen.add(id)
        store.add(id)
    else:
        store.add_once(id)


def on_message(channel, method, properties, body):
    tag = method.delivery_tag
    try:
        id = json.loads(body)["id"]
    except ValueError:
        if flaw == "crashes-on-poison":
            raise
        tries = (properties.headers or {}).get("tries", 0) + 1
        if flaw == "retries-for-ever" or (flaw == "retries-thrice" and tries <= 3):
            properties.headers = {"tries": tries}
            channel.basic_publish("", "waiting", body, properties)
        if flaw not in ("auto-ack", "keeps-poison"):
            channel.basic_reject(tag, requeue=flaw == "requeues-poison")
        return
    if flaw == "early-ack":
        channel.basic_ack(tag)
        store.add_once(id)  # With no pause, so the kill has microseconds to land in.
    elif flaw == "acks-in-finally":
        try:
            charge(id)
        finally:
            channel.basic_ack(tag)
    else:
        charge(id)
        if flaw not in ("auto-ack", "never-acks"):
            channel.basic_ack(tag)


def consume():
    connection = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"]))
    channel = connection.channel()
    channel.queue_declare("orders", durable=flaw != "transient-queue")
    if flaw.startswith("retries"):
        back = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "orders"}
        channel.queue_declare("waiting", durable=True, arguments={"x-message-ttl": 30_000, **back})
    if flaw != "no-prefetch":
        channel.basic_qos(prefetch_count=2)
    if flaw == "polls":
        while True:
            delivery = channel.basic_get("orders")
            on_message(channel, *delivery) if delivery[0] else connection.sleep(0.1)
    channel.basic_consume("orders", on_message, auto_ack=flaw == "auto-ack")
    channel.start_consuming()  # Returns when the broker cancels the consumer.
    while flaw == "ignores-cancel":
        connection.sleep(1)


signal.signal(
    signal.SIGTERM, signal.SIG_IGN if flaw == "ignores-sigterm" else lambda *_: sys.exit()
)
try:
    consume()
except pika.exceptions.AMQPError:
    if flaw != "never-reconnects":
        raise
    time.sleep(3600)
