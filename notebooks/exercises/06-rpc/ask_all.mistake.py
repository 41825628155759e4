# Refused with: observed: ['49', '23', '12', '86']
import queue

import pika


def ask_all(channel, items):
    replies = queue.Queue()
    reply_to = channel.queue_declare("", exclusive=True).method.queue
    channel.basic_consume(
        reply_to, lambda *reply: replies.put(reply[3].decode()), auto_ack=True
    )
    for item in items:
        channel.basic_publish(
            "", "stock", item, pika.BasicProperties(reply_to=reply_to)
        )
    return [replies.get(timeout=5) for _ in items]
