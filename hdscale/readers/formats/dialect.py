"""Infers the delimiter of a text file, and splits lines into fields by it.

Beside single characters, a delimiter may be several characters, as MovieLens's `::` is, or any run of blanks.
`benchmarks/dialects.py` compares the inference with that of `csv.Sniffer` and CleverCSV.
"""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

import numpy as np

from hdscale.errors import InputError
from hdscale.execution.budget import Budget
from hdscale.readers.formats.text_stream import MAX_LINE_BYTES
from hdscale.readers.tables.header import NumberedRow
from hdscale.readers.tables.table import require_width

# The delimiter that stands for any run of spaces and tabs.
BLANKS = " "
MAX_FIELDS = 2**21
# Where two split the lines equally well the earlier wins: a comma may be a decimal mark, and a blank part of a name.
_CANDIDATES = ("\t", "::", ";", "|", ",", BLANKS)
# This control character takes the place of a delimiter of several bytes.
_UNIT_SEPARATOR = "\x1f"
_QUOTED_FIELD = re.compile(rb'((?<![^\s:])"[^"\n]*")')
_FIELD_LIMIT_LOCK = threading.Lock()


class SplitHead(NamedTuple):
    """The first lines of a file as a delimiter splits them: the rows that are not empty, and their usual width."""

    delimiter: str
    rows: list[NumberedRow]
    width: int


def split_head(head: bytes, source: str, delimiter: str | None = None, budget: Budget | None = None) -> SplitHead:
    """Split the first lines of a file by `delimiter`, or else by the candidate that splits them most evenly."""
    if delimiter:
        candidates = ["\t" if delimiter in ("tab", "\\t") else delimiter]
    else:
        candidates = [candidate for candidate in _CANDIDATES if candidate.encode() in head]
    best = None
    best_score = 0.0
    for candidate in candidates:
        _check_width(*to_single_byte_delimiter(head, candidate), source, budget)
        rows = [(line, row) for line, row in split_records(head, candidate) if any(map(str.strip, row))]
        width, score = _score_split(rows)
        # A later candidate must do clearly better, so that a ragged line is reported and not explained away.
        margin = 0.55 if candidate == BLANKS else 0.25
        if width > 1 and (best is None or score > best_score + margin):
            best = SplitHead(candidate, rows, width)
            best_score = score
    if best is None:
        problem = "is empty" if not head.strip() else "has only one column, or a separator that --delimiter must name"
        raise InputError(f"{source} {problem}")
    if not delimiter and _has_blank_before_quotes(head, best.delimiter):
        # The parsers see a quote only at the very start of a field, so the blank must be part of the delimiter.
        return split_head(head, source, best.delimiter + " ", budget)
    return best


