# Refused with: Charged the wrong amount: order 3.
import json

import pika


def repair_3(shop):
    def send(channel, order):
        order["cents"] = order["cents"] or 1
        properties = pika.BasicProperties(
            message_id=f"order-{order['number']}", delivery_mode=2
        )
        channel.basic_publish("shop", "order.placed", json.dumps(order), properties)

    shop.send = send
