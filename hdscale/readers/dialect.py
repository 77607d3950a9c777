"""What the first lines of a text file say of its separator, its header and anything above that."""

import csv
import io
import re
from collections import Counter
from typing import NamedTuple

from hdscale.errors import InputError
from hdscale.readers.cells import MISSING, is_value, recoding
from hdscale.readers.options import ReadOptions

BLANKS = " "
# Where two split the lines equally well the earlier wins: a comma may be a decimal mark, and a blank part of a name.
_DELIMITERS = ("\t", "::", ";", "|", ",", BLANKS)
_STAND_IN = "\x1f"


class Dialect(NamedTuple):
    """The data begin after `skipped` lines. `rows` are their first rows, and `titles` counts text above the header."""

    delimiter: str
    names: list[str] | None
    rows: list[list[str]]
    skipped: int
    titles: int


def single_delimiter(text: bytes, delimiter: str) -> tuple[bytes, str]:
    """The text with a delimiter of one character, which is what the parsers take."""
    if delimiter == BLANKS:
        if b"  " in text or b"\t" in text or b" \n" in text or b"\n " in text or b" \r" in text or text[:1] == b" ":
            text = re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb"[ \t]+", b" ", text))
        return text, delimiter
    return (
        (text, delimiter) if len(delimiter) == 1 else (text.replace(delimiter.encode(), _STAND_IN.encode()), _STAND_IN)
    )


def records(text: bytes, delimiter: str) -> list[tuple[int, list[str]]]:
    """Each record that is not a blank line, with the number of lines up to its end."""
    text, delimiter = single_delimiter(text, delimiter)
    reader = csv.reader(io.StringIO(text.decode(), newline=""), delimiter=delimiter)
    try:
        return [(reader.line_num, row) for row in reader if row]
    except csv.Error:
        return []


def sniff(head: bytes, source: str, options: ReadOptions) -> Dialect:
    given = options.delimiter and {"tab": "\t", "\\t": "\t"}.get(options.delimiter, options.delimiter)
    best, delimiter, rows, width = 0.0, ",", [], 0
    for candidate in [given] if given else [mark for mark in _DELIMITERS if mark.encode() in head]:
        parsed = [(line, row) for line, row in records(head, candidate) if any(map(str.strip, row))]
        for size, count in Counter(len(row) for _, row in parsed[len(parsed) // 2 :]).most_common(1):
            # A later candidate must do clearly better, so that a ragged line is reported and not explained away.
            score = count / len(parsed[len(parsed) // 2 :]) + 0.5 * any(len(row) == size for _, row in parsed[:1])
            if size > 1 and score > best + (0.55 if candidate == BLANKS and best else 0.25 if best else 0):
                best, delimiter, rows, width = score, candidate, parsed, size
    if not rows:
        problem = "is empty" if not head.strip() else "has only one column, or a separator that --delimiter must name"
        raise InputError(f"{source} {problem}")
    recode, start = recoding(options), 0
    while start < len(rows) - 1 and _is_title(rows[start][1], rows[start + 1][1], width, recode):
        start += 1
    (line, first), body = rows[start], [row for _, row in rows[start + 1 :] if len(row) == width]
    # R leaves the row names' column out of the header.
    first = [""] * (len(first) == width - 1 and not any(is_value(cell, recode) for cell in first)) + first
    header = len(first) == width and (_is_header(first, body, recode) if options.header is None else options.header)
    if header is None:
        raise InputError(f"{source}, line {line} could be column names or data; say which with --header or --no-header")
    if header:
        return Dialect(delimiter, [name.strip() for name in first], body, line, start)
    return Dialect(delimiter, None, [first] * (len(first) == width) + body, rows[start - 1][0] if start else 0, start)


def _is_title(row: list[str], following: list[str], width: int, recode: dict[str, float]) -> bool:
    filled = [cell for cell in row if cell.strip()]
    if filled[0].startswith("#") and len(row) != width:
        return True
    if all(is_value(cell, recode) for cell in filled):
        return False
    if len(row) == width:
        return len(filled) == 1 and bool(row[0].strip()) and not is_value(following[-1], recode)
    return len(filled) == 1 or not is_value(following[-1], recode) or len(following) != width


def _is_header(first: list[str], body: list[list[str]], recode: dict[str, float]) -> bool | None:
    """None if the line could as well be either."""
    cells = [cell.strip() for cell in first]
    columns = [[cell.strip() for cell in column] for column in zip(*body[:50], strict=True)] or [[]] * len(cells)
    wordy = [at for at, cell in enumerate(cells) if not is_value(cell, recode)]
    # One word among numbers is an id like any other.
    lone = len(wordy) == 1 and any(cell[-1:].isdigit() for at, cell in enumerate(cells) if at not in wordy)
    if not lone and any(all(is_value(cell, recode) for cell in columns[at]) for at in wordy[-20:]):
        return True
    if len(wordy) == len(cells):
        return not any(cell in column for cell, column in zip(cells, columns, strict=True))
    corner = not cells[0] or wordy == [0]
    return (not cells[0] and bool(body) and all(columns[0])) or _names_by_number(cells[corner:], columns[corner:])


def _names_by_number(names: list[str], columns: list[list[str]]) -> bool | None:
    """Whether whole numbers are a header: years, ids, or the 0, 1, 2, ... that pandas writes."""
    if len(set(names)) < max(len(names), 2) or not all(name.isdigit() for name in names) or not columns[0]:
        return False
    below = {cell for column in columns for cell in column} - set(MISSING)
    if all(any("." in cell or "," in cell for cell in column) for column in columns[:20]):
        return True
    numbers = list(map(int, names))
    if numbers == list(range(numbers[0], numbers[0] + len(numbers))) and (len(numbers) > 4 or not numbers[0]):
        return True if len(numbers) > 5 or not below >= set(names) else None
    return len(names) > 4 and len(below) <= 12 and len(below & set(names)) <= 1
