"""The clinic's payments service: a worker that runs a shop's `consume`, and says when it idles."""

import contextlib
import inspect
import json
import threading
import time
from typing import Any

import pika
from pika.exceptions import AMQPError, StreamLostError

from labsupport.course.patients import Part
from labsupport.learning.checking import watch
from labsupport.learning.watchdog import Watchdog
from labsupport.workers.journal import record


def payments(url: str, consume: Part, seen: set[str], hang_at: int, pause: float) -> None:
    """`seen` has the message IDs charged so far. The charge of order `hang_at` never returns.

    `pause` is the time between two reports.
    """
    hanging = threading.Event()

    def charge(message_id: str, body: bytes) -> bool:
        order = json.loads(body)
        record("delivered", order["number"])
        if order["number"] == hang_at:
            hanging.set()
            time.sleep(600)
        cents = int(order["cents"])
        if message_id not in seen:
            seen.add(message_id)
            record("processed", order["number"], message_id=message_id, cents=cents)
        return cents > 0

    def report_idleness(channel: Any) -> None:
        """Each report follows a round trip, so whatever was acked before has reached the broker."""
        with contextlib.suppress(AMQPError, TimeoutError):  # The day ends with a stalled link.
            while True:
                is_idle = hanging.is_set() or not callbacks.sees_any
                if not channel.queue_declare("orders", passive=True).method.consumer_count:
                    until_subscribed.look()
                elif is_idle:
                    record("idle")
                time.sleep(pause)

    watch(consume, endless=inspect.isfunction(consume))
    callbacks, until_subscribed = Watchdog(consume), Watchdog(consume)
    until_subscribed.include(threading.current_thread())
    parameters = pika.URLParameters(url)
    parameters.client_properties = {"connection_name": "payments"}
    with pika.Connection(parameters) as connection:
        channel = connection.channel()
        threading.Thread(target=report_idleness, args=[connection.channel()], daemon=True).start()
        with contextlib.suppress(StreamLostError):  # The day's cut can come before it returns.
            consume(channel, charge)
        threading.Event().wait()  # Failures are left to the watch, which excuses that cut.
