"""Lab: all that a lesson can do in its sandbox on a real broker."""

import contextlib
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

import pika

from labsupport import faults, notebook
from labsupport.broker.node import Node
from labsupport.errors import LabError
from labsupport.faults import CallbackError, ClosedError, Expected
from labsupport.lifetime import Lifetime
from labsupport.link.link import Link
from labsupport.sandbox import definitions, diagnosis, loading, probing, risks
from labsupport.sandbox.inventory import Counts, Inventory, Message, NoSuchQueueError
from labsupport.sandbox.wiring import Wiring
from labsupport.views import Picture, replay, style, topology
from labsupport.views.replay import Replay
from labsupport.waiting import poll
from labsupport.watching.story import Story
from labsupport.workers.journal import Event
from labsupport.workers.ledger import Ledger
from labsupport.workers.worker import Worker

T = TypeVar("T")
_labs: dict[str, "Lab"] = {}


def open_lab(lesson: str, *, nodes: int = 0) -> "Lab":
    """An empty vhost for this lesson. With `nodes`, on private nodes that the lesson may kill.

    A name has one Lab, so calling this again closes that one and opens it afresh.
    """
    if not re.fullmatch(r"\w[\w .-]{0,59}", lesson):
        raise LabError("Name the lesson with up to 60 letters, digits or dashes: '04-routing'.")
    _cell_watch.start()
    lab = _labs.setdefault(lesson, Lab(lesson))
    with contextlib.suppress(LabError):  # Its broker may be gone.
        lab.close()
    for other in _labs.values():
        other._rest()
    lab._node_count = nodes
    lab.reset()
    return lab


