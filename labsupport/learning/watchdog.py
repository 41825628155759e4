"""Find a learner's code that loops or blocks, and end it.

An answer uses the notebook's names, so it runs in the kernel, on whichever threads pika gives it.
"""

import ctypes
import inspect
import itertools
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from labsupport import garbage
from labsupport.errors import LabError

STUCK_SECONDS = 12  # Past the 10 s of lab.wait_until, whose own message says more.


class StuckError(LabError):
    """One call of the learner's code has not returned. `frames` is where it stands."""

    def __init__(self, frames: list[traceback.FrameSummary]) -> None:
        super().__init__(frames)
        self.frames = frames

    def __str__(self) -> str:
        return f"Your code was still running after {STUCK_SECONDS} s, so the check stopped it."


class Watchdog:
    """Sees the threads that start after it. With `endless`, the answer's own call may go on."""

    def __init__(self, answer: Callable[..., Any], *, endless: bool = False) -> None:
        function = inspect.unwrap(answer)
        self._namespace = getattr(function, "__globals__", None)
        self._endless = function.__code__ if endless else None
        self._bystanders = set(threading.enumerate())
        self._first_seen: dict[FrameType, float] = {}

    @property
    def sees_any(self) -> bool:
        """Whether a thread is inside the learner's code just now."""
        return any(self._running())

    def include(self, thread: threading.Thread) -> None:
        self._bystanders.discard(thread)

    def look(self) -> None:
        """Call this often. Raises StuckError."""
        now, calls = time.monotonic(), {frames[0]: frames for _, frames in self._running()}
        self._first_seen = {call: self._first_seen.get(call, now) for call in calls}
        # The newest first: a callback that is stuck makes its caller wait too.
        for call, since in reversed(self._first_seen.items()):
            if now - since > STUCK_SECONDS:
                places = ((e.f_code.co_filename, e.f_lineno, e.f_code.co_name) for e in calls[call])
                raise StuckError([traceback.FrameSummary(*place) for place in places])

    def stop(self, *others: threading.Thread) -> None:
        """A thread that is blocked ends as it wakes, before it runs another line.

        SystemExit passes through `except Exception`, and ends a thread without a traceback.
        """
        for _ in range(10):
            idents = [ident for ident, _ in self._running()]
            if not (idents := idents + [t.ident or 0 for t in others if t.is_alive()]):
                return
            for ident in set(idents):
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(ident), ctypes.py_object(SystemExit)
                )
            others = ()  # Once is enough for those, and a second would cut their clean-up short.
            time.sleep(0.03)

    def _running(self) -> Iterator[tuple[int, list[FrameType]]]:
        """Each thread that is inside the learner's code, with those frames, outermost first."""
        with garbage.not_collected():  # In Python 3.11 a collection here can deadlock or corrupt.
            stacks = {
                ident: [frame for frame, _ in traceback.walk_stack(top)][::-1]
                for ident, top in sys._current_frames().items()
            }
        for thread in set(threading.enumerate()) - self._bystanders:
            stack = stacks.get(thread.ident or 0, [])
            stack = list(itertools.dropwhile(lambda frame: not self._is_own(frame), stack))
            if stack and stack[0].f_code is self._endless:
                # Only what a library calls back from there, as BlockingConnection does.
                stack = list(itertools.dropwhile(self._is_own, stack))
            if own := list(filter(self._is_own, stack)):
                yield thread.ident or 0, own

    def _is_own(self, frame: FrameType) -> bool:
        return frame.f_globals is self._namespace
