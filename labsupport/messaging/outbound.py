"""The part of a publisher that belongs to one process: its thread, connection, IDs and outcomes."""

import itertools
import math
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import get_args

from .io_thread import IOThread
from .logs import LOGGER
from .outgoing import Outcome, Outgoing, count_outcomes
from .reports import Report, Tallies, Tally, report_on
from .sender import Limits, Sender
from .urls import BrokerUrl

OnOutcome = Callable[[Outcome, str], object]
STUCK = "The publisher's thread is stuck. Does on_outcome block?"
GRACE_SECONDS = 5
"""How long past a deadline a caller waits for the I/O thread, which on_outcome may be blocking."""
TOLD_FAILURE_BYTES = 8 * 1024 * 1024
"""With on_outcome there may never be a flush, so until there is, only this much is kept."""


class Outbound:
    def __init__(
        self, nodes: Sequence[BrokerUrl], limits: Limits, on_outcome: OnOutcome | None
    ) -> None:
        self.ids = map(f"{secrets.token_hex(8)}-{{}}".format, itertools.count(1))
        self.tallies = Tallies(TOLD_FAILURE_BYTES if on_outcome else math.inf)
        self.io = IOThread("confirmed-publisher")
        self.sender = Sender(self.io, nodes, "publisher", limits, self._tell)
        self._on_outcome = on_outcome
        self._claims = threading.local()
        self._totals = Counter(dict.fromkeys([*get_args(Outcome), "resends"], 0))
        self.io.start(on_end=self.sender.end)

    def counters(self) -> dict[str, int]:
        line, pending = self.sender.line, self.sender.pending()
        return {**self._totals, "pending": len(pending), "reconnects": line.reconnects}

    def wait_for(self, messages: list[Outgoing], timeout: float) -> None:
        """Until each has its outcome. Those that have none after `timeout` are given up."""

        def are_done() -> bool:
            while messages and messages[-1].is_done:
                messages.pop()
            return not messages

        if not self.io.wait_until(are_done, timeout):
            self.sender.hurry(messages, timeout)
            if not self.io.wait_until(are_done, GRACE_SECONDS):
                raise TimeoutError(STUCK)

    def wait_for_all(self, timeout: float) -> None:
        """Also for those that on_outcome publishes meanwhile."""
        deadline = time.monotonic() + timeout
        self.wait_for(self.sender.pending(), timeout)
        while (left := deadline - time.monotonic()) > 0 and (pending := self.sender.pending()):
            self.wait_for(pending, left)

    def report(self, others: Callable[[], set[int | None]] = set) -> Report:
        """On every thread's messages but those of `others`.

        The I/O thread hands them over, and they stay claimed until the last line here. So there is
        no lock for an interrupt to leave held, and after one the next report has them.
        """
        claimed: list[Tally] = vars(self._claims).setdefault("tallies", [])
        is_handed_over = False

        def hand_over() -> None:
            nonlocal is_handed_over
            claimed.extend(self.tallies.take(but_for=others()))
            is_handed_over = True
            self.io.notify()

        self.io.call(hand_over)
        if not self.io.wait_until(lambda: is_handed_over, GRACE_SECONDS):
            if not self.io.has_ended:
                raise TimeoutError(STUCK)
            hand_over()
        report = report_on(claimed)
        del claimed[:]
        return report

    def _tell(self, messages: list[Outgoing]) -> None:
        self._totals.update(count_outcomes(messages))
        self.tallies.add(messages)
        if not self._on_outcome:
            return
        for message in messages:
            outcome = message.outcome or "unknown"
            try:
                self._on_outcome(outcome, message.id)
            except BaseException:  # Even SystemExit: the other messages need this thread.
                LOGGER.exception("on_outcome raised for %s, which was %s.", message.id, outcome)
