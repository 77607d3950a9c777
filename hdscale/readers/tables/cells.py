"""What a cell of a table can be, and what the first cells of a column suggest about the whole of it.

A *value* is a cell that could stand in a numeric table: a number, a word for yes, no or missing, or a word that the
user has recoded. These functions look at a few cells in Python. `tables.values` converts the body.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby

import numpy as np
import pyarrow as pa

from hdscale.errors import InputError
from hdscale.readers.options import ReadOptions

# The cells of one column in a table's head. A DataFrame's may be of any type.
type Cells = Sequence[object]
# The number that the user gives to a cell, or NaN for missing, by the cell's text in lower case.
type Recoding = Mapping[str, float]
# Turns a position in a part into words for a message, such as "ratings.csv, line 12".
type Where = Callable[[int], str]

MISSING_WORDS = ("", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", ".", "?", "missing")
YES_OR_NO = {"yes": 1, "y": 1, "true": 1, "t": 1, "yea": 1, "no": 0, "n": 0, "false": 0, "f": 0, "nay": 0}
NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.ASCII)
_NUMBER_WITH_THOUSANDS = re.compile(r"[-+\u2212]?\d{1,3}([,.'\s]\d{3})*([.,]\d+)?")
# The most answers that a closed question is taken to have.
MAX_CATEGORIES = 12


def parse_recoding(options: ReadOptions) -> dict[str, float]:
    """Merge the options `recode` and `missing` into one `Recoding`."""
    try:
        pairs = [*(options.recode or {}).items(), *((code, "missing") for code in options.missing)]
        texts = [(str(cell).strip().lower(), str(meaning).strip().lower()) for cell, meaning in pairs]
        return {
            cell: np.nan if meaning in MISSING_WORDS else float(YES_OR_NO.get(meaning, meaning))
            for cell, meaning in texts
        }
    except ValueError, AttributeError:
        raise InputError(f"recode must map each value to a number or to 'missing', not {options.recode!r}") from None


def is_value(cell: object, recoding: Recoding) -> bool:
    """Whether a cell could stand in the body of a numeric table."""
    text = str(cell).strip().lower()
    if text in MISSING_WORDS or text in YES_OR_NO or text in recoding:
        return True
    return bool(NUMBER.fullmatch(text) or _NUMBER_WITH_THOUSANDS.fullmatch(text))


def are_values(cells: Iterable[object], recoding: Recoding) -> bool:
    """Whether every cell is a value."""
    return all(is_value(cell, recoding) for cell in cells)


def has_value(cells: Iterable[object], recoding: Recoding) -> bool:
    """Whether any cell is a value."""
    return any(is_value(cell, recoding) for cell in cells)


def is_fraction(cell: str) -> bool:
    """Whether a cell is a number that is not whole, which an id seldom is."""
    return bool(re.fullmatch(r"[-+]?\d*[.,]0*[1-9]\d*(e[-+]?\d+)?", cell))


def drop_missing(column: Cells) -> list[str]:
    """The text of the cells that are not missing, without padding."""
    texts = (str(cell).strip() for cell in column)
    return [text for text in texts if text.lower() not in MISSING_WORDS]


def are_distinct(cells: Cells) -> bool:
    """Whether no two cells are equal, missing ones included."""
    return len(set(cells)) == len(cells)


def has_repeats(column: Cells) -> bool:
    """Whether a cell that is not missing occurs twice."""
    return not are_distinct(drop_missing(column))


def is_numeric(column: Cells) -> bool:
    """Whether some cells are not missing, and all of those are values."""
    cells = drop_missing(column)
    return bool(cells) and are_values(cells, {})


def is_continuous(column: Cells) -> bool:
    """Whether a column is numeric and has fractions, so that it holds measurements and not ids."""
    cells = drop_missing(column)
    return any(map(is_fraction, cells)) and is_numeric(cells)


def is_yes_or_no(column: Cells) -> bool:
    """Whether some cells are not missing, and all of those are words for yes or no."""
    cells = drop_missing(column)
    return bool(cells) and all(cell.lower() in YES_OR_NO for cell in cells)


def has_mostly_words(column: Cells, recoding: Recoding) -> bool:
    """Whether most of the cells that are not missing are not values."""
    cells = drop_missing(column)
    return 2 * sum(is_value(cell, recoding) for cell in cells) < len(cells)


def has_few_levels(cells: Sequence[str]) -> bool:
    """Whether the cells take a few distinct texts, each at least twice on average."""
    return 0 < len(set(cells)) <= min(MAX_CATEGORIES, len(cells) // 2)


def is_categorical(cells: Sequence[str]) -> bool:
    """Whether a few texts repeat in no order, as answers do. The ids of repeated measures come in runs instead."""
    return has_few_levels(cells) and len(list(groupby(cells))) > len(set(cells))


def is_total_label(label: object) -> bool:
    """Whether a row's label is one that a spreadsheet gives to the sum of the other rows."""
    return re.sub(r"[\W_]+", "", str(label).lower()) in ("total", "totals", "sum", "grandtotal")


def is_text(cells: pa.Array | pa.ChunkedArray) -> bool:
    """Whether an Arrow array holds strings."""
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def describe_cell(where: Where, column_name: str, row: int) -> str:
    """Name a cell's row and column for a message."""
    return f"{where(row)}, column {column_name!r}"
