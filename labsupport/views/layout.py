"""Where boxes and the lines between them go: in layers, in the direction in which messages flow.

A line has a cell of its own in each layer that it passes, so no line or label lies on a box.
"""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import mean
from typing import NamedTuple

Point = tuple[float, float]
Size = tuple[float, float]
MARGIN, SPACING, LANE, PORT = 0.1, 0.12, 0.02, 0.13
STUB = 0.08
"""A line meets a box straight, for the length of an arrowhead."""
BEND_POINTS = 8


class Line(NamedTuple):
    source: Hashable
    target: Hashable
    label: Size
    look: Hashable = None
    words: Hashable = None
    """Lines of one look may share a lane, and those that join with the same words a label."""


@dataclass(frozen=True)
class Layout:
    """In inches from the top left. `routes` and `labels` are in the order of the lines."""

    size: Size
    centres: dict[Hashable, Point]
    routes: list[list[Point]]
    labels: list[Point]

    def widened(self, width: float) -> "Layout":
        """To at least this width, with the same room on either side."""
        shift = max(width - self.size[0], 0) / 2
        return Layout(
            (self.size[0] + 2 * shift, self.size[1]),
            {key: (x + shift, y) for key, (x, y) in self.centres.items()},
            [[(x + shift, y) for x, y in route] for route in self.routes],
            [(x + shift, y) for x, y in self.labels],
        )


@dataclass(eq=False)
class _Cell:
    layer: int
    length: float
    """In the direction of the flow."""
    breadth: float
    place: float = 0
    before: list["_Cell"] = field(default_factory=list)
    after: list["_Cell"] = field(default_factory=list)


def arrange(
    boxes: Mapping[Hashable, Size],
    lines: Sequence[Line],
    width: float,
    clients: Collection[Hashable] = (),
) -> Layout | None:
    """Left to right if that fits the width, or else downwards. None if neither does.

    What leads only back to one of the `clients`, as a reply does, runs against the flow.
    """
    order = _flow_order(boxes, [(line.source, line.target) for line in lines])
    homeward: set[Hashable] = set()
    for key in reversed(order):
        onward = {line.target for line in lines if line.source == key}
        earlier = set(order[: order.index(key)])
        if onward and key not in clients and onward <= homeward | (earlier & set(clients)):
            homeward.add(key)
    pairs = [
        (line.target, line.source) if homeward & {line.source, line.target} else line[:2]
        for line in lines
    ]
    order = _flow_order(dict.fromkeys(order), pairs)
    across = _Grid(boxes, lines, order, downwards=False).layout()
    if across.size[0] <= width:
        return across
    grid = _Grid(boxes, lines, order, downwards=True)
    for _ in range(len(boxes) ** 2):
        if not (crowded := grid.too_broad(width - 2 * MARGIN)):
            return grid.layout()
        if len(crowded) < 2:
            break
        grid.push_down(crowded[-1])
    return None


def _flow_order(
    boxes: Collection[Hashable], pairs: Sequence[tuple[Hashable, Hashable]]
) -> list[Hashable]:
    """In this order every pair points forward, but for those that close a loop."""
    finished: list[Hashable] = []
    visited: set[Hashable] = set()

    def visit(key: Hashable) -> None:
        if key not in visited:
            visited.add(key)
            for source, target in reversed(pairs):
                if source == key:
                    visit(target)
            finished.append(key)

    reached = {target for _, target in pairs}
    for key in [*(key for key in reversed(list(boxes)) if key not in reached), *boxes]:
        visit(key)
    return finished[::-1]


