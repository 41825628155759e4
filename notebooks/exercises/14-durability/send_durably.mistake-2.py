# Refused with: The type of 'orders': observed: 'quorum'
import pika


def send_durably(channel, bodies):
    channel.queue_declare("orders", durable=True, arguments={"x-queue-type": "quorum"})
    for body in bodies:
        channel.basic_publish("", "orders", body, pika.BasicProperties(delivery_mode=2))
