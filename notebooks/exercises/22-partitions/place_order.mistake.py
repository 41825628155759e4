# Refused with: you returned True, and 'orders' lacks the order
import contextlib

import pika


def place_order(urls, order):
    for url in urls:
        with contextlib.suppress(pika.exceptions.AMQPError, OSError):
            connection = pika.Connection(pika.URLParameters(url), timeout=2)
            properties = pika.BasicProperties(message_id=order, delivery_mode=2)
            channel = connection.channel()
            channel.basic_publish("", "orders", order, properties)
            connection.abort(timeout=2)
            return True
    return False
