"""What one experiment has running: connections, workers and links, its events and its folder."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pika

from labsupport import faults
from labsupport.broker import handshake
from labsupport.broker.address import Address
from labsupport.broker.home import scratch_folder
from labsupport.link.link import Link
from labsupport.watching.watch import Watch
from labsupport.workers.journal import Journal
from labsupport.workers.worker import Worker


class Equipment:
    """Each `lab.reset()` discards one and makes another."""

    def __init__(self) -> None:
        self._root = scratch_folder()
        self.folder = self._new_folder()
        self.journal = Journal(self._new_folder())
        self.journal.make_current()
        self._connections: dict[object, pika.Connection] = {}
        self._workers: dict[object, Worker] = {}
        self._links: list[Link] = []
        self._started: list[Worker] = []
        self.watch: Watch | None = None

    def start_watching(self, address: Address) -> None:
        self.watch = Watch(self._links, self._started)
        self.link(address, 0, record=True)

    def note_set_up(self, what: str) -> None:
        if self.watch:
            self.watch.note_set_up(what)

    @property
    def way_in(self) -> Link | None:
        """The link through which every client goes while the lab watches."""
        return self._links[0] if self.watch else None

    @property
    def connections(self) -> list[pika.Connection]:
        return [each for each in list(self._connections.values()) if each.is_open]

    @property
    def has_workers(self) -> bool:
        return any(worker.is_alive for worker in list(self._workers.values()))

    def connect(self, address: Address, name: str | None) -> pika.Connection:
        if name in self._connections:
            self._connections[name].abort(timeout=2)
        for key, connection in list(self._connections.items()):
            if not connection.is_open:
                self._connections.pop(key, None)
        connection = handshake.connect(address, name, faults.report_lost_connection)
        self._connections[name or connection] = connection
        return connection

    def worker(self, name: str | None, function: Callable[..., Any], *args: Any) -> Worker:
        if name in self._workers:
            self._workers[name].kill()
            self.report_failed_workers()
        label = name or f"worker {len(self._workers) + 1}"
        worker = Worker(label, self._new_folder(), self.journal, function, *args)
        self._workers[name or worker] = worker
        self._started.append(worker)
        return worker

    def link(self, address: Address, rtt_ms: float, record: bool) -> Link:
        self._links.append(Link(address, rtt_ms, record, finds_callers=bool(self.watch)))
        return self._links[-1]

    def report_failed_workers(self) -> None:
        for worker in list(self._workers.values()):
            if failure := worker.take_failure():
                faults.report(failure)

    def describe(self) -> list[str]:
        """For the message of a wait that ran out."""
        kinds = Counter(event.kind for event in self.journal.events())
        lists = {
            "Workers": [f"{each.name} {each.state}" for each in list(self._workers.values())],
            "Links": ["one is stalled, until resume()" for each in self._links if each.is_stalled],
            "Events": [f"{count:,} {kind!r}" for kind, count in kinds.items()],
        }
        return [f"{what}: {'; '.join(found[:8])}" for what, found in lists.items() if found]

    def switch_off(self) -> None:
        """What had failed by now is still to be raised. What fails because of this is not."""
        with faults.ignoring(faults.is_due_to_closing):
            for worker in self._workers.values():
                worker.kill()
            self.report_failed_workers()
            for connection in self.connections:
                connection.abort(timeout=2)
            for link in self._links:
                link.retire()
        self._workers, self._connections, self._links, self.watch = {}, {}, [], None

    def discard(self) -> None:
        self.switch_off()
        self.journal.close()
        shutil.rmtree(self._root, ignore_errors=True)

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._root))
