"""Events, appended to one file by the notebook and its workers. They survive SIGKILL."""

import contextlib
import gc
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from labsupport.errors import LabError


class Event(NamedTuple):
    kind: str
    id: Any
    """Which message or task it is about."""
    who: str
    """The worker's name, or "notebook"."""
    time: float
    """time.time() when it was recorded."""
    details: dict[str, Any]


class Journal:
    def __init__(self, path: Path, who: str = "notebook") -> None:
        self.path = path
        self._who = who
        # Unbuffered and appending: one write is one whole line, whichever process makes it.
        self._file = path.open("ab", buffering=0)
        self._events: list[Event] = []
        self._read_up_to = 0

    def make_current(self) -> None:
        """Have `record` write here."""
        global _current
        _current = self

    def append(self, kind: str, id: Any, who: str | None, details: dict[str, Any]) -> None:
        line = _encode([kind, id, who or self._who, time.time(), details])
        os.write(self._file.fileno(), f"{line}\n".encode())

    def events(self) -> list[Event]:
        """Everything so far, in the order in which it was written."""
        with self.path.open("rb") as file:
            file.seek(self._read_up_to)
            new = file.read()
        new = new[: new.rfind(b"\n") + 1]
        self._read_up_to += len(new)
        with _no_garbage_collection():
            for row in json.loads(b"[%s]" % new[:-1].replace(b"\n", b",")):
                if type(row[1]) is list:  # JSON has no tuples, and a ledger cannot count lists.
                    row[1] = tuple(row[1])
                self._events.append(Event._make(row))
        return self._events

    def close(self) -> None:
        self._file.close()


_current: Journal | None = None


def record(kind: str, id: Any = None, *, who: str | None = None, **details: Any) -> None:
    """Note that something happened, from a cell, a callback or a worker. See `lab.events`."""
    if _current is None:
        raise LabError("There is no lab to record to. Run the lesson's first cell.")
    _current.append(kind, id, who, details)


@contextlib.contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """With millions of new events and no garbage, the collector takes most of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _as_text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


_encode = json.JSONEncoder(default=_as_text).encode
