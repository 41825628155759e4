import json
import time

import pika

from labsupport.messaging import Delivery, PermanentError


def consume(url, handle):
    def on_order(channel, method, properties, body):
        # Retrying on the spot suits this bank. A long outage needs lesson 12's queues.
        for attempt in (1, 2, 3):
            try:
                data = json.loads(body)
                handle(
                    Delivery(properties.message_id, data, attempt, method.redelivered)
                )
            except TimeoutError:
                continue
            except PermanentError:
                break
            channel.basic_ack(method.delivery_tag)
            return
        channel.basic_reject(method.delivery_tag, requeue=False)

    with pika.Connection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=50)
        channel.basic_consume("orders", on_order)
        while channel.is_open:
            time.sleep(0.05)
