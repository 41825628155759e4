"""The learner's own copies of the lessons. Nothing here changes one that they have worked in."""

import contextlib
import hashlib
import json
import os
import shlex
import sys
from itertools import count
from pathlib import Path
from typing import Any

from labsupport.errors import LabError
from labsupport.learning.lessons import CHECKOUT, lessons
from labsupport.learning.progress import RECORDS, Progress

FIRST_RELEASE = Path(__file__).with_name("first-release.txt")
"""The digests of the copies that commit 8870392 made, which do not carry their own."""
COMMAND_HEAD = (
    "#!/bin/sh\n# So that ./lab works in JupyterLab's terminal. Written again at each start.\n"
)
FOLD = "<details><summary>Explanation, for after the run</summary>\n\n{}\n\n</details>"


def workspace() -> Path:
    if not CHECKOUT and Path.cwd().name == "workspace":
        return Path.cwd()
    return (CHECKOUT or Path.cwd()) / "workspace"


def lay_out(folder: Path) -> list[str]:
    """Copy in each lesson that is missing, or whose copy is old and was never run or edited.

    Returns the lessons that have changed under a copy with work in it, each only once.
    """
    progress, newer = Progress(folder), []
    told = {each["name"] for each in progress.entries("notice")}
    for lesson in lessons():
        target, new = folder / lesson.name, _learners_copy(lesson)
        old = _read(target)
        if not os.path.lexists(target):
            _write_notebook(target, new)
        elif old and _made_from(old) != (digest := _made_from(new)):
            if _is_untouched(old) and not target.is_symlink():
                _write_notebook(target, new)
            elif digest not in told:
                progress.add("notice", lesson.stem, digest)
                newer.append(lesson.stem)
    command = folder / "lab"
    if not os.path.lexists(command) or _is_our_command(command):
        _write_whole(
            command, f'{COMMAND_HEAD}exec {shlex.quote(sys.executable)} -P -m labsupport "$@"\n'
        )
        command.chmod(0o755)
    return newer


def fresh_copy(lesson: Path, folder: Path) -> Path:
    """A new copy under the first name that is free. An edited copy stays as it is."""
    names = (f"{lesson.stem}-fresh-{number}.ipynb" if number else lesson.name for number in count())
    target = next(folder / name for name in names if not os.path.lexists(folder / name))
    _write_notebook(target, _learners_copy(lesson))
    return target


def where_stopped(folder: Path) -> Path:
    """The notebook with work in it that was saved last, or else the first lesson."""
    saved = (path for path in folder.glob("*.ipynb") if path.is_file())
    for path in sorted(saved, key=lambda path: -path.stat().st_mtime):
        if (notebook := _read(path)) and not _is_untouched(notebook):
            return path
    return folder / lessons()[0].name


def _learners_copy(lesson: Path) -> Any:
    """With no outputs and with its explanations folded, or it would give away every prediction."""
    notebook = json.loads(lesson.read_bytes())
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
        elif "explanation" in cell["metadata"].get("tags", ()):
            cell["source"] = FOLD.format("".join(cell["source"]))
    notebook["metadata"]["rabbitlab"]["copy_of"] = _digest(notebook)
    return notebook


def _read(path: Path) -> Any:
    """None if it is not a notebook."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        notebook = json.loads(path.read_bytes())
        _digest(notebook), _made_from(notebook)  # Each raises if a part is missing.
        return notebook
    return None


def _digest(notebook: Any) -> str:
    """Of all that a learner can add. JupyterLab changes other things on merely opening a file."""
    work = [
        ["".join(cell["source"])]
        + [
            cell.get(key) or None
            for key in ("cell_type", "execution_count", "outputs", "attachments")
        ]
        + [cell["metadata"].get(key) or None for key in ("tags", "prediction", "my_prediction")]
        for cell in notebook["cells"]
    ]
    return hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()[:16]


def _made_from(notebook: Any) -> str:
    return str(notebook["metadata"].get("rabbitlab", {}).get("copy_of", ""))


def _is_untouched(notebook: Any) -> bool:
    return _digest(notebook) in (_made_from(notebook), *FIRST_RELEASE.read_text("ascii").split())


def _write_notebook(target: Path, notebook: Any) -> None:
    _write_whole(target, json.dumps(notebook, indent=1, ensure_ascii=False))


def _is_our_command(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(COMMAND_HEAD.encode())


def _write_whole(target: Path, text: str) -> None:
    """Half a notebook would be kept for ever, as the learner's work."""
    draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
    try:
        (target.parent / RECORDS).mkdir(parents=True, exist_ok=True)
        draft.write_bytes(text.encode())
        draft.replace(target)
    except OSError as error:
        raise LabError(
            f"The lessons cannot be copied to {target.parent}: {error.strerror}. "
            "The lab needs a folder that you can write to, on a disk with room."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
