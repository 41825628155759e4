"""Make names fit, and keep them apart."""

import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import count, pairwise
from os.path import commonprefix
from typing import Any, TypeVar

from labsupport.views.fonts import spelled, text_width

Name = TypeVar("Name", bound=Hashable)
LONGEST = 300  # No picture has room for more characters, so nothing longer is measured.
# A line breaks at a space that follows no colon, or else any space, a separator, or anywhere.
BREAKS = (r"(?:: |[^ ])+ *| +", r"[^ ]+ *| +", r"[^._/:…-]+[._/:…-]*|[._/:…-]+", r".")


def shorten(text: object, length: int = 32) -> str:
    """For a text that stands alone. Names that are shown together need `fit`."""
    text = "".join(char if char.isprintable() else " " for char in str(text))
    return text if len(text) <= length else f"{text[: length - 1]}…"


def fit(names: Iterable[Name], inches: float, lines: int = 1, **font: Any) -> dict[Name, str]:
    """A label for each name, at most this wide and this high. No two are the same.

    `font` is the `size` and the `weight` in which they will be drawn.
    """

    def drawn(text: str) -> str:
        return spelled(wrap(text if lines > 1 else text.replace("\n", r"\n"), inches, **font))

    texts = {name: str(name) for name in names}
    short = shorten_apart(texts.values(), lambda text: drawn(text).count("\n") < lines)
    return {name: drawn(short[text]) for name, text in texts.items()}


def shorten_apart(texts: Iterable[str], fits: Callable[[str], bool]) -> dict[str, str]:
    """Each keeps its two ends and the places where it differs from the others.

    Any that would still look the same are numbered.
    """
    ordered = sorted(set(texts))
    shared = [len(commonprefix(pair)) for pair in pairwise(ordered)]  # noqa: RUF071
    short = {text: text for text in ordered if len(text) <= LONGEST and fits(text)}
    for place, text in enumerate(ordered):
        if text not in short:
            # In sorted order, two texts part at the least of what those between them share.
            forks = {min(shared[other:place]) for other in range(place)}
            forks |= {min(shared[place:other]) for other in range(place + 1, len(ordered))}
            marks = (f" #{number}" if number > 1 else "" for number in count(1))
            tries = (_cut(text, sorted(forks)[-3:], mark, fits) for mark in marks)
            short[text] = next(each for each in tries if each not in short.values())
    return short


def _cut(text: str, forks: list[int], mark: str, fits: Callable[[str], bool]) -> str:
    def keeping(reach: int) -> str:
        spans = [(0, reach), *((fork - reach // 2, fork + reach) for fork in forks)]
        kept, done = "", 0
        for start, end in sorted([*spans, (len(text) - reach, len(text))]):
            kept += f"…{text[start:end]}" if start > done + 1 else text[done:end]
            done = max(done, end)
        return kept + mark

    most = bisect_left(range(1, LONGEST // 2), True, key=lambda reach: not fits(keeping(reach)))
    return keeping(most) if most else f"…{mark}"


def wrap(text: str, inches: float, **font: Any) -> str:
    def pieces(part: str, level: int = 0) -> Iterator[str]:
        if level == len(BREAKS) or text_width(part.rstrip(" "), **font) <= inches:
            yield part
        else:
            for piece in re.findall(BREAKS[level], part):
                yield from pieces(piece, level + 1)

    lines = []
    for paragraph in text.split("\n"):
        lines.append("")
        for piece in pieces(paragraph):
            if lines[-1] and text_width(lines[-1] + piece.rstrip(" "), **font) > inches:
                lines.append("")
            lines[-1] += piece
    return "\n".join(line.rstrip(" ") for line in lines)
