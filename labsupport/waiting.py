"""Polling with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

from labsupport.errors import LabError

T = TypeVar("T")


class WaitTimeoutError(LabError, TimeoutError):
    """What the lab waited for did not happen in time."""


def poll(condition: Callable[[], T | None], timeout: float, complaint: Callable[[], str]) -> T:
    """Return the condition's first true value. Polls quickly at first, then every 20 ms."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (value := condition()):
        if not time.monotonic() < deadline:
            raise WaitTimeoutError(complaint())
        time.sleep(pause)
        pause = min(pause * 1.5, 0.02)
    return value
