"""Exchanges, bindings and queues, laid out in the direction in which messages flow."""

import math
import textwrap
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import mean

from labsupport.errors import LabError
from labsupport.sandbox.inventory import Counts
from labsupport.sandbox.wiring import REST, Edge, Key, Wiring
from labsupport.views import style
from labsupport.views.style import Picture

MAX_BOXES = 60
MAX_INCHES = 20
A_PART = 'Draw a part, with lab.topology(around="a queue or an exchange").'
ROW = 0.78
BOX_HEIGHT = 0.54


@dataclass
class Box:
    title: str
    detail: str
    colour: str
    column: int = 0
    y: float = 0


def draw(wiring: Wiring, count: Callable[[list[str]], Mapping[str, Counts]]) -> Picture:
    """`count` is asked about the queues only if they are few enough to draw."""
    edges = wiring.edges
    shown = wiring.own_exchanges | {("queue", name) for name in wiring.queues}
    ends = Counter(key for edge in edges for key in (edge.source, edge.target))
    shown |= ends.keys() | {key for key in wiring.types if key[0] == REST}
    if not shown:
        with style.canvas(3, 0.5, bare=True) as axes:
            style.label(axes, 1.5, 0.25, "The vhost is empty.")
            return style.render(axes, "The vhost is empty.")
    busiest = [key[1] for key, _ in ends.most_common() if key in wiring.types and key[0] != REST]
    way_out = f'{A_PART} A pattern such as "eu.*" works too. The busiest are {busiest[:3]}.'
    style.require_size(len(shown), MAX_BOXES, "queues and exchanges", way_out)
    counts = count(wiring.queues)
    boxes = {key: _box(key, wiring.types.get(key), counts) for key in sorted(shown)}
    lines = sorted(f"{key[0]} {box.title}: {box.detail}" for key, box in boxes.items())
    lines += sorted(
        f"{boxes[edge.source].title} -> {boxes[edge.target].title}: {_label(edge)}".rstrip(": ")
        for edge in edges
    )
    _arrange(boxes, edges)
    return _paint(boxes, edges, "\n".join(lines))


def _name(name: str) -> str:
    return "amq.gen-…" if name.startswith("amq.gen-") else name


def _label(edge: Edge) -> str:
    keys = ", ".join(map(_name, edge.keys))
    return keys if edge.kind == "binding" else edge.kind + (keys and f" as {keys}")


def _box(key: Key, its_type: str | None, counts: Mapping[str, Counts]) -> Box:
    kind, name = key
    if its_type is None:
        return Box(name, "does not exist", style.FAULT)
    if kind == REST:
        span = " … ".join(style.shorten(end) for end in name.split(" … "))
        return Box(its_type, span, style.MUTED)
    if kind == "exchange":
        return Box(name or "(default)", f"{its_type} exchange", style.MUTED)
    unacked, consumers = counts[name].unacked, counts[name].consumers
    figures = [f"{counts[name].ready} ready"]
    figures += [f"{unacked} unacked"] * bool(unacked)
    figures += [f"{consumers} consumer{'s' * (consumers > 1)}"] * bool(consumers)
    figures += [its_type] * (its_type != "classic")
    return Box(_name(name), ", ".join(figures), style.MESSAGE)


def _arrange(boxes: dict[Key, Box], edges: list[Edge]) -> None:
    """Each box goes one column right of its sources, and as level with them as there is room."""
    targets = {key: [edge.target for edge in edges if edge.source == key] for key in boxes}
    reached = {edge.target for edge in edges}
    finished: list[Key] = []
    visited: set[Key] = set()

    def visit(key: Key) -> None:
        if key not in visited:
            visited.add(key)
            for target in targets[key]:
                visit(target)
            finished.append(key)

    for key in sorted(boxes, key=lambda key: key in reached):
        visit(key)
    # In this order every edge points forward, but for those that close a loop.
    order = finished[::-1]
    for position, key in enumerate(order):
        for target in set(targets[key]) & set(order[position + 1 :]):
            boxes[target].column = max(boxes[target].column, boxes[key].column + 1)
    for column in range(max(box.column for box in boxes.values()) + 1):
        wishes = {}
        for key, box in boxes.items():
            if box.column == column:
                sources = [boxes[edge.source] for edge in edges if edge.target == key]
                wishes[key] = mean([each.y for each in sources if each.column < column] or [0])
        members = sorted(wishes, key=wishes.__getitem__)
        top = mean(wishes.values()) - ROW * (len(members) - 1) / 2
        # An edge that skips this column needs a lane, which is above its boxes.
        skipping = [e for e in edges if boxes[e.source].column < column < boxes[e.target].column]
        top = max([top, *(boxes[edge.source].y + ROW for edge in skipping)])
        for row, key in enumerate(members):
            boxes[key].y = top + row * ROW


