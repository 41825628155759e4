"""The lab's own folder, and the record of which processes use what is in it."""

import contextlib
import os
import secrets
import shutil
import tempfile
from pathlib import Path

import platformdirs
import psutil
from filelock import FileLock

from labsupport.errors import LabError


def home() -> Path:
    chosen = os.environ.get("RABBITLAB_HOME", "").strip()
    path = Path(chosen or platformdirs.user_cache_dir("rabbitlab")).expanduser().resolve()
    with contextlib.suppress(OSError):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (path.is_dir() and os.access(path, os.W_OK)):
        raise LabError(f"The lab cannot write to {path}. Set RABBITLAB_HOME to a folder of yours.")
    return path


def private_folder(*names: str) -> Path:
    path = home()
    for name in names:
        path /= name
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def write_private(path: Path, text: str) -> None:
    """Write a file that only its owner can read, wholly or not at all."""
    draft = path.with_name(f"{path.name}.{os.getpid()}.draft")
    draft.touch(mode=0o600)
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def installation_id() -> str:
    """Tells this learner's vhosts from a colleague's on the same broker."""
    path = home() / "installation-id"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            write_private(path, secrets.token_hex(8))
    return path.read_text(encoding="utf-8")


def process_stamp(pid: int) -> str:
    """Names one process for good: a process ID alone is reused."""
    return f"{pid}-{psutil.Process(pid).create_time() - psutil.boot_time():.0f}"


def living_process(stamp: str) -> psutil.Process | None:
    with contextlib.suppress(psutil.Error, ValueError):
        pid, started = map(int, stamp.split("-", 1))
        process = psutil.Process(pid)
        same = abs(process.create_time() - psutil.boot_time() - started) < 2
        if same and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def scratch_folder() -> Path:
    """A new folder for this process. Folders whose process has died are swept away."""
    root = private_folder("scratch")
    for folder in root.iterdir():
        if not living_process(folder.name):
            shutil.rmtree(folder, ignore_errors=True)
    return Path(tempfile.mkdtemp(dir=private_folder("scratch", process_stamp(os.getpid()))))
