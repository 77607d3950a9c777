"""Opens delimited text, such as CSV, as a table. Every cell arrives as text, and Arrow's parser does the splitting."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hdscale.errors import InputError
from hdscale.execution.budget import Budget
from hdscale.readers.formats.compression import find_inner_name
from hdscale.readers.formats.dialect import (
    find_quoted_lines,
    find_stray_quote,
    split_head,
    split_records,
    to_single_byte_delimiter,
)
from hdscale.readers.formats.text_stream import read_pieces
from hdscale.readers.options import ReadOptions
from hdscale.readers.tables.header import build_table, find_header
from hdscale.readers.tables.table import HEAD_ROWS, ConcatenatedColumns, Part, PartLoader, Table

# A head has at least 12 lines, or 4 if they are so long that it would pass this size.
_LARGE_HEAD_BYTES = 2**23
# Arrow's CSV parser spends time and memory on each column, however short. Past the first width it is used only for
# text with quotes, and past the second not at all.
_WIDE = 5000
_VERY_WIDE = 20_000
_NETFLIX_HEADING = re.compile(rb"\s*\d+:[ \t]*\r?\n")
_NETFLIX_HEADING_END = re.compile(rb"(?m):[ \t\r]*$")


def open_delimited(path: Path, options: ReadOptions, budget: Budget | None = None) -> Table:
    """Infer a text file's delimiter and header. Lines too wide for `budget` are refused before any is split."""
    options.refuse(["sheet"], "a text file")
    head = read_head(path, options.encoding)
    if _NETFLIX_HEADING.match(head):
        return _open_netflix(path, options.encoding)
    split = split_head(head, str(path), options.delimiter, budget)
    header = find_header(split.rows, split.width, f"{path}, line", options, find_quoted_lines(head, split))
    is_zipped = path.suffix.lower() == ".zip"
    return build_table(
        header,
        split.width,
        partial(make_loaders, path, options.encoding, header.skipped_lines, split.delimiter, split.width),
        source=str(path),
        short_name=f"{find_inner_name(path).as_posix()} in {path.name}" if is_zipped else path.name,
        is_part_of_file=is_zipped,
    )


