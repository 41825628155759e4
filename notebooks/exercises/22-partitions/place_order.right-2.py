import contextlib
import queue
from concurrent.futures import ThreadPoolExecutor

import pika


def place_order(urls, order):
    """Asks all the nodes at once, and leaves the copies to an idempotent consumer."""

    def ask(url):
        with contextlib.suppress(Exception), contextlib.ExitStack() as stack:
            connection = pika.Connection(pika.URLParameters(url), timeout=2)
            stack.callback(connection.abort, timeout=0.5)
            channel, answers = connection.channel(), queue.Queue()
            channel.confirm_delivery(answers.put)
            properties = pika.BasicProperties(message_id=order, delivery_mode=2)
            channel.basic_publish("", "orders", order, properties)
            return answers.get(timeout=2).method.NAME == "Basic.Ack"

    with ThreadPoolExecutor(len(urls)) as threads:
        return any(threads.map(ask, urls))
