"""What runs inside a worker's process."""

import contextlib
import faulthandler
import gc
import os
import pickle
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import NoReturn

import cloudpickle

from labsupport import faults
from labsupport.errors import LabError
from labsupport.workers.journal import Journal
from labsupport.workers.process import die_with_parent, kill_group

_folder: Path | None = None


def run_until_stopped() -> None:
    """Keep a worker alive while its consumers run, until the notebook calls `worker.stop()`."""
    stop = _own_folder("run_until_stopped") / "stop"
    while not stop.exists():
        faults.raise_first()
        time.sleep(0.02)


def crash() -> None:
    """SIGKILL this worker at exactly this line."""
    _own_folder("crash")
    kill_group(os.getpid())


def _own_folder(caller: str) -> Path:
    if _folder is None:
        raise LabError(f"{caller}() works only in a worker. Start one with lab.worker(function).")
    return _folder


def main(folder: Path) -> None:
    global _folder
    _folder = folder
    die_with_parent()
    gc.freeze()  # Or the collector goes through all that was imported, and again at the end.
    faulthandler.enable()
    faults.listen()
    threading.excepthook = _report_thread
    name, events, epoch, sys.path[:], job = pickle.loads((folder / "job").read_bytes())
    Journal(events, name, epoch).make_current()
    try:
        function, args = pickle.loads(job)
        result = function(*args)
        faults.raise_first()
        (folder / "result").write_bytes(cloudpickle.dumps(result))
    except BaseException as caught:
        fail(caught)


def fail(caught: BaseException) -> NoReturn:
    """End this worker, from any of its threads, and have the notebook raise this."""
    error = (isinstance(caught, faults.CallbackError) and caught.__cause__) or caught
    pickled = b""
    with contextlib.suppress(Exception):
        pickled = cloudpickle.dumps(error)
    draft = _own_folder("fail") / f"draft-{threading.get_ident()}"
    # From Python 3.14 a summary holds its code, which cannot be pickled.
    places = traceback.extract_tb(error.__traceback__)
    frames = [traceback.FrameSummary(e.filename, e.lineno, e.name, line=e.line) for e in places]
    draft.write_bytes(pickle.dumps((_account_of(error, frames), pickled, frames)))
    draft.replace(draft.with_name("failure"))
    os._exit(1)


def _report_thread(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_type is not SystemExit:
        fault = faults.CallbackError(f"A thread raised {failure.exc_value!r}.")
        fault.__cause__ = failure.exc_value
        faults.report(fault)


def _account_of(error: BaseException, frames: list[traceback.FrameSummary]) -> str:
    """Its traceback with the learner's own frames, and not pika's or the lab's."""
    own = [frame for frame in frames if not {"pika", "labsupport"} & {*Path(frame.filename).parts}]
    told = (
        faults.closed_by(error) if faults.is_refusal(error) else f"{type(error).__name__}: {error}"
    )
    return "".join([*traceback.format_list(own[-3:]), str(told)])


if __name__ == "__main__":
    # A worker's function imports this module by its real name, so the state must live there.
    from labsupport.workers import in_worker

    in_worker.main(Path(sys.argv[1]))
