# Refused with: so the check stopped it. at line
import contextlib
import json
import threading
import time

import pika

from labsupport.messaging import Delivery


def consume(url, handle):
    def on_order(channel, method, properties, body):
        while True:
            with contextlib.suppress(TimeoutError):
                handle(
                    Delivery(
                        properties.message_id, json.loads(body), 1, method.redelivered
                    )
                )
                break
            time.sleep(2)
        channel.basic_ack(method.delivery_tag)

    with pika.Connection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        cancelled = threading.Event()
        channel.add_on_cancel_callback(lambda frame: cancelled.set())
        channel.basic_qos(prefetch_count=50)
        channel.basic_consume("orders", on_order)
        while channel.is_open and not cancelled.is_set():
            time.sleep(0.05)
