"""The vhost as it was at each moment: what it holds now, and what the frames say has changed."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from labsupport.link.frames import Frame
from labsupport.link.wire import CLOSES
from labsupport.sandbox.base import Facts, Sandbox
from labsupport.sandbox.probing import Probe, Router
from labsupport.sandbox.wiring import DEFAULT_EXCHANGE, REST, Key, Wiring, ends_of
from labsupport.watching.watch import Recording, moment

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
    def __init__(self, sandbox: Sandbox, recording: Recording) -> None:
        self._sandbox, self._recording = sandbox, recording
        self.changes = sorted(_granted(recording), key=lambda each: each.time)
        exchanges, queues, bindings = map(sandbox.listing, ("exchanges", "queues", "bindings"))
        self.queues_now = {each["name"] for each in queues}
        self._exchanges = self._ever("Exchange.Declare", exchanges)
        made = {_identity(each.facts) for each in self.of(*BINDS)}
        loaded = (each for each in bindings if each["source"] and _identity(each) not in made)
        self.changes += [Change(recording.set_ups["load"], "Loaded", each) for each in loaded]
        self.changes.sort(key=lambda each: each.time)
        self._routers: dict[frozenset[str], Router] = {}
        queues = self._ever("Queue.Declare", queues)
        self.wiring = Wiring.of(sandbox.policies(), self._exchanges, queues, self._every_binding())

    def of(self, *names: str) -> list[Change]:
        return [each for each in self.changes if each.name in names]

    def had(self, key: Key, time: float) -> bool:
        """Whether this queue or exchange had been declared by then, and not seen to go."""
        names = (f"{key[0].title()}.Declare", f"{key[0].title()}.Delete")
        own = [each for each in self.of(*names) if each.facts["name"] == key[1]]
        if past := [each.name for each in own if each.time <= time]:
            return past[-1] == names[0]
        return key in self.wiring.types and not (own and own[0].name == names[0])

    def went_unseen(self, queue: str) -> bool:
        """As one with auto_delete or x-expires does, at a time that no frame gives."""
        return queue not in self.queues_now and self.had(("queue", queue), self._recording.end)

    def emptyings(self, queue: str) -> list[Change]:
        return [e for e in self.of("Queue.Purge", "Queue.Delete") if e.facts["name"] == queue]

    def is_open_book(self, queue: str) -> bool:
        """Whether whatever went into it has been seen."""
        may_discard = self.wiring.limits(("queue", queue)) or self.emptyings(queue)
        return queue in self._recording.looked_into and not may_discard

    def router_at(self, time: float) -> Router:
        """It is the same one for as long as the bindings are."""
        bindings = self._bindings_at(time)
        if (names := frozenset(bindings)) not in self._routers:
            self._routers[names] = Router(self._sandbox, self._exchanges, [*bindings.values()])
        return self._routers[names]

    def ways(self, start: Key, time: float, probe: Probe | None = None) -> list[tuple[Key, ...]]:
        """Each path to a queue that this probe, or else any message, might have taken."""
        router = self.router_at(time)
        onward: defaultdict[Key, set[Key]] = defaultdict(set)
        passed, bindings = router.downstream(start[1], probe)
        for each in bindings:
            onward["exchange", each["source"]].add((each["destination_type"], each["destination"]))
        for name in (name for name in passed if router.alternates[name] is not None):
            onward["exchange", name].add(("exchange", router.alternates[name]))

        def from_here(*path: Key) -> Iterator[tuple[Key, ...]]:
            if path[-1][0] == "queue":
                yield path
            for key in onward[path[-1]] - {*path}:
                yield from from_here(*path, key)

        return list(from_here(start))

    def way(
        self, start: Key, queue: str, time: float, probe: Probe | None = None
    ) -> tuple[Key, ...]:
        if start == ("queue", queue):
            return (start,)
        if start == DEFAULT_EXCHANGE:
            return (start, ("queue", queue))
        found = [way for way in self.ways(start, time, probe) if way[-1][1] == queue]
        return found[0] if len(found) == 1 else (start, SOMEHOW, ("queue", queue))

    def dead_letter_target(self, queue: str) -> Key | None:
        edges = (edge for edge in self.wiring.edges if edge.kind == "dead letters")
        return next((edge.target for edge in edges if edge.source == ("queue", queue)), None)

    def _bindings_at(self, time: float) -> dict[str, Facts]:
        standing: dict[str, Facts] = {}
        for _, name, facts in (each for each in self.changes if each.time <= time):
            if name in (*BINDS, "Loaded"):
                standing[_identity(facts)] = facts
            elif name in UNBINDS:
                standing.pop(_identity(facts), None)
            elif name in DELETES:
                gone = (name.partition(".")[0].lower(), facts["name"])
                standing = {
                    key: each for key, each in standing.items() if gone not in ends_of(each)
                }
        return standing

    def _ever(self, declare: str, now: list[Facts]) -> list[Facts]:
        declared = [each.facts for each in self.of(declare)]
        return list({each["name"]: each for each in declared + now}.values())

    def _every_binding(self) -> list[Facts]:
        """With a note on each that was not there from the first publish to the end."""
        publishes = (frame for frame in self._recording.frames if frame.name == "Basic.Publish")
        at_first = self._bindings_at(next(map(moment, publishes), self._recording.end))
        unbound = {_identity(each.facts) for each in self.of(*UNBINDS)}
        found = {}
        for _, _, facts in self.of(*BINDS, "Loaded"):
            name = _identity(facts)
            notes = ["bound"] * (name not in at_first) + ["unbound"] * (name in unbound)
            found[name] = {**facts, "notes": [f"({' and '.join(notes)} later)"] * bool(notes)}
        return list(found.values())


def _identity(binding: Facts) -> str:
    return repr([*ends_of(binding), binding["routing_key"], sorted(binding["arguments"].items())])


def _granted(recording: Recording) -> Iterator[Change]:
    """Each request for a change to which the broker said yes, and each exclusive queue's end."""
    asked: defaultdict[tuple[int, int], deque[Frame]] = defaultdict(deque)
    closes = (f for f in reversed(recording.frames) if f.name == CLOSES[1] and f.arrived)
    closed = {frame.line: moment(frame) for frame in closes}
    for frame in recording.frames:
        waiting = asked[frame.line, frame.channel]
        if frame.name == "Channel.Open":
            waiting.clear()
        elif frame.name in (*BINDS, *UNBINDS, *DECLARES, *DELETES, "Queue.Purge"):
            waiting.append(frame)
        elif waiting and frame.name == f"{waiting[0].name}Ok":
            request = waiting.popleft()
            if not getattr(request.method, "passive", False):
                facts = _facts(request, frame)
                yield Change(moment(request), request.name, facts)
                ended = closed.get(frame.line) or recording.callers[frame.line].ended
                if ended and getattr(request.method, "exclusive", False):
                    yield Change(ended, "Queue.Delete", {**facts, "exclusive": True})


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
        name, kind = getattr(answer.method, "queue", asked.queue), arguments.get("x-queue-type")
        return {"name": name, "type": kind or "classic", "arguments": arguments}
    return {"name": asked.exchange, "type": getattr(asked, "type", ""), "arguments": arguments}
