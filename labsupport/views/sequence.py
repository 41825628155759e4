"""A sequence diagram of frames that really crossed the faulty link."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from labsupport.views import style
from labsupport.views.style import Picture

if TYPE_CHECKING:
    from labsupport.link.frames import Frame

MAX_FRAMES, MAX_CONNECTIONS = 80, 6
LANE, MARGIN, STEP = 2.0, 2.3, 0.19
BACKING = {"facecolor": "white", "linewidth": 0, "pad": 0.5}  # Other lanes' arrows pass behind.
COLOURS = {
    "Basic.Publish": style.MESSAGE,
    "Basic.Deliver": style.MESSAGE,
    "Basic.GetOk": style.MESSAGE,
    "Basic.Ack": style.SAFE,
    "Tx.CommitOk": style.SAFE,
    "Basic.Nack": style.FAULT,
    "Basic.Reject": style.FAULT,
    "Basic.Return": style.FAULT,
    "Channel.Close": style.FAULT,
    "Connection.Close": style.FAULT,
    "Basic.Cancel": style.FAULT,
    "Basic.Get": style.INK,
    "Basic.GetEmpty": style.INK,
    "Tx.Commit": style.INK,
    "Tx.Rollback": style.INK,
}
ROUTINE_FROM_A_CLIENT = ("Channel.Close", "Connection.Close", "Basic.Cancel")


def describe(frame: Frame) -> str:
    method = frame.method
    words = [frame.name.removeprefix("Basic.").lower()]
    if frame.name in ("Basic.Ack", "Basic.Nack", "Basic.Reject"):
        words += [str(method.delivery_tag), "multiple" * getattr(method, "multiple", False)]
    words.append(str(getattr(method, "reply_code", "")))
    words.append(style.shorten(frame.body.decode(errors="replace"), 18))
    words.append("(again)" * getattr(method, "redelivered", False))
    return " ".join(filter(None, words))


def sequence(frames: Sequence[Frame], title: str = "") -> Picture:
    """Draws the frames that carry or answer messages. Time runs down: in order, not to scale."""
    shown = [
        frame
        for frame in frames
        if frame.name in COLOURS
        and not (frame.sender == "client" and frame.name in ROUTINE_FROM_A_CLIENT)
    ]
    style.require_size(len(shown), MAX_FRAMES, "frames", "Draw a slice, such as frames[-40:].")
    clients = list(dict.fromkeys(frame.connection for frame in shown))
    style.require_size(len(clients), MAX_CONNECTIONS, "connections", "Draw a few of them.")
    lanes = _lanes(clients)
    # Each departure and each arrival gets a row of its own, so that no labels overlap.
    moments = [(frame.sent, index, 0) for index, frame in enumerate(shown)]
    moments += [(frame.arrived or frame.sent, index, 1) for index, frame in enumerate(shown)]
    top = 0.95 if title else 0.68
    rows = {moment[1:]: top + STEP * row for row, moment in enumerate(sorted(moments))}
    bottom = top + STEP * len(moments)
    width = max(lanes.values()) + (MARGIN if len(clients) > 1 else 0.7)
    with style.canvas(width, bottom + 0.1, bare=True) as axes:
        style.label(axes, 0.15, 0.2, title, ha="left", weight="bold", size=10.5)
        for who, x in lanes.items():
            name = style.shorten(who or "broker", 16)
            axes.plot([x, x], [top - 0.25, bottom], color=style.RULE, linewidth=2, zorder=0)
            style.box(axes, x, top - 0.4, style.text_width(name) + 0.4, 0.3, style.MUTED)
            style.label(axes, x, top - 0.4, name, weight="bold")
        for index, frame in enumerate(shown):
            client, colour = lanes[frame.connection], COLOURS[frame.name]
            outgoing = frame.sender == "client"
            xs = (client, lanes[None]) if outgoing else (lanes[None], client)
            start, end = (xs[0], rows[index, 0]), (xs[1], rows[index, 1])
            text, y = describe(frame), start[1] if outgoing else end[1]
            if frame.arrived is None:
                end, text = (sum(xs) / 2, end[1]), f"{text}: cut"
                axes.plot(*end, marker="x", color=style.FAULT, markersize=9, markeredgewidth=2.5)
            style.arrow(axes, start, end, colour, arrowstyle="-|>" if frame.arrived else "-")
            side, align = (-0.1, "right") if client < lanes[None] else (0.1, "left")
            style.label(axes, client + side, y, text, ha=align, color=colour, size=9, bbox=BACKING)
        return style.render(axes, _text(shown))


def _lanes(clients: list[str]) -> dict[str | None, float]:
    """Where each connection stands, and the broker (None) in the middle of them."""
    half, gap = (len(clients) + 1) // 2, 1.5 * LANE if len(clients) == 2 else LANE
    order = [*clients[:half], None, *clients[half:]]
    return {who: MARGIN + gap * place for place, who in enumerate(order)}


def _text(frames: Sequence[Frame]) -> str:
    """Each direction on its own line: how the two interleave varies from run to run."""
    directions: dict[str, list[str]] = {}
    for frame in frames:
        arrow = "->" if frame.sender == "client" else "<-"
        text = describe(frame) + ("" if frame.arrived else ": cut")
        directions.setdefault(f"{frame.connection} {arrow} broker", []).append(text)
    return "\n".join(f"{way}: {', '.join(texts)}" for way, texts in sorted(directions.items()))
