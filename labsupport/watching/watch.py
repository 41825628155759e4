"""What a replay is made from: the frames that crossed, and what was found in the queues."""

import contextlib
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from labsupport.errors import LabError
from labsupport.link.frames import Caller, Frame
from labsupport.link.link import Link
from labsupport.link.wire import Trip, deliveries
from labsupport.sandbox.base import Sandbox
from labsupport.sandbox.inventory import Inventory, Message, NoSuchQueueError
from labsupport.sandbox.probing import Probe, Router
from labsupport.sandbox.wiring import DEFAULT_DELIVERY_LIMIT, Wiring
from labsupport.waiting import poll, unchanged_for
from labsupport.workers.worker import Worker

MAX_SHOWN, MAX_WATCHED = 30, 2000
QUIET_SECONDS, PATIENCE, ATTEMPTS = 0.06, 5, 3
STILL_MOVING = "Messages are still moving. Wait for the experiment's end, or stop its clients."
LINES_A_LINK = 1_000_000
TICK = 1e-6
"""Puts one step just after another."""
A_PART = 'Name the ones to show, by body or message ID: lab.replay("order 1", "order 2").'


@dataclass(frozen=True)
class Look:
    """The lab took a queue's Ready messages, or only looked at them."""

    queue: str
    start: float
    end: float
    messages: list[Message]
    took: bool


@dataclass(frozen=True)
class Recording:
    frames: list[Frame]
    """In the order in which the broker saw them. One that has no name has "" as its connection."""
    callers: dict[int, Caller]
    killed: set[int]
    """The lines of workers that were killed."""
    looks: list[Look]
    """Each take, and then a last look into each queue that allows one."""
    ready: dict[str, int]
    """Each queue's count at the end."""
    set_ups: dict[str, float]
    """The time of the last "load", and of the last "policy"."""
    end: float

    def ending(self, trip: Trip) -> float | None:
        """When its channel ended, if it has."""
        return moment(trip.close) if trip.close else self.callers[trip.frame.line].ended

    def has_let_go(self, trip: Trip, time: float = float("inf")) -> bool:
        """Whether its consumer had requeued it by then, or gone without answering."""
        if trip.is_settled or not trip.expects_answer:
            return trip.is_refused and not trip.is_rejected
        ended = self.ending(trip)
        return ended is not None and ended < time + 0.01  # Two connections' frames can swap.

    @property
    def looked_into(self) -> set[str]:
        return {look.queue for look in self.looks if not look.took}


def moment(frame: Frame) -> float:
    """When it left the broker, or reached it."""
    return frame.sent if frame.sender == "broker" else frame.arrived or frame.sent


def name_of(frame: Frame) -> str:
    return frame.body.decode(errors="backslashreplace") or frame.properties.message_id or "(empty)"


def probe_of(publish: Frame) -> Probe:
    return Probe(publish.method.exchange, publish.method.routing_key, publish.properties.headers)


def differ_in_priority(publishes: Iterable[Frame]) -> bool:
    return len({each.properties.priority or 0 for each in publishes}) > 1


def is_among(frame: Frame, only: Collection[str]) -> bool:
    return not only or name_of(frame) in only or frame.properties.message_id in only


