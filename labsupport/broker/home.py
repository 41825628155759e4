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


def drop_ended(folder: Path) -> set[int]:
    """Remove the entries, named PID-anything, whose process has ended. Returns the other IDs."""
    living = set()
    for entry in folder.glob("[0-9]*-*"):
        if psutil.pid_exists(pid := int(entry.name.partition("-")[0])):
            living.add(pid)
        elif entry.is_dir():
            shutil.rmtree(entry, ignore_errors=True)
        else:
            entry.unlink(missing_ok=True)
    return living


def scratch_folder() -> Path:
    """A new folder for this process. Folders whose process has ended are swept away."""
    root = private_folder("scratch")
    drop_ended(root)
    return Path(tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=root))
