"""Child processes that cannot outlive the kernel."""

import os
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


def die_with_parent() -> None:
    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
