# Refused with: you returned with no confirm for
import contextlib

import pika


def publish_all(connect, orders):
    left = list(orders)
    while left:
        with contextlib.suppress(pika.exceptions.AMQPError), connect() as connection:
            channel = connection.channel()
            while left:
                properties = pika.BasicProperties(message_id=left[0], delivery_mode=2)
                channel.basic_publish("", "orders", left[0], properties)
                channel.queue_declare("orders", passive=True)  # "Still connected."
                del left[0]
