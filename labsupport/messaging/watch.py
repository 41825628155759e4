"""When a message is overdue: is its connection dead, or only its queue slow?"""

import time
from collections.abc import Callable
from typing import Any

from .confirms import Unconfirmed

HARMLESS_SECONDS = 1
"""How long a connection may ignore a probe, if no message on it is still awaited."""
SILENT_SECONDS = 10
"""How long it may answer for no message at all. Its node may be cut off from the others."""


class Watch:
    """For one channel, on the I/O thread. The probe is a request that involves no queue."""

    def __init__(self, unconfirmed: Unconfirmed, on_reply: Callable[[], None]) -> None:
        self.held_since = 0.0
        """Nothing is sent while this is set: what is held back can still go to the next node."""
        self._unconfirmed, self._on_reply = unconfirmed, on_reply
        self._unanswered_since = 0.0
        self._is_probing = False

    def doubt(self, channel: Any) -> None:
        """A message has just run out of time."""
        if self._unconfirmed.by_id and channel and channel.is_open:
            self.held_since = self.held_since or time.monotonic()
            self._unanswered_since = self._unanswered_since or self.held_since
            self._probe(channel)

    def reassure(self) -> None:
        self.held_since = self._unanswered_since = 0.0

    def is_dead(self) -> bool:
        now = time.monotonic()
        is_ignored = self.held_since and now - self.held_since > HARMLESS_SECONDS
        if is_ignored and len(self._unconfirmed.overdue()) == len(self._unconfirmed.by_id):
            return True
        return bool(self._unanswered_since) and now - self._unanswered_since > SILENT_SECONDS

    def _probe(self, channel: Any) -> None:
        def replied(_frame: Any) -> None:
            # The broker has routed these by now, so no return can come that needs their IDs.
            self._unconfirmed.remove(overdue)
            self._is_probing, self.held_since = False, 0.0
            if channel.is_open and self._unconfirmed.overdue():
                self._probe(channel)
            self._on_reply()

        if not self._is_probing:
            self._is_probing, overdue = True, self._unconfirmed.overdue()
            channel.basic_qos(callback=replied)
