"""Run a learner's answer against the broker and say what happened."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from labsupport import faults
from labsupport.errors import LabError
from labsupport.lab import Lab
from labsupport.learning.lessons import SOLUTIONS
from labsupport.notebook import python_source

Answer = Callable[..., Any]


class WrongError(Exception):
    """A check saw something other than what the exercise asks for."""


@dataclass(frozen=True)
class Verdict:
    status: Literal["solved", "unsolved", "wrong"]
    message: str

    def __bool__(self) -> bool:
        return self.status == "solved"

    def __repr__(self) -> str:
        return self.message


def expect(what: str, observed: object, expected: object) -> None:
    if observed != expected:
        raise WrongError(f"{what}\n  observed: {_brief(observed)}\n  expected: {_brief(expected)}")


def check(lab: Lab, answer: Answer) -> Verdict:
    """Judge an exercise, known by its function's name, in a freshly reset lab."""
    name = _solution_file(lab, answer).stem[3:]
    checks = importlib.import_module(f"labsupport.course.checks.lesson_{lab.lesson[:2]}")
    lab.reset()
    try:
        praise = getattr(checks, name)(lab, answer)
        lab.raise_faults()
    except Exception as error:
        return _verdict_on(name, error)
    finally:
        lab.disconnect()
        faults.forget_all()
    return Verdict("solved", f"Solved. {praise}")


def solution(lab: Lab, answer: Answer) -> Any:
    """Show one way to solve an exercise."""
    return python_source(_solution_file(lab, answer).read_text(encoding="utf-8"))


def _solution_file(lab: Lab, answer: Answer) -> Path:
    files = {path.stem[3:]: path for path in sorted(SOLUTIONS.glob(f"{lab.lesson[:2]}-*.py"))}
    name = getattr(answer, "__name__", None)
    if name not in files:
        raise LabError(
            f"Pass the exercise's function itself, under its own name and without calling it. "
            f"The exercises of {lab.lesson} are: {', '.join(files) or 'none'}."
        )
    return files[name]


def _verdict_on(name: str, error: Exception) -> Verdict:
    cause = error.__cause__ if isinstance(error, LabError) and error.__cause__ else error
    if isinstance(cause, NotImplementedError):
        return Verdict("unsolved", f"Not solved yet: fill in {name} and run this cell again.")
    if faults.is_refusal(cause):
        cause = faults.closed_by(cause)
    if isinstance(cause, WrongError | LabError):
        return Verdict("wrong", f"Not quite. {cause}")
    return Verdict("wrong", f"Not quite. Running your code raised {type(cause).__name__}: {cause}")


def _brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 300 else f"{text[:300]}..."
