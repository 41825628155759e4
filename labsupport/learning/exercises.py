"""Run a learner's answer against the broker and say what happened."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, cast

from labsupport import faults
from labsupport.errors import LabError
from labsupport.lab import Lab
from labsupport.learning.checking import Answer, WrongError
from labsupport.learning.lessons import NOTEBOOKS
from labsupport.notebook import python_source

SOLUTION = ".solution.py"


@dataclass(frozen=True)
class Verdict:
    status: Literal["solved", "unsolved", "wrong"]
    message: str

    def __bool__(self) -> bool:
        return self.status == "solved"

    def __repr__(self) -> str:
        return self.message


def check(lab: Lab, answer: Answer) -> Verdict:
    """Judge an exercise, known by its function's name, in a freshly reset lab."""
    checks, name = _solution_file(lab, answer).with_name("checks.py"), answer.__name__
    judge = _load_check(checks, name)
    lab.reset()
    try:
        praise = judge(lab, answer)
        lab.raise_faults()
    except Exception as error:
        return _verdict_on(name, error, checks)
    finally:
        lab.disconnect()
        faults.forget_all()
    if not isinstance(praise, str):
        raise LabError(
            f"The check {name} in {checks} returned {praise!r}. A check returns a line of praise, "
            "and refuses an answer with expect() or WrongError."
        )
    return Verdict("solved", f"Solved. {praise}")


def solution(lab: Lab, answer: Answer) -> Any:
    """Show one way to solve an exercise."""
    return python_source(_solution_file(lab, answer).read_text(encoding="utf-8"))


def _folder_of(lab: Lab) -> Path:
    """Beside the notebook, or else the course's own for the lesson of that number."""
    own = Path.cwd() / "exercises" / lab.lesson
    if own.is_dir() or not lab.lesson[:2].isdigit():
        return own
    return next((NOTEBOOKS / "exercises").glob(f"{lab.lesson[:2]}-*"), own)


def _solution_file(lab: Lab, answer: Answer) -> Path:
    folder = _folder_of(lab)
    files = {path.name.removesuffix(SOLUTION): path for path in sorted(folder.glob(f"*{SOLUTION}"))}
    if not files:
        raise LabError(f"{lab.lesson} has no exercises: there is no NAME{SOLUTION} in {folder}.")
    if (name := getattr(answer, "__name__", "")) not in files:
        raise LabError(
            f"Pass the exercise's function itself, under its own name and without calling it. "
            f"The exercises of {lab.lesson} are: {', '.join(files)}."
        )
    return files[name]


def _load_check(path: Path, name: str) -> Callable[[Lab, Answer], str]:
    """Read afresh each time, so that an author's edit counts at once."""
    checks: dict[str, Any] = {"__name__": "__main__", "__file__": str(path)}
    if path.exists():
        exec(compile(path.read_bytes(), path, "exec"), checks)
    if name not in checks:
        raise LabError(f"The exercise has no check. Define {name}(lab, answer) in {path}.")
    return cast(Callable[[Lab, Answer], str], checks[name])


def _verdict_on(name: str, error: Exception, checks: Path) -> Verdict:
    cause = error.__cause__ if isinstance(error, LabError) and error.__cause__ else error
    if isinstance(cause, NotImplementedError):
        return Verdict("unsolved", f"Not solved yet: fill in {name} and run this cell again.")
    if faults.is_refusal(cause):
        cause = faults.closed_by(cause)
    if isinstance(cause, WrongError | LabError):
        return Verdict("wrong", f"Not quite. {cause}")
    told, last = f"{type(cause).__name__}: {cause}", traceback.extract_tb(cause.__traceback__)[-1:]
    if last and last[0].filename == str(checks):
        return Verdict(
            "wrong",
            f"The check could not go on, at line {last[0].lineno} of {checks.name}: {told}\n"
            "Does your function return what the exercise asks for? If so, the check has a bug.",
        )
    return Verdict("wrong", f"Not quite. Running your code raised {told}")