def _paint(boxes: dict[Key, Box], edges: list[Edge], text: str) -> Picture:
    lefts, widths, right = [], [], 0.0
    for column in range(max(box.column for box in boxes.values()) + 1):
        members = [box for box in boxes.values() if box.column == column]
        labels = [_wrapped(_label(edge)) for edge in edges if boxes[edge.target].column == column]
        lefts.append(right + (0.7 + max(map(style.text_width, labels)) * 0.8 if column else 0.15))
        sizes = (
            max(
                style.text_width(style.shorten(box.title)) * 1.1,
                style.text_width(box.detail) * 0.88,
            )
            for box in members
        )
        widths.append(max(sizes) + 0.25)
        right = lefts[-1] + widths[-1]
    if right > MAX_INCHES:
        raise LabError(
            f"A chain of {len(widths)} boxes is too long to read in one picture. {A_PART}"
        )
    loops = [edge for edge in edges if boxes[edge.target].column <= boxes[edge.source].column]
    top = min(box.y for box in boxes.values()) - 0.42
    bottom = max(box.y for box in boxes.values()) - top + 0.42
    with style.canvas(right + 0.3, bottom + 0.25 * len(loops), bare=True) as axes:
        for (kind, _), box in boxes.items():
            x, y = lefts[box.column] + widths[box.column] / 2, box.y - top
            rounding = 0.25 if kind == "exchange" else 0.03
            style.box(axes, x, y, widths[box.column], BOX_HEIGHT, box.colour, rounding=rounding)
            style.label(axes, x, y - 0.1, style.shorten(box.title), weight="bold")
            style.label(axes, x, y + 0.12, box.detail, size=8.3)
        for edge in edges:
            source, target = boxes[edge.source], boxes[edge.target]
            colour = style.INK if edge.kind == "binding" else style.DEAD_LETTER
            start = (lefts[source.column] + widths[source.column], source.y - top)
            end = (lefts[target.column], target.y - top)
            if edge in loops:
                lane, inside = bottom + 0.25 * loops.index(edge), end[0] + widths[target.column] / 2
                end = (inside, end[1] + BOX_HEIGHT / 2)
                path = [start, (start[0] + 0.15, start[1]), (start[0] + 0.15, lane), (inside, lane)]
                spot = ((start[0] + inside) / 2, lane - 0.02)
            else:
                # Edges into one box fan out a little, so that their labels stay apart.
                rivals = [
                    each for each in edges if each.target == edge.target and each not in loops
                ]
                rivals.sort(key=lambda each: boxes[each.source].y)
                slots = list(dict.fromkeys(_label(each) for each in rivals))
                middle = (len(slots) - 1) / 2
                spread = min(0.26, 0.52 / len(slots)) * (slots.index(_label(edge)) - middle)
                end = (end[0], end[1] + spread)
                gap = lefts[target.column - 1] + widths[target.column - 1]
                path = [start, (gap + 0.05, start[1]), (gap + 0.5, end[1])]
                spot = ((gap + 0.45 + end[0]) / 2, end[1] - 0.02)
                if len(slots) > 3:  # Too many for that, so each label stays level with its source.
                    end = (end[0], target.y - top)
                    path = [start, (end[0] - 0.5, start[1]), (end[0] - 0.15, end[1])]
                    spot = ((gap + end[0] - 0.5) / 2, start[1] - 0.02)
            dashes = "-" if edge.kind == "binding" else (0, (3, 1.5))
            axes.plot(*zip(*path, end, strict=True), color=colour, linewidth=1.2, linestyle=dashes)
            style.arrow(axes, _just_before(end, path[-1]), end, colour)
            style.label(axes, *spot, _wrapped(_label(edge)), va="bottom", size=8.5)
        return style.render(axes, text)


def _wrapped(label: str) -> str:
    lines = textwrap.wrap(style.shorten(label, 200), 24, max_lines=2, placeholder=" …")
    return "\n".join(lines)


def _just_before(end: tuple[float, float], start: tuple[float, float]) -> list[float]:
    """Where an arrowhead begins, on the line from `start` to `end`."""
    share = 0.1 / math.dist(start, end)
    return [to + (origin - to) * share for origin, to in zip(start, end, strict=True)]
