"""Streams Matrix Market files, in coordinate or array form, whether general, symmetric or skew-symmetric."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hdscale.errors import InputError
from hdscale.execution.runtime import Runtime
from hdscale.readers.arrays import make_dense_matrix, make_numbered_axes, resolve_absent
from hdscale.readers.filtering import filter_entries
from hdscale.readers.formats.delimited import make_loaders
from hdscale.readers.formats.dialect import BLANKS
from hdscale.readers.formats.text_stream import read_pieces
from hdscale.readers.options import TABLE_OPTIONS, ReadOptions
from hdscale.readers.tables.table import Part, Table
from hdscale.readers.tables.values import ValueParser
from hdscale.store.external_sort import EntryBatch, EntrySorter
from hdscale.store.matrix import DenseMatrix, Matrix
from hdscale.store.scratch_arrays import FileArray, GrowingArray

_BANNER = re.compile(
    r"%%?matrixmarket matrix (coordinate|array) (real|double|(?:unsigned-)?integer|pattern|complex) "
    r"(general|symmetric|skew-symmetric|hermitian)"
)
# What an entry is multiplied by across the diagonal, or 0 if it has no image there.
_MIRROR_SIGN = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}


class _Header(NamedTuple):
    """`entries` lines of values follow the first `lines` lines."""

    form: str
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    lines: int


def read_matrix_market(path: Path, options: ReadOptions, runtime: Runtime) -> Matrix:
    """Read the coordinate form as a sparse matrix, and the array form as a dense one."""
    options.refuse([*TABLE_OPTIONS, "sample_dim"], "a Matrix Market file")
    header = _read_header(path, options.encoding)
    axes = make_numbered_axes(header.shape, runtime)
    note = f"Matrix Market {header.form}, {header.symmetry}; rows and columns are labelled from 0"
    if header.form == "array":
        return replace(_read_array_form(path, header, options, runtime), notes=(note,))
    absent = resolve_absent(options, all_ones=header.field == "pattern")
    entries = EntrySorter(runtime)
    lines_without_value = 0
    for batch in _read_entries(path, header, options, runtime):
        is_missing = np.isnan(batch.values)
        if absent == "missing" and is_missing.any():
            batch = filter_entries(batch, ~is_missing)
            lines_without_value += int(is_missing.sum())
        entries.add(_add_mirror_entries(batch, _MIRROR_SIGN[header.symmetry]))
    matrix = entries.sort_into_matrix(*axes, absent, repeats=options.repeats)
    left_out = [f"{lines_without_value:,} lines with no value were left out"] if lines_without_value else []
    return replace(matrix, notes=(f"{note}; an absent entry is {absent}", *left_out, *matrix.notes))


def _read_header(path: Path, encoding: str) -> _Header:
    lines = _iterate_lines(path, encoding)
    _, first = next(lines, (0, ""))
    banner = _BANNER.fullmatch(" ".join(first.lower().split()))
    if not banner:
        raise InputError(
            f"{path} must begin like '%%MatrixMarket matrix coordinate real general', not with {first[:60]!r}"
        )
    form, field, symmetry = banner.groups()
    if field == "complex" or (form, field) == ("array", "pattern"):
        raise InputError(f"{path} is a {field} {form}, but the data must be real numbers")
    number, line = next(((number, line) for number, line in lines if line[0] != "%"), (0, ""))
    wanted = "rows, columns and entries" if form == "coordinate" else "rows and columns"
    if not re.fullmatch(r"\s+".join([r"\d{1,19}"] * (3 if form == "coordinate" else 2)), line, re.ASCII):
        place = f"{path}, line {number:,}" if number else path
        raise InputError(f"{place}: expected the numbers of {wanted}, not {line[:60]!r}")
    height, width, *count = map(int, line.split())
    sign = _MIRROR_SIGN[symmetry]
    if sign and height != width:
        raise InputError(f"{path}, line {number:,}: a {symmetry} matrix must be square, not {height:,} x {width:,}")
    cells = height * (height + sign) // 2 if sign else height * width
    return _Header(form, field, symmetry, (height, width), count[0] if count else cells, number)


def _iterate_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    for before, piece in read_pieces(path, encoding):
        for number, line in enumerate(re.finditer(rb"[^\n]*\n|[^\n]+", piece), before + 1):
            if text := line[0].decode().strip():
                yield number, text


def _read_entries(path: Path, header: _Header, options: ReadOptions, runtime: Runtime) -> Iterator[EntryBatch]:
    """The entries as they are written, which must be as many as were declared."""
    names = ["row", "column"] if header.form == "coordinate" else []
    if header.field != "pattern":
        names.append("value")
    loaders = partial(make_loaders, path, options.encoding, header.lines, BLANKS, len(names))
    table = Table(source=str(path), names=names, has_header=True, head=[()] * len(names), loaders=loaders)
    count = 0
    parser = ValueParser(ReadOptions(decimal="."), ["value"])
    for batch in table.read(list(range(len(names))), partial(_parse_part, header, parser), runtime):
        count += len(batch.values)
        if count > header.entries:
            raise InputError(f"{path} has more than the {header.entries:,} entries that line {header.lines:,} declares")
        yield batch
    if count < header.entries:
        raise InputError(f"{path} has {count:,} of the {header.entries:,} entries that line {header.lines:,} declares")


def _parse_part(header: _Header, parser: ValueParser, part: Part) -> EntryBatch:
    count = len(part.columns[0])
    values = np.ones(count) if header.field == "pattern" else parser.parse_finite(part.columns[-1], part.where)
    if header.form == "array":
        return EntryBatch(np.empty(0), np.empty(0), values)
    rows, columns = (_parse_positions(part, side, header.shape[side]) for side in (0, 1))
    if header.symmetry == "skew-symmetric":
        is_bad = (rows == columns) & (values != 0)
        if is_bad.any():
            place = part.where(int(is_bad.argmax()))
            raise InputError(f"{place}: a skew-symmetric matrix has only zeros on its diagonal")
    return EntryBatch(rows, columns, values)


def _parse_positions(part: Part, side: int, size: int) -> np.ndarray:
    cells = part.columns[side]
    name = ("row", "column")[side]
    try:
        numbers = cells.cast(pa.int32()).to_numpy()
    except pa.ArrowInvalid:
        numbers = ValueParser(ReadOptions(decimal="."), [name], allow_yes_or_no=False).parse_finite(cells, part.where)
        numbers = np.where(numbers % 1 == 0, numbers, 0)
    is_bad = (numbers < 1) | (numbers > size)
    if is_bad.any():
        row = int(is_bad.argmax())
        raise InputError(
            f"{part.where(row)}: the {name} {cells[row].as_py()[:60]!r} is not one of 1 to {size:,}; "
            "Matrix Market counts from 1"
        )
    return (numbers - 1).astype(np.int32, copy=False)


def _add_mirror_entries(batch: EntryBatch, sign: int) -> EntryBatch:
    """Each entry followed by its image, so that a pair given from both sides ends with one value."""
    if not sign:
        return batch
    rows, columns, values, _ = batch
    kept = np.column_stack([np.ones(len(rows), bool), rows != columns])
    return EntryBatch(
        *(np.column_stack(pair)[kept] for pair in ((rows, columns), (columns, rows), (values, sign * values)))
    )


def _read_array_form(path: Path, header: _Header, options: ReadOptions, runtime: Runtime) -> DenseMatrix:
    """The values come a column at a time, and of a symmetric matrix only those from the diagonal down."""
    height, width = header.shape
    sign = _MIRROR_SIGN[header.symmetry]
    if sign:
        runtime.budget.require(16 * height * width, f"the symmetric array of {height:,} x {width:,} in {path}")
    spool = GrowingArray(float, runtime.budget.room_to_keep // 4)
    for batch in _read_entries(path, header, options, runtime):
        spool.append(batch.values)
    values = spool.finish()
    if not sign:
        return make_dense_matrix(_reshape(values, (width, height))).T
    square = np.zeros(header.shape)
    start = 0
    for column in range(width):
        # A skew-symmetric matrix leaves out its diagonal too.
        below = slice(column + 1 if sign < 0 else column, height)
        stop = start + height - below.start
        square[below, column] = values[start:stop]
        start = stop
        square[column, below] = sign * square[below, column]
    return make_dense_matrix(square)


def _reshape(values: np.ndarray | FileArray, shape: tuple[int, int]) -> np.ndarray | FileArray:
    if isinstance(values, np.ndarray):
        return values.reshape(shape)
    values.shape, values.ndim = shape, 2
    return values
