# Refused with: before any restart: observed: []
import pika


def send_durably(channel, bodies):
    channel.queue_declare("orders", durable=True)
    for body in bodies:
        channel.basic_publish("", "order", body, pika.BasicProperties(delivery_mode=2))
