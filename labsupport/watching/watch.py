"""What a replay is made from: the frames that crossed, and what was found in the queues."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from labsupport.errors import LabError
from labsupport.link.frames import Caller, Frame
from labsupport.link.link import Link
from labsupport.link.wire import Trip
from labsupport.sandbox.inventory import Inventory, Message, NoSuchQueueError
from labsupport.waiting import poll, unchanged_for
from labsupport.workers.worker import Worker

MAX_SHOWN, MAX_WATCHED = 30, 2000
QUIET_SECONDS, PATIENCE = 0.06, 5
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
    end: float

    def ending(self, trip: Trip) -> float | None:
        """When its channel ended, if it has."""
        return moment(trip.close) if trip.close else self.callers[trip.frame.line].ended

    @property
    def looked_into(self) -> set[str]:
        return {look.queue for look in self.looks if not look.took}


def moment(frame: Frame) -> float:
    """When it left the broker, or reached it."""
    return frame.sent if frame.sender == "broker" else frame.arrived or frame.sent


def name_of(frame: Frame) -> str:
    return frame.body.decode(errors="backslashreplace") or frame.properties.message_id or "(empty)"


def is_among(frame: Frame, only: Collection[str]) -> bool:
    return not only or name_of(frame) in only or frame.properties.message_id in only


class Watch:
    """`links` holds the one that all clients use unasked, and any that the lesson adds."""

    def __init__(self, links: list[Link], workers: Callable[[], Mapping[int, Worker]]) -> None:
        self._links, self._workers = links, workers
        self._looks: list[Look] = []

    def take(self, inventory: Inventory, queue: str) -> list[Message]:
        start = time.time()
        messages = inventory.take_all(queue)
        self._looks.append(Look(queue, start, time.time(), messages, took=True))
        return messages

    def recording(self, inventory: Inventory, only: Collection[str]) -> Recording:
        """Waits for a still moment: a message on its way between two queues is in neither."""

        def state() -> object:
            frames = self._frames()
            _require_fit(frames, only)
            crossed = [each.arrived for each in frames if each.name.startswith("Basic.")]
            return crossed, inventory.counts(inventory.names(), exact=False)

        def attempt() -> Recording | None:
            with contextlib.suppress(NoSuchQueueError):  # One is just going.
                if is_still():
                    looks = list(self._peek(inventory))
                    return self._so_far(looks) if is_still() else None
            return None

        is_still = unchanged_for(QUIET_SECONDS, state)
        return poll(
            attempt,
            PATIENCE,
            lambda: (
                "Messages are still moving. Wait for the experiment's end, or stop its clients."
            ),
        )

    def _peek(self, inventory: Inventory) -> Iterator[Look]:
        for queue in inventory.names():
            start = time.time()
            if (messages := inventory.peek(queue)) is not None:
                self._looks.append(Look(queue, start, time.time(), messages, took=False))
                yield self._looks[-1]

    def _so_far(self, last_looks: list[Look]) -> Recording:
        frames, callers, workers = self._frames(), self._callers(), self._workers()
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
        killed = {line for line, worker in owners.items() if worker.was_killed}
        takes = [look for look in self._looks if look.took]
        return Recording(frames, callers, killed, takes + last_looks, time.time())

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
