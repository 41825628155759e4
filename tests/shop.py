"""The queues and the handlers that the consumer's tests share."""

import pika

from labsupport import ConfirmedPublisher, RetryQueues, record

QUEUES = RetryQueues("orders", delays=(0.05, 0.2), delivery_limit=2)


def send(lab, *ids, body="{}"):
    with ConfirmedPublisher(lab.url) as publisher:
        for id in ids:
            publisher.publish("", "orders", body, pika.BasicProperties(message_id=id))


def succeed(delivery):
    record("processed", delivery.id, attempt=delivery.attempt)


def fail(delivery):
    record("failed", delivery.id, attempt=delivery.attempt)
    raise TimeoutError("bank")
