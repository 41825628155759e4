# Refused with: is garbled). Lost: order 1, 2, 3, 4, 5, 6.
import json

import pika


def repair_5(shop):
    def send(channel, order):
        properties = pika.BasicProperties(message_id=f"order-{order['number']}")
        channel.basic_publish("shop", "order.placed", json.dumps(order), properties)

    shop.send = send
