"""Tables drawn as grids: which message reached which queue, and what survived what."""

from collections import Counter
from collections.abc import Mapping, Sequence

from labsupport.views import style
from labsupport.views.style import Picture

MAX_ROWS, MAX_COLUMNS = 40, 12
ROW = 0.36
MEANINGS = {"": style.RULE, "kept": style.SAFE, "lost": style.FAULT, "charged": style.FAULT}


def matrix(rows: Mapping[str, Mapping[str, object]], corner: str = "") -> Picture:
    """`rows[row][column]` is a cell, whose first word may set its colour: see MEANINGS."""
    style.require_size(len(rows), MAX_ROWS, "rows", "Draw a part of them.")
    columns = list(next(iter(rows.values())))
    style.require_size(len(columns), MAX_COLUMNS, "columns", "Draw a part of them.")
    headings = ["\n".join(map(style.shorten, column.split("\n"))) for column in columns]
    left = max(style.text_width(style.shorten(name, 44)) for name in [corner, *rows]) + 0.3
    cells = [str(cell) for row in rows.values() for cell in row.values()]
    width = max(0.8, *(style.text_width(text) * 1.05 + 0.2 for text in headings + cells))
    top = 0.25 + 0.17 * max(heading.count("\n") + 1 for heading in headings)
    size = (left + width * len(columns) + 0.15, top + ROW * len(rows) + 0.12)
    with style.canvas(*size, bare=True) as axes:
        style.label(
            axes, left - 0.1, top - 0.07, corner, ha="right", va="bottom", color=style.MUTED
        )
        for index, heading in enumerate(headings):
            style.label(
                axes, left + width * (index + 0.5), top - 0.07, heading, va="bottom", weight="bold"
            )
        for number, (name, row) in enumerate(rows.items()):
            y = top + ROW * (number + 0.5)
            style.label(axes, left - 0.1, y, style.shorten(name, 44), ha="right")
            for index, column in enumerate(columns):
                x, text = left + width * (index + 0.5), str(row[column])
                colour = MEANINGS.get(text.split(" ")[0], style.MESSAGE)
                fill = style.tint(colour, 0.3)
                style.box(axes, x, y, width - 0.06, ROW - 0.06, colour, linewidth=0, facecolor=fill)
                style.label(axes, x, y, text)
        lines = []
        for name, row in rows.items():
            filled = [
                f"{column.splitlines()[0]}={cell}" for column, cell in row.items() if cell != ""
            ]
            lines.append(f"{name}: {', '.join(filled) or 'nowhere'}")
        return style.render(axes, "\n".join(lines))


def delivery_matrix(
    sent: Sequence[str], received: Mapping[str, Sequence[str]], corner: str = "routing key"
) -> Picture:
    """How many copies of each message sent (a row) each queue (a column) received."""

    def copies(count: int) -> str:
        return {0: "", 1: "1 copy"}.get(count, f"{count} copies")

    def text(body: str | bytes) -> str:
        return body.decode(errors="backslashreplace") if isinstance(body, bytes) else body

    got = {queue: Counter(map(text, bodies)) for queue, bodies in received.items()}
    rows = {
        message or '""': {queue: copies(got[queue][message]) for queue in got}
        for message in map(text, sent)
    }
    return matrix(rows, corner)
