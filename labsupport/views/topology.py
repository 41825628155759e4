"""What a vhost holds: its exchanges, bindings and queues."""

import re
from collections import Counter
from collections.abc import Callable, Mapping

from labsupport.sandbox.inventory import Counts
from labsupport.sandbox.wiring import REST, Edge, Wiring
from labsupport.views import style
from labsupport.views.diagram import MAX_BOXES, Diagram, box_for, label_of
from labsupport.views.style import Picture

A_PART = 'Draw a part, with lab.topology(around="a queue or an exchange").'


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
    figures = {("queue", name): _figures(each) for name, each in count(wiring.queues).items()}
    boxes = {key: box_for(key, wiring, figures.get(key, ())) for key in sorted(shown)}
    lines = sorted(f"{key[0]} {box.title}: {', '.join(box.details)}" for key, box in boxes.items())
    lines += sorted(
        f"{boxes[edge.source].title} -> {boxes[edge.target].title}: {label_of(edge)}".rstrip(": ")
        for edge in edges
    )
    diagram = Diagram(boxes, sorted(edges, key=_as_people_count), way_out)
    with style.canvas(*diagram.layout.size, bare=True) as axes:
        diagram.paint(axes)
        return style.render(axes, "\n".join(lines))


def _as_people_count(edge: Edge) -> list[object]:
    """With store-2 before store-10."""
    parts = re.split(r"([0-9]+)", f"{edge.source[1]} {edge.target[1]}")
    return [int(part) if number % 2 else part for number, part in enumerate(parts)]


def _figures(counts: Counts) -> list[str]:
    figures = [f"{counts.ready} ready"] + [f"{counts.unacked} unacked"] * bool(counts.unacked)
    plural = "s" * (counts.consumers > 1)
    return figures + [f"{counts.consumers} consumer{plural}"] * bool(counts.consumers)
