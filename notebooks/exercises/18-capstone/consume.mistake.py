# Refused with: 'dead-lettered': 0, 'lost':
import contextlib
import json
import time

import pika

from labsupport.messaging import Delivery, PermanentError


def consume(url, handle):
    def on_order(channel, method, properties, body):
        with contextlib.suppress(TimeoutError, PermanentError):
            handle(
                Delivery(properties.message_id, json.loads(body), 1, method.redelivered)
            )
        channel.basic_ack(method.delivery_tag)

    with pika.Connection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=50)
        channel.basic_consume("orders", on_order)
        while channel.is_open:
            time.sleep(0.05)
