# Refused with: still sick. Lost: order 1, 2, 3, 4, 5, 6.
import json

import pika


def repair_1(shop):
    def send(channel, order):
        properties = pika.BasicProperties(
            message_id=f"order-{order['number']}", delivery_mode=2
        )
        channel.basic_publish("shop", "order.placed", json.dumps(order), properties)

    shop.send = send
