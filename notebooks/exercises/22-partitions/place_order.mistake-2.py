# Refused with: The order's message ID
import contextlib
import queue
import uuid

import pika

PATIENCE = 2


def place_order(urls, order):
    for url in urls:
        with contextlib.suppress(pika.exceptions.AMQPError, OSError, queue.Empty):
            if is_confirmed_by(url, order):
                return True
    return False


def is_confirmed_by(url, order):
    connection = pika.Connection(pika.URLParameters(url), timeout=PATIENCE)
    try:
        channel, answers = connection.channel(timeout=PATIENCE), queue.Queue()
        channel.confirm_delivery(answers.put, timeout=PATIENCE)
        properties = pika.BasicProperties(message_id=str(uuid.uuid4()), delivery_mode=2)
        channel.basic_publish("", "orders", order, properties)
        return answers.get(timeout=PATIENCE).method.NAME == "Basic.Ack"
    finally:
        connection.abort(timeout=0.5)
