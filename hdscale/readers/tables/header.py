"""Finds the header in the first rows of a text file or a sheet.

From the top, such a file may have titles, a line of column names, and lines that describe the columns, and then has the
data. Any of the first three may be absent. Where a line could as well be names as data, the user is asked.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hdscale.errors import InputError
from hdscale.readers.options import ReadOptions
from hdscale.readers.tables.cells import (
    MISSING_WORDS,
    NUMBER,
    Recoding,
    are_distinct,
    are_values,
    drop_missing,
    has_value,
    is_value,
    parse_recoding,
)
from hdscale.readers.tables.column_names import is_label_name
from hdscale.readers.tables.table import PartLoader, Table, normalize_name

_YEARS = range(1800, 2200)
# The first cells of the two header rows in Qualtrics's legacy export.
_QUALTRICS_LEGACY_START = ("V1", "ResponseID")

type Row = list[str]
# A row with its line number, counted from 1.
type NumberedRow = tuple[int, Row]


class Header(NamedTuple):
    """What stands above a table's data."""

    # None if there is no line of names.
    names: list[str] | None
    # The first rows of the data.
    first_rows: list[Row]
    # All the lines before the data, empty ones included.
    skipped_lines: int
    title_lines: int
    description_lines: int = 0


def find_header(
    rows: list[NumberedRow], width: int, place: str, options: ReadOptions, quoted_lines: Collection[int] = ()
) -> Header:
    """Divide the first rows that are not empty into titles, names, descriptions and data.

    `width` is the number of fields in a row of data. In a message, a line's number follows `place`. `quoted_lines` has
    the numbers of the lines whose fields are all in quotes that they do not need.
    """
    recoding = parse_recoding(options)
    titles = 0
    while titles < len(rows) - 1 and _is_title([row for _, row in rows[titles : titles + 12]], width, recoding):
        titles += 1
    (line, first), *following = rows[titles:]
    full_rows = [(number, row) for number, row in following if len(row) == width]
    body = [row for _, row in full_rows]

    # R quotes names and not numbers, so quotes show a header even where the names are numbers.
    has_quoted_names = (
        line in quoted_lines and are_distinct(first) and any(number not in quoted_lines for number, _ in full_rows)
    )
    if len(first) == width - 1 and (has_quoted_names or not has_value(first, recoding)):
        # R's write.table leaves the row names' column out of the header.
        first = ["", *first]
    if options.header and len(first) != width:
        raise InputError(f"{place} {line} has {len(first)} names where the table has {width} columns")

    last_title_line = rows[titles - 1][0] if titles else 0
    if len(first) != width:
        return Header(None, body, last_title_line, titles)
    without_names = Header(None, [first, *body], last_title_line, titles)
    if options.header is False:
        return without_names

    descriptions = _count_descriptions(first, body, recoding)
    if following[:descriptions] != full_rows[:descriptions]:
        # A ragged line stands among them, and must be reported instead of being skipped.
        descriptions = 0
    is_header = options.header or has_quoted_names or descriptions > 0 or _is_header(first, body, recoding)
    if is_header is None:
        raise InputError(f"{place} {line} could be column names or data; say which with --header or --no-header")
    if not is_header:
        return without_names
    if descriptions and (first[0], body[0][0]) == _QUALTRICS_LEGACY_START:
        # That export calls its own fields V1 to V10, and names them in the second row.
        first = [text if re.fullmatch(r"V\d+", name) else name for name, text in zip(first, body[0], strict=True)]
    return Header(
        names=[name.strip() for name in first],
        first_rows=body[descriptions:],
        skipped_lines=rows[titles + descriptions][0],
        title_lines=titles,
        description_lines=descriptions,
    )


def build_table(
    header: Header,
    width: int,
    loaders: Callable[[list[int]], Iterable[PartLoader]],
    *,
    source: str,
    short_name: str,
    is_part_of_file: bool,
) -> Table:
    """Make the table that lies under a header, with notes on the lines that were skipped.

    The notes call it `short_name`. If it `is_part_of_file`, as a sheet or a zip's member is, they say so.
    """
    notes = []
    if is_part_of_file:
        notes.append(f"read {short_name}")
    if header.title_lines:
        notes.append(f"{header.title_lines} line(s) above the table in {short_name} were skipped")
    if header.description_lines:
        notes.append(
            f"{header.description_lines} line(s) of descriptions under the header in {short_name} were skipped"
        )
    return Table(
        source=source,
        names=header.names or list(map(str, range(width))),
        has_header=bool(header.names),
        head=np.array(header.first_rows, np.dtypes.StringDType()).reshape(-1, width).T,
        loaders=loaders,
        notes=tuple(notes),
        is_text_or_sheet=True,
    )


def _is_title(rows: list[Row], width: int, recoding: Recoding) -> bool:
    """Whether the first of some rows is a title or a comment above the table."""
    row, following = rows[:2]
    cells = [cell for cell in row if cell.strip()]
    if cells[0].startswith("#") and len(row) != width:
        return True
    if are_values(cells, recoding):
        return False
    names_may_follow = not is_value(following[-1], recoding)
    if len(row) != width:
        return len(cells) == 1 or names_may_follow or len(following) != width
    if len(cells) == 1 and row[0].strip() and names_may_follow:
        return True
    return _leads_to_fuller_names(rows, recoding)