def _score_split(rows: list[NumberedRow]) -> tuple[int, float]:
    """The commonest width in the later half of the rows, which has no titles, and a score for how regular they are."""
    if not rows:
        return 0, 0.0
    later_rows = rows[len(rows) // 2 :]
    widths = Counter(len(row) for _, row in later_rows)
    width = max(widths, key=lambda width: (widths[width], width > 1))
    score = widths[width] / len(later_rows)
    # The first line that is no comment is likely the header, which only the true delimiter splits like the rest. The
    # next line must agree, because a title with a comma in it can split like lines with one decimal comma.
    first_rows = [row for _, row in rows if row[0].partition(" ")[0] != "#"][:2]
    if {len(row) for row in first_rows} == {width}:
        score += 0.5
    return width, score


def _check_width(text: bytes, delimiter: str, source: str, budget: Budget | None) -> None:
    for number, line in enumerate(io.BytesIO(text), 1):
        width = line.count(delimiter.encode()) + 1
        if width > MAX_FIELDS:
            raise InputError(f"{source}, line {number} has more fields than the limit of {MAX_FIELDS:,}; use .npy")
        if budget is not None:
            require_width(budget, width, source)


def _has_blank_before_quotes(head: bytes, delimiter: str) -> bool:
    """Whether a blank follows every delimiter, and a quoted field follows some, as in `1, "a b", 2`."""
    if delimiter not in ",;" or f'{delimiter} "'.encode() not in head:
        return False
    masked = _QUOTED_FIELD.sub(b"\0", head)
    return delimiter.encode() + b" \0" in masked and not re.search(delimiter.encode() + rb"[^ ]", masked)


def to_single_byte_delimiter(text: bytes, delimiter: str) -> tuple[bytes, str]:
    """Rewrite text so that one byte separates its fields, as the parsers need. Returns the text and that byte."""
    if delimiter != BLANKS and len(delimiter.encode()) == 1:
        return text, delimiter
    if delimiter == BLANKS and _has_only_single_blanks(text):
        return text, delimiter
    # The stretches at odd positions are quoted, and stay as they are.
    stretches = _QUOTED_FIELD.split(text) if b'"' in text else [text]
    if delimiter == BLANKS:
        stretches[::2] = _collapse_blanks(b"\0".join(stretches[::2])).split(b"\0")
        return b"".join(stretches), BLANKS
    stretches[::2] = [stretch.replace(delimiter.encode(), _UNIT_SEPARATOR.encode()) for stretch in stretches[::2]]
    return b"".join(stretches), _UNIT_SEPARATOR


def _has_only_single_blanks(text: bytes) -> bool:
    if b"\t" in text or text.startswith(b" ") or text.endswith(b" "):
        return False
    is_space = np.frombuffer(text, np.uint8) <= ord(" ")
    return not (is_space[1:] & is_space[:-1]).any()


def _collapse_blanks(text: bytes) -> bytes:
    """Leave one blank between fields, and none at either end of a line."""
    codes = np.frombuffer(b"\n" + text.replace(b"\t", b" ") + b"\n", np.uint8)
    but_first, but_last = slice(1, None), slice(-1)
    # First go the blanks that follow a blank or a line break, and then those that precede a line break.
    for neighbours, here, beside in ((b" \r\n", but_first, but_last), (b"\r\n", but_last, but_first)):
        is_needless = np.zeros(len(codes), bool)
        has_neighbour = reduce(np.logical_or, (codes[beside] == code for code in neighbours))
        is_needless[here] = (codes[here] == ord(" ")) & has_neighbour
        if is_needless.any():
            codes = codes[~is_needless]
    return codes[1:-1].tobytes()


@contextmanager
def _allow_long_fields() -> Iterator[None]:
    """Lift the limit of `csv` on a field's length. It holds for the whole process, so it is put back afterwards."""
    with _FIELD_LIMIT_LOCK:
        before = csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE_BYTES))
        try:
            yield
        finally:
            csv.field_size_limit(before)


def _split_lines(text: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")


@_allow_long_fields()
def split_records(text: bytes, delimiter: str) -> list[NumberedRow]:
    """The fields of each record that is not a blank line, after the number of the line on which it ends."""
    text, delimiter = to_single_byte_delimiter(text, delimiter)
    reader = csv.reader(_split_lines(text), delimiter=delimiter)
    return [(reader.line_num, row) for row in reader if row]


def find_quoted_lines(head: bytes, split: SplitHead) -> set[int]:
    """The numbers of the lines whose fields are all in quotes, though none of them holds the delimiter."""
    if b'"' not in head:
        return set()
    quotes = [line.count(b'"') for line in head.splitlines()]
    return {
        number
        for number, row in split.rows
        if quotes[number - 1] == 2 * len(row) and not any(split.delimiter in cell for cell in row)
    }


@_allow_long_fields()
def find_stray_quote(text: bytes, delimiter: str) -> int | None:
    """The number of the first line with a quote that is not properly closed, and so joins later lines to its field."""
    text, delimiter = to_single_byte_delimiter(text, delimiter)
    lines = list(_split_lines(text))
    reader = csv.reader(lines, delimiter=delimiter)
    record_start = 0
    for _ in reader:
        if reader.line_num > record_start + 1:
            try:
                next(csv.reader(lines[record_start : reader.line_num], delimiter=delimiter, strict=True))
            except csv.Error:
                return record_start + 1
        record_start = reader.line_num
    return None
