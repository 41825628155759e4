# Refused with: is garbled). Charged twice: order 2.
import json
import uuid

import pika


def repair_4(shop):
    def send(channel, order):
        properties = pika.BasicProperties(message_id=uuid.uuid4().hex, delivery_mode=2)
        channel.basic_publish("shop", "order.placed", json.dumps(order), properties)

    shop.send = send