class _Grid:
    """Boxes stand in the even layers, and labels in the odd ones."""

    def __init__(
        self,
        boxes: Mapping[Hashable, Size],
        lines: Sequence[Line],
        order: list[Hashable],
        *,
        downwards: bool,
    ) -> None:
        self._boxes, self._lines, self._order, self._downwards = boxes, lines, order, downwards
        self._ends = [sorted(line[:2], key=order.index) for line in lines]
        self._earliest = dict.fromkeys(order, 0)
        self._fill()

    def too_broad(self, limit: float) -> list[Hashable]:
        """The boxes of the first layer that is, or those whose labels it holds."""
        for number, layer in enumerate(self._layers):
            if _breadth(layer) > limit:
                owners = {
                    key
                    for key, cell in (*self._cells.items(), *self._labels)
                    if cell.layer == number
                }
                return [key for key in self._order if key in owners] or [None]
        return []

    def push_down(self, key: Hashable) -> None:
        self._earliest[key] = self._cells[key].layer + 2
        self._fill()

    def layout(self) -> Layout:
        breadth = max(map(_breadth, self._layers))
        for side in ("before", "after", "before", "after", "before"):
            for layer in self._layers[:: 1 if side == "before" else -1]:
                wishes = {c: mean(n.place for n in getattr(c, side) or [c]) for c in layer}
                layer.sort(key=wishes.__getitem__)
                _settle(layer, wishes, breadth)
        for layer in self._layers[1::2]:  # Last, each label goes as level as it can with a box.
            _settle(layer, {cell: _own_end(cell).place for cell in layer}, breadth)
        lengths = [max((cell.length for cell in layer), default=0) for layer in self._layers]
        # A line needs room to bend, and more if it has far to go sideways.
        reaches = (
            max((abs(cell.place - n.place) for cell in layer for n in cell.after), default=0)
            for layer in self._layers
        )
        gaps = [min(0.17 + 0.13 * reach, 0.45) for reach in reaches]
        starts = list(accumulate(map(sum, zip(lengths, gaps, strict=True)), initial=0.0))
        spans = [(start, start + length) for start, length in zip(starts, lengths, strict=False)]
        routes = [self._route(chain, spans) for chain in self._chains]
        return Layout(
            self._point(spans[-1][1] + MARGIN, breadth + MARGIN),
            {k: self._point(mean(spans[c.layer]), c.place) for k, c in self._cells.items()},
            [
                route if ends[0] == line.source else route[::-1]
                for route, ends, line in zip(routes, self._ends, self._lines, strict=True)
            ],
            [self._point(mean(spans[cell.layer]), cell.place) for _, cell in self._labels],
        )

    def _fill(self) -> None:
        self._cells: dict[Hashable, _Cell] = {}
        for key in self._order:
            after = [self._cells[first].layer + 2 for first, last in self._ends if last == key]
            self._cells[key] = self._cell(max([self._earliest[key], *after]), self._boxes[key])
        shared: dict[Hashable, _Cell] = {}
        leaving = Counter((line.source, line.look) for line in self._lines)
        arriving = Counter((line.target, line.look) for line in self._lines)
        self._chains: list[list[_Cell]] = []
        self._labels: list[tuple[Hashable, _Cell]] = []
        for (first, last), line in zip(self._ends, self._lines, strict=True):
            start, end = self._cells[first], self._cells[last]
            # Lines share a lane at their busier end, and have their labels at the other.
            joins = arriving[line.target, line.look] > leaving[line.source, line.look]
            owner, hub = line[:2] if joins else line[1::-1]
            lane = (hub, line.look, joins, first == line.source)
            layers = range(start.layer + 1, end.layer)
            spot = layers[0] if owner == first else layers[-1]
            label = self._cell(spot, line.label)
            label = shared.setdefault((lane, spot, line.words, joins or owner), label)
            cells = (
                label if n == spot else shared.setdefault((lane, n), _Cell(n, 0, LANE))
                for n in layers
            )
            self._chains.append([start, *cells, end])
            self._labels.append((owner, label))
        for one, other in dict.fromkeys(pair for each in self._chains for pair in pairwise(each)):
            one.after.append(other)
            other.before.append(one)
        every = [*self._cells.values(), *shared.values()]
        depth = max(cell.layer for cell in every) + 1
        self._layers = [[cell for cell in every if cell.layer == n] for n in range(depth)]

    def _cell(self, layer: int, size: Size) -> _Cell:
        return _Cell(layer, size[1], size[0]) if self._downwards else _Cell(layer, *size)

    def _point(self, along: float, across: float) -> Point:
        along, across = along + MARGIN, across + MARGIN
        return (across, along) if self._downwards else (along, across)

    def _route(self, chain: list[_Cell], spans: list[tuple[float, float]]) -> list[Point]:
        """Straight through each layer that holds anything, and in a curve between them."""
        first, *cells, last = chain
        start, end = _port(first, first.after, cells[0]), _port(last, last.before, cells[-1])
        corners = [(mean(spans[first.layer]) + first.length / 2, start)]
        corners.append((spans[first.layer][1] + STUB, start))
        for cell in cells:
            if spans[cell.layer][0] < spans[cell.layer][1]:
                corners += [(along, cell.place) for along in spans[cell.layer]]
        corners.append((spans[last.layer][0] - STUB, end))
        corners.append((mean(spans[last.layer]) - last.length / 2, end))
        points = [corners[0]]
        for (along, across), (to_along, to_across) in pairwise(corners):
            parts = 1 if math.isclose(across, to_across) else BEND_POINTS
            for share in (n / parts for n in range(1, parts + 1) if to_along - along > 1e-6):
                sideways = (to_across - across) * (1 - math.cos(math.pi * share)) / 2
                points.append((along + (to_along - along) * share, across + sideways))
        return [self._point(*point) for point in points]


def _breadth(layer: list[_Cell]) -> float:
    return sum(cell.breadth + SPACING for cell in layer) - SPACING


def _settle(layer: list[_Cell], wishes: Mapping[_Cell, float], breadth: float) -> None:
    """Each cell goes as near its wish as there is room. Those that collide move as one block."""
    blocks: list[tuple[float, list[_Cell]]] = []
    for cell in layer:
        block = [cell]
        while True:
            offsets = [_breadth(block[: n + 1]) - c.breadth / 2 for n, c in enumerate(block)]
            wish = mean(wishes[each] - offset for each, offset in zip(block, offsets, strict=True))
            start = max(0, min(wish, breadth - _breadth(block)))
            if not blocks or blocks[-1][0] + _breadth(blocks[-1][1]) + SPACING <= start:
                break
            block = blocks.pop()[1] + block
        blocks.append((start, block))
        for each, offset in zip(block, offsets, strict=True):
            each.place = start + offset


def _own_end(cell: _Cell) -> _Cell:
    """The neighbour that it shares with the fewest other lines."""
    before, after = cell.before[0], cell.after[0]
    is_sources = len(cell.before) == 1 and len(before.after) < len(after.before)
    return before if is_sources else after


def _port(box: _Cell, neighbours: list[_Cell], own: _Cell) -> float:
    """Lines meet a box side by side, so that each arrowhead can be told from the others."""
    number = sorted(neighbours, key=lambda cell: cell.place).index(own)
    step = min(PORT, 0.6 * box.breadth / len(neighbours))
    return box.place + step * (number - (len(neighbours) - 1) / 2)
