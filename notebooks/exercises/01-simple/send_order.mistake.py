# Refused with: The body should be JSON
import pika


def send_order(channel, order):
    properties = pika.BasicProperties(
        content_type="application/json", message_id=order["id"]
    )
    channel.basic_publish("", "orders", str(order), properties)
