"""What a cell can be: a number, or a word for yes, no or missing."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from hdscale.errors import InputError
from hdscale.readers.options import ReadOptions

MISSING = ("", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", ".", "?", "missing")
WORDS = {"yes": 1, "y": 1, "true": 1, "t": 1, "yea": 1, "no": 0, "n": 0, "false": 0, "f": 0, "nay": 0}
NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.ASCII)
_GROUPED = re.compile(r"[-+\u2212]?\d{1,3}([,.'\s]\d{3})*([.,]\d+)?")
# The most answers that a closed question is taken to have.
FEW = 12
Where = Callable[[int], str]


def recoding(options: ReadOptions) -> dict[str, float]:
    """The meanings that `recode` and `missing` give to cells, by their text in lower case."""
    try:
        given = [*(options.recode or {}).items(), *((code, "missing") for code in options.missing)]
        pairs = [(str(key).strip().lower(), str(value).strip().lower()) for key, value in given]
        return {key: np.nan if value in MISSING else float(WORDS.get(value, value)) for key, value in pairs}
    except (ValueError, AttributeError):
        raise InputError(f"recode must map each value to a number or to 'missing', not {options.recode!r}") from None


def is_value(cell: Any, recode: Mapping[str, float]) -> bool:
    """Whether a cell could stand in the body of a numeric table."""
    text = str(cell).strip().lower()
    return (
        text in MISSING or text in WORDS or text in recode or bool(NUMBER.fullmatch(text) or _GROUPED.fullmatch(text))
    )


def is_fraction(cell: str) -> bool:
    """Whether a cell is a number that is not whole, which an id seldom is."""
    return bool(re.fullmatch(r"[-+]?\d*[.,]0*[1-9]\d*(e[-+]?\d+)?", cell))


def filled(column: Iterable[Any], distinct: bool = False) -> list[str]:
    """The text of the cells that are not missing."""
    cells = [text for cell in column if (text := str(cell).strip()).lower() not in MISSING]
    return list(dict.fromkeys(cells)) if distinct else cells


def repeats(column: Iterable[Any]) -> bool:
    cells = filled(column)
    return len(set(cells)) < len(cells)


def is_numeric(column: Iterable[Any]) -> bool:
    """Whether some cells are not missing, and all of those are values."""
    cells = filled(column)
    return bool(cells) and all(is_value(cell, {}) for cell in cells)


def is_measured(column: Iterable[Any]) -> bool:
    """Whether a column holds only numbers, some of them with fractions."""
    cells = filled(column)
    return any(map(is_fraction, cells)) and is_numeric(cells)


def is_yes_or_no(column: Iterable[Any]) -> bool:
    cells = filled(column)
    return bool(cells) and all(cell.lower() in WORDS for cell in cells)


def has_mostly_words(column: Iterable[Any], recode: Mapping[str, float]) -> bool:
    """Whether most of the cells that are not missing are no values."""
    cells = filled(column)
    return 2 * sum(is_value(cell, recode) for cell in cells) < len(cells)


def has_few_values(cells: Sequence[str]) -> bool:
    return 0 < len(set(cells)) <= min(FEW, len(cells) // 2)


def is_category(cells: Sequence[str]) -> bool:
    """Whether a few values repeat in no order, as answers do. The ids of repeated measures come in runs."""
    return has_few_values(cells) and len(list(groupby(cells))) > len(set(cells))


def is_text(cells: pa.Array | pa.ChunkedArray) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
