"""The engine of the crash test and of the capstone: it supervises services, and harms them."""

import math
import time
from collections.abc import Callable
from typing import Protocol

from labsupport.broker.node import Node
from labsupport.link.link import Link
from labsupport.workers.journal import Event


class Service(Protocol):
    def start(self) -> None: ...

    def kill(self) -> None: ...


class Rig:
    """`faults` has an event for each harm that was done, with its name as the ID."""

    def __init__(
        self,
        node: Node,
        patience: float,
        look: Callable[[], None] = lambda: None,
        longest: float = math.inf,
    ) -> None:
        """Every wait calls `look`, which may raise, and ends after `longest` whatever moves."""
        self.node, self.patience, self._look, self._longest = node, patience, look, longest
        self.faults: list[Event] = []
        self._services: dict[str, tuple[Service, Callable[[], bool]]] = {}
        self._has_new_queues = False

    def supervise(self, name: str, service: Service, is_down: Callable[[], bool]) -> None:
        """Each wait starts it again when it is down."""
        self._services[name] = service, is_down

    def wait(
        self,
        condition: Callable[[], object],
        progress: Callable[[], object] = lambda: None,
        patience: float = 0,
    ) -> bool:
        """False once `progress` has stood still for too long."""
        last, deadline, end = None, None, time.monotonic() + self._longest
        while not condition():
            self._look()
            self._restart_those_down()
            if (now := progress()) != last or not deadline:
                last, deadline = now, time.monotonic() + (patience or self.patience)
            if time.monotonic() > min(deadline, end):
                return False
            time.sleep(0.015)
        return True

    def note(self, fault: str) -> None:
        self.faults.append(Event("fault", fault, "rig", time.time(), {}))

    def kill(self, name: str, fault: str) -> None:
        """SIGKILL a service, and start it again."""
        service, _ = self._services[name]
        self.note(fault)
        service.kill()
        service.start()

    def await_cut(
        self, link: Link, progress: Callable[[], object], unless: Callable[[], object] = bool
    ) -> bool:
        """Wait for a `cut_at` to meet its frame. False, and no cut, if that never comes."""
        self.wait(lambda: not link.is_armed or unless(), progress)
        if link.disarm():
            return False
        self.note("link cut")
        return True

    def queues_were_declared(self) -> None:
        self._has_new_queues = True

    def kill_broker(self) -> None:
        """SIGKILL the node, and start it again."""
        if self._has_new_queues:
            self.node.save_queue_names()
        self.node.kill()
        self.note("broker killed")
        self.node.start()

    def _restart_those_down(self) -> None:
        for service, is_down in self._services.values():
            if is_down():
                service.start()
