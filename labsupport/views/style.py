"""One look for every picture. The colours are Okabe and Ito's, safe for colour-blind readers."""

import contextlib
import io
import logging
import struct
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labsupport.errors import LabError
from labsupport.interrupts import uninterrupted

MESSAGE = "#0072B2"  # A message on its way, or Ready in a queue.
SAFE = "#009E73"  # Confirmed, acked, processed.
PENDING = "#E69F00"  # Unacked, waiting, to be tried again.
FAULT = "#D55E00"  # Lost, refused, killed.
DEAD_LETTER = "#CC79A7"
SECONDARY = "#56B4E9"
INK = "#222222"
MUTED = "#6B6B6B"
RULE = "#D5D5D5"
# For series that have no meaning of their own.
SERIES = (MESSAGE, SECONDARY, INK, MUTED)

DPI = 192
SETTINGS: Any = {
    "font.size": 9.5,
    "text.color": INK,
    "text.parse_math": False,  # A $ in a queue's name is a dollar sign.
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.axisbelow": True,
    "grid.color": "#EBEBEB",
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
}


@dataclass(frozen=True)
class Picture:
    """A PNG, and the same facts as text. nbval compares the text, and screen readers read it."""

    png: bytes
    text: str

    def save(self, path: str | Path) -> None:
        Path(path).write_bytes(self.png)

    def __repr__(self) -> str:
        return self.text

    @property
    def width(self) -> int:
        """On the screen: half of the PNG's own, so that it stays sharp."""
        return int(struct.unpack_from(">L", self.png, 16)[0]) // 2

    def _repr_png_(self) -> tuple[bytes, dict[str, Any]]:
        return self.png, {"width": self.width, "alt": self.text}


@contextlib.contextmanager
def canvas(width: float, height: float, *, bare: bool = False) -> Iterator[Any]:
    """Axes in the lab's style, sized in inches. Bare axes count in inches from the top left."""
    # On a new machine matplotlib announces its font cache, which is no concern of a lesson.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    # Drawing imports much on the way, and half an import stays broken until the kernel restarts.
    with uninterrupted(), _our_style(), warnings.catch_warnings():
        from matplotlib.figure import Figure

        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(width, height), dpi=DPI)
        axes = figure.add_axes((0, 0, 1, 1))
        if bare:
            axes.set(xlim=(0, width), ylim=(height, 0))
            axes.set_axis_off()
        yield axes


def _our_style() -> Any:
    from matplotlib import style

    return style.context(["default", SETTINGS])


def render(axes: Any, text: str) -> Picture:
    """Call inside `canvas`. The background is white, so a picture also reads in a dark theme."""
    png = io.BytesIO()
    # Bare axes were laid out by hand, and finding the tight box would draw everything twice.
    box = "tight" if axes.axison else None
    axes.figure.savefig(png, format="png", bbox_inches=box, pad_inches=0.15, facecolor="white")
    return Picture(png.getvalue(), text)


def tint(colour: str, strength: float = 0.14) -> tuple[float, ...]:
    return tuple(1 - strength * (1 - channel / 255) for channel in bytes.fromhex(colour[1:]))


def box(
    axes: Any, x: float, y: float, width: float, height: float, colour: str, **style: Any
) -> None:
    """A rounded box around a centre, on bare axes."""
    from matplotlib.patches import FancyBboxPatch

    corner = (x - width / 2, y - height / 2)
    shape = f"round,pad=0,rounding_size={style.pop('rounding', 0.05)}"
    look = {"facecolor": tint(colour), "edgecolor": colour, "linewidth": 1.3, **style}
    axes.add_artist(FancyBboxPatch(corner, width, height, boxstyle=shape, **look))


def arrow(
    axes: Any, start: Sequence[float], end: Sequence[float], colour: str, **style: Any
) -> None:
    from matplotlib.patches import FancyArrowPatch

    look = {"arrowstyle": "-|>", "mutation_scale": 10, "shrinkA": 0, "shrinkB": 0, **style}
    ends: Any = (start, end)
    axes.add_artist(FancyArrowPatch(*ends, color=colour, linewidth=1.2, **look))


def label(axes: Any, x: float, y: float, text: str, **style: Any) -> None:
    axes.text(x, y, text, **{"ha": "center", "va": "center", **style})


def text_width(text: str) -> float:
    """Roughly, in inches, at the usual size."""
    return 0.082 * max(map(len, text.split("\n")))


def shorten(text: object, length: int = 32) -> str:
    text = "".join(char if char.isprintable() else " " for char in str(text))
    return text if len(text) <= length else f"{text[: length - 1]}…"


def require_size(count: int, limit: int, things: str, way_out: str) -> None:
    if count > limit:
        raise LabError(f"{count:,} {things} are too many to draw: the limit is {limit}. {way_out}")
    if not count:
        raise LabError(f"There are no {things} to draw. Run the experiment first.")
