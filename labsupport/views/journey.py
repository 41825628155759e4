"""A message's way from publisher to consumer, and the three places where it can be lost."""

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
    stops = (
        (0.8, "publisher", "your code", style.SAFE, 0.05),
        (3.15, "exchange", exchange, style.MUTED, 0.28),
        (5.25, "queue", routing_key, style.MESSAGE, 0.03),
        (7.6, "consumer", "your code", style.SAFE, 0.05),
    )
    with style.canvas(8.4, 2.25, bare=True) as axes:
        style.box(axes, 4.2, 0.75, 3.7, 1.25, style.RULE, linestyle="--")
        style.label(axes, 4.2, 0.3, "RabbitMQ, the broker", color=style.MUTED)
        for x, title, detail, colour, rounding in stops:
            style.box(axes, x, 0.85, 1.25, 0.6, colour, rounding=rounding)
            style.label(axes, x, 0.74, title, weight="bold")
            style.label(axes, x, 0.98, style.shorten(detail, 15), size=8.5)
        for start, end, verb in zip(
            stops, stops[1:], ("publish", "route", "deliver"), strict=False
        ):
            style.arrow(axes, (start[0] + 0.63, 0.85), (end[0] - 0.63, 0.85), style.MESSAGE)
            nudge = {"publish": -0.08, "deliver": 0.08}.get(verb, 0)
            style.label(axes, (start[0] + end[0]) / 2 + nudge, 0.72, verb)
        for x, top, risk in zip((1.9, 5.25, 6.5), (0.95, 1.2, 0.95), RISKS, strict=True):
            below = {5.25: 4.6, 6.5: 6.8}.get(x, x)
            style.arrow(axes, (below, 1.68), (x, top), style.FAULT, linestyle=":", arrowstyle="-")
            style.label(axes, below, 1.92, risk, color=style.FAULT, size=9)
        summary = f"{text!r}: publisher -> exchange {exchange} -> queue {routing_key} -> consumer"
        return style.render(axes, summary)