class Watch:
    """`links` holds the one that all clients use unasked, and any that the lesson adds."""

    def __init__(self, links: list[Link], workers: list[Worker]) -> None:
        self._links, self._workers = links, workers
        self._looks: list[Look] = []
        self._set_ups = {"load": 0.0, "policy": 0.0}

    def take(self, inventory: Inventory, queue: str) -> list[Message]:
        start = time.time()
        messages = inventory.take_all(queue)
        self._looks.append(Look(queue, start, time.time(), messages, took=True))
        return messages

    def note_set_up(self, what: str) -> None:
        """The lab has changed the vhost through the management API, which no frame shows."""
        self._set_ups[what] = time.time()

    def recording(self, inventory: Inventory, only: Collection[str]) -> Recording:
        """Waits for a still moment: a message on its way between two queues is in neither."""

        def state() -> tuple[list[float | None], dict[str, int]] | None:
            frames = self._frames()
            _require_fit(frames, only)
            with contextlib.suppress(NoSuchQueueError):  # One is just going.
                counts = inventory.counts(inventory.names(), exact=False)
                crossed = [each.arrived for each in frames if each.name.startswith("Basic.")]
                return crossed, {queue: each.ready for queue, each in counts.items()}
            return None

        def is_as(before: object) -> bool:
            return state() == before

        wiring = Wiring.read(inventory.sandbox)
        if "stream" in wiring.types.values():
            raise LabError("A replay cannot follow a stream, whose messages never leave it.")
        for _ in range(ATTEMPTS):
            poll(unchanged_for(QUIET_SECONDS, state), PATIENCE, lambda: STILL_MOVING)
            with contextlib.suppress(NoSuchQueueError, TimeoutError):
                if before := state():
                    looks = list(self._look(inventory, wiring, before[1]))
                    # What the lab has put back takes a moment to be Ready again.
                    poll(partial(is_as, before), 1, str)
                    return self._so_far(looks, before[1])
        raise LabError(STILL_MOVING)

    def _look(self, inventory: Inventory, wiring: Wiring, ready: dict[str, int]) -> Iterator[Look]:
        frames = self._frames()
        fragile = _expiring_behind_the_head(inventory.sandbox, wiring, frames, ready)
        for queue, count in ready.items():
            start = time.time()
            may_look = count and queue not in fragile and self._can_spare(queue, wiring, frames)
            messages = inventory.peek(queue) if may_look else None
            if messages is not None or not count:
                self._looks.append(Look(queue, start, time.time(), messages or [], took=False))
                yield self._looks[-1]

    def _can_spare(self, queue: str, wiring: Wiring, frames: list[Frame]) -> bool:
        """A quorum queue counts a look as a delivery, and drops what has had too many.

        It also serves what was put back ahead of any priority.
        """
        if wiring.types.get(("queue", queue)) != "quorum":
            return True
        if any(each.name == "Basic.Publish" and each.properties.priority for each in frames):
            return False
        limit = wiring.settings["queue", queue].get("delivery-limit", DEFAULT_DELIVERY_LIMIT)
        trips = (trip for trip in deliveries(frames) if trip.queue == queue)
        again = sum(trip.frame.method.redelivered for trip in trips)
        looks = sum(look.queue == queue and bool(look.messages) for look in self._looks)
        return bool(limit < 0 or limit - again - looks > DEFAULT_DELIVERY_LIMIT / 2)

    def _so_far(self, last_looks: list[Look], ready: dict[str, int]) -> Recording:
        frames, callers = self._frames(), self._callers()
        workers = {pid: worker for worker in self._workers for pid in worker.runs}
        owners = {line: workers[each.pid] for line, each in callers.items() if each.pid in workers}
        earliest = 0.0
        for frame in frames:
            # Frames that crossed together share a time, and must still be told in their order.
            if (delay := earliest - moment(frame)) > 0:
                frame.sent, frame.arrived = (
                    frame.sent + delay,
                    frame.arrived and frame.arrived + delay,
                )
            earliest = moment(frame) + 10 * TICK
            if (caller := callers[frame.line]).ended and frame.arrived:
                caller.ended = max(caller.ended, earliest - TICK)
            if frame.line in owners:
                frame.connection = owners[frame.line].name
        killed = {line for line, worker in owners.items() if worker.runs[callers[line].pid]}
        takes = [look for look in self._looks if look.took]
        return Recording(
            frames, callers, killed, takes + last_looks, ready, self._set_ups, time.time()
        )

    def _callers(self) -> dict[int, Caller]:
        return {
            number * LINES_A_LINK + line: caller
            for number, link in enumerate(self._links)
            for line, caller in link.callers().items()
        }

    def _frames(self) -> list[Frame]:
        frames = [
            replace(
                frame,
                connection=frame.connection * (frame.connection != f"client {frame.line}"),
                line=number * LINES_A_LINK + frame.line,
            )
            for number, link in enumerate(self._links)
            for frame in link.frames()
        ]
        crossed: dict[int, float] = {}
        for frame in (each for each in frames if each.sender == "client"):
            # One that never got across still comes after those that were sent before it.
            if not frame.arrived:
                frame.sent = max(frame.sent, crossed.get(frame.line, 0))
            crossed[frame.line] = moment(frame)
        return sorted(self._without_own(frames), key=moment)

    def _without_own(self, frames: list[Frame]) -> Iterator[Frame]:
        """The lab can look into an exclusive queue only through the lesson's connection."""
        own = set()
        for frame in frames:
            channel = (frame.line, frame.channel)
            if frame.name == "Channel.Open":
                own.discard(channel)
            elif frame.name == "Basic.Get" and any(
                look.queue == frame.method.queue and look.start <= frame.sent <= look.end
                for look in self._looks
            ):
                own.add(channel)
            if channel not in own:
                yield frame


def _expiring_behind_the_head(
    sandbox: Sandbox, wiring: Wiring, frames: list[Frame], ready: dict[str, int]
) -> set[str]:
    """A TTL fires only at the head of a queue, which a look would bring each message to.

    One may be overdue behind it if it has a TTL of its own, or if a later one has overtaken it.
    """
    crowded = {queue for queue, count in ready.items() if count > 1}
    publishes = [each for each in frames if each.name == "Basic.Publish"]
    queues = set()
    if differ_in_priority(publishes):
        queues |= {name for (_, name), each in wiring.settings.items() if "message-ttl" in each}
    probes = [probe_of(each) for each in publishes if each.properties.expiration]
    if crowded and probes:
        if any(each.name.endswith(".Unbind") for each in frames):  # Today's bindings do not tell.
            return crowded
        router = Router(sandbox)
        ways = (router.downstream(probe.exchange, probe)[1] for probe in probes)
        queues |= {binding["destination"] for bindings in ways for binding in bindings}
    return crowded & queues


def _require_fit(frames: list[Frame], only: Collection[str]) -> None:
    published = [frame for frame in frames if frame.name == "Basic.Publish"]
    if len(published) > MAX_WATCHED:
        raise LabError(
            f"{len(published):,} messages are too many to follow: the limit is {MAX_WATCHED:,}, "
            f"of which a replay shows {MAX_SHOWN}. Run the experiment with fewer."
        )
    if (count := sum(is_among(frame, only) for frame in published)) > MAX_SHOWN:
        raise LabError(f"{count} messages are too many to show: the limit is {MAX_SHOWN}. {A_PART}")
    if any(frame.name == "Tx.Select" for frame in frames):
        raise LabError("A replay cannot follow a transaction. Draw it with views.sequence.")
