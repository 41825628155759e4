import pika


def send_durably(channel, bodies):
    channel.queue_declare("orders", durable=True)
    persistent = pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)
    for body in bodies:
        channel.basic_publish("", "orders", body, persistent)