def read_head(path: Path, encoding: str) -> bytes:
    """The first lines of a file as UTF-8: up to `HEAD_ROWS` of them, and fewer if they are long."""
    head = b""
    for _, piece in read_pieces(path, encoding):
        head += piece
        if head.count(b"\n") >= (12 if len(head) < _LARGE_HEAD_BYTES else 4):
            break
    lines = head.split(b"\n", HEAD_ROWS)[:HEAD_ROWS]
    two_lines_bytes = len(lines[-1]) + len(lines[len(lines) // 2]) + 1
    fewest_lines = 12 if 6 * two_lines_bytes < _LARGE_HEAD_BYTES else 4
    return b"\n".join(lines[: max(fewest_lines, 2**18 // two_lines_bytes)])


def make_loaders(
    path: Path, encoding: str, skipped_lines: int, delimiter: str, width: int, positions: list[int]
) -> Iterator[PartLoader]:
    """Yield a loader for each piece after the first `skipped_lines`. It gives the fields at `positions`."""
    for lines_before, text in read_pieces(path, encoding):
        skip = max(0, skipped_lines - lines_before)
        if skip:
            lines = text.split(b"\n", skip)
            text = lines[skip] if len(lines) > skip else b""
        if text.strip():
            yield partial(_parse_piece, _Piece(text, str(path), lines_before + skip, delimiter, width), positions)


class _Piece(NamedTuple):
    """Whole lines from the body of a table, each of which should have `width` fields."""

    text: bytes
    source: str
    lines_before: int
    delimiter: str
    width: int

    def describe_row(self, row: int) -> str:
        # Only an error needs a line number, so the piece is split again instead of keeping one for each row.
        lines = [line for line, record in split_records(self.text, self.delimiter) if len(record) == self.width]
        return f"{self.source}, line {self.lines_before + lines[row]:,}" if row < len(lines) else self.source

    def split_strictly(self) -> list[list[str]]:
        """Split the lines with Python's parser. One of the wrong width is an error, unless it is empty."""
        self.refuse_stray_quote()
        records = split_records(self.text, self.delimiter)
        for line, record in records:
            if len(record) != self.width and any(map(str.strip, record)):
                raise InputError(
                    f"{self.source}, line {self.lines_before + line:,} has {len(record)} fields where the table has "
                    f"{self.width}"
                ) from None
        return [record for _, record in records if len(record) == self.width]

    def refuse_stray_quote(self, rows_parsed: int = 0) -> None:
        """A stray quote joins the lines up to the next one, and what is left may still have the right width."""
        if b'"' not in self.text or rows_parsed > self.text.count(b"\n", 0, -1):
            return
        if line := find_stray_quote(self.text, self.delimiter):
            raise InputError(
                f"{self.source}, line {self.lines_before + line:,} has a quote that is never closed; "
                'write one in text as ""'
            )


def _parse_piece(piece: _Piece, positions: list[int]) -> Part:
    text, delimiter = to_single_byte_delimiter(piece.text, piece.delimiter)
    if piece.width > _WIDE and b'"' not in text:
        columns = _split_unquoted(text, delimiter, piece.width, positions)
        if columns is not None:
            return Part(columns, piece.describe_row)
    if piece.width > _VERY_WIDE:
        rows = piece.split_strictly()
        cells = pa.array([row[position] for position in positions for row in rows], pa.large_string())
        return Part(ConcatenatedColumns(cells, len(positions)), piece.describe_row)
    try:
        table = _parse_with_arrow(text, delimiter, piece.width, positions)
    except pa.ArrowInvalid as error:
        # Python's parser can usually say which line is at fault.
        piece.split_strictly()
        raise InputError(f"{piece.source} cannot be parsed after line {piece.lines_before:,}: {error}") from None
    piece.refuse_stray_quote(table.num_rows)
    arrays = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    return Part(arrays, piece.describe_row)


def _parse_with_arrow(text: bytes, delimiter: str, width: int, positions: list[int]) -> pa.Table:
    def skip_if_empty(ragged_row: pyarrow.csv.InvalidRow) -> str:
        return "error" if ragged_row.text.replace(delimiter, "").strip() else "skip"

    names = list(map(str, range(width)))
    wanted = [names[position] for position in positions]
    return pyarrow.csv.read_csv(
        pa.py_buffer(text),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
        pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=skip_if_empty),
        pyarrow.csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(wanted, pa.large_string()), include_columns=wanted
        ),
    )


def _split_unquoted(text: bytes, delimiter: str, width: int, positions: list[int]) -> ConcatenatedColumns | None:
    """Split lines that have no quotes, with no cost for each column. The result is None if a line is ragged."""
    lines = pa.array([line for line in text.splitlines() if line], pa.large_string())
    fields = pc.split_pattern(lines, delimiter)
    if not pc.all(pc.equal(pc.list_value_length(fields), width)).as_py():
        return None
    cells = fields.values.take(np.add.outer(positions, width * np.arange(len(lines))).ravel())
    return ConcatenatedColumns(cells, len(positions))


def _open_netflix(path: Path, encoding: str) -> Table:
    """The Netflix Prize layout has a heading `movie:`, and then a line `user,rating,date` for each of its ratings."""

    def load(text: bytes, lines_before: int, first_movie: bytes, positions: list[int]) -> Part:
        # With two empty fields added, a heading parses like any other line.
        piece = _Piece(_NETFLIX_HEADING_END.sub(b":,,", text), str(path), lines_before, delimiter=",", width=3)
        (user, rating, date), where = _parse_piece(piece, [0, 1, 2])
        is_heading = pc.ends_with(user, ":")
        headings = pc.utf8_rtrim(user.filter(is_heading), ":")
        movies = pa.concat_arrays([pa.array([first_movie.decode()], user.type), headings])
        rows = pc.indices_nonzero(pc.invert(is_heading))
        headings_above = pc.cumulative_sum(is_heading.cast(pa.int32())).take(rows)
        columns = [user.take(rows), movies.take(headings_above), rating.take(rows), date.take(rows)]
        return Part([columns[position] for position in positions], lambda row: where(rows[row].as_py()))

    def loaders(positions: list[int]) -> Iterator[PartLoader]:
        # The ratings at the start of a piece belong to the last movie of the pieces before it.
        movie = b""
        for lines_before, text in read_pieces(path, encoding):
            yield partial(load, text, lines_before, movie, positions)
            colons = [match.start() for match in _NETFLIX_HEADING_END.finditer(text)]
            if colons:
                movie = text[text.rfind(b"\n", 0, colons[-1]) + 1 : colons[-1]]

    names = ["user", "movie", "rating", "date"]
    return Table(source=str(path), names=names, has_header=True, head=[()] * len(names), loaders=loaders)
