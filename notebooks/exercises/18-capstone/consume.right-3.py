import json
import threading
import time

import pika

from labsupport.messaging import ConfirmedPublisher, Delivery, PermanentError


def retry_later(publisher, channel, method, properties, body, attempt):
    if attempt > 1:
        channel.basic_reject(method.delivery_tag, requeue=False)
        return
    properties.headers = {**(properties.headers or {}), "attempt": attempt + 1}
    # A cut may come meanwhile, and `consume` then closes the publisher.
    time.sleep(0.1)
    publisher.publish("", "orders", body, properties)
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
