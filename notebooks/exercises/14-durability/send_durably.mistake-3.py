# Refused with: it ends with your connection
import pika


def send_durably(channel, bodies):
    channel.queue_declare("orders", durable=True, exclusive=True)
    for body in bodies:
        channel.basic_publish("", "orders", body, pika.BasicProperties(delivery_mode=2))
