"""Polling with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

from labsupport.errors import LabError

T = TypeVar("T")


class WaitTimeoutError(LabError, TimeoutError):
    """What the lab waited for did not happen in time."""


def poll(
    condition: Callable[[], T | None],
    timeout: float,
    complaint: Callable[[], str],
    halfway: Callable[[], object] | None = None,
) -> T:
    """Return the condition's first true value. Polls quickly at first, then every 20 ms."""
    start, pause = time.monotonic(), 0.001
    while not (value := condition()):
        waited = time.monotonic() - start
        if not waited < timeout:
            raise WaitTimeoutError(complaint())
        if halfway and waited > timeout / 2:
            halfway()
            halfway = None
        time.sleep(pause)
        pause = min(pause * 1.5, 0.02)
    return value


def unchanged_for(seconds: float, observe: Callable[[], object]) -> Callable[[], bool]:
    """A condition that holds once `observe` has given the same true value for that long."""
    last, since = None, 0.0

    def is_still() -> bool:
        nonlocal last, since
        if not (now := observe()) or now != last:
            last, since = now, time.monotonic()
        return time.monotonic() - since > seconds

    return is_still
