"""What the first rows of a text file or a sheet say of its header, and of any titles above that."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hdscale.errors import InputError
from hdscale.readers.cells import MISSING, NUMBER, filled, is_value, recoding
from hdscale.readers.column_names import is_label_name
from hdscale.readers.options import ReadOptions
from hdscale.readers.table import Part, Table, plain_name

_YEARS = range(1800, 2200)
# The first cells of the two header rows in Qualtrics's legacy export.
_LEGACY_CORNER = ("V1", "ResponseID")


class Header(NamedTuple):
    """The data begin after `skipped` lines, and `rows` are their first rows.

    `titles` counts the lines of text above the header, and `descriptions` those between it and the data.
    """

    names: list[str] | None
    rows: list[list[str]]
    skipped: int
    titles: int
    descriptions: int = 0


def find_header(
    rows: list[tuple[int, list[str]]], width: int, place: str, options: ReadOptions, quoted: Collection[int] = ()
) -> Header:
    """`rows` are the first that are not empty, each with its number, which follows `place` in a message.

    `quoted` has the numbers of the lines whose fields are all in quotes that they do not need.
    """
    recode, start = recoding(options), 0
    while start < len(rows) - 1 and _is_title([row for _, row in rows[start : start + 12]], width, recode):
        start += 1
    line, first = rows[start]
    below = [(number, row) for number, row in rows[start + 1 :] if len(row) == width]
    body = [row for _, row in below]
    # R quotes names and not numbers, so quotes show a header even where the names are numbers.
    quoted_names = line in quoted and len(set(first)) == len(first) and any(number not in quoted for number, _ in below)
    if len(first) == width - 1 and (quoted_names or not any(is_value(cell, recode) for cell in first)):
        # R's write.table leaves the row names' column out of the header.
        first = ["", *first]
    if options.header and len(first) != width:
        raise InputError(f"{place} {line} has {len(first)} names where the table has {width} columns")
    named, descriptions = options.header, 0
    if len(first) != width:
        named = False
    elif named is not False:
        descriptions = _count_descriptions(first, body, recode)
        if rows[start + 1 :][:descriptions] != below[:descriptions]:
            # A ragged line stands among them, and must be reported.
            descriptions = 0
        named = named or quoted_names or descriptions > 0 or _is_header(first, body, recode)
    if named is None:
        raise InputError(f"{place} {line} could be column names or data; say which with --header or --no-header")
    if not named:
        return Header(None, [first] * (len(first) == width) + body, rows[start - 1][0] if start else 0, start)
    if descriptions and (first[0], body[0][0]) == _LEGACY_CORNER:
        # Qualtrics's legacy export calls its own fields V1 to V10, and names them in the second row.
        first = [text if re.fullmatch(r"V\d+", name) else name for name, text in zip(first, body[0], strict=True)]
    skipped = rows[start + descriptions][0]
    return Header([name.strip() for name in first], body[descriptions:], skipped, start, descriptions)


def _count_descriptions(names: list[str], body: list[list[str]], recode: dict[str, float]) -> int:
    """How many rows under the names describe the columns. Qualtrics writes the questions there, and then its ids."""
    for count, row in enumerate(body[:2], 1):
        if row[0].startswith('{"ImportId"'):
            return count
    if body and (names[0], body[0][0]) == _LEGACY_CORNER:
        return 1
    if len(body) < 2 or any(is_value(cell, recode) for cell in body[0] if cell.strip()):
        return 0
    if all(is_value(name, recode) for name in names):
        return 0
    texts, columns = body[0], list(zip(*body[1:50], strict=True))
    if any(text in column for text, column in zip(texts, columns, strict=True) if text):
        return 0
    repeated = [text for name, text in zip(names, texts, strict=True) if name and plain_name(text) == plain_name(name)]
    over_values = [
        text.strip()
        for text, column in zip(texts, columns, strict=True)
        if all(is_value(cell, recode) for cell in column) and filled(column)
    ]
    # A respondent may answer in words too. Only descriptions repeat the names above them, or ask questions.
    each_differs = len(set(over_values)) == len(over_values) > 1 and all(over_values)
    asks = any("?" in text and len(text.split()) > 2 for text in over_values)
    return int(len(repeated) > 1 or (each_differs and (asks or bool(repeated))))


def headed_table(
    source: str,
    header: Header,
    width: int,
    parts: Callable[[list[int]], Iterable[Callable[[], Part]]],
    name: str,
    announce: bool,
) -> Table:
    """With `announce`, the notes say that `name` was read, since the file holds other things too."""
    notes = [f"read {name}"] * announce
    notes += [f"{header.titles} line(s) above the table in {name} were skipped"] * bool(header.titles)
    if header.descriptions:
        notes.append(f"{header.descriptions} line(s) of descriptions under the header in {name} were skipped")
    head: Any = np.array(header.rows, np.dtypes.StringDType()).reshape(-1, width).T
    names = header.names or list(map(str, range(width)))
    return Table(source, names, bool(header.names), head, parts, tuple(notes), written=True)


def _is_title(rows: list[list[str]], width: int, recode: dict[str, float]) -> bool:
    """Whether the first of some rows stands above the table."""
    row, following = rows[:2]
    cells = [cell for cell in row if cell.strip()]
    if cells[0].startswith("#") and len(row) != width:
        return True
    if all(is_value(cell, recode) for cell in cells):
        return False
    if len(row) != width:
        return len(cells) == 1 or not is_value(following[-1], recode) or len(following) != width
    if len(cells) == 1 and row[0].strip() and not is_value(following[-1], recode):
        return True
    return _above_names(rows, recode)


def _above_names(rows: list[list[str]], recode: dict[str, float]) -> bool:
    """Whether sparse rows, such as padded titles or names of groups of columns, lead to a fuller row of names."""
    fullest = 0
    for at, (row, below) in enumerate(pairwise(rows)):
        texts = {cell for cell in row if cell.strip()}
        if at and len(texts) > fullest:
            words = [not is_value(cell, recode) for cell in row]
            over_values = any(word and is_value(cell, recode) for word, cell in zip(words, below, strict=False))
            return over_values and (fullest == 1 or not any(is_value(cell, recode) for cell in texts))
        # The corner of a header is often empty.
        fullest = max(fullest, len(texts) + (len(texts) > 1 and not row[0].strip() and len(texts) == len(row) - 1))
    return False


def _is_header(first: list[str], body: list[list[str]], recode: dict[str, float]) -> bool | None:
    """None if the line could as well be either."""
    cells = [cell.strip() for cell in first]
    if is_label_name(cells[0]):
        body = [row for row in body if row != first]
    columns = [tuple(map(str.strip, column)) for column in zip(*body[:50], strict=True)] or [()] * len(cells)
    wordy = [at for at, cell in enumerate(cells) if not is_value(cell, recode)]
    if wordy[:1] == [0] and is_label_name(cells[0]) and cells[0] not in columns[0]:
        return True
    # A line with nothing below it is data if it ends in a number, or in a number and its date.
    if not body and any(map(NUMBER.fullmatch, cells[-2:])) and re.match(r"[-+.]?\d", cells[-1]):
        return False
    # One word among numbers is an id like any other.
    lone = len(wordy) == 1 and any(cell[-1:].isdigit() for at, cell in enumerate(cells) if at not in wordy)
    if not lone and any(all(is_value(cell, recode) for cell in columns[at]) for at in wordy[-20:]):
        return True
    if len(wordy) == len(cells):
        return not any(cell in column for cell, column in zip(cells, columns, strict=True))
    if not cells[0] and body and all(columns[0]):
        # Either a table's corner, or a missing value in the first row of numbers.
        if not all(is_value(cell, recode) for cell in columns[0]) or _numbers_rows(columns[0]):
            return True
        return _names_by_number(cells[1:], columns[1:]) or (None if len(set(cells)) == len(cells) else False)
    corner = not cells[0] or wordy == [0]
    return _names_by_number(cells[corner:], columns[corner:])


def _numbers_rows(cells: Sequence[str]) -> bool:
    return len(set(cells)) == len(cells) and all(cell.removesuffix(".0").isdecimal() for cell in cells)


def _names_by_number(names: list[str], columns: Sequence[Sequence[str]]) -> bool | None:
    """Whether numbers are a header: years, ids, wavelengths, or the 0, 1, 2, ... that pandas writes."""
    if len(set(names)) < max(len(names), 2) or not columns[0]:
        return False
    if len(names) >= 8 and _ascends(names) and not any(map(_ascends, zip(*columns, strict=True))):
        return True
    if not all(name.isdecimal() and len(name) < 20 for name in names):
        return False
    below, numbers = {cell for column in columns for cell in column} - set(MISSING), list(map(int, names))
    if all(any("." in cell or "," in cell for cell in column) for column in columns[:20]):
        return True
    if numbers == list(range(numbers[0], numbers[0] + len(numbers))) and (len(numbers) > 4 or not numbers[0]):
        return True if len(numbers) > 5 or not below >= set(names) else None
    if _ascends(names) and all(number in _YEARS for number in numbers):
        return None if any(cell.isdecimal() and len(cell) == 4 and int(cell) in _YEARS for cell in below) else True
    return len(names) > 4 and len(below) <= 12 and len(below & set(names)) <= 1


def _ascends(cells: Iterable[str]) -> bool:
    try:
        return all(left < right for left, right in pairwise(float(cell.replace(",", ".")) for cell in cells))
    except ValueError:
        return False
