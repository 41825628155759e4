"""A crash test's verdicts, as text, as JSON and as a picture."""

import functools
import json
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, Literal

from labsupport import views
from labsupport.crashtest.causes import Cause
from labsupport.errors import LabError
from labsupport.link.frames import Frame
from labsupport.link.wire import Trip
from labsupport.workers.journal import Event

Verdict = Literal["passed", "failed", "not judged"]
STEPS_SHOWN = 10
WIDTH = 96


class FlawError(Exception):
    """Ends a drill, which has seen this go wrong."""

    def __init__(self, cause: Cause, example: str = "", output: str = "") -> None:
        self.cause, self.example, self.output = cause, example, output


class NotPlacedError(Exception):
    """Ends a drill whose fault cannot be done to this program. Its text says why."""


@dataclass
class DrillResult:
    """`lost` and `twice` are None where nothing could count them."""

    drill: str
    fault: str
    messages: int = 0
    lost: int | None = None
    twice: int | None = None
    undone: int = 0
    """Good messages that are still in some queue."""
    cause: Cause | None = None
    unjudged: str = ""
    """Why there is no pass, if nothing failed."""
    notes: list[str] = field(default_factory=list)
    example: str = ""
    trips: Sequence[Trip] = field(default=(), repr=False)
    """The example's."""
    faults: Sequence[Event] = field(default=(), repr=False)
    output: str = ""

    @property
    def verdict(self) -> Verdict:
        return "failed" if self.cause else "not judged" if self.unjudged else "passed"

    @property
    def frames(self) -> list[Frame]:
        """The example's, for `views.sequence`."""
        frames = (frame for trip in self.trips for frame in (trip.frame, *trip.answers))
        return sorted(frames, key=lambda frame: frame.sent)

    @property
    def story(self) -> list[str]:
        """The example's frames, and the faults among them and just after."""
        if not (frames := self.frames):
            return []
        steps = [(frame.sent, _step(frame)) for frame in frames]
        faults = [(each.time, f"[{each.id}]") for each in self.faults if each.id != "link cut"]
        faults = [fault for fault in faults if fault[0] > frames[0].sent]
        among = sum(time < frames[-1].sent for time, _ in faults)
        story = [step for _, step in sorted(steps + faults[: among or 1], key=itemgetter(0))]
        if (more := len(story) - STEPS_SHOWN) > 0:
            story[STEPS_SHOWN:] = [f"and {more:,} more"]
        return story

    def as_dict(self) -> dict[str, Any]:
        cause, advice, lesson = self.cause or (None, None, None)
        return {
            **{key: getattr(self, key) for key in ("drill", "fault", "verdict", "messages")},
            "lost": self.lost,
            "twice": self.twice,
            "example": {"id": self.example, "frames": self.story} if self.example else None,
            "cause": cause,
            "advice": advice,
            "lesson": lesson,
            "note": self._remark or None,
        }

    def __str__(self) -> str:
        counts = ("-" if count is None else f"{count:,}" for count in (self.lost, self.twice))
        verdict = self.verdict.upper() if self.cause else self.verdict
        details = [self._remark]
        if self.cause:
            name, advice, lesson = self.cause
            details.insert(0, f"Likely cause: {name}. {advice} See lesson {lesson}.")
        if self.example:
            details.append(f"Message {self.example}: {', '.join(self.story) or 'no frames'}")
        lines = [_row(self.drill, verdict, f"{self.messages:,}", *counts, self.fault)]
        lines += (textwrap.fill(each, WIDTH, **_INDENTED) for each in details if each)
        lines += (f"    | {line}" for line in self.output.splitlines()[-4:])
        return "\n".join(lines)

    @property
    def _remark(self) -> str:
        return " ".join(filter(None, [*self.notes, "" if self.cause else self.unjudged]))


@dataclass(repr=False)
class CrashReport:
    """Print it for the details. `report["kill"]` is one drill's result."""

    kind: str
    queue: str
    seed: int
    drills: list[DrillResult]

    @property
    def verdict(self) -> Verdict:
        verdicts = {each.verdict for each in self.drills}
        return "failed" if "failed" in verdicts else min(verdicts)

    @property
    def failed(self) -> list[str]:
        return [each.drill for each in self.drills if each.verdict == "failed"]

    @property
    def exit_status(self) -> int:
        return {"passed": 0, "failed": 1, "not judged": 2}[self.verdict]

    @functools.cached_property
    def picture(self) -> views.Picture:
        return views.scorecard(self.drills, f"Crash test of a {self.kind}: {self.verdict}")

    def as_json(self) -> str:
        facts = {key: getattr(self, key) for key in ("kind", "queue", "seed", "verdict")}
        return json.dumps({**facts, "drills": [each.as_dict() for each in self.drills]}, indent=1)

    def __getitem__(self, drill: str) -> DrillResult:
        results = {each.drill: each for each in self.drills}
        if drill not in results:
            raise LabError(f"This report has no drill {drill!r}. It has: {', '.join(results)}.")
        return results[drill]

    def __bool__(self) -> bool:
        return self.verdict == "passed"

    def __str__(self) -> str:
        verdicts = [each.verdict for each in self.drills]
        totals = ", ".join(f"{verdicts.count(each)} {each}" for each in sorted(set(verdicts)))
        heading = _row("drill", "verdict", "messages", "lost", "twice", "fault")
        ending = f"{self.verdict.capitalize()}. Drills: {totals}. Seed {self.seed}."
        if undone := sum(each.undone for each in self.drills):
            ending += f" Messages left undone, in a queue: {undone}."
        return "\n".join([heading, *map(str, self.drills), "", ending])

    def __repr__(self) -> str:
        return self.picture.text

    def _repr_png_(self) -> tuple[bytes, dict[str, Any]]:
        return self.picture._repr_png_()


_INDENTED: Any = {"initial_indent": "    ", "subsequent_indent": "    ", "break_on_hyphens": False}


def _row(drill: str, verdict: str, messages: str, *rest: str) -> str:
    lost, twice, fault = rest
    return f"{drill:<15}{verdict:<11}{messages:>8}{lost:>6}{twice:>7}  {fault}"


def _step(frame: Frame) -> str:
    name = frame.name.removeprefix("Basic.").replace("GetOk", "deliver").lower()
    name += " again" * getattr(frame.method, "redelivered", False)
    name += " and requeue" * (frame.sender == "client" and getattr(frame.method, "requeue", False))
    return name if frame.arrived else f"{name} (cut)"
