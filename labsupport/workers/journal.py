"""Events, written by the notebook and its workers as they happen. They survive SIGKILL."""

import json
import operator
import os
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from labsupport import garbage
from labsupport.errors import LabError
from labsupport.interrupts import uninterrupted


class Event(NamedTuple):
    kind: str
    id: Any
    """Which message or task it is about."""
    who: str
    """The worker's name, or "notebook"."""
    time: float
    """When it was recorded, in seconds as time.time() counts them."""
    details: dict[str, Any]


class Journal:
    """A folder with a file for each process, since Windows mixes up appends to a shared one.

    Any thread may append and read. The processes' events are put in order by a clock that they
    share and that is never set back: `epoch` is its zero.
    """

    def __init__(self, folder: Path, who: str = "notebook", epoch: float | None = None) -> None:
        self.folder, self._who = folder, who
        self.epoch = time.time() - time.perf_counter() if epoch is None else epoch
        # Unbuffered: one write is one whole line.
        self._file = (folder / f"{os.getpid()}.jsonl").open("ab", buffering=0)
        self._reading = threading.Lock()
        self._events: list[Event] = []
        self._read_up_to: Counter[Path] = Counter()

    def make_current(self) -> None:
        """Have `record` write here."""
        global _current
        _current = self

    def append(self, kind: str, id: Any, who: str | None, details: dict[str, Any]) -> None:
        line = _encode([kind, id, who or self._who, self.epoch + time.perf_counter(), details])
        self._file.write(f"{line}\n".encode())

    def events(self, *kinds: str) -> list[Event]:
        """Everything so far, or only these kinds, in the order in which it happened."""
        # With millions of new events and no garbage, the collector would take most of the time.
        with self._reading, garbage.not_collected():
            with uninterrupted():
                if new := [each for path in self.folder.iterdir() for each in self._read_on(path)]:
                    self._events += new
                    self._events.sort(key=operator.attrgetter("time"))
            return [each for each in self._events if not kinds or each.kind in kinds]

    def close(self) -> None:
        global _current
        if _current is self:
            _current = None
        self._file.close()

    def _read_on(self, path: Path) -> Iterator[Event]:
        with path.open("rb") as file:
            file.seek(self._read_up_to[path])
            new = file.read()
        new = new[: new.rfind(b"\n") + 1]
        self._read_up_to[path] += len(new)
        for row in json.loads(b"[%s]" % new[:-1].replace(b"\n", b",")):
            if type(row[1]) is list:
                row[1] = _countable(row[1])
            yield Event._make(row)


_current: Journal | None = None


def record(kind: str, id: Any = None, *, who: str | None = None, **details: Any) -> None:
    """Note that something happened, from a cell, a callback or a worker. See `lab.events`."""
    if _current is None:
        raise LabError("There is no open lab to record to. Run the lesson's first cell.")
    _current.append(kind, id, who, details)


def _countable(id: Any) -> Any:
    """JSON has no tuples, and a ledger cannot count lists."""
    return tuple(map(_countable, id)) if type(id) is list else id


def _plain(value: Any) -> Any:
    """For what JSON has no form of. NumPy's numbers and arrays become Python's."""
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    return value.tolist() if hasattr(value, "tolist") else str(value)


_encode = json.JSONEncoder(default=_plain).encode
