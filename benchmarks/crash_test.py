"""The crash test's command, from start to end, on sound programs and on useless ones."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAMS = Path(__file__).parents[1] / "tests/programs"


def timed(name: str, kind: str, program: str, effects: str = "cat store") -> None:
    command = [sys.executable, str(PROGRAMS / program), "store"] if program else ["sleep", "600"]
    test = [sys.executable, "-m", "labsupport", "crashtest", kind, "--effects", effects]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        done = subprocess.run([*test, "--", *command], cwd=folder, capture_output=True)
    print(f"{time.perf_counter() - start:6.1f} s  exit {done.returncode}  {name}")


if __name__ == "__main__":
    timed("a pika consumer", "consumer", "pika_worker.py")
    timed("an aio-pika consumer", "consumer", "aio_worker.py")
    timed("a pika publisher", "publisher", "pika_checkout.py")
    timed("a program that never connects", "consumer", "")
    timed("effects that hang", "consumer", "pika_worker.py", "sleep 600")
    timed("effects that fail", "consumer", "pika_worker.py", "false")
