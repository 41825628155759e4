"""A process that outlives the crash test just long enough to end all that the test started."""

import contextlib
import sys

import psutil

from labsupport.workers.process import kill_group

MARK = "RABBITLAB_CRASHTEST"
"""In the environment of the user's processes. It finds a child that has left its group."""


def marked(mark: str) -> list[psutil.Process]:
    """The living processes whose mark starts with this."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.environ().get(MARK, "").startswith(mark):
                found.append(process)
    return found


def kill_marked(mark: str) -> None:
    for _ in range(100):  # One may start another before it dies.
        if not (found := marked(mark)):
            return
        for process in found:
            with contextlib.suppress(psutil.Error):
                process.kill()


def main() -> None:
    """Reads a group's ID when it starts and its negative when it ends, until its owner is gone."""
    groups: set[int] = set()
    for number in map(int, sys.stdin):
        groups.add(number) if number > 0 else groups.discard(-number)
    for group in groups:
        kill_group(group)
    kill_marked(sys.argv[1])


if __name__ == "__main__":
    main()
