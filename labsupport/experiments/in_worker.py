"""What runs inside a worker's process."""

import contextlib
import os
import pickle
import signal
import sys
import time
import traceback
from pathlib import Path

import cloudpickle

from labsupport import background
from labsupport.errors import LabError
from labsupport.experiments.journal import Journal
from labsupport.experiments.process import die_with_parent

_folder: Path | None = None


def run_until_stopped() -> None:
    """Keep a worker alive while its consumers run, until the notebook calls `worker.stop()`."""
    stop = _own_folder("run_until_stopped") / "stop"
    while not stop.exists():
        background.raise_faults()
        time.sleep(0.02)


def crash() -> None:
    """SIGKILL this worker at exactly this line."""
    _own_folder("crash")
    os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))


def _own_folder(caller: str) -> Path:
    if _folder is None:
        raise LabError(f"{caller}() works only in a worker. Start one with lab.worker(function).")
    return _folder


def main(folder: Path) -> None:
    global _folder
    _folder = folder
    die_with_parent()
    background.listen()
    name, journal, sys.path[:], job = pickle.loads((folder / "job").read_bytes())
    Journal(journal, name).make_current()
    try:
        function, args = pickle.loads(job)
        result = function(*args)
        background.raise_faults()
        (folder / "result").write_bytes(cloudpickle.dumps(result))
    except BaseException as caught:
        error = caught.__cause__ if isinstance(caught, background.CallbackError) else caught
        pickled = b""
        with contextlib.suppress(Exception):
            pickled = cloudpickle.dumps(error)
        told = "".join(traceback.format_exception(error, limit=-3)).rstrip()
        (folder / "failure").write_bytes(pickle.dumps((told, pickled)))


if __name__ == "__main__":
    # A worker's function imports this module by its real name, so the state must live there.
    from labsupport.experiments import in_worker

    in_worker.main(Path(sys.argv[1]))
