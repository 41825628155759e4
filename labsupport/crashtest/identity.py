"""A publisher picks its own IDs. Find where its messages carry them, and whether they hold."""

import contextlib
import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from labsupport.link.wire import Trip

MESSAGE_ID = "message ID"


class Carried(Protocol):
    """A frame, or a message from a queue."""

    @property
    def properties(self) -> Any: ...

    @property
    def body(self) -> bytes: ...


@dataclass(frozen=True)
class Identity:
    place: str
    """Such as "message ID" or "body.order.id"."""
    shapes: Collection[tuple[bool, bool]]
    bodies_differ: bool
    """Even without their IDs, so that a body seen twice is one order."""

    @classmethod
    def learn(cls, messages: Sequence[Carried], known_ids: Collection[str] | None) -> Self | None:
        """The place that has most of the known IDs. With none known, the message ID or the body."""
        found = [dict(_places(each)) for each in messages]
        if known_ids is None:
            place = MESSAGE_ID if all(MESSAGE_ID in each for each in found) else "body"
        else:
            pairs = {pair for each in found for pair in each.items() if pair[1] in known_ids}
            if not (hits := Counter(place for place, _ in pairs)):
                return None
            # On a tie the body wins, which leaves the message ID free to be checked.
            place = max(sorted(hits), key=lambda each: (hits[each], each.startswith("body")))
        draft = cls(place, {_shape(each[place]) for each in found if place in each}, False)
        orders = {draft.of(each): draft._rest_of(each) for each in messages}
        return cls(place, draft.shapes, 1 < len(set(orders.values())) == len(orders))

    def of(self, message: Carried) -> str:
        return next((value for place, value in _places(message) if place == self.place), "")

    def could_be(self, line: str) -> bool:
        """False for a table's heading, its rule and its count of rows."""
        return bool(line) and _shape(line) in self.shapes

    def renamed(self, trips: Sequence[Trip], restarts: Collection[float]) -> list[list[Trip]]:
        """Each unconfirmed publish that was sent again under another ID, with that copy."""
        first_tries: dict[str, Trip] = {}
        pairs = {}
        for trip in trips:
            id, frame = self.of(trip.frame), trip.frame
            if (first := first_tries.get(id)) and _message_id(first.frame) != _message_id(frame):
                pairs[id] = [first, trip]
            elif trip.expects_answer and (not trip.got("Basic.Ack") or trip.got("Basic.Return")):
                first_tries.setdefault(id, trip)
        if pairs or not (first_tries and self.bodies_differ):
            return list(pairs.values())
        # If every ID was changed, only the rest of the body gives the copy away. Compare just one
        # pair, and within one process: a program that starts again may repeat its bodies.
        first = next(iter(first_tries.values()))
        refused_at = min((each.sent for each in first.answers if each.arrived), default=None)
        after = (
            each
            for each in trips
            if (each.frame.sent > refused_at if refused_at else each.frame.line > first.frame.line)
        )
        if not (copy := next(after, None)):
            return []
        is_copy = self._rest_of(copy.frame) == self._rest_of(first.frame)
        is_one_process = not any(first.frame.sent < time < copy.frame.sent for time in restarts)
        is_renamed = self.of(copy.frame) != self.of(first.frame)
        return [[first, copy]] if is_copy and is_one_process and is_renamed else []

    def _rest_of(self, message: Carried) -> bytes:
        body = message.body
        for id in filter(None, (self.of(message), _message_id(message))):
            body = body.replace(id.encode(), b"")
        return body


def tidy(line: str) -> str:
    """As a database's shell may pad or quote it."""
    return line.strip().strip("|").strip().strip("\"'")


def _message_id(message: Carried) -> str:
    return str(message.properties.message_id or "") if message.properties else ""


def _shape(id: str) -> tuple[bool, bool]:
    return any(map(str.isdigit, id)), " " in id


def _places(message: Carried) -> Iterator[tuple[str, str]]:
    if id := _message_id(message):
        yield MESSAGE_ID, id
    yield from _values("correlation ID", getattr(message.properties, "correlation_id", None))
    yield from _values("header", getattr(message.properties, "headers", None))
    yield "body", tidy(message.body.decode(errors="replace"))
    with contextlib.suppress(ValueError, RecursionError):
        yield from _values("body", json.loads(message.body))


def _values(place: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values(f"{place}.{key}", inner)
    elif isinstance(value, str | int):
        yield place, str(value)
