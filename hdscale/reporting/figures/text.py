"""Users' labels and numbers as text that is safe to show, and the fonts that draw it."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_MAIN_FONT = "DejaVu Sans"
# These are not printable, but Persian, Indic scripts and emoji are spelled with them.
_JOINERS = "\u200c\u200d"
# The width in ems that is assumed for a character that the main font lacks.
_UNKNOWN_WIDTH = 1.15


def format_label(value: object, max_length: int = 120) -> str:
    """One line of text, cut to length, with control characters spelled out, as in `\\x1b`."""
    if isinstance(value, np.datetime64 | pd.Timestamp):
        value = str(pd.Timestamp(value).floor("s")).removesuffix(" 00:00:00")
    text = re.sub(r"[ \t\r\n\xa0\u3000]+", " ", str(value)[: 4 * max_length]).strip(" ")
    if not text.isprintable():
        text = "".join(char if char.isprintable() or char in _JOINERS else ascii(char)[1:-1] for char in text)
    return text if len(text) <= max_length else text[: max_length - 1] + "\u2026"


def format_number(value: object) -> str:
    """A number to three significant figures, or in full if it is whole or large. Anything else is a label."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if not isinstance(value, Real):
        return format_label(value)
    number = float(value)
    return f"{number:,.0f}" if isinstance(value, Integral) or 1000 <= abs(number) < 1e9 else f"{number:.3g}"


def format_column(values: np.ndarray | Sequence[object]) -> list[str]:
    """A column of a table. Its numbers all have the decimals that give the largest three significant figures."""
    column = np.asarray(values)
    largest = np.abs(column).max(initial=0) if column.dtype.kind == "f" else np.inf
    if not 1e-3 <= largest < 1e9:
        return list(map(format_number, values))
    decimals = max(0, 2 - int(np.floor(np.log10(largest))))
    return [f"{value:,.{decimals}f}" for value in column]


def format_count(count: int | np.integer, noun: str) -> str:
    """A count with its noun, as in "1 edge" or "1,200 edges"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def measure_width(text: str) -> float:
    """The width in ems. The main font is wider than browsers' usual ones, so what fits here fits on the page."""
    return sum(map(_character_width, text))


def literal_style(texts: Iterable[str]) -> dict[str, Any]:
    """Properties that make matplotlib draw these texts as they are, with an installed font for each script."""
    fallbacks = {_find_font_with(char) for char in _missing_from_main_font(texts)}
    families = [_MAIN_FONT, *sorted(filter(None, fallbacks)), "sans-serif"]
    return {"parse_math": False, "usetex": False, "family": families}


def has_fonts_for(texts: Iterable[str]) -> bool:
    """Whether each character of these texts is in some installed font."""
    return all(map(_find_font_with, _missing_from_main_font(texts)))


def _missing_from_main_font(texts: Iterable[str]) -> list[str]:
    font = _load_main_font()
    return [char for char in set("".join(texts)) if not font.get_char_index(ord(char))]


def _load_main_font() -> FT2Font:
    return font_manager.get_font(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))


@cache
def _character_width(char: str) -> float:
    font = _load_main_font()
    if not font.get_char_index(ord(char)):
        return _UNKNOWN_WIDTH
    # At this size an em is 100 pixels, and FreeType counts in 65,536ths of a pixel.
    font.set_size(100, 72)
    return float(font.load_char(ord(char)).linearHoriAdvance) / 65536 / 100


@cache
def _list_font_characters() -> dict[str, np.ndarray]:
    """The code points of each installed upright font, the font with the most first."""
    code_points = {}
    for entry in font_manager.fontManager.ttflist:
        if entry.style == "normal" and entry.weight == 400 and "mpl-data" not in entry.fname:
            try:
                code_points[entry.name] = np.fromiter(font_manager.get_font(entry.fname).get_charmap(), np.int32)
            except OSError, RuntimeError:
                continue
    return dict(sorted(code_points.items(), key=lambda item: (-len(item[1]), item[0])))


@cache
def _find_font_with(char: str) -> str | None:
    for name, code_points in _list_font_characters().items():
        # The Last Resort font claims every character, and draws a placeholder for each.
        if ord(char) in code_points and "Last" not in name:
            return name
    return None
