# Refused with: did not return the reply that came just ahead of a late reply
import uuid

import pika


def connect_to_stock(channel):
    latest = {}

    def on_reply(channel, method, properties, body):
        nonlocal latest
        latest = {properties.correlation_id: body.decode()}

    reply_to = channel.queue_declare("", exclusive=True).method.queue
    channel.basic_consume(reply_to, on_reply, auto_ack=True)

    def ask(item, timeout):
        label = str(uuid.uuid4())
        properties = pika.BasicProperties(reply_to=reply_to, correlation_id=label)
        channel.basic_publish("", "stock", item, properties)
        return lab.wait_until(lambda: latest.get(label), timeout)

    return ask
