# Refused with: copy had reached the broker. The order was lost
import json
import time

import pika

from labsupport.messaging import ConfirmedPublisher, Delivery, PermanentError


def consume(url, handle):
    def on_order(channel, method, properties, body):
        attempt = (properties.headers or {}).get("attempt", 1)
        try:
            handle(Delivery(properties.message_id, json.loads(body), attempt, False))
        except PermanentError:
            channel.basic_reject(method.delivery_tag, requeue=False)
            return
        except TimeoutError:
            properties.headers = {"attempt": attempt + 1}
            publisher.publish("", "orders.wait-100ms", body, properties)
        channel.basic_ack(method.delivery_tag)

    with (
        ConfirmedPublisher(url) as publisher,
        pika.Connection(pika.URLParameters(url)) as connection,
    ):
        channel = connection.channel()
        channel.basic_consume("orders", on_order)
        while channel.is_open:
            time.sleep(0.05)
