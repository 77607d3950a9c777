"""Delimited text as a table, streamed in parts of whole lines. Every cell arrives as text."""

import codecs
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hdscale.errors import InputError
from hdscale.execution.budget import Budget
from hdscale.readers.dialect import LONGEST_LINE, quoted_lines, records, single_delimiter, sniff, swallowing_line
from hdscale.readers.files import inner_name, open_bytes
from hdscale.readers.header import find_header, headed_table
from hdscale.readers.options import ReadOptions
from hdscale.readers.table import HEAD_ROWS, Columns, Part, Table

PART_BYTES = 2**22
_HEAD_BYTES = 2**23
# Arrow's CSV parser spends time and memory on each column. Past the first count it is used only for quoted
# fields, and past the second not at all.
_MANY_FIELDS, _TOO_MANY_FIELDS = 5000, 20_000
_LONE_CR = re.compile(rb"\r(?=[^\n])")
_MOVIE_END = re.compile(rb"(?m):[ \t\r]*$")
_MOVIE_LINE = re.compile(rb"\s*\d+:[ \t]*\r?\n")


def pieces(path: Path, encoding: str) -> Iterator[tuple[int, bytes]]:
    """The file as UTF-8, cut after whole records, each piece with the number of lines before it."""
    try:
        # Unlike `codecs`, this refuses what is no text encoding, such as "zip".
        "a".encode(encoding)
        decoder = codecs.getincrementaldecoder("utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding)()
    except LookupError:
        raise InputError(f"--encoding names an unknown encoding, {encoding!r}") from None
    lines, rest = 0, b""
    try:
        with open_bytes(path) as stream:
            while True:
                raw = stream.read(max(PART_BYTES, len(rest)))
                text = rest + decoder.decode(raw, final=not raw).encode()
                # A final CR may be half of a CRLF.
                text = _LONE_CR.sub(b"\n", text) if b"\r" in text else text
                # UTF-16 and UTF-32 have NUL bytes from their first characters on.
                if not lines and text[:16].count(b"\0") > 1:
                    raise UnicodeError
                if (nul := text.find(b"\0")) >= 0:
                    raise InputError(
                        f"{path}, line {lines + _line_ends(text, nul) + 1:,} has a NUL byte, which is no part of "
                        "text; remove it, or get the file again if it was damaged"
                    )
                cut = _last_record_end(text) if raw else len(text)
                if len(text) - cut > LONGEST_LINE:
                    raise InputError(f"{path}, line {lines + 1:,} is longer than the limit of {LONGEST_LINE >> 20} MiB")
                if cut:
                    yield lines, text[:cut]
                if not raw:
                    return
                lines, rest = lines + _line_ends(text, cut), text[cut:]
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text; name its encoding with --encoding, such as cp1252 or utf-16"
        ) from None


def _line_ends(text: bytes, stop: int) -> int:
    # Several times quicker than `bytes.count`.
    return int(np.count_nonzero(np.frombuffer(text, np.uint8, stop) == ord("\n")))


def _last_record_end(text: bytes) -> int:
    """Just past the last line break that is outside quotes; if a stray quote hides that, past the very last."""
    last = cut = text.rfind(b"\n") + 1
    quotes = text.count(b'"', 0, cut) if b'"' in text else 0
    for _ in range(1000):
        if not quotes % 2:
            return cut or last
        before = text.rfind(b"\n", 0, cut - 1) + 1
        cut, quotes = before, quotes - text.count(b'"', before, cut)
    return last


def text_table(path: Path, options: ReadOptions, budget: Budget | None = None) -> Table:
    """With a `budget`, lines that are too wide for it are refused before they are split."""
    options.refuse(["sheet"], "a text file")
    head = _head(path, options.encoding)
    if _MOVIE_LINE.match(head):
        return _netflix_table(path, options)
    delimiter, rows, width = sniff(head, str(path), options, budget)
    header = find_header(rows, width, f"{path}, line", options, quoted_lines(head, rows, delimiter))
    parts = partial(body_parts, path, options.encoding, header.skipped, delimiter, width)
    zipped = path.suffix.lower() == ".zip"
    name = f"{inner_name(path).as_posix()} in {path.name}" if zipped else path.name
    return headed_table(str(path), header, width, parts, name, announce=zipped)


