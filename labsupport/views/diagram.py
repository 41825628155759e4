"""Boxes joined by arrows: what the topology and the replay both stand on."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from labsupport.errors import LabError
from labsupport.sandbox.wiring import CLIENT, REST, Edge, Key, Wiring, plain_name
from labsupport.views import layout, style

MAX_BOXES = 60
LINE = 0.165
TITLE: Any = {"size": 9.5, "weight": "bold"}
DETAIL: Any = {"size": 8.5}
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
        self.boxes, self.edges = boxes, [edge for edge in edges if edge.source != edge.target]
        titles = style.fit({box.title for box in boxes.values()}, 1.65, 3, **TITLE)
        details = style.fit({each for b in boxes.values() for each in b.details}, 1.5, 3, **DETAIL)
        labels = style.fit(map(label_of, self.edges), 1.15, 4, **DETAIL)
        loops = {edge.source for edge in edges if edge.source == edge.target}
        self._labels = [labels[label_of(edge)] for edge in self.edges]
        self._lines: dict[Key, list[tuple[str, Any]]] = {}
        self.sizes: dict[Hashable, layout.Size] = {}
        for key, box in boxes.items():
            notes = [*map(details.__getitem__, box.details), *["leads to itself"] * (key in loops)]
            texts = [(titles[box.title], TITLE), *((note, DETAIL) for note in notes)]
            own = self._lines[key] = [(n, font) for text, font in texts for n in text.split("\n")]
            width = max(box.tray[0], *(style.text_width(text, **font) for text, font in own))
            self.sizes[key] = width + 0.22, LINE * len(own) + box.tray[1] + 0.16
        lines = [
            layout.Line(edge.source, edge.target, _size_of(label), edge.kind, label)
            for edge, label in zip(self.edges, self._labels, strict=True)
        ]
        found = layout.arrange(self.sizes, lines, style.WIDTH, [k for k in boxes if k[0] == CLIENT])
        if not found:
            raise LabError(f"{len(edges)} arrows are too many to read in one picture. {way_out}")
        self.layout = found

    def text_places(self, key: Key) -> list[layout.Point]:
        x, y = self.layout.centres[key]
        top = y - self.sizes[key][1] / 2 + 0.09
        return [(x, top + LINE * (number + 0.5)) for number in range(len(self._lines[key]))]

    def paint(self, axes: Any, faded: Sequence[Edge] = ()) -> None:
        """On bare axes, at their top left."""
        for key, box in self.boxes.items():
            look = LOOKS.get(key[0], {"rounding": 0.02})
            style.box(axes, *self.layout.centres[key], *self.sizes[key], box.colour, **look)
            for place, (text, font) in zip(self.text_places(key), self._lines[key], strict=True):
                style.label(axes, *place, text, **font)
        for edge, route in zip(self.edges, self.layout.routes, strict=True):
            colour = style.INK if edge.kind == "binding" else style.DEAD_LETTER
            colour, level = (style.RULE, 1) if edge in faded else (colour, 2)
            dashes = "-" if edge.kind == "binding" else (0, (3, 1.5))
            look = {"color": colour, "linewidth": 1.1, "linestyle": dashes, "zorder": level}
            axes.plot(*zip(*route, strict=True), **look)
            style.arrow(axes, _just_before(route), route[-1], colour, zorder=level)
        backing = {"facecolor": "white", "linewidth": 0, "pad": 1}
        for spot, label in dict(zip(self.layout.labels, self._labels, strict=True)).items():
            style.label(axes, *spot, label, bbox=backing, **DETAIL)


def _size_of(label: str) -> layout.Size:
    return style.text_width(label, **DETAIL), 0.15 * style.lines(label) * bool(label)


def _just_before(route: list[layout.Point]) -> list[float]:
    """Where an arrowhead begins."""
    start, end = route[-2:]
    share = 0.1 / math.dist(start, end)
    return [to + (origin - to) * share for origin, to in zip(start, end, strict=True)]
