import uuid
from concurrent.futures import Future

import pika


def connect_to_stock(channel):
    waiting = {}

    def on_reply(channel, method, properties, body):
        # Nobody is waiting for a late reply or a second copy, so those are dropped.
        if reply := waiting.pop(properties.correlation_id, None):
            reply.set_result(body.decode())

    reply_to = channel.queue_declare("", exclusive=True).method.queue
    channel.basic_consume(reply_to, on_reply, auto_ack=True)

    def ask(item, timeout):
        # The ID names this call, not the item, which may be asked about again.
        label = str(uuid.uuid4())
        reply = waiting[label] = Future()
        properties = pika.BasicProperties(reply_to=reply_to, correlation_id=label)
        try:
            channel.basic_publish("", "stock", item, properties)
            return reply.result(timeout)
        finally:
            waiting.pop(label, None)

    return ask
