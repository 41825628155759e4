"""Which queues each published message was in.

A delivery or a look proves that a queue had it, and its x-death header proves where it was before.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from labsupport.errors import LabError
from labsupport.link import wire
from labsupport.link.frames import Frame
from labsupport.link.wire import Trip
from labsupport.sandbox.probing import Probe
from labsupport.watching.history import History
from labsupport.watching.watch import TICK, Look, Recording, moment, name_of, probe_of

Death = tuple[str, str]
"""A queue, and the reason for which it dead-lettered a message."""


@dataclass(eq=False)
class Sent:
    """One publish."""

    trip: Trip
    name: str
    closed_with: str = ""
    """The reply code, if the broker closed the channel and did not take this message."""
    went_with_its_connection: bool = False
    """The broker had read it, and not yet routed it, when its connection broke."""
    copies: list["Copy"] = field(default_factory=list)
    perhaps: list[str] = field(default_factory=list)
    """Queues that may have had it, and discarded it unseen."""
    twins: list["Sent"] = field(default_factory=list, repr=False)
    """The publishes that nothing tells apart from it, and itself."""

    @property
    def frame(self) -> Frame:
        return self.trip.frame

    @property
    def probe(self) -> Probe:
        return probe_of(self.frame)

    @property
    def names(self) -> list[str]:
        """By which a learner may know it."""
        return [name_of(self.frame), *filter(None, [self.frame.properties.message_id])]


@dataclass(eq=False)
class Copy:
    """One stay in one queue."""

    sent: Sent
    queue: str
    trips: list[Trip] = field(default_factory=list)
    found: Look | None = None
    place: int = 0
    """Among the messages found."""
    died_of: str = ""
    dead_letters: list["Copy"] = field(default_factory=list)

    @property
    def sightings(self) -> list[float]:
        """When it was seen in this queue, and then in those to which it was dead-lettered."""
        own = [moment(trip.frame) for trip in self.trips]
        own += [self.found.start + self.place * TICK] if self.found else []
        return own + sorted(time for each in self.dead_letters for time in each.sightings)

    def family(self) -> Iterator["Copy"]:
        yield self
        for each in self.dead_letters:
            yield from each.family()


def trace(recording: Recording, history: History) -> list[Sent]:
    tracer = _Tracer(recording)
    deliveries = [trip for trip in wire.deliveries(recording.frames) if trip.request]
    sightings: list[tuple[float, int, Any]] = [(moment(t.frame), 0, t) for t in deliveries]
    sightings += [
        (look.start, n, look) for look in recording.looks for n in range(len(look.messages))
    ]
    for time, place, seen in sorted(sightings, key=lambda each: each[:2]):
        if isinstance(seen, Look):
            copy = tracer.copy_of(seen.queue, time, *seen.messages[place])
            copy.found, copy.place = seen, place
        else:
            frame = seen.frame
            copy = tracer.copy_of(seen.queue, time, frame.method, frame.properties, frame.body)
            copy.trips.append(seen)
    for twins in tracer.twins.values():
        _require_distinct(twins, history)
    ids = Counter(
        name for name, _ in {(e.name, e.frame.properties.message_id) for e in tracer.sent}
    )
    for each in tracer.sent:
        if ids[each.name] > 1:
            each.name += f" {each.frame.properties.message_id or ''}".rstrip()
        close = each.trip.close
        if close and close.sender == "broker" and not each.copies:
            is_ignored = moment(each.frame) >= _offence(close, recording.frames, history)
            each.closed_with = str(close.method.reply_code) * is_ignored
    return tracer.sent


class _Tracer:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self.sent: list[Sent] = []
        self.twins: defaultdict[tuple[str, str, str], list[Sent]] = defaultdict(list)
        """Publishes that nothing tells apart, by their content, exchange and key."""
        self._copies: defaultdict[object, list[Copy]] = defaultdict(list)
        for trip in wire.publishes(recording.frames):
            frame = trip.frame
            self.sent.append(Sent(trip, name_of(frame)))
            if frame.arrived:
                content = _content(frame.properties, frame.body)
                key = (content, frame.method.exchange, frame.method.routing_key)
                self.twins[key].append(self.sent[-1])
                self.sent[-1].twins = self.twins[key]

    def copy_of(self, queue: str, time: float, method: Any, properties: Any, body: bytes) -> Copy:
        content, entries = _content(properties, body), _x_death(properties)
        group = (content, method.exchange, method.routing_key)
        deaths: list[Death] = []
        # A client may publish a dead letter again, header and all.
        if not any(
            _x_death(each.frame.properties) == entries for each in self.twins.get(group, ())
        ):
            deaths = _unrolled(entries)
            routes = ((content, e["exchange"], e["routing-keys"][0]) for e in reversed(entries))
            group = next((each for each in routes if each in self.twins), group)
        known = self._copies[group, queue, frozenset(Counter(deaths).items())]
        living = [each for each in known if each.trips and not (each.found or each.died_of)]
        back = [each for each in living if self._recording.has_let_go(each.trips[-1], time)]
        if back and method.redelivered:
            return back[0]
        # Last of all, an ack crossed the link and the broker did not act on it.
        if copy := self._new(group, queue, deaths) or next(iter(back + living[::-1]), None):
            return copy
        raise LabError(
            f"The queue {queue!r} has a message that the lab did not see published: {body[:40]!r}. "
            "After lab.reset(watch=True), connect with lab.connect() or the new lab.url."
        )

    def _new(self, group: tuple[str, str, str], queue: str, deaths: list[Death]) -> Copy | None:
        """`deaths` has the latest first."""
        known = self._copies[group, queue, frozenset(Counter(deaths).items())]
        if not deaths:
            twins = self.twins.get(group, [])
            if len(known) == len(twins):
                return None
            known.append(Copy(twins[len(known)], queue))
            known[-1].sent.copies.append(known[-1])
            return known[-1]
        (source, reason), *earlier = deaths
        parents = [
            each
            for each in self._copies[group, source, frozenset(Counter(earlier).items())]
            if self._may_have_died(each, reason)
            and queue not in (letter.queue for letter in each.dead_letters)
        ]
        if not (parent := parents[0] if parents else self._new(group, source, earlier)):
            return None
        known.append(Copy(parent.sent, queue))
        parent.died_of = reason
        parent.dead_letters.append(known[-1])
        return known[-1]

    def _may_have_died(self, copy: Copy, reason: str) -> bool:
        if copy.died_of or copy.found or not copy.trips:
            return copy.died_of == reason
        last = copy.trips[-1]
        return last.is_rejected if reason == "rejected" else self._recording.has_let_go(last)


def _content(properties: Any, body: bytes) -> str:
    """What the broker leaves as it is, wherever a message goes."""
    headers = (properties.headers or {}).items()
    own = [each for each in headers if not str(each[0]).startswith("x-") and each[0] != "BCC"]
    fields = ("message_id", "correlation_id", "timestamp", "priority", "type")
    return repr([body, sorted(own, key=str), *(getattr(properties, name) for name in fields)])


def _x_death(properties: Any) -> list[dict[str, Any]]:
    return list((properties.headers or {}).get("x-death", ()))


def _unrolled(entries: list[dict[str, Any]]) -> list[Death]:
    """The header counts the rounds of a loop, and lists each of its queues once."""
    rounds = range(max((each["count"] for each in entries), default=0), 0, -1)
    return [(e["queue"], e["reason"]) for left in rounds for e in entries if e["count"] >= left]


def _require_distinct(twins: list[Sent], history: History) -> None:
    for queue, count in Counter(copy.queue for each in twins for copy in each.copies).items():
        times = [moment(each.frame) for each in twins] * (count < len(twins))
        if len({(history.router_at(t), history.had(("queue", queue), t)) for t in times}) > 1:
            raise _too_alike(twins, f"reached {queue!r}")


def require_alike_fates(sent: list[Sent]) -> None:
    """A queue hands out twins in their order, but does not say which of them it let go of."""
    for twins in (each.twins for each in sent if each.twins[:1] == [each]):
        copies = (copy for each in twins for first in each.copies for copy in first.family())
        fates = {(copy.queue, bool(copy.trips or copy.found)) for copy in copies}
        for queue, was_seen in fates:
            if not was_seen and (queue, True) in fates:
                raise _too_alike(twins, f"the queue {queue!r} let go of")


def _too_alike(twins: list[Sent], doubt: str) -> LabError:
    return LabError(
        f"{len(twins)} messages are exactly alike ({twins[0].name!r:.40}), and the lab "
        f"cannot tell which {doubt}. Give each its own body or message ID."
    )


def _offence(close: Frame, frames: list[Frame], history: History) -> float:
    """When the frame came for which the broker closed a channel. It ignores all after that."""

    def is_bad(frame: Frame) -> bool:
        return frame.name == "Basic.Publish" and not (
            history.had(("exchange", frame.method.exchange), moment(frame))
            and str(frame.properties.expiration or 0).isdigit()
        )

    culprit = close.method.class_id << 16 | close.method.method_id
    own = (each for each in frames if each.line == close.line and each.sent < close.sent)
    suspects = [f for f in own if close.channel in (0, f.channel) and culprit == f.method.INDEX]
    return moment(next(filter(is_bad, suspects), suspects[-1] if suspects else close))
