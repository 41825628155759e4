"""Bookkeeping: what may go out on a channel now, and which messages each answer settles."""

from collections.abc import Hashable

from .outgoing import Outgoing

MAX_SHAPES = 10_000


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
        self._published = self._settled_up_to = self._highest_answered = 0
        self._taken_shapes: set[Hashable] = {ALWAYS_TAKEN}
        self._alone: Outgoing | None = None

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
            or self._alone
            or message.id in in_flight
            or len(in_flight) >= self._window
            or self._room_bytes <= 0
        ):
            return False
        self._alone = message if alone else None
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
        self._highest_answered = max(self._highest_answered, last)
        take = self._by_number.pop
        settled = [message for each in numbers if (message := take(each, None))]
        for message in settled:
            del self.by_id[message.id]
            self._room_bytes += len(message.body)
        if self._alone and settled:
            if len(self._taken_shapes) > MAX_SHAPES:
                self._taken_shapes = {ALWAYS_TAKEN}
            self._taken_shapes.add(shape_of(self._alone))
        return settled

    def has_gone_silent(self) -> bool:
        """A message is overdue, and nothing that was sent after it has an answer either."""
        return any(
            message.outcome and number > self._highest_answered
            for number, message in self._by_number.items()
        )

    def is_all_overdue(self) -> bool:
        return bool(self.by_id) and all(message.outcome for message in self.by_id.values())

    def split_at_close(self, reply_text: str) -> tuple[list[Outgoing], list[Outgoing]]:
        """Once the channel is gone: what may be stored, and what the broker surely threw away.

        It reads nothing after the message that closed the channel. If that names a missing
        exchange, it was at the latest the last message to that exchange.
        """
        messages = list(self._by_number.values())
        for end in range(len(messages), 0, -1):
            missing = f"NOT_FOUND - no exchange '{messages[end - 1].exchange}' in vhost "
            if reply_text.startswith(missing):
                return messages[:end], messages[end:]
        return messages, []
