# Refused with: cancelled your consumer
import json
import time

import pika

from labsupport.messaging import Delivery, PermanentError


def consume(url, handle):
    def on_order(channel, method, properties, body):
        attempt = (properties.headers or {}).get("x-delivery-count", 0) + 1
        try:
            handle(
                Delivery(
                    properties.message_id, json.loads(body), attempt, method.redelivered
                )
            )
        except TimeoutError:
            time.sleep(0.1)
            channel.basic_reject(method.delivery_tag, requeue=True)
        except PermanentError:
            channel.basic_reject(method.delivery_tag, requeue=False)
        else:
            channel.basic_ack(method.delivery_tag)

    with pika.Connection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=50)
        channel.basic_consume("orders", on_order)
        while channel.is_open:
            time.sleep(0.05)
