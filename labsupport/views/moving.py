"""An SVG in which tokens move over a still stage. The browser's own animation (SMIL) plays it."""

import html
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

from labsupport.views import style
from labsupport.views.layout import Point, Size

RADIUS = 0.1
POINTS, PIXELS = 72, 96
"""To the inch."""
STEP_SECONDS, MOVING_SHARE, PAUSE_STEPS = 1.5, 0.6, 2
LINE = 14


class Leg(NamedTuple):
    step: int
    points: list[Point]
    colour: str | None
    """At its end. None if the token then disappears."""


class Mark(NamedTuple):
    """Appears at its step, and stays."""

    step: int
    place: Point
    word: str


@dataclass
class Track:
    label: str
    legs: list[Leg] = field(default_factory=list)


def ink_on(colour: str | None) -> str:
    return "white" if colour in (style.MESSAGE, style.SAFE, style.FAULT) else style.INK


def animate(
    stage: str,
    size: Size,
    key: Sequence[tuple[Point, str, str | None]],
    tracks: Sequence[Track],
    marks: Sequence[Mark],
    captions: Sequence[str],
) -> str:
    """`stage` is matplotlib's SVG of this size in inches."""
    clock = _Clock(len(captions))
    wrapped = [style.wrap(caption, size[0] - 0.3, size=10.5).split("\n") for caption in captions]
    width, top = size[0] * POINTS, size[1] * POINTS
    height = top + LINE * max(map(len, wrapped)) + 12
    parts = [_token(track, clock) for track in tracks]
    for place, words, colour in key:
        parts.append(
            f'<g transform="translate({_at(place)})"><circle r="4.3" fill="{colour}"/><text x="8" '
            f'y="3" font-weight="normal" text-anchor="start" fill="{style.INK}">{words}</text></g>'
        )
    for step, (x, y), word in marks:
        parts.append(
            f'<g transform="translate({_at((x, y))})">{clock.shown(step)}'
            f'<rect x="-24" y="-6" width="48" height="12" fill="{style.FAULT}"/>'
            f'<text y="3" fill="white">{word}</text></g>'
        )
    for step, lines in enumerate(wrapped):
        spans = (f'<tspan x="9" dy="{LINE}">{html.escape(line)} </tspan>' for line in lines)
        parts.append(
            f'<text class="caption" y="{top + 3:.1f}" fill="{style.INK}" font-size="10.5" '
            f'font-weight="normal" text-anchor="start">{"".join(spans)}'
            f"{clock.shown(step, step + 1 if step + 1 < len(captions) else None)}</text>"
        )
    drawing = re.sub(r"\s+", " ", stage[stage.index("<g ") : stage.rindex("</svg>")])
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
        f'width="{size[0] * PIXELS:.0f}" viewBox="0 0 {width:.1f} {height:.1f}" '
        'style="max-width: 100%" '
        f'data-step-seconds="{STEP_SECONDS}"><rect width="100%" height="100%" fill="white"/>'
        f'{drawing}<path d="M0 {top:.1f}H{width:.1f}" stroke="{style.RULE}"/>'
        '<g font-family="DejaVu Sans, Verdana, sans-serif" font-size="8.5" font-weight="bold" '
        f'text-anchor="middle">{"".join(parts)}</g></svg>'
    )


@dataclass(frozen=True)
class _Clock:
    """Times are counted in steps. After the last one comes a pause, and then it starts again."""

    steps: int

    def change(self, what: str, values: Sequence[tuple[float, str]], mode: str = "discrete") -> str:
        total = self.steps + PAUSE_STEPS
        values = [(0, values[0][1]), *values, (total, values[-1][1])]
        tag = 'animateTransform type="translate"' if what == "transform" else "animate"
        return (
            f'<{tag} attributeName="{what}" calcMode="{mode}" dur="{total * STEP_SECONDS}s" '
            f'repeatCount="indefinite" values="{";".join(value for _, value in values)}" '
            f'keyTimes="{";".join(f"{time / total:.5f}" for time, _ in values)}"/>'
        )

    def shown(self, start: float, end: float | None = None) -> str:
        ending = [] if end is None else [(end, "hidden")]
        return self.change("visibility", [(0, "hidden"), (start, "visible"), *ending])


def _token(track: Track, clock: _Clock) -> str:
    places = []
    for step, points, _ in track.legs:
        covered = [0, *accumulate(math.dist(*pair) for pair in pairwise(points))]
        shares = (each / (covered[-1] or 1) * MOVING_SHARE for each in covered)
        places += [(step + share, _at(point)) for share, point in zip(shares, points, strict=True)]
    first, last = track.legs[0], track.legs[-1]
    # It sets out in the colour of a message, unless it is a dead letter from the start.
    colours = [(0.0, first.colour if first.colour == style.DEAD_LETTER else style.MESSAGE)]
    colours += [(leg.step + MOVING_SHARE, leg.colour) for leg in track.legs if leg.colour]
    return (
        f'<g class="message">{clock.shown(first.step, None if last.colour else last.step)}'
        f"{clock.change('transform', places, 'linear')}"
        f'<circle r="{RADIUS * POINTS:.1f}">{clock.change("fill", colours)}</circle>'
        f'<text y="3">{html.escape(style.shorten(track.label))}'
        f"{clock.change('fill', [(time, ink_on(colour)) for time, colour in colours])}</text></g>"
    )


def _at(point: Point) -> str:
    return f"{point[0] * POINTS:.1f} {point[1] * POINTS:.1f}"
