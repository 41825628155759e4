"""The steps of a replay: what moved where, and one line that says so."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from string import ascii_lowercase, ascii_uppercase
from typing import Literal, NamedTuple

from labsupport.sandbox.wiring import Key

State = Literal[
    "ready", "unacked", "acked", "auto-acked", "finished", "dead-lettered", "lost", "passed on"
]
THEY = "\0"
"""In a step's words, for the messages that move."""


class Move(NamedTuple):
    token: object
    """One copy of the message that has this label."""
    label: str
    path: tuple[Key, ...]
    state: State
    turn: float = 0
    """In a queue, when it was next seen, which gives its place in the line."""


@dataclass
class Step:
    time: float
    words: str
    sequel: str = ""
    moves: list[Move] = field(default_factory=list)
    fault: str = ""
    victims: list[Key] = field(default_factory=list)


class Script:
    def __init__(self, names: list[str]) -> None:
        """`labels` has the "7" of "order 7" if each name ends in such a mark, or else a letter."""
        marks = {name: re.split(r"[\s_-]", name)[-1] for name in names}
        self.names_say_labels = len({*marks.values()}) == len(marks) and all(
            0 < len(mark) < 3 for mark in marks.values()
        )
        letters = dict(zip(marks, [*ascii_lowercase, *ascii_uppercase], strict=False))
        self.labels = marks if self.names_say_labels else letters
        self._steps: dict[object, Step] = {}

    def step(self, key: object, time: float, words: str, *moves: Move) -> Step:
        """Moves with the same key are one step, which keeps its first time and words."""
        step = self._steps.setdefault(key, Step(time, words))
        step.moves += moves
        return step

    @property
    def steps(self) -> list[Step]:
        return sorted(self._steps.values(), key=lambda step: step.time)

    def heading(self, name: str) -> str:
        """With its label, if it is too long to give whole."""
        return name if brief(name) == name else f"{brief(name)} ({self.labels[name]})"

    def caption(self, step: Step) -> str:
        labels = list(dict.fromkeys(move.label for move in step.moves))
        they = listed(labels)
        if len(labels) == 1:
            name = next(name for name, label in self.labels.items() if label == they)
            they = f'"{brief(name)}"' + f" ({they})" * (not self.names_say_labels)
        words = f"{step.words} {step.sequel}".strip()
        return re.sub("^the ", "The ", words).replace(THEY, they)


def listed(words: Iterable[str]) -> str:
    *first, last = [*words] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def brief(name: str) -> str:
    return name if len(name) <= 36 else f"{name[:20]}…{name[-15:]}"
