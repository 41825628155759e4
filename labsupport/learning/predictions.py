"""The questions that a lesson asks before its experiments. JupyterLab's side is predictions.js."""

import itertools
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labsupport.learning import reporting
from labsupport.learning.progress import Progress, workspace_here


@dataclass(frozen=True)
class Question:
    """A text cell with `prediction` in its metadata. The next cell is its experiment."""

    lesson: str
    name: str
    text: str
    choices: list[str]
    """Empty if the answer is a number."""
    answer: str | int
    evidence: str
    """The lines of the experiment's stored output that show the answer. Empty if none do."""
    belief: str
    """What people often think, wrongly. Not every question has one."""
    truth: str


def questions_in(notebook: Path) -> list[Question]:
    cells = json.loads(notebook.read_bytes())["cells"]
    return [
        _question(cell["metadata"]["prediction"], "".join(cell["source"]), experiment)
        for cell, experiment in itertools.pairwise(cells)
        if "prediction" in cell["metadata"]
    ]


def note(id: str, said: str | float, right: bool) -> None:
    """JupyterLab calls this once the experiment has run, for an answer that was given before."""
    lesson, _, name = id.partition("/")
    if folder := workspace_here():
        Progress(folder).add("prediction", lesson, name, said=said, right=right)
    reporting.report_prediction(lesson, name, said)


def _question(facts: dict[str, Any], text: str, experiment: dict[str, Any]) -> Question:
    outputs = experiment.get("outputs", ())
    texts = (
        "".join(each.get("text") or each.get("data", {}).get("text/plain", "")) for each in outputs
    )
    shown = "\n".join(each.rstrip("\n") for each in texts)
    found = re.search(rf"^.*(?:{facts['evidence']}).*$", shown, re.MULTILINE)
    lesson, _, name = facts["id"].partition("/")
    return Question(
        lesson,
        name,
        text,
        facts.get("choices", []),
        facts["answer"],
        found[0] if found else "",
        facts.get("belief", ""),
        facts["truth"],
    )
