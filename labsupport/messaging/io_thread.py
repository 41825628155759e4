"""The thread on which pika runs, and the ways in which other threads reach it."""

import contextlib
import queue
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from pika.adapters.select_connection import IOLoop

from .logs import LOGGER

JOIN_SECONDS = 5


class _Doorbell:
    """Wakes the loop. It closes with its last reference, so never under a thread that rings it."""

    def __init__(self) -> None:
        self.inside, self._outside = socket.socketpair()
        self._outside.setblocking(False)

    def ring(self) -> None:
        with contextlib.suppress(BlockingIOError):  # It is ringing already.
            self._outside.send(b"!")

    def __del__(self) -> None:
        self.inside.close()
        self._outside.close()


class IOThread:
    """Other threads use `call`, `wait_until` and `close`. An interrupt leaves nothing half done.

    That is why they take no lock, which an interrupt can leave held: so no Condition or Event, and
    not pika's add_callback_threadsafe.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.loop: Any = IOLoop()
        self.has_ended = self._is_closing = False
        self.closers: list[Callable[[Callable[[], None]], None]] = []
        """Each closes a connection, and then calls what it is given."""
        self._waiters: deque[queue.SimpleQueue[None]] = deque()
        self._calls: deque[Callable[[], object]] = deque()
        self._doorbell: _Doorbell | None = _Doorbell()
        self.loop.add_handler(self._doorbell.inside.fileno(), self._answer, self.loop.READ)

    def start(self, on_end: Callable[[], None]) -> None:
        """`on_end` runs last, however the loop ends."""
        self._thread = threading.Thread(
            target=self._run, args=[on_end], name=self.name, daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        """Close the connections, in the order in which they were made, and end the thread."""
        if not self._is_closing:
            self.call(self._close_next)
        self._is_closing = True
        self._thread.join(JOIN_SECONDS)

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def call(self, callback: Callable[[], object]) -> None:
        if doorbell := self._doorbell:
            self._calls.append(callback)
            doorbell.ring()

    def wait_until(self, condition: Callable[[], object], timeout: float) -> bool:
        """Looks again after each `notify`. Gives up at the timeout, or when the thread ends."""
        deadline = time.monotonic() + timeout
        waiter: queue.SimpleQueue[None] = queue.SimpleQueue()
        while not self.has_ended:
            self._waiters.append(waiter)  # Before looking, so that no change can fall in between.
            if condition():
                return True
            if (left := deadline - time.monotonic()) <= 0:
                return False
            with contextlib.suppress(queue.Empty):
                waiter.get(timeout=min(left, 1))
        return bool(condition())

    def notify(self) -> None:
        for _ in range(len(self._waiters)):
            self._waiters.popleft().put(None)

    def _answer(self, _descriptor: int, _events: int) -> None:
        assert self._doorbell
        self._doorbell.inside.recv(4096)
        for _ in range(len(self._calls)):
            self._calls.popleft()()

    def _close_next(self) -> None:
        if self.closers:
            self.closers.pop(0)(self._close_next)
        else:
            self.loop.stop()

    def _run(self, on_end: Callable[[], None]) -> None:
        try:
            self.loop.start()
        except BaseException:
            LOGGER.exception("The thread %s has failed.", self.name)
            self._close_next()  # Or the broker would hold its deliveries for it.
            self.loop.start()
        finally:
            try:
                self.loop.close()
                self._doorbell = None
                on_end()
            finally:
                self.has_ended = True
                self.notify()
