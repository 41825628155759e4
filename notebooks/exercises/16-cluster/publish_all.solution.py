import contextlib
import threading
import time

import pika

WINDOW = 10


def publish_all(connect, orders):
    """Tries for ever. A service would also give up at a deadline, and say so."""
    # Outlives every connection. Only an ack takes an order out of it.
    unconfirmed = dict.fromkeys(orders)
    while unconfirmed:
        with contextlib.suppress(pika.exceptions.AMQPError), connect() as connection:
            publish_once(connection.channel(), unconfirmed)
        if unconfirmed:
            time.sleep(0.2)


def publish_once(channel, unconfirmed):
    """Returns when each order has had an answer, or the channel has closed."""
    # Sequence numbers start at 1 on each channel, so each has its own books.
    pending, changed = {}, threading.Condition()

    def on_answer(frame):
        answer, tag = frame.method, frame.method.delivery_tag
        with changed:
            for number in (
                [n for n in pending if n <= tag] if answer.multiple else [tag]
            ):
                order = pending.pop(number)
                if answer.NAME == "Basic.Ack":
                    unconfirmed.pop(order, None)
            changed.notify()

    def wait(until_at_most):
        with changed:
            # Nothing wakes this thread when the connection is lost, so it looks.
            while len(pending) > until_at_most and channel.is_open:
                changed.wait(0.05)

    channel.confirm_delivery(on_answer)
    for number, order in enumerate(list(unconfirmed), 1):
        wait(until_at_most=WINDOW - 1)
        if not channel.is_open:
            return
        with changed:
            pending[number] = order
        properties = pika.BasicProperties(message_id=order, delivery_mode=2)
        channel.basic_publish("", "orders", order, properties)
    wait(until_at_most=0)
