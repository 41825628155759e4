"""Bookkeeping: what may go out on a channel now, and which messages each answer settles."""

import re
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from pika import spec

from .outgoing import Outgoing

MAX_SHAPES = 10_000
BEFORE_ROUTING = (spec.ACCESS_REFUSED, spec.PRECONDITION_FAILED)
REFUSED_EXCHANGE = re.compile(
    r"\w+ - (?:no|write access to|cannot publish to internal) exchange '(.*?)' in vhost '"
)


class Split(NamedTuple):
    """What became of the messages on a channel that is gone."""

    perhaps_stored: list[Outgoing]
    refused: list[Outgoing]
    unread: list[Outgoing]


def refused_exchange(reason: BaseException) -> str | None:
    """The exchange that takes no message, if that is why a channel was closed."""
    found = REFUSED_EXCHANGE.match(getattr(reason, "reply_text", ""))
    return found[1] if found else None


def shape_of(message: Outgoing) -> Hashable:
    """What the broker looks at before it closes a channel: the exchange, the user, the sizes."""
    sizes = len(message.body) >> 20, message.header_bytes >> 12
    return message.exchange, message.properties.user_id, sizes


ALWAYS_TAKEN = ("", None, (0, 0))  # The default exchange cannot be missing.


class Unconfirmed:
    """The messages on one channel that the broker has yet to answer for, overdue ones included."""

    def __init__(self, window: int, window_bytes: int) -> None:
        self.by_id: dict[str, Outgoing] = {}
        self._by_number: dict[int, Outgoing] = {}
        self._window, self._room_bytes = window, window_bytes
        self._published = self._settled_up_to = 0
        self._taken_shapes: set[Hashable] = {ALWAYS_TAKEN}
        self.alone: Outgoing | None = None

    def add(self, message: Outgoing) -> bool:
        """False if it must wait for an answer. Otherwise publish it next, as the numbers assume.

        A message that closes the channel leaves all that are on it unknown. So one of a shape that
        the broker has yet to take goes alone. A return has no number and is matched by ID, so an ID
        is in here only once.
        """
        in_flight = self.by_id
        alone = message.is_suspect or shape_of(message) not in self._taken_shapes
        if in_flight and (
            alone
            or self.alone
            or message.id in in_flight
            or len(in_flight) >= self._window
            or self._room_bytes <= 0
        ):
            return False
        self.alone = message if alone else None
        self._published += 1
        self._by_number[self._published] = in_flight[message.id] = message
        self._room_bytes -= len(message.body)
        return True

    def mark_returned(self, message_id: str, reason: str) -> None:
        """The broker acks a returned message too, right after returning it."""
        if message := self.by_id.get(message_id):
            message.returned = reason

    def settle(self, number: int, multiple: bool) -> list[Outgoing]:
        """Remove what an ack or a nack covers, and no earlier answer did."""
        last = number or self._published  # In AMQP, 0 with `multiple` means everything.
        numbers = range(self._settled_up_to + 1 if multiple else last, last + 1)
        if multiple:
            self._settled_up_to = max(self._settled_up_to, last)
        settled = self.remove(numbers)
        if self.alone and settled:
            if len(self._taken_shapes) > MAX_SHAPES:
                self._taken_shapes = {ALWAYS_TAKEN}
            self._taken_shapes.add(shape_of(self.alone))
        return settled

    def remove(self, numbers: Iterable[int]) -> list[Outgoing]:
        take = self._by_number.pop
        removed = [message for each in numbers if (message := take(each, None))]
        for message in removed:
            del self.by_id[message.id]
            self._room_bytes += len(message.body)
        return removed

    def overdue(self) -> list[int]:
        return [number for number, message in self._by_number.items() if message.outcome]

    def split_at_close(self, reason: BaseException) -> Split:
        """The broker reads nothing after the message for which it closes a channel.

        If it names an exchange, that message was at the latest the last one to that exchange.
        """
        messages, exchange = list(self._by_number.values()), refused_exchange(reason)
        if len(messages) == 1 and getattr(reason, "reply_code", 0) in BEFORE_ROUTING:
            return Split([], messages, [])
        for place in reversed(range(len(messages))):
            if messages[place].exchange == exchange:
                return Split(messages[:place], [messages[place]], messages[place + 1 :])
        return Split(messages, [], [])
