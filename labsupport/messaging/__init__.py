"""A publisher and a consumer to copy into a service. They need pika and the standard library."""

from .confirms import Failure, Outcome, Report
from .consumer import Delivery, PermanentError, RetryingConsumer
from .publisher import ConfirmedPublisher, UnconfirmedError
from .retries import RetryQueues, replay

__all__ = [
    "ConfirmedPublisher",
    "Delivery",
    "Failure",
    "Outcome",
    "PermanentError",
    "Report",
    "RetryQueues",
    "RetryingConsumer",
    "UnconfirmedError",
    "replay",
]