class Lab(Lifetime):
    """Get one from `open_lab`. Used after `close`, it opens again.

    Callbacks may call it too. Only `reset`, `close`, `take` and `drain` destroy anything.
    """

    def connect(
        self, name: str | None = None, *, via: Link | Node | None = None
    ) -> pika.Connection:
        """A plain pika.Connection. One with a name replaces the last one of that name."""
        faults.listen()
        address = via.address.in_vhost(self.address.vhost) if via else self.address
        return self._equip().connect(address, name)

    def worker(self, function: Callable[..., Any], *args: Any, name: str | None = None) -> Worker:
        """Run `function(*args)` in a process. One with a name replaces the last of that name."""
        return self._equip().worker(name, function, *args)

    def link(self, rtt_ms: float = 0, *, record: bool = True) -> Link:
        """A faulty link to the broker, which adds `rtt_ms` to each round trip."""
        return self._equip().link(self._claim_sandbox().address, rtt_ms, record)

    def wait_until(self, condition: Callable[[], T], timeout: float = 10) -> T:
        """Wait for a true value and return it. Raises at once what goes wrong in the background."""
        if not callable(condition):
            raise LabError(
                f"wait_until needs a function, not {condition!r}. Put lambda: before it."
            )
        return self._wait(condition, timeout, lambda: "the condition is still false")

    def wait_for(
        self,
        queue: str,
        *,
        ready: int | None = None,
        unacked: int | None = None,
        consumers: int | None = None,
        timeout: float = 15,
    ) -> None:
        """Wait until the queue exists and has the counts given."""
        asked = {"ready": ready, "unacked": unacked, "consumers": consumers}
        wanted = {name: count for name, count in asked.items() if count is not None}
        inventory, state = self._inventory(), ""

        def matches(exact: bool) -> bool:
            nonlocal state
            try:
                seen = inventory.counts([queue], exact=exact)[queue]
            except NoSuchQueueError:
                state = f"there is no queue named {queue!r}: check the name, or declare it"
                return False
            state = f"the queue {queue!r} should have {wanted}, but has {seen}"
            return all(getattr(seen, name) == count for name, count in wanted.items())

        self._wait(
            lambda: matches(False) and (unacked is None or matches(True)),
            timeout,
            lambda: state,
            {queue: wanted},
        )

    def wait_for_events(self, kind: str, count: int = 1, timeout: float = 30) -> None:
        """Wait until `record(kind, ...)` has been called at least `count` times."""
        self._wait(
            lambda: len(self.events(kind)) >= count,
            timeout,
            lambda: f"{len(self.events(kind))} of {count} {kind!r} events have been recorded",
        )

    def expect_close(self, reply_code: int) -> AbstractContextManager[Expected]:
        """Assert that the broker closes a channel or a connection with this code."""
        what = f"the broker to close a channel with {reply_code}"
        return faults.expecting(what, faults.closed_with(reply_code))

    def expect_disconnect(self) -> AbstractContextManager[Expected]:
        """Assert that a connection from `connect` is lost."""
        return faults.expecting(
            "a connection to be lost",
            lambda fault: isinstance(fault, ClosedError) and fault.what == "connection",
        )

    def expect_callback_error(self, kind: type[Exception]) -> AbstractContextManager[Expected]:
        """Assert that a callback raises this."""
        return faults.expecting(
            f"a callback to raise {kind.__name__}",
            lambda fault: isinstance(fault, CallbackError) and isinstance(fault.__cause__, kind),
        )

    def counts(self, queue: str) -> Counts:
        self.raise_faults()
        counts = self._inventory().counts([queue])[queue]
        self.raise_faults()  # A worker that failed meanwhile is the cause of what was counted.
        return counts

    def take(self, queue: str) -> list[Message]:
        """Empty the queue. Each message is a (method, properties, body)."""
        self.raise_faults()
        inventory, watch = self._inventory(), self._equip().watch
        return watch.take(inventory, queue) if watch else inventory.take_all(queue)

    def drain(self, queue: str) -> list[str]:
        """Empty the queue, and return the bodies as text."""
        return [message.body.decode(errors="backslashreplace") for message in self.take(queue)]

    def events(self, *kinds: str) -> list[Event]:
        """What was recorded since the last reset, in order: everything, or only these kinds."""
        return self._equip().journal.events(*kinds)

    def ledger(self) -> Ledger:
        self.raise_faults()
        return Ledger(self.events())

    def topology(self, around: str | None = None) -> Picture:
        """A picture of what the broker holds now: all of it, or one name and its neighbours."""

        def draw() -> Picture:
            wiring = Wiring.read(self._claim_sandbox())
            part = wiring if around is None else wiring.around(around)
            return topology.draw(part, self._inventory().counts)

        self.raise_faults()
        with contextlib.suppress(NoSuchQueueError):  # One has just gone, as an exclusive one does.
            return draw()
        return draw()

    def replay(self, *only: str | bytes) -> Replay:
        """Each message's path since `reset(watch=True)`, or that of these bodies or IDs alone."""
        self.raise_faults()
        if not (watch := self._equip().watch):
            raise LabError(
                "The lab has not watched this experiment. Begin it with lab.reset(watch=True), and "
                "call lab.replay() before the next reset, check or disconnect."
            )
        names = [
            each.decode(errors="backslashreplace") if isinstance(each, bytes) else str(each)
            for each in only
        ]
        return replay.draw(Story(watch, self._inventory(), self.events(), names))

    def load(self, path: str | Path, vhost: str | None = None) -> loading.Loaded:
        """Add an export's queues, exchanges, bindings and policies. `vhost` is one in the file."""
        self._equip().note_set_up("load")
        return loading.load(self._claim_sandbox(), definitions.read(path, vhost))

    def route(
        self, exchange: str, routing_key: str, headers: dict[str, Any] | None = None
    ) -> list[str]:
        """The queues that a real publish reaches. It goes through a copy, so they get nothing."""
        return probing.Router(self._claim_sandbox()).route(exchange, routing_key, headers)

    def risks(self) -> risks.Risks:
        """Where the vhost's settings would lose or hoard messages."""
        return risks.find(self._claim_sandbox())

    def set_policy(self, name: str, pattern: str, definition: dict[str, Any]) -> None:
        """Apply `definition` to each queue whose name matches, through the management API."""
        policy = {"pattern": pattern, "definition": definition, "apply-to": "queues"}
        self._equip().note_set_up("policy")
        self._claim_sandbox().set_policy(name, policy)

    def _inventory(self) -> Inventory:
        return Inventory(self._claim_sandbox(), self._equip().connections)

    def _wait(
        self,
        condition: Callable[[], T],
        timeout: float,
        state: Callable[[], str],
        wanted: diagnosis.Wanted | None = None,
    ) -> T:
        def checked() -> T:
            value = condition()
            self.raise_faults()
            return value

        def complaint() -> str:
            heading = f"After {timeout:g} s, {state()}."
            return "\n".join([heading, *self._equip().describe(), *inquiry.findings()])

        inquiry = diagnosis.Inquiry(self._inventory, wanted or {})
        return poll(checked, timeout, complaint, halfway=inquiry.look)


def _before_cell() -> None:
    _warm_up.finish()
    faults.begin_cell()
    for lab in _labs.values():
        lab._wake()


def _after_cell() -> None:
    try:
        for lab in _labs.values():
            lab.raise_faults()
            if lab._sandbox:
                lab._sandbox.raise_if_capped()
    finally:
        for lab in _labs.values():
            lab._rest()
        _warm_up.start()


_warm_up = notebook.WhileReading(style.warm_up)
_cell_watch = notebook.CellWatch(_before_cell, _after_cell)
