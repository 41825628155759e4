"""A full work queue, for a consumer to empty."""

import json

import pika

from labsupport import ConfirmedPublisher, Lab, RetryQueues
from labsupport.broker.handshake import brief_channel

QUEUES = RetryQueues("orders", delays=[0.001])  # So short that a run does not time the wait.
JSON = pika.BasicProperties(content_type="application/json")


def fill(lab: Lab, size: int, count: int) -> None:
    """New queues, with `count` orders of `size` bytes each."""
    with brief_channel(lab.address) as channel:
        for name in QUEUES.names():
            channel.queue_delete(name)
        QUEUES.declare(channel)
    padding = "x" * (size - len(json.dumps({"order": count, "cents": 2400, "note": ""})))
    with ConfirmedPublisher(lab.url) as publisher:
        for order in range(count):
            body = f'{{"order": {order}, "cents": 2400, "note": "{padding}"}}'
            publisher.publish("", QUEUES.name, body, JSON)
