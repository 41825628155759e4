"""Support for RabbitMQ Lab's notebooks. docs/labsupport.md is the reference."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from labsupport.errors import LabError as LabError
    from labsupport.lab import Lab as Lab
    from labsupport.lab import open_lab as open_lab
    from labsupport.learning.exercises import check as check
    from labsupport.learning.exercises import solution as solution
    from labsupport.measuring.method import repeat as repeat
    from labsupport.measuring.method import summary as summary
    from labsupport.measuring.throughput import measure as measure
    from labsupport.messaging import ConfirmedPublisher as ConfirmedPublisher
    from labsupport.messaging import PermanentError as PermanentError
    from labsupport.messaging import RetryingConsumer as RetryingConsumer
    from labsupport.messaging import RetryQueues as RetryQueues
    from labsupport.messaging import UnconfirmedError as UnconfirmedError
    from labsupport.messaging import replay as replay
    from labsupport.workers.in_worker import crash as crash
    from labsupport.workers.in_worker import run_until_stopped as run_until_stopped
    from labsupport.workers.journal import record as record
    from labsupport.workers.ledger import compare as compare

# Each name loads on first use, so that a worker process starts with little more than pika.
_NAMES = {
    "learning.exercises": ("check", "solution"),
    "errors": ("LabError",),
    "workers.in_worker": ("crash", "run_until_stopped"),
    "workers.journal": ("record",),
    "workers.ledger": ("compare",),
    "measuring.method": ("repeat", "summary"),
    "measuring.throughput": ("measure",),
    "lab": ("Lab", "open_lab"),
    "messaging": (
        "ConfirmedPublisher",
        "PermanentError",
        "RetryingConsumer",
        "RetryQueues",
        "UnconfirmedError",
        "replay",
    ),
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'labsupport' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"labsupport.{_MODULE_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
