"""The thread on which pika runs, and the ways in which other threads reach it."""

import contextlib
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from pika.adapters.select_connection import IOLoop

from .logs import LOGGER

JOIN_SECONDS = 5


class IOThread:
    """Other threads use `call`, `wait_until` and `close`. An interrupt leaves nothing half done.

    That is why they use no Condition or Event, whose locks an interrupt can leave held.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.loop: Any = IOLoop()
        self.has_ended = self._is_closing = False
        self.closers: list[Callable[[Callable[[], None]], None]] = []
        """Each closes a connection, and then calls what it is given."""
        self._bells: deque[queue.SimpleQueue[None]] = deque()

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
        self.loop.add_callback_threadsafe(callback)

    def wait_until(self, condition: Callable[[], object], timeout: float) -> bool:
        """Looks again after each `notify`. Gives up at the timeout, or when the thread ends."""
        deadline = time.monotonic() + timeout
        bell: queue.SimpleQueue[None] = queue.SimpleQueue()
        while not self.has_ended:
            self._bells.append(bell)  # Before looking, so that no change can fall in between.
            if condition():
                return True
            if (left := deadline - time.monotonic()) <= 0:
                return False
            with contextlib.suppress(queue.Empty):
                bell.get(timeout=min(left, 1))
        return bool(condition())

    def notify(self) -> None:
        for _ in range(len(self._bells)):
            self._bells.popleft().put(None)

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
                on_end()
            finally:
                self.has_ended = True
                self.notify()
