"""Lab: one lesson's sandbox on a real broker, and everything that the lesson starts there."""

import contextlib
import html
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Self, TypeVar

import pika

from labsupport import background
from labsupport.background import CallbackError, ClosedError, Expected
from labsupport.broker import handshake
from labsupport.broker.address import Address
from labsupport.broker.discovery import LEFT_RUNNING, Broker, find_broker, inspect
from labsupport.broker.home import scratch_folder
from labsupport.broker.inventory import Counts, Inventory, Message, NoSuchQueueError
from labsupport.broker.node import Node
from labsupport.broker.private import PrivateNodes
from labsupport.broker.sandbox import OwnVhost, SeatVhost, sandbox_for
from labsupport.errors import LabError
from labsupport.experiments.journal import Event, Journal
from labsupport.experiments.ledger import Ledger
from labsupport.experiments.link import Link
from labsupport.experiments.worker import Worker
from labsupport.views import Picture, topology
from labsupport.waiting import poll

T = TypeVar("T")
WHERE = {
    "embedded": "the embedded broker",
    "compose": "the compose broker",
    "external": "the broker at RABBITLAB_URL",
    "private": "a private broker that ends with this kernel",
}

_labs: dict[str, "Lab"] = {}


@dataclass
class _Site:
    """What an open lab holds, and a closed one has given back."""

    broker: Broker
    sandbox: OwnVhost | SeatVhost
    private: PrivateNodes | None
    folder: Path
    journal: Journal


def open_lab(lesson: str, *, nodes: int = 0) -> "Lab":
    """An empty vhost for this lesson. With `nodes`, on private nodes that the lesson may kill."""
    if not re.fullmatch(r"\w[\w .-]{0,59}", lesson):
        raise LabError("Name the lesson with up to 60 letters, digits or dashes: '04-routing'.")
    background.listen()
    if ipython := sys.modules.get("IPython") and sys.modules["IPython"].get_ipython():
        ipython.events.register("post_run_cell", _fail_cell_on_faults)
    if previous := _labs.pop(lesson, None):
        with contextlib.suppress(LabError):  # Its broker may be gone.
            previous.close()
    lab = Lab(lesson, nodes)
    lab.reset()
    _labs[lesson] = lab
    return lab


