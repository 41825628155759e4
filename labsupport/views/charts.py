"""Charts of counts and measurements. Their text form names what is shown, and no timing."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

from labsupport.errors import LabError
from labsupport.measuring.method import pooled_settings
from labsupport.views import style
from labsupport.views.style import Picture

if TYPE_CHECKING:
    import pandas as pd

    from labsupport.sandbox.inventory import Counts
    from labsupport.workers.journal import Event

MAX_GROUPS = 40
MAX_POINTS = 2000
HEIGHT = 2.7
UNITS = {
    "rate": "messages a second",
    "batch": "batch size (messages)",
    "window": "window (messages)",
    "size": "message size (bytes)",
    "rtt_ms": "added round-trip time (ms)",
    "prefetch": "prefetch (messages)",
}
CURVES = {"accepted": style.MUTED, "confirmed": style.MESSAGE, "processed": style.SAFE}


def counters(steps: Mapping[str, Counts], title: str = "") -> Picture:
    """Ready and Unacked after each step of an experiment."""
    style.require_size(len(steps), MAX_GROUPS, "steps", "Draw a part of them.")
    most = max(1, *(counts.total for counts in steps.values()))
    with style.canvas(style.WIDTH, 0.38 * len(steps)) as axes:
        room = style.name_rows(axes, steps)
        beside = max(style.text_width(text, 8.5) for text in (f"total {most}", "99 unacked"))
        scale = (room - beside - 0.1) / most  # Inches a message.
        for row, counts in enumerate(steps.values()):
            parts = (
                (counts.ready, 0, style.MESSAGE, "ready"),
                (counts.unacked, counts.ready, style.PENDING, "unacked"),
            )
            too_thin = []
            for count, left, colour, name in (part for part in parts if part[0]):
                axes.barh(row, count, 0.7, left, color=style.tint(colour, 0.35), edgecolor=colour)
                text = f"{count} {name}"
                if style.text_width(text, 8.5) + 0.04 < count * scale:
                    style.label(axes, left + count / 2, row, text, size=8.5)
                else:
                    too_thin.append(text)
            text = f"total {counts.total}\n{', '.join(too_thin)}".strip()
            x = counts.total + 0.07 / scale
            style.label(axes, x, row, text, ha="left", color=style.MUTED, size=8.5)
        axes.set(title=title, xlabel="messages", xlim=(0, room / scale))
        axes.locator_params(axis="x", integer=True, nbins=5)
        lines = (
            f"{step}: {each.ready} ready, {each.unacked} unacked" for step, each in steps.items()
        )
        return style.render(axes, "\n".join(lines))


def bars(
    results: pd.DataFrame, by: str, split: str = "", value: str = "rate", title: str = ""
) -> Picture:
    """The median of each group as a bar, and a line from its lowest run to its highest."""
    parts = _parts(results, by, split)
    groups = list(dict.fromkeys(results[by]))
    style.require_size(len(groups), MAX_GROUPS, "groups", "Draw a part of them.")
    thickness, most = 0.8 / len(parts), results[value].max()
    names = style.fit((name for name, _ in parts), 1.3, size=8.5)
    with style.canvas(style.WIDTH, len(groups) * (0.14 + 0.22 * len(parts))) as axes:
        style.name_rows(axes, groups, 1.7)
        for place, (colour, (name, part)) in enumerate(zip(cycle(style.SERIES), parts)):
            for group, runs in part.groupby(by, sort=False)[value]:
                y = groups.index(group) - 0.4 + thickness * (place + 0.5)
                axes.barh(y, runs.median(), thickness * 0.9, color=colour)
                axes.plot([runs.min(), runs.max()], [y, y], color=style.INK, linewidth=1)
                text = _number(runs.median()) + (name and f"  ({names[name]})")
                style.label(axes, runs.max() + most * 0.015, y, text, ha="left", size=8.5)
        axes.set(title=title, xlabel=UNITS.get(value, value), xlim=(0, most * 1.05 or 1))
        axes.locator_params(axis="x", nbins=4)
        axes.xaxis.set_major_formatter(lambda number, _: _number(number))
        return style.render(axes, _caption(value, by, groups, parts))


def sweep(
    results: pd.DataFrame,
    x: str,
    split: str = "",
    value: str = "rate",
    title: str = "",
    model: str = "",
) -> Picture:
    """Medians against `x` on log axes, shaded from lowest to highest run. `model` is a column."""
    parts = _parts(results, x, split)
    ticks = sorted(set(results[x]))
    style.require_size(len(ticks), MAX_GROUPS, "settings", "Draw a part of them.")
    with style.canvas(5.1, HEIGHT) as axes:
        ends = []
        for colour, (name, part) in zip(cycle(style.SERIES), parts):
            runs = part.groupby(x)[value]
            medians = runs.median()
            axes.fill_between(
                medians.index, runs.min(), runs.max(), color=colour, alpha=0.15, linewidth=0
            )
            axes.plot(medians, "o-", color=colour, markersize=4)
            ends.append((medians.iloc[-1], f"{split} {name}" if name.isdigit() else name, colour))
            if model:
                axes.plot(part.groupby(x)[model].median(), "--", color=colour, linewidth=1)
        axes.set_xscale("log" if ticks[0] > 0 else "symlog")
        axes.set_yscale("log" if results[value].min() > 0 else "linear")
        low, high = axes.get_ylim()
        if axes.get_yscale() == "log":
            steps = (1,) if high / low > 300 else (1, 2, 5) if high / low > 6 else range(1, 10)
            rounded = (step * 10**power for power in range(-2, 10) for step in steps)
            axes.set_yticks([tick for tick in rounded if low <= tick <= high] or [low, high])
        axes.yaxis.set_major_formatter(lambda number, _: _number(number))
        axes.minorticks_off()
        axes.grid()
        axes.set(title=title, xlabel=UNITS.get(x, x), ylabel=UNITS.get(value, value))
        if model:
            style.label(
                axes,
                1,
                1.04,
                f"dashed: {style.shorten(model)}",
                ha="right",
                color=style.MUTED,
                transform=axes.transAxes,
            )
        _mark_settings(axes, ticks, 5.1 - _label_line_ends(axes, ends))
        return style.render(axes, _caption(value, x, ticks, parts))


def progress(events: Sequence[Event], *kinds: str, title: str = "") -> Picture:
    """How many messages had each of these events over time. A "fault" event is a vertical line."""
    events = [event for event in events if event.kind in (*kinds, "fault")]
    style.require_size(min(len(events), 1), 1, "events", "")
    faults = [event for event in events if event.kind == "fault"]
    style.require_size(len(faults) or 1, MAX_GROUPS, "faults", "Draw a slice of the events.")
    zero = events[0].time
    with style.canvas(5.1, HEIGHT) as axes:
        ends = []
        for kind in kinds:
            firsts = {
                event.id: event.time - zero for event in reversed(events) if event.kind == kind
            }
            times = [0, *sorted(firsts.values()), events[-1].time - zero]
            counts = [*range(len(firsts) + 1), len(firsts)]
            stride, colour = len(times) // MAX_POINTS + 1, CURVES.get(kind, style.PENDING)
            axes.step(
                times[::stride] + times[-1:],
                counts[::stride] + counts[-1:],
                where="post",
                color=colour,
            )
            ends.append((len(firsts), kind, colour))
        names = style.fit((str(fault.id) for fault in faults), 1.5)
        for row, (name, marker) in enumerate(zip(names, cycle("Xv^s"))):
            moments, y = [f.time - zero for f in faults if str(f.id) == name], 1.05 + 0.065 * row
            where = {
                "transform": axes.get_xaxis_transform(),
                "clip_on": False,
                "color": style.FAULT,
            }
            axes.vlines(moments, 0, y, linewidth=0.6, alpha=0.45, **where)
            axes.plot(moments, [y] * len(moments), marker, markersize=6, **where)
            axes.text(
                1.01,
                y,
                names[name],
                va="center",
                color=style.FAULT,
                transform=axes.transAxes,
            )
        axes.set(title=title, xlabel="seconds", ylabel="messages so far", ylim=(0, None))
        axes.margins(x=0.01)
        axes.yaxis.set_major_formatter(lambda number, _: _number(number))
        _label_line_ends(axes, ends)
        text = (
            f"Messages {', '.join(kinds)} over time. Faults: {', '.join(sorted(names)) or 'none'}"
        )
        return style.render(axes, text)


def _parts(results: pd.DataFrame, by: str, split: str) -> list[tuple[str, pd.DataFrame]]:
    for setting in pooled_settings(results, *filter(None, (by, split))):
        one = f"results[results[{setting!r}] == {results[setting].tolist()[0]!r}]"
        way_out = f"Draw one value, as in {one}" if split else f"Add split={setting!r}"
        raise LabError(f"These runs differ in {setting!r} too, and would be pooled. {way_out}.")
    if not split:
        return [("", results)]
    parts = [(str(name), part) for name, part in results.groupby(split, sort=False)]
    style.require_size(len(parts), len(style.SERIES), "series", "Draw a part of them.")
    return parts


def _caption(value: str, by: str, groups: Sequence[object], parts: list[tuple[str, Any]]) -> str:
    series = ", ".join(name for name, _ in parts)
    return f"{value} by {by} ({', '.join(map(str, groups))})" + (series and f", for {series}")


def _number(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def _mark_settings(axes: Any, ticks: Sequence[float], inches: float) -> None:
    """A tick for each, and a number under as many as there is room for."""
    axes.set_xticks(ticks)
    to_axes = axes.transData + axes.transAxes.inverted()
    labels, taken = [], -math.inf
    for tick in ticks:
        x, half = to_axes.transform((tick, 1))[0] * inches, style.text_width(_number(tick)) / 2
        labels.append(_number(tick) if x - half > taken else "")
        taken = x + half + 0.1 if labels[-1] else taken
    axes.set_xticklabels(labels)


def _label_line_ends(axes: Any, ends: Sequence[tuple[float, str, str]]) -> float:
    """Name each line at its right end, moved down to stay apart. Returns the names' width."""
    names = style.fit((name for _, name, _ in ends), 1.5)
    right, ceiling = axes.get_xlim()[1], math.inf
    to_axes = axes.transData + axes.transAxes.inverted()
    for value, name, colour in sorted(ends, key=lambda end: -end[0]):
        y = min(to_axes.transform((right, value))[1], ceiling)
        axes.text(1.01, y, names[name], va="center", color=colour, transform=axes.transAxes)
        ceiling = y - 0.065
    return max(map(style.text_width, names.values()), default=0)
