"""What a caller is told about its messages."""

import copy
import itertools
import threading
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Self

import pika

from .logs import LOGGER
from .outgoing import Outcome, Outgoing, count_outcomes

BYTES_TO_KEEP_A_FAILURE = 700


@dataclass(frozen=True)
class Failure:
    """A message that was not confirmed, with all that it takes to publish it again."""

    message_id: str
    outcome: Outcome
    reason: str
    exchange: str
    routing_key: str
    body: bytes = field(repr=False)
    properties: pika.BasicProperties = field(repr=False)
    sent: bool = True
    """False if the broker never took it, and never will. It is then in no queue."""

    @classmethod
    def of(cls, message: Outgoing) -> Self:
        properties = copy.copy(message.properties)
        properties.message_id = message.id
        return cls(
            message.id,
            message.outcome or "unknown",
            message.reason or "the I/O thread is stuck, probably in on_outcome",
            message.exchange,
            message.routing_key,
            message.body,
            properties,
            sent=message.was_sent or message.outcome is None,
        )


@dataclass(frozen=True)
class Report:
    """Each message counts under exactly one of the four outcomes."""

    confirmed: int = 0
    returned: int = 0
    nacked: int = 0
    unknown: int = 0
    resends: int = 0
    failures: list[Failure] = field(default_factory=list, repr=False)


class UnconfirmedError(Exception):
    """Messages were not confirmed. `report.failures` has each one, and why."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    @classmethod
    def of(cls, message: Outgoing) -> Self:
        failure = Failure.of(message)
        counts = {str(failure.outcome): 1, "resends": max(message.attempts - 1, 0)}
        return cls(Report(**counts, failures=[failure]))

    def __str__(self) -> str:
        first, count = self.report.failures[0], len(self.report.failures)
        if count == 1:
            return f"The message {first.message_id} was {first.outcome}: {first.reason}."
        return (
            f"{count} messages were not confirmed. The first was {first.outcome}: "
            f"{first.reason}. Call flush() and handle the report's failures."
        )


@dataclass(slots=True, eq=False)
class Tally:
    """The outcomes of one thread's messages that no report has covered yet."""

    counts: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    failure_bytes: int = 0


class Tallies:
    """Keeps outcomes until a `flush` takes them. Failures past `most_bytes` are only counted."""

    def __init__(self, most_bytes: float) -> None:
        self.most_bytes, self._bytes = most_bytes, 0
        self._by_thread: dict[int, Tally] = {}
        self._claims = threading.local()
        self._lock = threading.RLock()  # A signal handler may flush in the middle of a flush.

    def add(self, messages: Iterable[Outgoing]) -> None:
        with self._lock:
            for thread, group in itertools.groupby(messages, attrgetter("thread")):
                if thread is not None:
                    self._add(self._by_thread.setdefault(thread, Tally()), list(group))

    def take(self, but_for: Container[int | None]) -> Report:
        """A report on the messages of every thread, but for these."""
        # They stay claimed until the last line, so that after an interrupt the next call has them.
        claimed = vars(self._claims).setdefault("tallies", [])
        with self._lock:
            for thread in [thread for thread in self._by_thread if thread not in but_for]:
                claimed += [self._by_thread[thread]]
                del self._by_thread[thread]
            self._bytes = sum(tally.failure_bytes for tally in self._by_thread.values())
        counts = sum((tally.counts for tally in claimed), Counter[str]())
        report = Report(**counts, failures=[each for tally in claimed for each in tally.failures])
        if left_out := report.returned + report.nacked + report.unknown - len(report.failures):
            LOGGER.warning("A report counts %d failures that only on_outcome got.", left_out)
        self._claims.tallies = []
        return report

    def _add(self, tally: Tally, messages: list[Outgoing]) -> None:
        tally.counts.update(count_outcomes(messages))
        for message in messages:
            if message.outcome != "confirmed" and self._bytes < self.most_bytes:
                size = len(message.body) + message.header_bytes + BYTES_TO_KEEP_A_FAILURE
                tally.failures.append(Failure.of(message))
                tally.failure_bytes += size
                self._bytes += size
