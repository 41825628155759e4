"""Which font draws a character, and how wide it is there."""

import contextlib
import logging
from functools import cache
from pathlib import Path
from typing import Any

from labsupport.interrupts import uninterrupted

SIZE = 9.5
FAMILY = "DejaVu Sans"  # It comes with matplotlib, and has no Chinese, Japanese or Korean.
FALLBACKS = (
    # Linux
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Noto Sans SC",
    "Source Han Sans SC",
    "Source Han Sans CN",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
    # macOS
    "Hiragino Sans GB",
    "Heiti TC",
    "Apple SD Gothic Neo",
    "Arial Unicode MS",
    # Windows
    "Microsoft YaHei",
    "Malgun Gothic",
)


def text_width(text: str, size: float = SIZE, weight: str = "normal") -> float:
    """Of its longest line as it will be drawn, in inches."""
    lines = spelled(text).split("\n")
    return max(sum(_ems(char, weight) for char in line) for line in lines) * size / 72


def spelled(text: str) -> str:
    """With Python's escape for each character that no font has, since boxes all look alike."""
    return "".join(
        char if char == "\n" or _family_of(char) else char.encode("unicode_escape").decode()
        for char in text
    )


def families(text: str) -> list[str]:
    """The fonts that it takes to draw this."""
    return list(dict.fromkeys([FAMILY, *filter(None, map(_family_of, text))]))


@cache
def _family_of(char: str) -> str | None:
    def has_it(family: str) -> bool:
        return all(_font(family, weight).get_char_index(ord(char)) for weight in ("normal", "bold"))

    if not char.isprintable():
        return None
    return FAMILY if char.isascii() or has_it(FAMILY) else next(filter(has_it, _installed()), None)


@cache
def _ems(char: str, weight: str) -> float:
    font = _font(_family_of(char), weight)
    font.set_size(100, 72)
    return float(font.load_char(ord(char)).linearHoriAdvance / 65536 / 100)


@cache
def _font(family: str, weight: str) -> Any:
    fonts = font_manager()
    wanted = fonts.FontProperties(family=[family], weight=weight)
    return fonts.get_font(fonts.findfont(wanted))


@cache
def _installed() -> list[str]:
    fonts = font_manager()

    def listed() -> list[str]:
        names = {font.name for font in fonts.fontManager.ttflist if Path(font.fname).exists()}
        return [family for family in FALLBACKS if family in names]

    if not listed():  # matplotlib lists the fonts once, and misses any that are installed later.
        for path in {*fonts.findSystemFonts()} - {font.fname for font in fonts.fontManager.ttflist}:
            with contextlib.suppress(OSError, RuntimeError, ValueError):
                fonts.fontManager.addfont(path)
    return listed()


def font_manager() -> Any:
    # It would announce its font cache and each missing weight, which are no concern of a lesson.
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    with uninterrupted():
        from matplotlib import font_manager

    return font_manager
