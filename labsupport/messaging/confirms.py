"""Bookkeeping: which message does each of the broker's answers settle?"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import pika

Outcome = Literal["confirmed", "returned", "nacked", "unknown"]


@dataclass(slots=True, eq=False)
class Outgoing:
    id: str
    exchange: str
    routing_key: str
    body: bytes
    properties: pika.BasicProperties
    """Shared between messages that differ only in their ID, which is filled in at sending."""
    batch: "Batch"
    resends: int = 0
    returned: str = ""
    maybe_stored: bool = False
    send_alone: bool = False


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


@dataclass(frozen=True)
class Report:
    """Each message counts under exactly one of the four outcomes."""

    confirmed: int = 0
    returned: int = 0
    nacked: int = 0
    unknown: int = 0
    resends: int = 0
    failures: list[Failure] = field(default_factory=list, repr=False)


@dataclass(slots=True, eq=False)
class Batch:
    """The messages taken between two calls of `flush`."""

    unsettled: int = 0
    confirmed: int = 0
    resends: int = 0
    failures: list[Failure] = field(default_factory=list)
    threads: set[int] = field(default_factory=set)


def report_on(batches: list[Batch]) -> Report:
    failures = [failure for batch in batches for failure in batch.failures]
    count = Counter(failure.outcome for failure in failures)
    confirmed = sum(batch.confirmed for batch in batches)
    resends = sum(batch.resends for batch in batches)
    return Report(
        confirmed, count["returned"], count["nacked"], count["unknown"], resends, failures
    )


class Unconfirmed:
    """The messages on one channel that the broker has yet to answer for.

    A return carries no sequence number and is matched by ID, so an ID may be in here only once.
    """

    def __init__(self) -> None:
        self.by_id: dict[str, Outgoing] = {}
        self._by_number: dict[int, Outgoing] = {}
        self._published = 0
        self._settled_up_to = 0

    def add(self, message: Outgoing) -> None:
        """Call once for each publish, in order: the broker numbers them from 1 in the same way."""
        self._published += 1
        self._by_number[self._published] = self.by_id[message.id] = message

    def mark_returned(self, message_id: str, reason: str) -> None:
        """The broker acks a returned message too, right after returning it."""
        if message := self.by_id.get(message_id):
            message.returned = reason

    def settle(self, number: int, multiple: bool) -> list[Outgoing]:
        """Remove what an ack or a nack covers, and no earlier answer did."""
        numbers = range(number, number + 1)
        if multiple:
            last = number or self._published  # In AMQP, 0 with `multiple` means everything.
            numbers = range(self._settled_up_to + 1, last + 1)
            self._settled_up_to = max(self._settled_up_to, last)
        take = self._by_number.pop
        settled = [message for each in numbers if (message := take(each, None))]
        for message in settled:
            del self.by_id[message.id]
        return settled

    def abandon(self) -> list[Outgoing]:
        """Remove everything, oldest first: the channel is gone and no answer will come."""
        abandoned = list(self._by_number.values())
        self._by_number.clear()
        self.by_id.clear()
        return abandoned
