"""What the first rows of a text file or a sheet say of its header, and of any titles above that."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple

from hdscale.errors import InputError
from hdscale.readers.cells import MISSING, is_value, recoding
from hdscale.readers.options import ReadOptions
from hdscale.readers.table import Part, Table, plain_name

# Names for a column of row labels. Those of the second kind could also name a variable.
ID_NAMES = ("", "unnamed0", "id", "rowid", "sampleid", "userid", "subjectid", "participantid", "respondentid")
LABEL_NAMES = (*ID_NAMES, "index", "row", "sample", "name", "user", "date", "time", "timestamp")
_YEARS = range(1800, 2200)


class Header(NamedTuple):
    """The data begin after `skipped` lines. `rows` are their first rows, and `titles` counts text above the header."""

    names: list[str] | None
    rows: list[list[str]]
    skipped: int
    titles: int


def find_header(rows: list[tuple[int, list[str]]], width: int, place: str, options: ReadOptions) -> Header:
    """`rows` are the first that are not empty, each with its number, which follows `place` in a message."""
    recode, start = recoding(options), 0
    while start < len(rows) - 1 and _is_title([row for _, row in rows[start : start + 12]], width, recode):
        start += 1
    (line, first), body = rows[start], [row for _, row in rows[start + 1 :] if len(row) == width]
    # R leaves the row names' column out of the header.
    first = [""] * (len(first) == width - 1 and not any(is_value(cell, recode) for cell in first)) + first
    if options.header and len(first) != width:
        raise InputError(f"{place} {line} has {len(first)} names where the table has {width} columns")
    named = len(first) == width and (_is_header(first, body, recode) if options.header is None else options.header)
    if named is None:
        raise InputError(f"{place} {line} could be column names or data; say which with --header or --no-header")
    if named:
        return Header([name.strip() for name in first], body, line, start)
    return Header(None, [first] * (len(first) == width) + body, rows[start - 1][0] if start else 0, start)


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
    head = list(zip(*header.rows, strict=True)) or [()] * width
    names = header.names or list(map(str, range(width)))
    return Table(source, names, bool(header.names), head, parts, tuple(notes), written=True)


def _is_title(rows: list[list[str]], width: int, recode: dict[str, float]) -> bool:
    """Whether the first of some rows stands above the table."""
    row, following = rows[:2]
    filled = [cell for cell in row if cell.strip()]
    if filled[0].startswith("#") and len(row) != width:
        return True
    if all(is_value(cell, recode) for cell in filled):
        return False
    if len(row) != width:
        return len(filled) == 1 or not is_value(following[-1], recode) or len(following) != width
    if len(filled) == 1 and row[0].strip() and not is_value(following[-1], recode):
        return True
    return _above_names(rows, recode)


def _above_names(rows: list[list[str]], recode: dict[str, float]) -> bool:
    """Whether sparse rows, such as padded titles or names of groups of columns, lead to a fuller row of names."""
    fullest = 0
    for at, (row, below) in enumerate(pairwise(rows)):
        filled = {cell for cell in row if cell.strip()}
        if at and len(filled) > fullest:
            words = [not is_value(cell, recode) for cell in row]
            over_values = any(word and is_value(cell, recode) for word, cell in zip(words, below, strict=False))
            return over_values and (fullest == 1 or not any(is_value(cell, recode) for cell in filled))
        # The corner of a header is often empty.
        fullest = max(fullest, len(filled) + (len(filled) > 1 and not row[0].strip() and len(filled) == len(row) - 1))
    return False


def _is_header(first: list[str], body: list[list[str]], recode: dict[str, float]) -> bool | None:
    """None if the line could as well be either."""
    cells = [cell.strip() for cell in first]
    if plain_name(cells[0]) in LABEL_NAMES[1:]:
        body = [row for row in body if row != first]
    columns = [[cell.strip() for cell in column] for column in zip(*body[:50], strict=True)] or [[]] * len(cells)
    wordy = [at for at, cell in enumerate(cells) if not is_value(cell, recode)]
    if wordy[:1] == [0] and plain_name(cells[0]) in LABEL_NAMES[1:] and cells[0] not in columns[0]:
        return True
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


def _numbers_rows(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells) and all(cell.removesuffix(".0").isdecimal() for cell in cells)


def _names_by_number(names: list[str], columns: list[list[str]]) -> bool | None:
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
