"""The thread on which pika runs, and the two ways in which other threads reach it."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any

from pika.adapters.select_connection import IOLoop

from .logs import LOGGER


class IOThread:
    """Other threads use `call` and `wait_until`. An interrupt in either leaves nothing half done.

    That is why they use no Condition or Event, whose locks an interrupt can leave held.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.loop: Any = IOLoop()
        self.has_ended = False
        self._bells: deque[SimpleQueue[None]] = deque()

    def start(self, on_end: Callable[[], None]) -> None:
        """`on_end` runs last, however the loop ends."""
        self._thread = threading.Thread(
            target=self._run, args=[on_end], name=self.name, daemon=True
        )
        self._thread.start()

    def join(self, timeout: float) -> None:
        self._thread.join(timeout)

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def call(self, callback: Callable[[], object]) -> None:
        self.loop.add_callback_threadsafe(callback)

    def wait_until(self, condition: Callable[[], object], timeout: float) -> bool:
        """Looks again after each `notify`. Gives up at the timeout, or when the thread ends."""
        deadline = time.monotonic() + timeout
        bell: SimpleQueue[None] = SimpleQueue()
        while not self.has_ended:
            self._bells.append(bell)  # Before looking, so that no change can fall in between.
            if condition():
                return True
            if (left := deadline - time.monotonic()) <= 0:
                return False
            with contextlib.suppress(Empty):
                bell.get(timeout=min(left, 1))
        return bool(condition())

    def notify(self) -> None:
        for _ in range(len(self._bells)):
            self._bells.popleft().put(None)

    def _run(self, on_end: Callable[[], None]) -> None:
        try:
            self.loop.start()
        except BaseException:
            LOGGER.exception("The thread %s has failed.", self.name)
        try:
            self.loop.close()
            on_end()
        finally:
            self.has_ended = True
            self.notify()
