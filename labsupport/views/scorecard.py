"""A crash test at a glance: each drill's verdict, and what came of its messages."""

from collections.abc import Sequence
from typing import Any

from labsupport.views import style
from labsupport.views.style import Picture

WIDTH, ROW, BAR_LEFT, BAR = 6.2, 0.46, 4.8, 1.2
MARKS = {
    "passed": ("✓", style.SAFE),
    "failed": ("✗", style.FAULT),
    "not judged": ("?", style.MUTED),
}


def scorecard(results: Sequence[Any], title: str) -> Picture:
    """Takes a crash test's drills. The text leaves out the counts, which vary from run to run."""
    lines = [title]
    with style.canvas(WIDTH, 0.55 + ROW * len(results), bare=True) as axes:
        style.label(axes, 0.12, 0.22, title, ha="left", weight="bold", size=10.5)
        for row, result in enumerate(results):
            y, (mark, colour) = 0.62 + ROW * row, MARKS[result.verdict]
            verdict = result.verdict + (f": {result.cause.name}" if result.cause else "")
            lesson = f" (lesson {result.cause.lesson[:2]})" if result.cause else ""
            if result.cause:
                axes.barh(y + 0.09, WIDTH - 0.24, ROW, 0.12, color=style.tint(colour, 0.09))
            axes.plot([0.12, WIDTH - 0.12], [y - 0.14] * 2, color=style.RULE, linewidth=0.6)
            style.label(axes, 0.24, y + 0.09, mark, color=colour, size=13, weight="bold")
            style.label(axes, 0.45, y, result.drill, ha="left", weight="bold", size=9)
            style.label(axes, 1.65, y, verdict + lesson, ha="left", color=colour, size=9)
            remark = result.unjudged if result.verdict == "not judged" else result.fault
            style.label(axes, 0.45, y + 0.19, remark, ha="left", color=style.MUTED, size=8.5)
            if result.lost is not None and result.messages:
                _bar(axes, y, result)
            lines.append(f"{result.drill}: {verdict}")
        return style.render(axes, "\n".join(lines))


def _bar(axes: Any, y: float, result: Any) -> None:
    messages, lost, twice = result.messages, result.lost, result.twice
    # A drill can fail with nothing lost, and must not look green then.
    unharmed = style.SAFE if result.verdict == "passed" else style.RULE
    # One in a thousand must still show.
    harms = [max(BAR * count / messages, 0.03) if count else 0 for count in (lost, twice)]
    left = BAR_LEFT
    for width, colour in zip(
        [*harms, max(BAR - sum(harms), 0)], (style.FAULT, style.PENDING, unharmed), strict=True
    ):
        axes.barh(y, width, 0.13, left, color=colour, linewidth=0)
        left += width
    told = [(count, what) for count, what in ((lost, "lost"), (twice, "twice")) if count]
    text = ", ".join(f"{count:,} of {messages:,} {what}" for count, what in told or [(0, "lost")])
    style.label(axes, BAR_LEFT + BAR, y + 0.19, text, ha="right", size=8.5)
