"""The instructor's views of what the seats have reported. A learner's text stays text in each."""

import csv
import io
from collections import Counter
from typing import Any

from labsupport.errors import LabError
from labsupport.learning.lessons import find_lesson
from labsupport.learning.predictions import questions_in
from labsupport.learning.reporting import SeatReport

BAR_WIDTH = 30


def status_table(rows: list[dict[str, Any]]) -> str:
    lines = [f"{'seat':10}{'lesson':23}{'solved':>6}{'connections':>13}  now"]
    for row in rows:
        here = f"{row['lesson']}/"
        notes = [
            f"FAILING {each['exercise'].removeprefix(here)} for {each['seconds'] // 60} min "
            f"(try {each['tries']})"
            for each in row["failing"]
            if each["exercise"].startswith(here)
        ]
        if solved := [name.removeprefix(here) for name in row["solved"] if name.startswith(here)]:
            notes.append(f"solved {', '.join(solved)}")
        queues = (
            f"{name!r}: {depth}" + " (AT ITS CAP)" * (name in row["at_cap"])
            for name, depth in row["queues"].items()
        )
        now = "; ".join(filter(None, [*notes, ", ".join(queues)]))
        counts = f"{len(row['solved']):>6}{row['connections']:>13}"
        lines.append(_printable(f"{row['seat']:10}{row['lesson'][:22] or '-':23}{counts}  {now}"))
    return "\n".join(lines) if rows else "No seats. Run `./lab classroom create`."


def tally(reports: dict[str, SeatReport], lesson: str, number: int | None) -> str:
    """It marks no answer as right, so it can be shown before everyone has run the cell."""
    questions = list(enumerate(questions_in(find_lesson(lesson)), 1))
    if number is not None and not 1 <= number <= len(questions):
        raise LabError(f"That lesson has {len(questions)} predictions, numbered from 1.")
    lines = []
    for place, question in questions if number is None else [questions[number - 1]]:
        id = f"{question.lesson}/{question.name}"
        said = Counter(report.said[id] for report in reports.values() if id in report.said)
        lines.append(f"\n{place}. {question.text.removeprefix('**Predict.** ')}")
        lines.append(f"   {said.total()} of {len(reports)} seats have answered")
        for choice in dict.fromkeys([*question.choices, *sorted(said, key=lambda s: (len(s), s))]):
            bar = "█" * round(BAR_WIDTH * said[choice] / len(reports or [0]))
            lines.append(f"{said[choice]:5} {bar:{BAR_WIDTH}} {_printable(choice[:120])}")
    return "\n".join(lines).lstrip()


def as_csv(reports: dict[str, SeatReport]) -> str:
    """A row for each exercise that is solved or failing, each prediction, and each idle seat."""
    sheet = io.StringIO()
    writer = csv.writer(sheet, lineterminator="\n")
    writer.writerow(["seat", "kind", "lesson", "name", "result"])
    for seat, report in reports.items():
        results = [("exercise", name, "solved") for name in report.solved]
        results += [("exercise", name, "failing") for name in report.failing]
        results += [("prediction", name, said) for name, said in report.said.items()]
        for kind, name, result in results or [("", "", "")]:
            writer.writerow(map(_inert, [seat, kind, *name.partition("/")[::2], result]))
    return sheet.getvalue()


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else "?" for char in text).rstrip()


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = _printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
