import json

import pika


def repair_5(shop):
    # Each call made up a new ID, so a resend looked like a new order.
    def send(channel, order):
        same_every_time = f"order-{order['number']}"
        properties = pika.BasicProperties(message_id=same_every_time, delivery_mode=2)
        channel.basic_publish("shop", "order.placed", json.dumps(order), properties)

    shop.send = send
