"""A function running in a process of its own, so that it can be killed for real."""

import contextlib
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from traceback import FrameSummary
from typing import Any

import cloudpickle

from labsupport.errors import LabError
from labsupport.waiting import poll
from labsupport.workers.journal import Journal
from labsupport.workers.process import kill_group, spawn

# SIGKILL and SIGTERM. On Windows a kill leaves its signal's number as the status.
KILLED = (signal.SIGTERM,) if sys.platform == "win32" else (-signal.SIGKILL, -signal.SIGTERM)


class WorkerError(LabError):
    """A worker broke down, or raised: then its exception is the `__cause__`, if it could travel."""

    frames: Sequence[FrameSummary] = ()


class Worker:
    def __init__(
        self, name: str, folder: Path, journal: Journal, function: Callable[..., Any], *args: Any
    ) -> None:
        self.name = name
        self._folder = folder
        self._asking = threading.Lock()
        self._processes: list[subprocess.Popen[bytes]] = []
        if not callable(function):
            raise LabError("Pass a worker its function uncalled: lab.worker(packer, lab.url).")
        try:
            job = cloudpickle.dumps((function, args))
        except (TypeError, pickle.PicklingError) as error:
            raise LabError(
                f"The worker's function cannot be sent to another process ({error}). A connection "
                "cannot travel: pass lab.url, and connect inside the function."
            ) from None
        (folder / "job").write_bytes(
            pickle.dumps((name, journal.folder, journal.epoch, sys.path, job))
        )
        self.start()

    def start(self) -> None:
        """Run the function from the top in a new process, as a supervisor would after a crash."""
        if self._processes:
            self.kill()
        for name in ("result", "failure", "stop"):
            (self._folder / name).unlink(missing_ok=True)
        self._has_ended = self._failure_is_told = False
        with (self._folder / "output").open("ab") as output:
            self._process = spawn("labsupport.workers.in_worker", self._folder, output=output)
        self._processes.append(self._process)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        if not self._has_ended and self._process.poll() is not None:
            self._has_ended = True
            kill_group(self.pid)  # What it started. Only now, as its ID may be reused later.
        return not self._has_ended

    @property
    def state(self) -> str:
        if self.is_alive:
            return "is running"
        return (
            "was killed" if self.was_killed else "has ended (run_until_stopped() keeps one going)"
        )

    @property
    def was_killed(self) -> bool:
        return not self.is_alive and self._process.returncode in KILLED

    @property
    def runs(self) -> dict[int, bool]:
        """The ID of each process that it has had, and whether that one was killed."""
        earlier = {each.pid: each.returncode in KILLED for each in self._processes[:-1]}
        return earlier | {self.pid: self.was_killed}

    @property
    def output(self) -> str:
        """What the function printed."""
        return (self._folder / "output").read_text(encoding="utf-8", errors="replace")

    def kill(self) -> None:
        """SIGKILL it and its children: no `finally` runs, and nothing buffered is sent."""
        if self.is_alive:
            kill_group(self.pid)
            self._process.wait()
            self._has_ended = True
        if self._process.stdin:
            self._process.stdin.close()

    def stop(self, timeout: float = 30) -> Any:
        """Let `run_until_stopped` return, and wait for the function to finish."""
        (self._folder / "stop").touch()
        return self.join(timeout)

    def join(self, timeout: float = 30) -> Any:
        """Wait for the process to end. Returns the function's result, or None if it was killed."""
        complaint = (
            f"The worker {self.name!r} was still running after {timeout:g} s. If it waits in "
            "run_until_stopped, end it with stop(). If it should have crashed, it never got there."
        )
        poll(lambda: not self.is_alive, timeout, lambda: complaint)
        if failure := self.take_failure():
            raise failure
        result = self._folder / "result"
        return pickle.loads(result.read_bytes()) if result.exists() else None

    def take_failure(self) -> WorkerError | None:
        """How it failed, if it has. Each failure is handed out once."""
        with self._asking:
            failure = None if self._failure_is_told else self._failure()
            self._failure_is_told |= failure is not None
            return failure

    def __repr__(self) -> str:
        return f"<Worker {self.name}>"

    def _failure(self) -> WorkerError | None:
        ended_by_itself = not (self.is_alive or self.was_killed)
        if (self._folder / "failure").exists():
            told, pickled, frames = pickle.loads((self._folder / "failure").read_bytes())
            error = WorkerError(f"The worker {self.name!r} failed.\n{told}")
            error.frames = frames
            with contextlib.suppress(Exception):  # Not every exception can be rebuilt.
                error.__cause__ = pickle.loads(pickled)
            return error
        if ended_by_itself and not (self._folder / "result").exists():
            status = self._process.returncode
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return WorkerError(
                f"The worker {self.name!r} died in the middle of its function: {how}. To end one "
                f"on purpose, call labsupport.crash().\n{self.output[-1500:]}".rstrip()
            )
        return None
