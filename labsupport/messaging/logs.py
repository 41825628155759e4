"""The package's logger, and a guard against an outage flooding it."""

import logging
import time

LOGGER = logging.getLogger(__package__)
QUIET_SECONDS = 10


class Throttle:
    """Lets the first event of a kind be a warning, and its repeats for a while be debug lines."""

    def __init__(self) -> None:
        self._seen: set[object] = set()
        self._until = 0.0

    def level(self, kind: object) -> int:
        if (now := time.monotonic()) > self._until:
            self._seen, self._until = set(), now + QUIET_SECONDS
        if kind in self._seen:
            return logging.DEBUG
        self._seen.add(kind)
        return logging.WARNING
