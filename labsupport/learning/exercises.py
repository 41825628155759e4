"""Run a learner's answer against the broker and say what happened."""

import contextlib
import inspect
import json
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, cast

from pika.exceptions import ChannelWrongStateError

from labsupport import faults
from labsupport.broker import handshake
from labsupport.errors import LabError
from labsupport.lab import Lab
from labsupport.learning import reporting
from labsupport.learning.checking import Answer
from labsupport.learning.lessons import NOTEBOOKS, SOLUTION, solutions_in
from labsupport.learning.progress import Progress, workspace_here
from labsupport.learning.verdicts import Verdict, verdict_on
from labsupport.learning.watchdog import Watchdog
from labsupport.notebook import python_source


def check(lab: Lab, answer: Answer) -> Verdict:
    """Judge an exercise, known by its function's name, in a freshly reset lab.

    Raises LabError, and records nothing, if the trouble is the broker's.
    """
    checks, name = _solution_file(lab, answer).with_name("checks.py"), answer.__name__
    judge = _load_check(checks, name)
    if _is_blank(answer):
        return verdict_on(NotImplementedError(), answer, checks)
    lab.reset()
    try:
        praise = _run_watched(judge, lab, answer)
    except (Exception, SystemExit) as error:
        _require_sound_broker(lab)
        verdict = verdict_on(error, answer, checks)
    else:
        if not isinstance(praise, str):
            raise LabError(
                f"The check {name} in {checks} returned {praise!r}. A check returns a line of "
                "praise, and refuses an answer with expect() or WrongError."
            )
        verdict = Verdict("solved", f"Solved. {praise}")
    lesson = checks.parent.name
    if verdict.status != "unsolved" and not _is_as_given(answer, lesson):
        if folder := workspace_here():
            Progress(folder).add("verdict", lesson, name, status=verdict.status)
        reporting.report_verdict(lesson, name, solved=bool(verdict))
    return verdict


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
    files = solutions_in(folder)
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


def _run_watched(judge: Callable[[Lab, Answer], str], lab: Lab, answer: Answer) -> str:
    """The check runs on a thread of its own, so that this one can give up on it."""
    watchdog, outcome = Watchdog(answer), Future[str]()

    def run() -> None:
        try:
            try:
                praise = judge(lab, answer)
            except ChannelWrongStateError:
                lab.raise_faults()  # Why it was closed says more than that it is.
                raise
            lab.raise_faults()
            outcome.set_result(praise)
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="check", daemon=True)
    try:
        thread.start()
        while thread.is_alive():
            watchdog.look()
            thread.join(0.1)
        return outcome.result()
    finally:
        watchdog.stop(thread)
        thread.join(1)
        with contextlib.suppress(LabError):
            lab.disconnect()
        watchdog.stop()  # Deliveries that were waiting have had their turn by now.
        faults.forget_all()


def _is_blank(answer: Answer) -> bool:
    """So Run All does not reset the lab, or boot a node, for an exercise that nobody has begun."""

    def blank() -> None:
        raise NotImplementedError

    code, model = getattr(answer, "__code__", None), blank.__code__
    return code is not None and (code.co_code, code.co_names) == (model.co_code, model.co_names)


def _is_as_given(answer: Answer, lesson: str) -> bool:
    """Run All checks an exercise to mend that nobody has touched, which is no attempt."""
    with contextlib.suppress(OSError, TypeError):
        cells = json.loads((NOTEBOOKS / f"{lesson}.ipynb").read_bytes())["cells"]
        whole_cell = "".join(inspect.findsource(answer)[0]).strip()
        return any("".join(cell["source"]).strip() == whole_cell for cell in cells)
    return False


def _require_sound_broker(lab: Lab) -> None:
    handshake.log_in(lab.address)
    if alarms := lab.broker.api.alarms():
        raise LabError(f"The broker has a {alarms[0]} alarm, so nothing can be checked now.")
