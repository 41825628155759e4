"""One look for every picture. The colours are Okabe and Ito's, safe for colour-blind readers."""

import contextlib
import io
import struct
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from labsupport.errors import LabError
from labsupport.interrupts import uninterrupted
from labsupport.views import fonts
from labsupport.views.fonts import text_width as text_width
from labsupport.views.names import fit as fit
from labsupport.views.names import shorten as shorten
from labsupport.views.names import wrap as wrap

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
WIDTH = 6.25  # In inches. On the screen that is 600 pixels, which half a laptop's screen leaves.
PAD = 0.12
LINE = 0.17  # The height of a line of text.
TITLE: Any = {"size": 10.5, "weight": "bold"}
SETTINGS: Any = {
    "font.family": fonts.FAMILY,
    "font.size": fonts.SIZE,
    "text.hinting": "no_hinting",  # Letters then have the widths that `text_width` gives.
    "text.color": INK,
    "text.parse_math": False,  # A $ in a queue's name is a dollar sign.
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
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
    """Axes in the lab's style, sized in inches. Bare axes count in inches from the top left.

    Other axes get their labels around them, and give up width to keep the whole within WIDTH.
    """
    # Drawing imports much on the way, and half an import stays broken until the kernel restarts.
    with uninterrupted():
        fonts.font_manager()
        import matplotlib
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from matplotlib.figure import Figure

        # The defaults, so that the learner's own settings for matplotlib change nothing here.
        settings: Any = {**matplotlib.rcParamsDefault, **SETTINGS}
        del settings["backend"]
        with matplotlib.rc_context(settings):
            figure = Figure(figsize=(width, height), dpi=DPI)
            FigureCanvasAgg(figure)
            axes = figure.add_axes((0, 0, 1, 1))
            if bare:
                axes.set(xlim=(0, width), ylim=(height, 0))
                axes.set_axis_off()
            yield axes


def render(axes: Any, text: str) -> Picture:
    """Call inside `canvas`. The background is white, so a picture also reads in a dark theme."""
    from PIL import Image

    for each in axes.texts:
        _set_fonts(each)
    if axes.axison:
        _frame(axes)
    axes.figure.canvas.draw()
    pixels = axes.figure.canvas.buffer_rgba()
    image = Image.frombuffer("RGBA", pixels.shape[1::-1], pixels).convert("RGB")
    png = io.BytesIO()
    # A palette more than halves the file. The quicker octree would take light grey for white.
    image.quantize(256, Image.Quantize.MAXCOVERAGE).save(png, "png")
    return Picture(png.getvalue(), text)


def as_svg(axes: Any) -> str:
    """What bare axes hold so far. Call inside `canvas`."""
    for each in axes.texts:
        _set_fonts(each)
    svg = io.StringIO()
    axes.figure.savefig(svg, format="svg", facecolor="white")
    return svg.getvalue()


def warm_up() -> None:
    """Load all that a first picture needs."""
    with canvas(0.1, 0.1, bare=True) as axes:
        label(axes, 0, 0, "a")
        render(axes, as_svg(axes))


def _set_fonts(text: Any) -> None:
    text.set(text=fonts.spelled(text.get_text()), family=fonts.families(text.get_text()))


def _frame(axes: Any) -> None:
    """Grow the figure around the axes and their labels, with the title at its top left."""
    figure, room = axes.figure, WIDTH - 2 * PAD
    heading = wrap(axes.get_title("left"), room, **TITLE)
    axes.set_title("")
    for each in (axes.xaxis.label, axes.yaxis.label, *axes.get_yticklabels()):
        _set_fonts(each)
    width, height = figure.get_size_inches()
    while True:
        whole = axes.get_tightbbox().transformed(figure.dpi_scale_trans.inverted())
        if whole.width <= room or width < 1:
            break
        width -= whole.width - room + 0.03
        figure.set_figwidth(max(width, 0.5))
    above = title_height(heading)
    size = (max(whole.width, text_width(heading, **TITLE)) + 2 * PAD, whole.height + above + PAD)
    place = (PAD - whole.x0, PAD - whole.y0, figure.get_figwidth(), height)
    figure.set_size_inches(size)
    axes.set_position([inches / size[index % 2] for index, inches in enumerate(place)])
    _set_fonts(figure.text(PAD / size[0], 1 - PAD / size[1], heading, va="top", **TITLE))


def title_height(heading: str) -> float:
    """From the top of the picture to what is under its title, if it has one."""
    return PAD + (0.1 + 0.19 * lines(heading) if heading else 0)


def lines(text: str) -> int:
    return text.count("\n") + 1


def name_rows(axes: Any, names: Iterable[Hashable], inches: float = 2.1) -> float:
    """Label a chart's rows, from the top down. Returns the width that this leaves the chart."""
    labels = list(fit(names, inches, lines=2).values())
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.42, -0.58)
    left = WIDTH - 2 * PAD - 0.15 - max(map(text_width, labels))
    axes.figure.set_figwidth(left)
    return left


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


def require_size(count: int, limit: int, things: str, way_out: str) -> None:
    if count > limit:
        raise LabError(f"{count:,} {things} are too many to draw: the limit is {limit}. {way_out}")
    if not count:
        raise LabError(f"There are no {things} to draw. Run the experiment first.")
