"""What a caller is told about its messages."""

import copy
import itertools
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


def report_on(tallies: list[Tally]) -> Report:
    counts = sum((tally.counts for tally in tallies), Counter[str]())
    report = Report(**counts, failures=[each for tally in tallies for each in tally.failures])
    if left_out := report.returned + report.nacked + report.unknown - len(report.failures):
        LOGGER.warning("A report counts %d failures that only on_outcome got.", left_out)
    return report


class Tallies:
    """Outcomes that await a `flush`. Failures past `most_bytes` are only counted."""

    def __init__(self, most_bytes: float) -> None:
        self.most_bytes, self._bytes = most_bytes, 0
        self._by_thread: dict[int, Tally] = {}

    def add(self, messages: Iterable[Outgoing]) -> None:
        for thread, group in itertools.groupby(messages, attrgetter("thread")):
            if thread is not None:
                self._add(self._by_thread.setdefault(thread, Tally()), list(group))

    def take(self, but_for: Container[int | None]) -> list[Tally]:
        threads = [thread for thread in list(self._by_thread) if thread not in but_for]
        return [tally for thread in threads if (tally := self._by_thread.pop(thread, None))]

    def _add(self, tally: Tally, messages: list[Outgoing]) -> None:
        tally.counts.update(count_outcomes(messages))
        for message in messages:
            if message.outcome != "confirmed" and self._bytes < self.most_bytes:
                size = len(message.body) + message.header_bytes + BYTES_TO_KEEP_A_FAILURE
                tally.failures.append(Failure.of(message))
                self._bytes += size
