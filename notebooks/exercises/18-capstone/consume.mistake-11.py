# Refused with: attempts 1 and 2. The order was handled over ten times
import json
import threading

import pika

from labsupport.messaging import ConfirmedPublisher, Delivery, PermanentError

WAITING = {1: "orders.wait-100ms", 2: "orders.wait-400ms"}


def retry_later(publisher, channel, method, properties, body, attempt):
    if attempt not in WAITING:
        channel.basic_reject(method.delivery_tag, requeue=False)
        return
    properties.headers = {**(properties.headers or {}), "attempt": 2}
    publisher.publish("", WAITING[attempt], body, properties)
    if publisher.flush(timeout=5).confirmed:
        channel.basic_ack(method.delivery_tag)
    else:
        channel.basic_reject(method.delivery_tag, requeue=True)


def consume(url, handle):
    def on_order(channel, method, properties, body):
        attempt = (properties.headers or {}).get("attempt", 1)
        data = json.loads(body)
        try:
            handle(Delivery(properties.message_id, data, attempt, method.redelivered))
        except TimeoutError:
            retry_later(publisher, channel, method, properties, body, attempt)
        except PermanentError:
            channel.basic_reject(method.delivery_tag, requeue=False)
        else:
            channel.basic_ack(method.delivery_tag)

    cancelled = threading.Event()
    with (
        ConfirmedPublisher(url) as publisher,
        pika.Connection(pika.URLParameters(url)) as connection,
    ):
        channel = connection.channel()
        channel.add_on_cancel_callback(lambda frame: cancelled.set())
        channel.basic_qos(prefetch_count=50)
        channel.basic_consume("orders", on_order)
        while channel.is_open and not cancelled.is_set():
            cancelled.wait(0.05)
