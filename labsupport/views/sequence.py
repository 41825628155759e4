"""A sequence diagram of frames that really crossed the faulty link."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from labsupport.views import style
from labsupport.views.names import shorten_apart
from labsupport.views.style import Picture

if TYPE_CHECKING:
    from labsupport.link.frames import Frame

MAX_FRAMES, MAX_CONNECTIONS = 80, 6
LONGEST_BODY = 40
LANE, STEP, HEAD = 2.4, 0.19, 0.3
WIDEST_LABEL, LABEL_SIZE = 1.95, 9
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
    texts = _describe(shown)
    fitted = style.fit(texts, WIDEST_LABEL, lines=3, size=LABEL_SIZE)
    labels = [fitted[text] for text in texts]
    # Two connections stand either side of the broker. Any other number stand to its left.
    on_right = clients[1:] if len(clients) == 2 else []
    margins = [0.9, 0.9 if on_right else 0.5]
    for frame, label in zip(shown, labels, strict=True):
        side = frame.connection in on_right
        margins[side] = max(margins[side], style.text_width(label, LABEL_SIZE) + 0.1 + style.PAD)
    gap = min(LANE, (style.WIDTH - sum(margins)) / len(clients))
    order = [clients[0], None, *on_right] if on_right else [*clients, None]
    lanes = {who: margins[0] + gap * place for place, who in enumerate(order)}
    title = style.wrap(title, style.WIDTH - 2 * style.PAD, **style.TITLE)
    width = max(
        sum(margins) + gap * len(clients), style.text_width(title, **style.TITLE) + 2 * style.PAD
    )
    tiers = 1 if len(clients) <= 2 or gap > 1.3 else 2
    room = min(2 * gap - 0.85 if len(clients) <= 2 else gap * tiers - 0.1, 1.65)
    names = style.fit(clients, room - 0.16, weight="bold", size=LABEL_SIZE)
    top = style.title_height(title)
    rows, bottom = _rows(shown, labels, top + (HEAD + 0.06) * tiers)
    with style.canvas(width, bottom + style.PAD, bare=True) as axes:
        style.label(axes, style.PAD, style.PAD, title, ha="left", va="top", **style.TITLE)
        _draw_lanes(axes, lanes, names, tiers, top, bottom)
        for index, (frame, label) in enumerate(zip(shown, labels, strict=True)):
            client, colour = lanes[frame.connection], COLOURS[frame.name]
            outgoing = frame.sender == "client"
            xs = (client, lanes[None]) if outgoing else (lanes[None], client)
            start, end = (xs[0], rows[index, False]), (xs[1], rows[index, True])
            y = start[1] if outgoing else end[1]
            if frame.arrived is None:
                end = (sum(xs) / 2, end[1])
                axes.plot(*end, marker="x", color=style.FAULT, markersize=9, markeredgewidth=2.5)
            style.arrow(axes, start, end, colour, arrowstyle="-|>" if frame.arrived else "-")
            x, align = (
                (client + 0.1, "left") if client > lanes[None] else (margins[0] - 0.1, "right")
            )
            style.label(axes, x, y, label, ha=align, color=colour, size=LABEL_SIZE)
            if margins[0] < client < lanes[None]:
                axes.plot([x + 0.05, client], [y, y], ":", color=style.MUTED, linewidth=0.6)
        return style.render(axes, _text(shown, texts))


def _describe(frames: Sequence[Frame]) -> list[str]:
    bodies = [frame.body.decode(errors="backslashreplace") for frame in frames]
    short = shorten_apart(bodies, lambda body: len(body) <= LONGEST_BODY)
    texts = []
    for frame, body in zip(frames, bodies, strict=True):
        method = frame.method
        words = [frame.name.removeprefix("Basic.").lower()]
        if frame.name in ("Basic.Ack", "Basic.Nack", "Basic.Reject"):
            words += [str(method.delivery_tag), "multiple" * getattr(method, "multiple", False)]
        words.append(str(getattr(method, "reply_code", "")))
        words.append(style.shorten(short[body], LONGEST_BODY))
        words.append("(again)" * getattr(method, "redelivered", False))
        texts.append(" ".join(filter(None, words)) + ": cut" * (frame.arrived is None))
    return texts


def _rows(
    frames: Sequence[Frame], labels: list[str], y: float
) -> tuple[dict[tuple[int, bool], float], float]:
    """A row for each departure and each arrival, so that no labels overlap, and where they end."""
    moments = [(frame.sent, index, False) for index, frame in enumerate(frames)]
    moments += [(frame.arrived or frame.sent, index, True) for index, frame in enumerate(frames)]
    rows = {}
    for _, index, arrives in sorted(moments):
        at_client = arrives != (frames[index].sender == "client")
        height = STEP + 0.15 * labels[index].count("\n") * at_client
        rows[index, arrives] = y + height / 2
        y += height
    return rows, y


def _draw_lanes(
    axes: Any,
    lanes: dict[str | None, float],
    names: dict[str, str],
    tiers: int,
    top: float,
    bottom: float,
) -> None:
    """Where lanes stand close, their names take turns on two tiers."""
    for place, (who, x) in enumerate(lanes.items()):
        name, y = names[who] if who else "broker", top + HEAD / 2 + (HEAD + 0.06) * (place % tiers)
        axes.plot([x, x], [y, bottom], color=style.RULE, linewidth=2, zorder=0)
        style.box(axes, x, y, style.text_width(name, LABEL_SIZE, "bold") + 0.16, HEAD, style.MUTED)
        style.label(axes, x, y, name, weight="bold", size=LABEL_SIZE)


def _text(frames: Sequence[Frame], texts: list[str]) -> str:
    """Each direction on its own line: how the two interleave varies from run to run."""
    directions: dict[str, list[str]] = {}
    for frame, text in zip(frames, texts, strict=True):
        arrow = "->" if frame.sender == "client" else "<-"
        directions.setdefault(f"{frame.connection} {arrow} broker", []).append(text)
    return "\n".join(f"{way}: {', '.join(texts)}" for way, texts in sorted(directions.items()))
