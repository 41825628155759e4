"""The user's own processes: the program under test, and the shell commands around it."""

import contextlib
import os
import secrets
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, cast

import psutil

from labsupport.errors import LabError
from labsupport.interrupts import uninterrupted
from labsupport.workers import keeper
from labsupport.workers.process import kill_group, signal_group, spawn

RESTART_PAUSE = 0.2
OUTPUT_SHOWN = 1500


class CommandError(LabError):
    """A shell command of the user's ended with a status other than 0."""


class Launcher:
    """Starts each process in a group of its own. None outlives this one, however that ends."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.mark = folder, secrets.token_hex(8)
        self._keeper = spawn(keeper.__name__, self.mark, output=subprocess.DEVNULL)

    def launch(
        self, command: Sequence[str], role: str, output: IO[bytes], errors: IO[bytes], **env: str
    ) -> subprocess.Popen[bytes]:
        with uninterrupted():
            process = subprocess.Popen(
                command,
                env={**os.environ, keeper.MARK: f"{self.mark}-{role}", **env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
            )
            self._tell_keeper(process.pid)
        return process

    def end(self, process: subprocess.Popen[bytes]) -> None:
        kill_group(process.pid)
        process.wait()
        self._tell_keeper(-process.pid)

    def run(self, command: str, called: str, timeout: float) -> str:
        """What a shell command prints."""
        with (
            tempfile.TemporaryFile(dir=self.folder) as output,
            tempfile.TemporaryFile(dir=self.folder) as errors,
        ):
            process = self.launch(["/bin/sh", "-c", command], "command", output, errors)
            try:
                status = process.wait(timeout)
            except subprocess.TimeoutExpired:
                raise LabError(
                    f"The {called} command was still running after {timeout:g} s. It must end by "
                    f"itself, and ask for no input.\n{_end_of(errors)}".rstrip()
                ) from None
            finally:
                self.end(process)
            if status:
                raise CommandError(
                    f"The {called} command failed with status {status}. Try it in a terminal.\n"
                    f"{_end_of(errors) or _end_of(output)}".rstrip()
                )
            output.seek(0)
            return output.read().decode("utf-8-sig", errors="replace")

    def end_commands(self) -> None:
        keeper.kill_marked(f"{self.mark}-command")

    def close(self) -> None:
        self._keeper.communicate()

    def _tell_keeper(self, number: int) -> None:
        os.write(cast(IO[bytes], self._keeper.stdin).fileno(), b"%d\n" % number)


class Program:
    """The program under test, and every process that it starts. Give it a `url` first."""

    def __init__(self, command: Sequence[str], launcher: Launcher) -> None:
        self.url = ""
        self.exits: list[int] = []
        """The status of each time that it ended by itself."""
        self.started_at: list[float] = []
        self._command, self._launcher = command, launcher
        self._mark = f"{launcher.mark}-program"
        self._output = launcher.folder / "output"
        self._output.touch()
        self._process: subprocess.Popen[bytes] | None = None
        self._restart_at: float | None = None

    @property
    def group(self) -> int:
        return self._process.pid if self._process else 0

    @property
    def has_ended(self) -> bool:
        """Its children too: a wrapper such as `npm start` may end before the real worker."""
        exited = not self._process or self._process.poll() is not None
        return exited and not keeper.marked(self._mark)

    @property
    def output(self) -> str:
        with self._output.open("rb") as file:
            return _end_of(file)

    def start(self) -> None:
        self.kill()
        self.started_at.append(time.time())
        variables = {"AMQP_URL": self.url, "PYTHONUNBUFFERED": "1"}
        with self._output.open("ab") as output:
            try:
                self._process = self._launcher.launch(
                    self._command, "program", output, output, **variables
                )
            except OSError as error:
                raise LabError(
                    f"{self._command[0]} cannot be run: {error.strerror}. If it is a script, put "
                    "its interpreter first, as in `python worker.py`."
                ) from None

    def is_due_a_restart(self) -> bool:
        if self._process and (status := self._process.poll()) is not None:
            self.kill()
            self.exits.append(status)
            self._restart_at = time.monotonic() + RESTART_PAUSE
        return self._restart_at is not None and time.monotonic() > self._restart_at

    def kill(self) -> None:
        """It then stays down until `start`."""
        process, self._process, self._restart_at = self._process, None, None
        if process:
            self._launcher.end(process)
            keeper.kill_marked(self._mark)

    def signal(self, number: int, strays: Sequence[psutil.Process] = ()) -> None:
        if self._process:
            signal_group(self.group, number)
        for process in strays:
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)

    def strays(self) -> list[psutil.Process]:
        """Its children that have left its group. Slow, so ask before the moment that matters."""
        found = []
        for process in keeper.marked(self._mark):
            with contextlib.suppress(OSError):
                found += [process] * (os.getpgid(process.pid) != self.group)
        return found

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        strays = self.strays()
        self.signal(signal.SIGSTOP, strays)
        try:
            yield
        finally:
            self.signal(signal.SIGCONT, strays)


def _end_of(file: IO[bytes]) -> str:
    start = file.seek(max(0, file.seek(0, os.SEEK_END) - OUTPUT_SHOWN))
    text = file.read().decode(errors="replace").strip()
    return text.split("\n", 1)[-1] if start else text
