"""Child processes that cannot outlive the kernel."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from typing import IO


def spawn(module: str, *arguments: object, output: IO[bytes] | int) -> subprocess.Popen[bytes]:
    """Run a module with a pipe as its input. The pipe ends when this process does, however."""
    return subprocess.Popen(
        [sys.executable, "-P", "-u", "-m", module, *map(str, arguments)],
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=subprocess.DEVNULL if output == subprocess.PIPE else output,
        start_new_session=True,  # A kernel interrupt must not reach it.
    )


def kill_group(pid: int) -> None:
    """SIGKILL a process from `spawn`, and all that it started. Windows can end only the one."""
    if sys.platform == "win32":
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGTERM)
    else:
        signal_group(pid, signal.SIGKILL)


def signal_group(group: int, number: int) -> None:
    """It may have ended already."""
    with contextlib.suppress(OSError):
        os.killpg(group, number)


def die_with_parent() -> None:
    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        kill_group(os.getpid())

    threading.Thread(target=watch, daemon=True).start()
