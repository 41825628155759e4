# Refused with: A retry came after
import json
import threading
import time

import pika

from labsupport.messaging import Delivery, PermanentError


def consume(url, handle):
    def on_order(channel, method, properties, body):
        # A quorum queue counts the returns itself.
        attempt = (properties.headers or {}).get("x-delivery-count", 0) + 1
        try:
            handle(
                Delivery(
                    properties.message_id, json.loads(body), attempt, method.redelivered
                )
            )
        except TimeoutError:
            channel.basic_reject(method.delivery_tag, requeue=True)
        except PermanentError:
            channel.basic_reject(method.delivery_tag, requeue=False)
        else:
            channel.basic_ack(method.delivery_tag)

    with pika.Connection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        cancelled = threading.Event()
        channel.add_on_cancel_callback(lambda frame: cancelled.set())
        channel.basic_qos(prefetch_count=50)
        channel.basic_consume("orders", on_order)
        while channel.is_open and not cancelled.is_set():
            time.sleep(0.05)
