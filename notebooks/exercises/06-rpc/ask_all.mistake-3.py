# Refused with: The answers for ['mug 12',
from concurrent.futures import Future

import pika


def ask_all(channel, items):
    answers = {str(position): Future() for position in range(len(items))}

    def on_reply(channel, method, properties, body):
        answers[properties.correlation_id].set_result(body.decode())

    reply_to = channel.queue_declare("", exclusive=True).method.queue
    channel.basic_consume(reply_to, on_reply, auto_ack=True)
    for label, item in zip(answers, items, strict=True):
        properties = pika.BasicProperties(reply_to=reply_to, correlation_id=label)
        channel.basic_publish("", "stock", item, properties)
    return [answers[label].result(timeout=5) for label in sorted(answers)]
