# Refused with: was not sent as persistent
import pika


def publish_all(connect, orders):
    with connect() as connection:
        channel = connection.channel()
        for order in orders:
            channel.basic_publish(
                "", "orders", order, pika.BasicProperties(message_id=order)
            )
