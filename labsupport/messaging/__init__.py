"""A publisher and a consumer to copy into a service. They need pika and the standard library."""

import re

import pika

if tuple(map(int, re.findall(r"\d+", pika.__version__)[:3])) < (1, 5, 2):
    raise ImportError(
        f"{__name__} needs pika 1.5.2 or a later 1.5, and this is pika {pika.__version__}. "
        "Run: pip install 'pika>=1.5.2,<1.6'"
    )

from .consumer import RetryingConsumer
from .delivery import Delivery, PermanentError
from .outgoing import Outcome
from .parking import replay
from .publisher import ConfirmedPublisher
from .reports import Failure, Report, UnconfirmedError
from .retries import RetryQueues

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
