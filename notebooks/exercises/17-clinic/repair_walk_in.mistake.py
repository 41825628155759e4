# Refused with: to see the new evidence. Lost: order 5.
import json

import pika


def repair_walk_in(shop):
    shop.seed = 10

    def send(channel, order):
        properties = pika.BasicProperties(
            message_id=f"order-{order['number']}", delivery_mode=2
        )
        channel.basic_publish("shop", "order.placed", json.dumps(order), properties)

    shop.send = send
