"""A crash test at a glance: each drill's verdict, and what came of its messages."""

from collections.abc import Sequence
from typing import Any

from labsupport.views import style
from labsupport.views.style import Picture

ROW, LINE, BAR = 0.46, 0.145, 1.2
RIGHT = style.WIDTH - style.PAD
MARKS = {
    "passed": ("✓", style.SAFE),
    "failed": ("✗", style.FAULT),
    "not judged": ("?", style.MUTED),
}


def scorecard(results: Sequence[Any], title: str) -> Picture:
    """Takes a crash test's drills. The text leaves out the counts, which vary from run to run."""
    lines, remarks = [title], list(map(_remark, results))
    heights = [ROW + LINE * remark.count("\n") for remark in remarks]
    top = style.title_height(title)
    with style.canvas(style.WIDTH, top + sum(heights) + 0.08, bare=True) as axes:
        style.label(axes, style.PAD, style.PAD, title, ha="left", va="top", **style.TITLE)
        for result, remark, height in zip(results, remarks, heights, strict=True):
            y, (mark, colour) = top + 0.14, MARKS[result.verdict]
            verdict = result.verdict + (f": {result.cause.name}" if result.cause else "")
            lesson = f" (lesson {result.cause.lesson[:2]})" if result.cause else ""
            if result.cause:
                fill = style.tint(colour, 0.09)
                axes.barh(top, RIGHT - style.PAD, height, style.PAD, align="edge", color=fill)
            axes.plot([style.PAD, RIGHT], [top, top], color=style.RULE, linewidth=0.6)
            style.label(axes, 0.24, y + 0.09, mark, color=colour, size=13, weight="bold")
            style.label(axes, 0.45, y, result.drill, ha="left", weight="bold", size=9)
            style.label(axes, 1.65, y, verdict + lesson, ha="left", color=colour, size=9)
            style.label(
                axes, 0.45, y + 0.12, remark, ha="left", va="top", color=style.MUTED, size=8.5
            )
            if counts := _counts(result):
                _bar(axes, y, result)
                style.label(axes, RIGHT - 0.06, y + 0.12, counts, ha="right", va="top", size=8.5)
            lines.append(f"{result.drill}: {verdict}")
            top += height
        return style.render(axes, "\n".join(lines))


def _remark(result: Any) -> str:
    remark = result.unjudged if result.verdict == "not judged" else result.fault
    return style.wrap(remark, RIGHT - 0.65 - style.text_width(_counts(result), 8.5), size=8.5)


def _counts(result: Any) -> str:
    if result.lost is None or not result.messages:
        return ""
    told = [
        (count, what) for count, what in ((result.lost, "lost"), (result.twice, "twice")) if count
    ]
    return ", ".join(
        f"{count:,} of {result.messages:,} {what}" for count, what in told or [(0, "lost")]
    )


def _bar(axes: Any, y: float, result: Any) -> None:
    messages, lost, twice = result.messages, result.lost, result.twice
    # A drill can fail with nothing lost, and must not look green then.
    unharmed = style.SAFE if result.verdict == "passed" else style.RULE
    # One in a thousand must still show.
    harms = [max(BAR * count / messages, 0.03) if count else 0 for count in (lost, twice)]
    left = RIGHT - 0.06 - BAR
    for width, colour in zip(
        [*harms, max(BAR - sum(harms), 0)], (style.FAULT, style.PENDING, unharmed), strict=True
    ):
        axes.barh(y, width, 0.13, left, color=colour, linewidth=0)
        left += width
