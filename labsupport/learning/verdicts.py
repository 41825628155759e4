"""What a check says, and how a failure is put into words."""

import html
import inspect
import linecache
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Literal

from labsupport import faults
from labsupport.errors import LabError
from labsupport.learning.checking import Answer, WrongError
from labsupport.learning.watchdog import StuckError
from labsupport.workers.worker import WorkerError

Status = Literal["solved", "unsolved", "wrong"]
# The lab's palette. A mark as well, for where colours are stripped or cannot be told apart.
LOOKS = {"solved": ("✔", "0,158,115"), "wrong": ("✘", "213,94,0"), "unsolved": ("○", "128,128,128")}


@dataclass(frozen=True)
class Verdict:
    status: Status
    message: str

    def __bool__(self) -> bool:
        return self.status == "solved"

    def __repr__(self) -> str:
        return self.message

    def _repr_html_(self) -> str:
        mark, colour = LOOKS[self.status]
        look = (
            f"border-left:5px solid rgb({colour});background:rgba({colour},0.14);padding:6px 10px"
        )
        return (
            f'<pre style="{look};margin:0;white-space:pre-wrap;word-break:normal">'
            f"<b>{mark}</b> {html.escape(self.message)}</pre>"
        )


def verdict_on(error: BaseException, answer: Answer, checks: Path) -> Verdict:
    """For a check that ended with this error, while the broker was sound."""
    cause = error.__cause__ if isinstance(error, LabError) and error.__cause__ else error
    if isinstance(cause, NotImplementedError):
        name = answer.__name__
        return Verdict("unsolved", f"Not solved yet: fill in {name} and run this cell again.")
    if isinstance(cause, WrongError):
        return Verdict("wrong", f"Not quite. {cause}")
    frames = list(traceback.extract_tb(cause.__traceback__))
    for carrier in (error, cause):
        frames = list(carrier.frames) if isinstance(carrier, WorkerError | StuckError) else frames
    place = _learners_line(frames, answer)
    if faults.is_refusal(cause):
        cause = faults.closed_by(cause)
    if isinstance(cause, LabError):
        return Verdict("wrong", f"Not quite. {cause}{place}")
    told = f"{type(cause).__name__}: {cause}".removesuffix(": ")
    if not place and frames and frames[-1].filename == str(checks):
        return Verdict(
            "wrong",
            f"The check could not go on, at line {frames[-1].lineno} of {checks.name}: {told}\n"
            "Does your function return what the exercise asks for? If so, the check has a bug.",
        )
    return Verdict("wrong", f"Not quite. Running your code raised {told}{place}")


def _learners_line(frames: list[traceback.FrameSummary], answer: Answer) -> str:
    """The innermost one in the exercise's cell. A worker's frames have lost their file's name."""
    code = getattr(inspect.unwrap(answer), "__code__", None)
    lines = {(each.co_name, line) for each in _nested(code) for *_, line in each.co_lines()}
    for frame in reversed(frames):
        is_in_worker = frame.filename == "<dynamic-code>" and (frame.name, frame.lineno) in lines
        if code and frame.lineno and (frame.filename == code.co_filename or is_in_worker):
            text = linecache.getline(code.co_filename, frame.lineno).strip()
            return f"\n  at line {frame.lineno}, in {frame.name}: {text}".removesuffix(": ")
    return ""


def _nested(code: object) -> Iterator[CodeType]:
    if isinstance(code, CodeType):
        yield code
        for constant in code.co_consts:
            yield from _nested(constant)
