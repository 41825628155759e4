"""The vhost as it was during an experiment: what it holds now, and what the frames say has gone."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from labsupport.errors import LabError
from labsupport.link.frames import Frame
from labsupport.sandbox.base import Facts, Sandbox
from labsupport.sandbox.wiring import DEFAULT_EXCHANGE, REST, Key, Wiring
from labsupport.watching.watch import moment

BINDS, UNBINDS = ("Queue.Bind", "Exchange.Bind"), ("Queue.Unbind", "Exchange.Unbind")
DECLARES, DELETES = ("Queue.Declare", "Exchange.Declare"), ("Queue.Delete", "Exchange.Delete")
SOMEHOW = (REST, "…")
"""In a path, where there is more than one way and the broker does not say which it took."""


class Change(NamedTuple):
    time: float
    name: str
    """Of the method, such as "Queue.Bind"."""
    facts: Facts


class History:
    def __init__(self, sandbox: Sandbox, frames: list[Frame]) -> None:
        self.changes = list(_granted(frames))
        exchanges, queues, bindings = map(sandbox.listing, ("exchanges", "queues", "bindings"))
        bindings = [each for each in bindings if each["source"]]
        self.queues_now = {each["name"] for each in queues}
        made = {_identity(each.facts) for each in self.of(*BINDS)}
        self._is_whole = made.issuperset(map(_identity, bindings))  # Not after a lab.load.
        start = next((moment(f) for f in frames if f.name == "Basic.Publish"), float("inf"))
        self.wiring = Wiring.of(
            sandbox.policies(),
            self._ever("Exchange.Declare", exchanges),
            self._ever("Queue.Declare", queues),
            self._every_binding(bindings, start),
        )
        if "stream" in self.wiring.types.values():
            raise LabError("A replay cannot follow a stream, whose messages never leave it.")

    def of(self, *names: str) -> list[Change]:
        return [each for each in self.changes if each.name in names]

    def is_unchanged(self, start: float, end: float = float("inf")) -> bool:
        """Whether a message would have gone the same way at any time between these two."""
        moments = (each.time for each in self.changes if each.name != "Queue.Purge")
        return self._is_whole and not any(start < each < end for each in moments)

    def had(self, key: Key, time: float) -> bool:
        """Whether this queue or exchange had been declared by then, and not deleted."""
        names = (f"{key[0].title()}.Declare", f"{key[0].title()}.Delete")
        own = [each for each in self.of(*names) if each.facts["name"] == key[1]]
        if past := [each.name for each in own if each.time <= time]:
            return past[-1] == names[0]
        return key in self.wiring.types and not (own and own[0].name == names[0])

    def emptyings(self, queue: str) -> list[float]:
        changes = self.of("Queue.Purge", "Queue.Delete")
        return [each.time for each in changes if each.facts["name"] == queue]

    def may_discard(self, queue: str) -> bool:
        """Whether a message could leave it with no frame to show for that."""
        return bool(self.wiring.limits(("queue", queue)) or self.emptyings(queue))

    def ways(self, start: Key, *passed: Key) -> Iterator[tuple[Key, ...]]:
        """Each path along bindings and alternate exchanges, from an exchange to a queue."""
        if start[0] == "queue":
            yield (*passed, start)
        elif start not in passed:
            for target in {edge.target for edge in self.wiring.edges if edge.source == start}:
                yield from self.ways(target, *passed, start)

    def way(self, exchange: Key, queue: str) -> tuple[Key, ...]:
        if exchange == DEFAULT_EXCHANGE:
            return (exchange, ("queue", queue))
        found = [way for way in self.ways(exchange) if way[-1][1] == queue]
        return found[0] if len(found) == 1 else (exchange, SOMEHOW, ("queue", queue))

    def dead_letter_way(self, source: Key, queue: str) -> tuple[Key, ...]:
        for edge in self.wiring.edges:
            if edge.source == source and edge.kind == "dead letters":
                is_straight = edge.target == ("queue", queue)
                return (source, *([edge.target] if is_straight else self.way(edge.target, queue)))
        return (source, SOMEHOW, ("queue", queue))

    def _ever(self, declare: str, now: list[Facts]) -> list[Facts]:
        declared = [each.facts for each in self.of(declare)]
        return list({each["name"]: each for each in declared + now}.values())

    def _every_binding(self, now: list[Facts], start: float) -> list[Facts]:
        """With a note on each that was not there from the first publish to the end."""
        found = {_identity(each): {**each, "notes": []} for each in now}
        for change in self.of(*BINDS):
            binding = found.setdefault(_identity(change.facts), {**change.facts, "notes": []})
            binding.setdefault("made", change.time)
        for identity, binding in found.items():
            is_gone = (
                identity not in map(_identity, now) and binding["destination"] in self.queues_now
            )
            notes = ["bound"] * (binding.get("made", 0) > start) + ["unbound"] * is_gone
            binding["notes"] = [f"({' and '.join(notes)} later)"] * bool(notes)
        return list(found.values())


def _identity(binding: Facts) -> str:
    ends = ("source", "destination_type", "destination", "routing_key")
    return repr([*map(binding.get, ends), sorted(binding["arguments"])])


def _granted(frames: list[Frame]) -> Iterator[Change]:
    """Each request for a change, once the broker has said yes to it."""
    asked: defaultdict[tuple[int, int], deque[Frame]] = defaultdict(deque)
    for frame in frames:
        waiting = asked[frame.line, frame.channel]
        if frame.name == "Channel.Open":
            waiting.clear()
        elif frame.name in (*BINDS, *UNBINDS, *DECLARES, *DELETES, "Queue.Purge"):
            waiting.append(frame)
        elif waiting and frame.name == f"{waiting[0].name}Ok":
            request = waiting.popleft()
            if not getattr(request.method, "passive", False):
                yield Change(moment(request), request.name, _facts(request, frame))


def _facts(request: Frame, answer: Frame) -> Facts:
    """As the management API would give them."""
    asked, is_queue = request.method, request.name.startswith("Queue")
    arguments = getattr(asked, "arguments", None) or {}
    if request.name in (*BINDS, *UNBINDS):
        ends = (asked.exchange, asked.queue) if is_queue else (asked.source, asked.destination)
        return {
            "source": ends[0],
            "destination": ends[1],
            "destination_type": "queue" if is_queue else "exchange",
            "routing_key": asked.routing_key,
            "arguments": arguments,
        }
    if is_queue:
        name = getattr(answer.method, "queue", asked.queue)
        return {
            "name": name,
            "type": arguments.get("x-queue-type", "classic"),
            "arguments": arguments,
        }
    return {"name": asked.exchange, "type": getattr(asked, "type", ""), "arguments": arguments}
