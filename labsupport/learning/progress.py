"""What the learner has solved and predicted, as lines of JSON in the workspace.

Format 1: each line has `format`, `time`, `kind`, `lesson` and `name`. A "verdict" has `status`. A
"prediction" or a "review" has `said` and `right`. A "notice" says that they were told of a newer
lesson, whose digest is its name.
"""

import contextlib
import html
import json
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from labsupport.learning.lessons import CHECKOUT, exercises_of, lessons

FORMAT = 1
RECORDS = ".rabbitlab"
UNRECORDED = "RABBITLAB_UNRECORDED"
"""Set by nbval's plugin and by `./lab record`, whose runs are nobody's progress."""
Entry = dict[str, Any]


class Progress:
    """Any number of kernels may add at once. A damaged line is passed over, and left in place."""

    def __init__(self, workspace: Path) -> None:
        self._file = workspace / RECORDS / "progress.jsonl"

    def add(self, kind: str, lesson: str, name: str, **details: object) -> None:
        """A record that cannot be written never stops a lesson."""
        entry = {
            "format": FORMAT,
            "time": time.time(),
            "kind": kind,
            "lesson": lesson,
            "name": name,
        }
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(exist_ok=True)
            with FileLock(f"{self._file}.lock", timeout=2), self._file.open("ab") as file:
                # The newline comes first, so that a torn line does not take this one with it.
                file.write(f"\n{json.dumps(entry | details)}".encode())

    def entries(self, *kinds: str) -> list[Entry]:
        found = []
        with contextlib.suppress(OSError):
            for line in self._file.read_bytes().splitlines():
                with contextlib.suppress(ValueError, LookupError, TypeError):
                    entry = json.loads(line)
                    is_named = isinstance(entry["lesson"], str) and isinstance(entry["name"], str)
                    if entry["format"] == FORMAT and entry["kind"] in kinds and is_named:
                        found.append(entry)
        return found

    def to_review(self) -> set[tuple[str, str]]:
        """The lesson and name of each question whose latest answer was wrong."""
        answers = self.entries("prediction", "review")
        latest = {(each["lesson"], each["name"]): each.get("right") for each in answers}
        return {question for question, right in latest.items() if not right}

    def rows(self) -> list[Entry]:
        """One for each of the course's lessons, and then for any other that has a record."""
        verdicts, predictions = self.entries("verdict"), self.entries("prediction")
        exercises = {lesson.stem: exercises_of(lesson) for lesson in lessons()}
        for each in verdicts + predictions:
            exercises.setdefault(each["lesson"], [])
        rows, to_review = [], self.to_review()
        for lesson, names in exercises.items():
            tried = [each for each in verdicts if each["lesson"] == lesson]
            tried = [each for each in tried if each["name"] in names or not names]
            solved = {each["name"] for each in tried if each.get("status") == "solved"}
            # Reversed, so that the first answer to a question is the one that stays.
            first = {e["name"]: e.get("right") for e in predictions[::-1] if e["lesson"] == lesson}
            rows.append(
                {
                    "lesson": lesson,
                    "solved": sorted(solved),
                    "unsolved": sorted({*names, *(each["name"] for each in tried)} - solved),
                    "predicted": len(first),
                    "predicted_right": sum(map(bool, first.values())),
                    "to_review": sum(each == lesson for each, _ in to_review),
                }
            )
        return rows


def workspace_here() -> Path | None:
    """The workspace that this process is working in, if it is a learner's."""
    if os.environ.get(UNRECORDED):
        return None
    own = CHECKOUT and CHECKOUT / "workspace"
    folders = (Path.cwd(), *Path.cwd().parents)
    return next(
        (f for f in folders if f == own or (f.name == "workspace" and (f / RECORDS).exists())), None
    )


@dataclass(frozen=True)
class CourseMap:
    rows: list[Entry]

    def __repr__(self) -> str:
        lines = (f"{mark:2}{row['lesson']:24}{text}".rstrip() for row, mark, text in self._cells())
        return "\n".join(lines) if self._has_begun() else "Nothing is recorded yet."

    def _repr_html_(self) -> str | None:
        if not self._has_begun():
            return None
        line = '<tr><td>{0}</td><td {3}><a href="{1}.ipynb">{1}</a></td><td {3}>{2}</td></tr>'
        lines = (
            line.format(mark, html.escape(row["lesson"]), text, 'style="text-align:left"')
            for row, mark, text in self._cells()
        )
        return f"<table>{''.join(lines)}</table>"

    def _has_begun(self) -> bool:
        return any(row["solved"] or row["predicted"] for row in self.rows)

    def _cells(self) -> list[tuple[Entry, str, str]]:
        cells = []
        for row in self.rows:
            solved, exercises = len(row["solved"]), len(row["solved"] + row["unsolved"])
            words = [f"{solved} of {exercises} solved"] * bool(solved or row["predicted"])
            if row["predicted"]:
                words.append(f"{row['predicted_right']} of {row['predicted']} predictions right")
            words += [f"{row['to_review']} to review"] * bool(row["to_review"])
            cells.append((row, "✔" * (0 < solved == exercises), ", ".join(words)))
        return cells


def course_map() -> CourseMap:
    """Each lesson, and how far this workspace has come in it."""
    folder = workspace_here()
    return CourseMap(Progress(folder).rows() if folder else [])
