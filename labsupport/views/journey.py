"""A message's way from publisher to consumer, and the three places where it can be lost."""

from itertools import pairwise

from labsupport.views import style
from labsupport.views.style import Picture

RISKS = (
    "1. on the way in\nlessons 04, 07, 08",
    "2. inside the broker\nlessons 11, 14, 16",
    "3. on the way out\nlessons 02, 10, 12",
)


def journey(exchange: str, routing_key: str, body: bytes) -> Picture:
    """Draws the route of one delivered message."""
    text = style.shorten(body.decode(errors="replace"), 18)
    exchange = exchange or "(default)"
    names = style.fit((exchange, routing_key), 0.88, size=8.5)
    stops = (
        (0.6, "publisher", "your code", style.SAFE, 0.05),
        (2.35, "exchange", names[exchange], style.MUTED, 0.25),
        (3.9, "queue", names[routing_key], style.MESSAGE, 0.03),
        (5.65, "consumer", "your code", style.SAFE, 0.05),
    )
    middle = style.WIDTH / 2
    with style.canvas(style.WIDTH, 2.15, bare=True) as axes:
        style.box(axes, middle, 0.72, 2.75, 1.2, style.RULE, linestyle="--")
        style.label(axes, middle, 0.32, "RabbitMQ, the broker", color=style.MUTED)
        for x, title, detail, colour, rounding in stops:
            style.box(axes, x, 0.85, 1, 0.6, colour, rounding=rounding)
            style.label(axes, x, 0.74, title, weight="bold")
            style.label(axes, x, 0.98, detail, size=8.5)
        for start, end in pairwise(stops):
            style.arrow(axes, (start[0] + 0.5, 0.85), (end[0] - 0.5, 0.85), style.MESSAGE)
        for x, verb in ((1.42, "publish"), (middle, "route"), (4.83, "deliver")):
            style.label(axes, x, 0.72, verb, size=9)
        places = ((1.42, 0.95, 1.42), (3.7, 1.2, middle), (4.83, 0.95, 4.83))
        for (x, top, below), risk in zip(places, RISKS, strict=True):
            style.arrow(axes, (below, 1.62), (x, top), style.FAULT, linestyle=":", arrowstyle="-")
            style.label(axes, below, 1.85, risk, color=style.FAULT, size=9)
        summary = f"{text!r}: publisher -> exchange {exchange} -> queue {routing_key} -> consumer"
        return style.render(axes, summary)