def _head(path: Path, encoding: str) -> bytes:
    """Whole records from the start: up to `HEAD_ROWS` lines, and fewer if they are long."""
    head = b""
    for _, piece in pieces(path, encoding):
        head += piece
        if head.count(b"\n") >= (12 if len(head) < _HEAD_BYTES else 4):
            break
    lines = head.split(b"\n", HEAD_ROWS)[:HEAD_ROWS]
    length = len(lines[-1]) + len(lines[len(lines) // 2]) + 1
    return b"\n".join(lines[: max(12 if 6 * length < _HEAD_BYTES else 4, 2**18 // length)])


def body_parts(
    path: Path, encoding: str, skipped: int, delimiter: str, width: int, positions: list[int]
) -> Iterator[Callable[[], Part]]:
    """Loaders of some of the `width` fields of the lines after the first `skipped`."""
    for before, piece in pieces(path, encoding):
        skip = max(0, skipped - before)
        body = (piece.split(b"\n", skip) + [b""])[skip : skip + 1] if skip else [piece]
        if body and body[0].strip():
            yield partial(_parse, body[0], str(path), before + skip, delimiter, width, positions)


def _parse(piece: bytes, source: str, before: int, delimiter: str, width: int, positions: list[int]) -> Part:
    def where(row: int) -> str:
        lines = [line for line, record in records(piece, delimiter) if len(record) == width]
        return f"{source}, line {before + lines[row]:,}" if row < len(lines) else source

    text, mark = single_delimiter(piece, delimiter)
    if width > _MANY_FIELDS and b'"' not in text and (columns := _split(text, mark, width, positions)):
        return Part(columns, where)
    if width > _TOO_MANY_FIELDS:
        _check_quotes(piece, 0, source, before, delimiter)
        rows = _whole_records(piece, source, before, delimiter, width)
        cells = [row[at] for at in positions for row in rows]
        return Part(Columns(pa.array(cells, pa.large_string()), len(positions)), where)
    names = list(map(str, range(width)))

    def on_ragged(row: Any) -> str:
        return "error" if row.text.replace(mark, "").strip() else "skip"

    wanted = [names[at] for at in positions]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
            pyarrow.csv.ParseOptions(delimiter=mark, newlines_in_values=True, invalid_row_handler=on_ragged),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(wanted, pa.large_string()), include_columns=wanted
            ),
        )
    except pa.ArrowInvalid as error:
        _check_quotes(piece, 0, source, before, delimiter)
        _whole_records(piece, source, before, delimiter, width)
        raise InputError(f"{source} cannot be parsed after line {before:,}: {error}") from None
    _check_quotes(piece, table.num_rows, source, before, delimiter)
    return Part(
        [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns], where
    )


def _whole_records(piece: bytes, source: str, before: int, delimiter: str, width: int) -> list[list[str]]:
    """The records of `width` fields. Any other is an error unless it is empty."""
    found = records(piece, delimiter)
    for line, record in found:
        if len(record) != width and any(map(str.strip, record)):
            raise InputError(
                f"{source}, line {before + line:,} has {len(record)} fields where the table has {width}"
            ) from None
    return [record for _, record in found if len(record) == width]


def _split(text: bytes, mark: str, width: int, positions: list[int]) -> Columns | None:
    """Columns of unquoted lines, or None if one is ragged. The CSV parser spends long on each column, however short."""
    lines = pa.array([line for line in text.splitlines() if line], pa.large_string())
    fields = pc.split_pattern(lines, mark)
    if not pc.all(pc.equal(pc.list_value_length(fields), width)).as_py():
        return None
    cells = fields.values.take(np.add.outer(positions, width * np.arange(len(lines))).ravel())
    return Columns(cells, len(positions))


def _check_quotes(piece: bytes, rows: int, source: str, before: int, delimiter: str) -> None:
    """A stray quote swallows the lines up to the next one, and what is left may still have the right fields."""
    if b'"' in piece and rows <= piece.count(b"\n", 0, -1) and (line := swallowing_line(piece, delimiter)):
        raise InputError(f'{source}, line {before + line:,} has a quote that is never closed; write one in text as ""')


def _netflix_table(path: Path, options: ReadOptions) -> Table:
    """The Netflix Prize layout: a line `movie:`, then a line `user,rating,date` for each of its ratings."""

    def load(piece: bytes, before: int, movie: bytes, positions: list[int]) -> Part:
        padded = _MOVIE_END.sub(b":,,", piece)
        (user, rating, date), where = _parse(padded, str(path), before, ",", 3, [0, 1, 2])
        heading = pc.ends_with(user, ":")
        movies = pa.concat_arrays([pa.array([movie.decode()], user.type), pc.utf8_rtrim(user.filter(heading), ":")])
        rated = pc.indices_nonzero(pc.invert(heading))
        owner = pc.cumulative_sum(heading.cast(pa.int32())).take(rated)
        columns = [user.take(rated), movies.take(owner), rating.take(rated), date.take(rated)]
        return Part([columns[at] for at in positions], lambda row: where(rated[row].as_py()))

    def parts(positions: list[int]) -> Iterator[Callable[[], Part]]:
        movie = b""
        for before, piece in pieces(path, options.encoding):
            yield partial(load, piece, before, movie, positions)
            for colon in [found.start() for found in _MOVIE_END.finditer(piece)][-1:]:
                movie = piece[piece.rfind(b"\n", 0, colon) + 1 : colon]

    return Table(str(path), ["user", "movie", "rating", "date"], True, [()] * 4, parts)
