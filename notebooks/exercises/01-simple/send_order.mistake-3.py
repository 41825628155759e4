# Refused with: observed: 'order-42' expected: 'order-43'
import json

import pika


def send_order(channel, order):
    properties = pika.BasicProperties("application/json", message_id="order-42")
    channel.basic_publish("", "orders", json.dumps(order), properties)
