"""The learner's own copies of the lessons. Nothing here overwrites one."""

import contextlib
import json
import os
import re
import shlex
import sys
from itertools import count, takewhile
from pathlib import Path

from labsupport.errors import LabError
from labsupport.learning.lessons import CHECKOUT, lessons

PREDICT = "**Predict.**"
COMMAND_HEAD = (
    "#!/bin/sh\n# So that ./lab works in JupyterLab's terminal. Written again at each start.\n"
)
FOLD = "<details><summary>Run the cell above, then open this.</summary>\n\n{}\n\n</details>"


def workspace() -> Path:
    if not CHECKOUT and Path.cwd().name == "workspace":
        return Path.cwd()
    return (CHECKOUT or Path.cwd()) / "workspace"


def lay_out(folder: Path) -> None:
    """Copy in each lesson that is not there yet."""
    for lesson in lessons():
        _copy_if_absent(lesson, folder / lesson.name)
    command = folder / "lab"
    if not os.path.lexists(command) or _is_our_command(command):
        _write_whole(
            command, f'{COMMAND_HEAD}exec {shlex.quote(sys.executable)} -P -m labsupport "$@"\n'
        )
        command.chmod(0o755)


def fresh_copy(lesson: Path, folder: Path) -> Path:
    """A new copy under the first name that is free. An edited copy stays as it is."""
    names = (f"{lesson.stem}-fresh-{number}.ipynb" if number else lesson.name for number in count())
    return next(folder / name for name in names if _copy_if_absent(lesson, folder / name))


def _copy_if_absent(lesson: Path, target: Path) -> bool:
    """With no outputs and with its explanations folded, or it would give away every prediction."""
    if os.path.lexists(target):
        return False
    notebook = json.loads(lesson.read_bytes())
    awaits_answer = False
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
        else:
            source = "".join(cell["source"])
            cell["source"] = _with_answer_folded(source) if awaits_answer else source
            awaits_answer = PREDICT in source
    _write_whole(target, json.dumps(notebook, indent=1, ensure_ascii=False))
    return True


def _is_our_command(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(COMMAND_HEAD.encode())


def _write_whole(target: Path, text: str) -> None:
    """Half a notebook would be kept for ever, as the learner's work."""
    draft = target.with_name(f".{target.name}.{os.getpid()}.draft")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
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


def _with_answer_folded(source: str) -> str:
    """The answer runs up to the next heading, or to the next paragraph that asks something."""
    paragraphs = re.split(r"\n\n+", source)
    answer = list(takewhile(lambda text: text[:1] != "#" and PREDICT not in text, paragraphs))
    folded = [FOLD.format("\n\n".join(answer))] if answer else []
    return "\n\n".join(folded + paragraphs[len(answer) :])
