"""A function running in a process of its own, so that it can be killed for real."""

import contextlib
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cloudpickle

from labsupport.errors import LabError
from labsupport.experiments.process import spawn
from labsupport.waiting import poll


class WorkerError(LabError):
    """A worker's function raised. Its exception is the `__cause__`, if it could be carried over."""


class Worker:
    def __init__(
        self, name: str, folder: Path, journal: Path, function: Callable[..., Any], *args: Any
    ) -> None:
        self.name = name
        self._folder = folder
        try:
            job = cloudpickle.dumps((function, args))
        except (TypeError, pickle.PicklingError) as error:
            raise LabError(
                f"The worker's function cannot be sent to another process ({error}). A connection "
                "cannot travel: pass lab.url, and connect inside the function."
            ) from None
        (folder / "job").write_bytes(pickle.dumps((name, journal, sys.path, job)))
        self.start()

    def start(self) -> None:
        """Run the function from the top in a new process, as a supervisor would after a crash."""
        if hasattr(self, "_process"):
            self.kill()
        for name in ("result", "failure", "stop"):
            (self._folder / name).unlink(missing_ok=True)
        with (self._folder / "output").open("ab") as output:
            self._process = spawn("labsupport.experiments.in_worker", self._folder, output=output)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def was_killed(self) -> bool:
        """Whether it ended before its function returned or raised."""
        return not self.is_alive and self._process.returncode != 0

    @property
    def output(self) -> str:
        """What the function printed."""
        return (self._folder / "output").read_text(encoding="utf-8", errors="replace")

    def kill(self) -> None:
        """SIGKILL: no `finally` runs, and nothing that pika had buffered is sent."""
        self._process.kill()
        self._process.wait()
        if self._process.stdin:
            self._process.stdin.close()

    def stop(self, timeout: float = 30) -> Any:
        """Let `run_until_stopped` return, and wait for the function to finish."""
        (self._folder / "stop").touch()
        return self.join(timeout)

    def join(self, timeout: float = 30) -> Any:
        """Wait for the process to end. Returns the function's result, or None if it was killed."""
        poll(
            lambda: not self.is_alive,
            timeout,
            lambda: f"The worker {self.name!r} was still running after {timeout:g} s.",
        )
        self.raise_failure()
        result = self._folder / "result"
        return pickle.loads(result.read_bytes()) if result.exists() else None

    def raise_failure(self) -> None:
        """Raise what the function raised, once."""
        failure = self._folder / "failure"
        if self.is_alive or not failure.exists():
            return
        traceback, pickled = pickle.loads(failure.read_bytes())
        failure.unlink()
        error = WorkerError(f"The worker {self.name!r} failed.\n{traceback}")
        with contextlib.suppress(Exception):  # Not every exception can be rebuilt.
            error.__cause__ = pickle.loads(pickled)
        raise error

    def __repr__(self) -> str:
        return f"<Worker {self.name}>"
