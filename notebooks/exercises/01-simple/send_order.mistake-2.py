# Refused with: The content type: observed: None
import json

import pika


def send_order(channel, order):
    headers = {"content_type": "application/json", "message_id": order["id"]}
    properties = pika.BasicProperties(headers=headers)
    channel.basic_publish("", "orders", json.dumps(order), properties)
