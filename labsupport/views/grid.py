"""Tables drawn as grids: which message reached which queue, and what survived what."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from labsupport.views import style
from labsupport.views.style import Picture

MAX_ROWS, MAX_COLUMNS = 40, 12
ROW, GAP = 0.36, 0.14
MEANINGS = {"": style.RULE, "kept": style.SAFE, "lost": style.FAULT, "charged": style.FAULT}


def matrix(rows: Mapping[str, Mapping[str, object]], corner: str = "") -> Picture:
    """`rows[row][column]` is a cell, whose first word may set its colour: see MEANINGS."""
    style.require_size(len(rows), MAX_ROWS, "rows", "Draw a part of them.")
    columns = list(next(iter(rows.values())))
    style.require_size(len(columns), MAX_COLUMNS, "columns", "Draw a part of them.")
    names = style.fit(rows, 2.4, lines=2)
    corner = style.wrap(corner, 2.4)
    left = max(map(style.text_width, [corner, *names.values()])) + style.PAD + 0.1
    room = style.WIDTH - left - style.PAD
    widest = max(room / len(columns) - GAP, 1)
    headings = style.fit(columns, widest, 2 + max(map(style.lines, columns)), weight="bold")
    cells = style.fit((str(row[each]) for row in rows.values() for each in columns), widest, 2)
    width = max(
        min(0.8, room / len(columns)),
        *(style.text_width(text, weight="bold") + GAP for text in headings.values()),
        *(style.text_width(text) + GAP for text in cells.values()),
    )
    # Columns that have no room go on in another block, underneath.
    blocks = math.ceil(len(columns) / int(room / width + 1e-6))
    across = math.ceil(len(columns) / blocks)
    top = 0.22 + style.LINE * max(map(style.lines, [corner, *headings.values()]))
    height = ROW + 0.08 * (max(map(style.lines, [*names.values(), *cells.values()])) - 1)
    block = top + height * len(rows)
    with style.canvas(left + width * across + style.PAD, block * blocks + 0.1, bare=True) as axes:
        for index, column in enumerate(columns):
            x, y = left + width * (index % across + 0.5), top + block * (index // across)
            is_first = index % across == 0
            if is_first:
                style.label(
                    axes, left - 0.1, y - 0.05, corner, ha="right", va="bottom", color=style.MUTED
                )
            style.label(axes, x, y - 0.05, headings[column], va="bottom", weight="bold")
            for number, (name, row) in enumerate(rows.items()):
                middle, text = y + height * (number + 0.5), str(row[column])
                if is_first:
                    style.label(axes, left - 0.1, middle, names[name], ha="right")
                colour = MEANINGS.get(text.split(" ")[0], style.MESSAGE)
                look = {"linewidth": 0, "facecolor": style.tint(colour, 0.3)}
                style.box(axes, x, middle, width - 0.06, height - 0.06, colour, **look)
                style.label(axes, x, middle, cells[text])
        return style.render(axes, _text(rows))


def _text(rows: Mapping[str, Mapping[str, object]]) -> str:
    lines = []
    for name, row in rows.items():
        filled = [f"{column.splitlines()[0]}={cell}" for column, cell in row.items() if cell != ""]
        lines.append(f"{name}: {', '.join(filled) or 'nowhere'}")
    return "\n".join(lines)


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
