"""Boxes joined by arrows: what the topology and the replay both stand on."""

import math
import textwrap
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from labsupport.errors import LabError
from labsupport.sandbox.wiring import CLIENT, REST, Edge, Key, Wiring, plain_name
from labsupport.views import layout, style

MAX_BOXES = 60
MAX_INCHES = 6.9
"""Its smallest text is then 10 pixels high in a picture 600 wide."""
TITLE, DETAIL, LINE = 9.5, 8.5, 0.165
LOOKS: dict[str, dict[str, Any]] = {
    "exchange": {"rounding": 0.2},
    CLIENT: {"rounding": 0.08, "facecolor": "white"},
}


@dataclass(frozen=True)
class Box:
    title: str
    details: Sequence[str]
    colour: str
    tray: layout.Size = (0, 0)
    """Room under the text."""

    @property
    def lines(self) -> list[tuple[str, float]]:
        details = [(line, DETAIL) for each in self.details for line in _wrap(each, 22)]
        return [(line, TITLE) for line in _wrap(self.title, 20)] + details

    @property
    def size(self) -> layout.Size:
        widths = (_width(text, size) * (1.13 if size == TITLE else 1) for text, size in self.lines)
        return max(*widths, self.tray[0]) + 0.2, LINE * len(self.lines) + self.tray[1] + 0.16


def box_for(key: Key, wiring: Wiring, figures: Sequence[str] = ()) -> Box:
    """`figures` are what a queue holds."""
    (kind, name), its_type = key, wiring.types.get(key)
    if its_type is None:
        return Box(name, ["does not exist"], style.FAULT)
    if kind == REST:
        return Box(its_type, [name], style.MUTED)
    if kind == "exchange":
        return Box(name or "(default)", [f"{its_type} exchange"], style.MUTED)
    is_classic = its_type == "classic"
    summary = (
        ", ".join([*figures, *[its_type] * (not is_classic)]) if figures else f"{its_type} queue"
    )
    return Box(plain_name(name), [summary, *wiring.limits(key)], style.MESSAGE)


def label_of(edge: Edge) -> str:
    keys = ", ".join(map(plain_name, edge.keys))
    return keys if edge.kind == "binding" else edge.kind + (keys and f" as {keys}")


class Diagram:
    """`way_out` tells the reader what to do if it cannot be drawn."""

    def __init__(self, boxes: Mapping[Key, Box], edges: Sequence[Edge], way_out: str) -> None:
        self.boxes = dict(boxes)
        for key in (edge.source for edge in edges if edge.source == edge.target):
            self.boxes[key] = replace(boxes[key], details=[*boxes[key].details, "leads to itself"])
        self.edges = [edge for edge in edges if edge.source != edge.target]
        self._labels = [_wrap(label_of(edge), 16, most=4) for edge in self.edges]
        lines = [
            layout.Line(edge.source, edge.target, _label_size(label), edge.kind, label_of(edge))
            for edge, label in zip(self.edges, self._labels, strict=True)
        ]
        sizes: dict[Hashable, layout.Size] = {key: box.size for key, box in self.boxes.items()}
        found = layout.arrange(sizes, lines, MAX_INCHES, [k for k in boxes if k[0] == CLIENT])
        if not found:
            raise LabError(f"{len(edges)} arrows are too many to read in one picture. {way_out}")
        self.layout = found

    def text_places(self, key: Key) -> list[layout.Point]:
        (x, y), box = self.layout.centres[key], self.boxes[key]
        return [(x, y - box.size[1] / 2 + 0.09 + LINE * (n + 0.5)) for n in range(len(box.lines))]

    def paint(self, axes: Any, faded: Sequence[Edge] = ()) -> None:
        """On bare axes, at their top left."""
        for key, box in self.boxes.items():
            (x, y), (width, height) = self.layout.centres[key], box.size
            look = LOOKS.get(key[0], {"rounding": 0.02})
            style.box(axes, x, y, width, height, box.colour, **look)
            for place, (text, size) in zip(self.text_places(key), box.lines, strict=True):
                weight = "bold" if size == TITLE else "normal"
                style.label(axes, *place, text, size=size, weight=weight)
        for edge, label, route, spot in zip(
            self.edges, self._labels, self.layout.routes, self.layout.labels, strict=True
        ):
            colour = style.INK if edge.kind == "binding" else style.DEAD_LETTER
            colour = style.RULE if edge in faded else colour
            dashes = "-" if edge.kind == "binding" else (0, (3, 1.5))
            axes.plot(*zip(*route, strict=True), color=colour, linewidth=1.1, linestyle=dashes)
            style.arrow(axes, _just_before(route), route[-1], colour, zorder=2)
            backing = {"facecolor": "white", "linewidth": 0, "pad": 1}
            style.label(axes, *spot, "\n".join(label), size=DETAIL, bbox=backing)


def _wrap(text: str, length: int, most: int = 3) -> list[str]:
    """Past `most` lines it loses its middle, since names that are alike differ at an end."""
    lines = textwrap.wrap(style.shorten(text, 1000), length)
    return lines if len(lines) <= most else [*lines[: most - 1], f"…{text[1 - length :]}"]


def _width(text: str, size: float) -> float:
    return style.text_width(text) * size / TITLE


def _label_size(lines: list[str]) -> layout.Size:
    return max((_width(line, DETAIL) for line in lines), default=0), 0.14 * len(lines)


def _just_before(route: list[layout.Point]) -> list[float]:
    """Where an arrowhead begins."""
    start, end = route[-2:]
    share = 0.1 / math.dist(start, end)
    return [to + (origin - to) * share for origin, to in zip(start, end, strict=True)]
