# Refused with: still waiting after 2.5 s, though only replies to an earlier call
import queue
import uuid

import pika


def connect_to_stock(channel):
    replies = queue.Queue()
    reply_to = channel.queue_declare("", exclusive=True).method.queue
    channel.basic_consume(reply_to, lambda *each: replies.put(each[2:]), auto_ack=True)

    def ask(item, timeout):
        label = str(uuid.uuid4())
        properties = pika.BasicProperties(reply_to=reply_to, correlation_id=label)
        channel.basic_publish("", "stock", item, properties)
        while True:
            try:
                reply, body = replies.get(timeout=timeout)
            except queue.Empty:
                raise TimeoutError from None
            if reply.correlation_id == label:
                return body.decode()

    return ask
