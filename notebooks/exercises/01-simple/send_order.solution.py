import json

import pika


def send_order(channel, order):
    properties = pika.BasicProperties(
        content_type="application/json", message_id=order["id"]
    )
    channel.basic_publish("", "orders", json.dumps(order), properties)
