import json

import pika


def send_order(channel, order):
    label = pika.BasicProperties(delivery_mode=2)
    label.content_type, label.message_id = "application/json", order["id"]
    channel.queue_declare("orders", durable=True)
    channel.basic_publish("", "orders", json.dumps(order, indent=2).encode(), label)