def _leads_to_fuller_names(rows: list[Row], recoding: Recoding) -> bool:
    """Whether sparse rows, such as padded titles or names of groups of columns, stand above a fuller row of names."""
    most_texts = 0
    for index, (row, below) in enumerate(pairwise(rows)):
        texts = {cell for cell in row if cell.strip()}
        if index and len(texts) > most_texts:
            has_word_over_value = any(
                not is_value(upper, recoding) and is_value(lower, recoding)
                for upper, lower in zip(row, below, strict=False)
            )
            return has_word_over_value and (most_texts == 1 or not has_value(texts, recoding))
        # A header that lacks only its first cell counts as full, since that corner is often left empty.
        lacks_only_corner = len(texts) > 1 and not row[0].strip() and len(texts) == len(row) - 1
        most_texts = max(most_texts, len(row) if lacks_only_corner else len(texts))
    return False


def _count_descriptions(names: Row, body: list[Row], recoding: Recoding) -> int:
    """How many rows under the names describe the columns. Qualtrics writes the questions there, and then its ids."""
    for count, row in enumerate(body[:2], 1):
        if row[0].startswith('{"ImportId"'):
            return count
    if body and (names[0], body[0][0]) == _QUALTRICS_LEGACY_START:
        return 1
    return 1 if len(body) > 1 and _is_description(body[0], names, body[1:50], recoding) else 0


def _is_description(row: Row, names: Row, data: list[Row], recoding: Recoding) -> bool:
    if has_value((cell for cell in row if cell.strip()), recoding) or are_values(names, recoding):
        return False
    columns = list(zip(*data, strict=True))
    if any(text in column for text, column in zip(row, columns, strict=True) if text):
        return False
    # A respondent may answer in words too. Only descriptions repeat the names above them, or ask questions.
    repeated_names = sum(
        normalize_name(text) == normalize_name(name) for name, text in zip(names, row, strict=True) if name
    )
    over_values = [
        text.strip()
        for text, column in zip(row, columns, strict=True)
        if are_values(column, recoding) and drop_missing(column)
    ]
    all_differ = len(over_values) > 1 and are_distinct(over_values) and all(over_values)
    asks_question = any("?" in text and len(text.split()) > 2 for text in over_values)
    return repeated_names > 1 or (all_differ and (asks_question or repeated_names > 0))


def _is_header(first: Row, body: list[Row], recoding: Recoding) -> bool | None:
    """Whether the first row names the columns, or None if it could as well be data."""
    cells = [cell.strip() for cell in first]
    if is_label_name(cells[0]):
        # Files that were joined repeat their header.
        body = [row for row in body if row != first]
    columns = [tuple(map(str.strip, column)) for column in zip(*body[:50], strict=True)] or [()] * len(cells)
    words = [position for position, cell in enumerate(cells) if not is_value(cell, recoding)]
    if words[:1] == [0] and is_label_name(cells[0]) and cells[0] not in columns[0]:
        return True
    # A line with nothing below it is data if it ends in a number, or in a number and its date.
    if not body and any(map(NUMBER.fullmatch, cells[-2:])) and re.match(r"[-+.]?\d", cells[-1]):
        return False
    # A word above a column of values is its name, but a single word among numbers is an id like any other.
    is_single_word = len(words) == 1 and any(
        cell[-1:].isdigit() for position, cell in enumerate(cells) if position not in words
    )
    if not is_single_word and any(are_values(columns[position], recoding) for position in words[-20:]):
        return True
    if len(words) == len(cells):
        return not any(cell in column for cell, column in zip(cells, columns, strict=True))
    if not cells[0] and body and all(columns[0]):
        return _is_header_with_empty_corner(cells, columns, recoding)
    start = 1 if not cells[0] or words == [0] else 0
    return _are_numeric_names(cells[start:], columns[start:])


def _is_header_with_empty_corner(cells: Row, columns: Sequence[Sequence[str]], recoding: Recoding) -> bool | None:
    """An empty first cell is either the corner above the row labels, or a missing value in the first row of data."""
    labels = columns[0]
    are_row_numbers = are_distinct(labels) and all(cell.removesuffix(".0").isdecimal() for cell in labels)
    if are_row_numbers or not are_values(labels, recoding) or _are_numeric_names(cells[1:], columns[1:]):
        return True
    return None if are_distinct(cells) else False


def _are_numeric_names(names: Row, columns: Sequence[Sequence[str]]) -> bool | None:
    """Whether numbers are a header, such as years, wavelengths or pandas's 0, 1, 2, ... None if that is unclear."""
    if len(names) < 2 or not are_distinct(names) or not columns[0]:
        return False
    if len(names) >= 8 and _is_increasing(names) and not any(map(_is_increasing, zip(*columns, strict=True))):
        return True
    if not all(name.isdecimal() and len(name) < 20 for name in names):
        return False
    # Whole numbers stand above columns of fractions.
    if all(any("." in cell or "," in cell for cell in column) for column in columns[:20]):
        return True
    below = {cell for column in columns for cell in column} - set(MISSING_WORDS)
    numbers = list(map(int, names))
    are_consecutive = numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    if are_consecutive and (len(numbers) > 4 or numbers[0] == 0):
        # 1, 2, 3, 4, 5 could also be one respondent's answers.
        return True if len(numbers) > 5 or not below >= set(names) else None
    if _is_increasing(names) and all(number in _YEARS for number in numbers):
        has_years_below = any(cell.isdecimal() and len(cell) == 4 and int(cell) in _YEARS for cell in below)
        return None if has_years_below else True
    # Many different numbers stand above answers on a short scale.
    return len(names) > 4 and len(below) <= 12 and len(below & set(names)) <= 1


def _is_increasing(cells: Iterable[str]) -> bool:
    try:
        return all(left < right for left, right in pairwise(float(cell.replace(",", ".")) for cell in cells))
    except ValueError:
        return False
