# Refused with: server had 1 of the 4 questions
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
        answers[label].result(timeout=1)
    return [answer.result(timeout=5) for answer in answers.values()]
