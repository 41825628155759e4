"""Who did what and when, from recorded events."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from labsupport.views import style
from labsupport.views.style import Picture

if TYPE_CHECKING:
    from labsupport.workers.journal import Event

MAX_EVENTS, MAX_LANES = 400, 20
ENDINGS = {
    "processed": (style.SAFE, "o"),
    "failed": (style.PENDING, "s"),
    "killed": (style.FAULT, "X"),
    "dead-lettered": (style.DEAD_LETTER, "D"),
}


def timeline(
    events: Sequence[Event], title: str = "", lanes: Literal["who", "id"] = "who"
) -> Picture:
    """A lane for each worker or each message.

    A bar runs from "delivered" to "processed", "failed", "killed" or "dead-lettered". One of
    those with no "delivered" before it is a dot.
    """
    events = [event for event in events if event.kind in ("delivered", *ENDINGS)]
    style.require_size(len(events), MAX_EVENTS, "events", "Draw a slice, such as events[:100].")
    names = sorted({str(getattr(event, lanes)) for event in events})
    style.require_size(len(names), MAX_LANES, "lanes", "Draw the events of a few of them.")
    zero = events[0].time
    span = max(events[-1].time - zero, 0.001)
    begun: dict[tuple[str, object], float] = {}
    endings = [event.kind for event in events if event.kind in ENDINGS]
    ids = style.fit((str(event.id) for event in events), 1, size=8.5) if lanes == "who" else {}
    with style.canvas(style.WIDTH, 0.45 * len(names) + 0.15) as axes:
        scale = style.name_rows(axes, names, 1.5) / span / 1.05  # Inches a second.
        for event in events:
            lane, now = names.index(str(getattr(event, lanes))), event.time - zero
            if event.kind == "delivered":
                begun[event.who, event.id] = now
                continue
            colour, marker = ENDINGS[event.kind]
            start = begun.pop((event.who, event.id), None)
            if start is not None:
                fill = style.tint(colour, 0.35)
                axes.barh(lane, now - start, 0.6, start, color=fill, edgecolor=colour)
                name = ids.get(str(event.id))
                if name and (now - start) * scale > style.text_width(name, 8.5) + 0.03:
                    style.label(axes, (start + now) / 2, lane, name, size=8.5)
            if start is None or event.kind == "killed":
                axes.plot(now, lane, marker, color=colour, markersize=9)
        for kind, (colour, marker) in ENDINGS.items():
            if kind in endings:
                axes.plot([], [], marker, color=colour, label=kind)
        if len(set(endings)) > 1:
            close = {"borderaxespad": 0, "handletextpad": 0, "columnspacing": 0.8}
            axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, **close)
        axes.set(title=title, xlabel="seconds")
        axes.locator_params(axis="x", nbins=8)
        axes.set_xlim(-0.02 * span, 1.03 * span)
        axes.tick_params(left=False)
        axes.spines["left"].set_visible(False)
        totals = ", ".join(f"{count} {kind}" for kind, count in sorted(Counter(endings).items()))
        return style.render(axes, f"Timeline of {', '.join(names)}: {totals}")
