"""Pause Python's garbage collector, from any number of threads at once."""

import contextlib
import gc
import threading
from collections.abc import Iterator

_turn = threading.RLock()


@contextlib.contextmanager
def not_collected() -> Iterator[None]:
    with _turn:  # Or one thread's end would switch it on under another.
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()
