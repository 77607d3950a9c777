"""How the lines of a text file split into fields."""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce

import numpy as np

from hdscale.errors import InputError
from hdscale.execution.budget import Budget
from hdscale.readers.options import ReadOptions
from hdscale.readers.table import require_width

BLANKS = " "
# Where two split the lines equally well the earlier wins: a comma may be a decimal mark, and a blank part of a name.
_DELIMITERS = ("\t", "::", ";", "|", ",", BLANKS)
_STAND_IN = "\x1f"
_QUOTED = re.compile(rb'((?<![^\s:])"[^"\n]*")')
LONGEST_LINE = 2**26
MOST_FIELDS = 2**21
_FIELD_LIMIT_LOCK = threading.Lock()


@contextmanager
def _long_fields() -> Iterator[None]:
    """Lift the limit of `csv` on a field's length. It holds for the whole process, so it is put back afterwards."""
    with _FIELD_LIMIT_LOCK:
        before = csv.field_size_limit(max(csv.field_size_limit(), 4 * LONGEST_LINE))
        try:
            yield
        finally:
            csv.field_size_limit(before)


def _lines(text: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")


def single_delimiter(text: bytes, delimiter: str) -> tuple[bytes, str]:
    """The text with a delimiter of one byte, which is what the parsers take."""
    if delimiter != BLANKS and len(delimiter.encode()) == 1:
        return text, delimiter
    if delimiter == BLANKS and b"\t" not in text:
        gap = np.frombuffer(text, np.uint8) <= ord(" ")
        if not (gap[1:] & gap[:-1]).any() and text[:1] != b" " != text[-1:]:
            return text, delimiter
    mark = BLANKS if delimiter == BLANKS else _STAND_IN
    # Every other stretch is quoted, and stays as it is.
    stretches = _QUOTED.split(text) if b'"' in text else [text]
    if delimiter == BLANKS:
        stretches[::2] = _single_blanks(b"\0".join(stretches[::2])).split(b"\0")
    else:
        stretches[::2] = [stretch.replace(delimiter.encode(), mark.encode()) for stretch in stretches[::2]]
    return b"".join(stretches), mark


def _single_blanks(text: bytes) -> bytes:
    """One blank between fields, and none at either end of a line."""
    codes = np.frombuffer(b"\n" + text.replace(b"\t", b" ") + b"\n", np.uint8)
    for neighbours, side, others in ((b" \r\n", slice(1, None), slice(-1)), (b"\r\n", slice(-1), slice(1, None))):
        spare = np.zeros(len(codes), bool)
        spare[side] = (codes[side] == ord(" ")) & reduce(np.logical_or, (codes[others] == code for code in neighbours))
        codes = codes[~spare] if spare.any() else codes
    return codes[1:-1].tobytes()


@_long_fields()
def records(text: bytes, delimiter: str) -> list[tuple[int, list[str]]]:
    """Each record that is not a blank line, with the number of lines up to its end."""
    text, delimiter = single_delimiter(text, delimiter)
    reader = csv.reader(_lines(text), delimiter=delimiter)
    return [(reader.line_num, row) for row in reader if row]


def quoted_lines(head: bytes, rows: list[tuple[int, list[str]]], delimiter: str) -> set[int]:
    """The numbers of those of the head's `rows` whose fields are all in quotes, though none holds the separator."""
    if b'"' not in head:
        return set()
    quotes = [line.count(b'"') for line in head.splitlines()]
    return {
        number
        for number, row in rows
        if quotes[number - 1] == 2 * len(row) and not any(delimiter in cell for cell in row)
    }


@_long_fields()
def swallowing_line(text: bytes, delimiter: str) -> int | None:
    """The number of the first line whose quote is no real quote, yet takes the lines after it into one field."""
    text, delimiter = single_delimiter(text, delimiter)
    lines, done = list(_lines(text)), 0
    for _ in (reader := csv.reader(lines, delimiter=delimiter)):
        if reader.line_num > done + 1:
            try:
                next(csv.reader(lines[done : reader.line_num], delimiter=delimiter, strict=True))
            except csv.Error:
                return done + 1
        done = reader.line_num
    return None


def _check_width(text: bytes, delimiter: str, source: str, budget: Budget | None) -> None:
    for number, line in enumerate(io.BytesIO(text), 1):
        width = line.count(delimiter.encode()) + 1
        if width > MOST_FIELDS:
            raise InputError(f"{source}, line {number} has more fields than the limit of {MOST_FIELDS:,}; use .npy")
        if budget is not None:
            require_width(budget, width, source)


def sniff(
    head: bytes, source: str, options: ReadOptions, budget: Budget | None
) -> tuple[str, list[tuple[int, list[str]]], int]:
    """The separator, the records that are not empty, and the number of fields that most of them have."""
    given = options.delimiter and {"tab": "\t", "\\t": "\t"}.get(options.delimiter, options.delimiter)
    best, delimiter, rows, width = 0.0, ",", [], 0
    for candidate in [given] if given else [mark for mark in _DELIMITERS if mark.encode() in head]:
        _check_width(*single_delimiter(head, candidate), source, budget)
        parsed = [(line, row) for line, row in records(head, candidate) if any(map(str.strip, row))]
        # The first line that is no comment is likely the header, which only the true separator splits like the rest.
        leading = next((row for _, row in parsed if row[0].partition(" ")[0] != "#"), [])
        sizes = Counter(len(row) for _, row in parsed[len(parsed) // 2 :])
        for size, count in sorted(sizes.items(), key=lambda found: (found[1], found[0] > 1), reverse=True)[:1]:
            # A later candidate must do clearly better, so that a ragged line is reported and not explained away.
            score = count / len(parsed[len(parsed) // 2 :]) + 0.5 * (len(leading) == size)
            if size > 1 and score > best + (0.55 if candidate == BLANKS and best else 0.25 if best else 0):
                best, delimiter, rows, width = score, candidate, parsed, size
    if not rows:
        problem = "is empty" if not head.strip() else "has only one column, or a separator that --delimiter must name"
        raise InputError(f"{source} {problem}")
    if not given and _quotes_follow_blanks(head, delimiter):
        return sniff(head, source, replace(options, delimiter=delimiter + " "), budget)
    return delimiter, rows, width


def _quotes_follow_blanks(head: bytes, delimiter: str) -> bool:
    """The parsers see a quote only at the very start of a field, so a blank before it must join the separator."""
    if delimiter not in ",;" or f'{delimiter} "'.encode() not in head:
        return False
    bare, mark = _QUOTED.sub(b"\0", head), delimiter.encode()
    return mark + b" \0" in bare and not re.search(mark + rb"[^ ]", bare)
