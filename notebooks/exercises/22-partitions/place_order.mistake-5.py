# Refused with: gave up on a healthy node
import contextlib
import queue

import pika

PATIENCE = 0.8


def place_order(urls, order):
    for url in urls:
        # An error, a nack and a silence all mean the same: try the next node.
        with contextlib.suppress(pika.exceptions.AMQPError, OSError, queue.Empty):
            if is_confirmed_by(url, order):
                return True
    return False


def is_confirmed_by(url, order):
    connection = pika.Connection(pika.URLParameters(url), timeout=PATIENCE)
    try:
        channel, answers = connection.channel(timeout=PATIENCE), queue.Queue()
        channel.confirm_delivery(answers.put, timeout=PATIENCE)
        # A node that stayed silent may store its copy later, so each has the same ID.
        properties = pika.BasicProperties(message_id=order, delivery_mode=2)
        channel.basic_publish("", "orders", order, properties)
        return answers.get(timeout=PATIENCE).method.NAME == "Basic.Ack"
    finally:
        # A cut-off node may not answer a close either, and `with` would wait 10 s.
        connection.abort(timeout=0.5)