class Lab:
    """Get one from `open_lab`. Used after `close`, it opens again, empty."""

    def __init__(self, lesson: str, node_count: int = 0) -> None:
        self.lesson = lesson
        self._node_count = node_count
        self._open: _Site | None = None
        self._connections: dict[object, pika.Connection] = {}
        self._workers: dict[object, Worker] = {}
        self._links: list[Link] = []

    @property
    def broker(self) -> Broker:
        return self._site.broker

    @property
    def address(self) -> Address:
        self._site.sandbox.ensure()
        return self._site.sandbox.address

    @property
    def url(self) -> str:
        """The AMQP URL of this lesson's vhost, for any client. It holds a password."""
        return self.address.url

    @property
    def nodes(self) -> list[Node]:
        if not self._site.private:
            raise LabError("Only private nodes may be stopped. Use open_lab(lesson, nodes=1).")
        return self._site.private.nodes

    @property
    def urls(self) -> list[str]:
        """This lesson's vhost on each private node."""
        return [node.address.in_vhost(self.address.vhost).url for node in self.nodes]

    @property
    def folder(self) -> Path:
        """A scratch folder, which `reset` replaces with an empty one."""
        return self._site.journal.path.parent

    def connect(
        self, name: str | None = None, *, via: Link | Node | None = None
    ) -> pika.Connection:
        """A plain pika.Connection. One with a name replaces the last one of that name."""
        address = via.address.in_vhost(self.address.vhost) if via else self.address
        if name in self._connections:
            self._connections[name].abort(timeout=2)
        self._connections = {key: each for key, each in self._connections.items() if each.is_open}
        connection = handshake.connect(address, name, background.report_lost_connection)
        self._connections[name or connection] = connection
        return connection

    def worker(self, function: Callable[..., Any], *args: Any, name: str | None = None) -> Worker:
        """Run `function(*args)` in a process. One with a name replaces the last of that name."""
        if name in self._workers:
            self._workers[name].kill()
        label = name or f"worker {len(self._workers) + 1}"
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        worker = Worker(label, folder, self._site.journal.path, function, *args)
        self._workers[name or worker] = worker
        return worker

    def link(self, rtt_ms: float = 0, *, record: bool = True) -> Link:
        """A faulty link to the broker, which adds `rtt_ms` to each round trip."""
        self._links.append(Link(self.address, rtt_ms, record))
        return self._links[-1]

    def wait_until(self, condition: Callable[[], T], timeout: float = 10) -> T:
        """Wait for a true value and return it. Raises at once what goes wrong in the background."""
        complaint = "check that what it waits for was sent, and has a consumer"
        return self._wait(condition, timeout, lambda: f"the condition is still false: {complaint}")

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
        inventory = self._inventory()
        seen: object = None

        def matches(exact_unacked: bool) -> bool:
            nonlocal seen
            try:
                seen = inventory.counts(queue, exact_unacked=exact_unacked)
            except NoSuchQueueError:
                seen = "not been declared"
                return False
            return all(getattr(seen, name) == count for name, count in wanted.items())

        self._wait(
            lambda: matches(False) and (unacked is None or matches(True)),
            timeout,
            lambda: f"the queue {queue!r} should have {wanted}, but has {seen}",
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
        return background.expecting(
            f"the broker to close a channel with {reply_code}",
            lambda fault: isinstance(fault, ClosedError) and fault.reply_code == reply_code,
        )

    def expect_disconnect(self) -> AbstractContextManager[Expected]:
        """Assert that a connection from `connect` is lost."""
        return background.expecting(
            "a connection to be lost",
            lambda fault: isinstance(fault, ClosedError) and fault.what == "connection",
        )

    def expect_callback_error(self, kind: type[Exception]) -> AbstractContextManager[Expected]:
        """Assert that a callback raises this."""
        return background.expecting(
            f"a callback to raise {kind.__name__}",
            lambda fault: isinstance(fault, CallbackError) and isinstance(fault.__cause__, kind),
        )

    def raise_faults(self) -> None:
        """Raise what has gone wrong in a callback, on a channel or in a worker."""
        background.raise_faults()
        for worker in list(self._workers.values()):
            worker.raise_failure()

    def counts(self, queue: str) -> Counts:
        self.raise_faults()
        return self._inventory().counts(queue)

    def take(self, queue: str) -> list[Message]:
        """Empty the queue. Each message is a (method, properties, body)."""
        self.raise_faults()
        return self._inventory().take_all(queue)

    def drain(self, queue: str) -> list[str]:
        """Empty the queue, and return the bodies as text."""
        return [message.body.decode(errors="backslashreplace") for message in self.take(queue)]

    def events(self, *kinds: str) -> list[Event]:
        """What was recorded since the last reset, in order: everything, or only these kinds."""
        return [each for each in self._site.journal.events() if not kinds or each.kind in kinds]

    def ledger(self) -> Ledger:
        self.raise_faults()
        return Ledger(self._site.journal.events())

    def topology(self) -> Picture:
        """A picture of the exchanges, bindings and queues that the broker holds now."""
        self.raise_faults()
        inventory = self._inventory()
        topology.refuse_if_too_large(len(inventory.listing("queues")))
        exchanges, bindings = inventory.listing("exchanges"), inventory.listing("bindings")
        return topology.draw(exchanges, inventory.queues(), bindings, self._site.sandbox.policies())

    def set_policy(self, name: str, pattern: str, definition: dict[str, Any]) -> None:
        """Apply `definition` to each queue whose name matches, through the management API."""
        self._site.sandbox.ensure()
        policy = {"pattern": pattern, "definition": definition, "apply-to": "queues"}
        self._site.sandbox.set_policy(name, policy)

    def disconnect(self) -> None:
        """End this lab's workers, connections and links. The queues stay as they are."""
        for worker in self._workers.values():
            worker.kill()
        for connection in self._connections.values():
            connection.abort(timeout=2)
        for link in self._links:
            link.close()
        self._workers, self._connections, self._links = {}, {}, []
        background.forget_faults()

    def reset(self) -> None:
        """Start again with no workers, connections, queues or events."""
        self.disconnect()
        if site := self._open:
            if site.private:
                site.private.restore()
            site.journal.close()
            shutil.rmtree(self.folder, ignore_errors=True)
            site.journal = _new_journal(site.folder)
        self._site.sandbox.reset()

    def close(self) -> None:
        """End everything that the lesson started, and remove what it put on the broker."""
        self.disconnect()
        site, self._open = self._open, None
        if site:
            site.journal.close()
            shutil.rmtree(site.folder, ignore_errors=True)
            site.private.discard() if site.private else site.sandbox.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise LabError("A worker cannot use `lab`. Pass it lab.url, and connect with pika there.")

    def __repr__(self) -> str:
        return f"Lab {self.lesson} is {'ready' if self._open else 'closed'}."

    def _repr_html_(self) -> str | None:
        if not self._open:
            return None
        broker, vhost = self._open.broker, self._open.sandbox.address.vhost
        lines = [f"RabbitMQ {broker.version}, on {WHERE[broker.kind]}. Your vhost is {vhost}."]
        if broker.started_here:
            lines.append(LEFT_RUNNING)
        details = re.sub("`(.*?)`", r"<code>\1</code>", "<br>".join(map(html.escape, lines)))
        return f"<b>{html.escape(repr(self))}</b><br>{details}"

    @property
    def _site(self) -> _Site:
        if not self._open:
            private = PrivateNodes(self._node_count) if self._node_count else None
            with contextlib.ExitStack() as on_failure:
                if private:
                    on_failure.callback(private.discard)
                    private.restore()
                broker = inspect("private", private.nodes[0].address) if private else find_broker()
                sandbox = sandbox_for(broker, self.lesson)
                on_failure.pop_all()
            folder = scratch_folder()
            self._open = _Site(broker, sandbox, private, folder, _new_journal(folder))
        return self._open

    def _inventory(self) -> Inventory:
        return Inventory(self.broker, self.address, list(self._connections.values()))

    def _raise_if_capped(self) -> None:
        if self._open and isinstance(self._open.sandbox, SeatVhost):
            self._open.sandbox.raise_if_capped()

    def _wait(self, condition: Callable[[], T], timeout: float, state: Callable[[], str]) -> T:
        def checked() -> T:
            value = condition()
            self.raise_faults()
            return value

        def complaint() -> str:
            self._raise_if_capped()
            return f"After {timeout:g} s, {state()}."

        return poll(checked, timeout, complaint)


def _new_journal(parent: Path) -> Journal:
    journal = Journal(Path(tempfile.mkdtemp(dir=parent)) / "events.jsonl")
    journal.make_current()
    return journal


def _fail_cell_on_faults(result: Any) -> None:
    try:
        for lab in _labs.values():
            lab.raise_faults()
            lab._raise_if_capped()
    except LabError as fault:
        sys.modules["IPython"].get_ipython().showtraceback()
        if result is not None and result.success:
            result.error_in_exec = fault  # Stops Run All, as an error in the cell itself would.
