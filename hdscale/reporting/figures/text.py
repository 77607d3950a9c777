"""Users' text made fit to show: never markup, never mathtext, and measured in the font that draws it."""

import re
from collections.abc import Iterable
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import font_manager

_FONT = "DejaVu Sans"
# Persian, Indic scripts and emoji are spelled with these.
_JOINERS = "\u200c\u200d"


def readable(value: object, most: int = 120) -> str:
    """One line of at most `most` characters, with control characters spelled out, as in `\\x1b`."""
    if isinstance(value, np.datetime64 | pd.Timestamp):
        value = str(pd.Timestamp(value).floor("s")).removesuffix(" 00:00:00")
    text = re.sub(r"[ \t\r\n\xa0\u3000]+", " ", str(value)[: 4 * most]).strip(" ")
    if not text.isprintable():
        text = "".join(char if char.isprintable() or char in _JOINERS else ascii(char)[1:-1] for char in text)
    return text if len(text) <= most else text[: most - 1] + "\u2026"


def number(value: object) -> str:
    """A number to three figures, or in full if it is whole or large; anything else as text."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return readable(value)
    size = float(value)
    return f"{size:,.0f}" if isinstance(value, Integral) or 1000 <= abs(size) < 1e9 else f"{size:.3g}"


def aligned(values: Any) -> list[str]:
    """A column of a table, with as many decimals for each number as give the largest three figures."""
    column = np.asarray(values)
    largest = np.abs(column).max(initial=0) if column.dtype.kind == "f" else np.inf
    if not 1e-3 <= largest < 1e9:
        return list(map(number, values))
    return [f"{value:,.{max(0, 2 - int(np.floor(np.log10(largest))))}f}" for value in column]


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def width(text: str) -> float:
    """In ems. The figures' font is wider than browsers' usual ones, so what fits here fits on the page."""
    return sum(map(_advance, text))


def plain(texts: Iterable[str]) -> dict[str, Any]:
    """Properties for matplotlib to draw these texts as they are, with an installed font for each script."""
    font = _font()
    families = {_family(char) for char in set("".join(texts)) if not font.get_char_index(ord(char))}
    return {"parse_math": False, "usetex": False, "family": [_FONT, *sorted(filter(None, families)), "sans-serif"]}


def _font() -> Any:
    return font_manager.get_font(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))


@cache
def _advance(char: str) -> float:
    font = _font()
    if not font.get_char_index(ord(char)):
        return 1.15
    font.set_size(100, 72)
    return float(font.load_char(ord(char)).linearHoriAdvance) / 65536 / 100


@cache
def _coverage() -> dict[str, np.ndarray]:
    """The characters of each upright font on this machine, the richest font first."""
    found = {}
    for entry in font_manager.fontManager.ttflist:
        if entry.style == "normal" and entry.weight == 400 and "mpl-data" not in entry.fname:
            try:
                found[entry.name] = np.fromiter(font_manager.get_font(entry.fname).get_charmap(), np.int32)
            except (OSError, RuntimeError):
                continue
    return dict(sorted(found.items(), key=lambda item: (-len(item[1]), item[0])))


@cache
def _family(char: str) -> str | None:
    return next((name for name, codes in _coverage().items() if ord(char) in codes and "Last" not in name), None)
