"""Matrix Market files, streamed: coordinate and array forms, general, symmetric and skew-symmetric."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hdscale.errors import InputError
from hdscale.execution.executor import Runtime
from hdscale.readers.arrays import absent_meaning, dense_matrix, numbered_axes
from hdscale.readers.dialect import BLANKS
from hdscale.readers.edits import entries_where
from hdscale.readers.options import TABLE_OPTIONS, ReadOptions
from hdscale.readers.table import Part, Table
from hdscale.readers.text import body_parts, pieces
from hdscale.readers.values import Values
from hdscale.store.entries import Batch, Entries
from hdscale.store.matrix import DenseMatrix, Matrix
from hdscale.store.spool import Spool

_BANNER = re.compile(
    r"%%?matrixmarket matrix (coordinate|array) (real|double|(?:unsigned-)?integer|pattern|complex) "
    r"(general|symmetric|skew-symmetric|hermitian)"
)
# What an entry is multiplied by across the diagonal.
_MIRROR = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}


class _Header(NamedTuple):
    """`entries` lines of values follow the first `lines` lines."""

    form: str
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    lines: int


def read_matrix_market(path: Path, options: ReadOptions, runtime: Runtime) -> Matrix:
    options.refuse([*TABLE_OPTIONS, "sample_dim"], "a Matrix Market file")
    header = _header(path, options.encoding)
    axes = numbered_axes(header.shape, runtime)
    note = f"Matrix Market {header.form}, {header.symmetry}; rows and columns are labelled from 0"
    if header.form == "array":
        return replace(_array(path, header, options, runtime), notes=(note,))
    absent = absent_meaning(options, all_ones=header.field == "pattern")
    entries, unvalued = Entries(runtime), 0
    for batch in _lines(path, header, options, runtime):
        if absent == "missing" and (holes := np.isnan(batch.values)).any():
            batch, unvalued = entries_where(batch, ~holes), unvalued + int(holes.sum())
        entries.add(_mirrored(batch, _MIRROR[header.symmetry]))
    matrix = entries.matrix(*axes, absent, repeats=options.repeats)
    left_out = [f"{unvalued:,} lines with no value were left out"] * bool(unvalued)
    return replace(matrix, notes=(f"{note}; an absent entry is {absent}", *left_out, *matrix.notes))


def _header(path: Path, encoding: str) -> _Header:
    lines = _filled_lines(path, encoding)
    _, first = next(lines, (0, ""))
    if not (banner := _BANNER.fullmatch(" ".join(first.lower().split()))):
        raise InputError(
            f"{path} must begin like '%%MatrixMarket matrix coordinate real general', not with {first[:60]!r}"
        )
    form, field, symmetry = banner.groups()
    if field == "complex" or (form, field) == ("array", "pattern"):
        raise InputError(f"{path} is a {field} {form}, but the data must be real numbers")
    number, line = next(((number, line) for number, line in lines if line[0] != "%"), (0, ""))
    wanted = "rows, columns and entries" if form == "coordinate" else "rows and columns"
    if not re.fullmatch(r"\d{1,19}\s+\d{1,19}" + r"\s+\d{1,19}" * (form == "coordinate"), line, re.ASCII):
        place = f"{path}, line {number:,}" if number else path
        raise InputError(f"{place}: expected the numbers of {wanted}, not {line[:60]!r}")
    height, width, *count = map(int, line.split())
    if (mirror := _MIRROR[symmetry]) and height != width:
        raise InputError(f"{path}, line {number:,}: a {symmetry} matrix must be square, not {height:,} x {width:,}")
    cells = height * (height + mirror) // 2 if mirror else height * width
    return _Header(form, field, symmetry, (height, width), count[0] if count else cells, number)


def _filled_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    for before, piece in pieces(path, encoding):
        for number, line in enumerate(re.finditer(rb"[^\n]*\n|[^\n]+", piece), before + 1):
            if text := line[0].decode().strip():
                yield number, text


def _lines(path: Path, header: _Header, options: ReadOptions, runtime: Runtime) -> Iterator[Batch]:
    """The entries as they are written, which must be as many as were declared."""
    names = ["row", "column"] * (header.form == "coordinate") + ["value"] * (header.field != "pattern")
    parts = partial(body_parts, path, options.encoding, header.lines, BLANKS, len(names))
    table, count = Table(str(path), names, True, [()] * len(names), parts), 0
    values = Values(ReadOptions(decimal="."), ["value"])
    for batch in table.read(list(range(len(names))), partial(_convert, header, values), runtime):
        if (count := count + len(batch.values)) > header.entries:
            raise InputError(f"{path} has more than the {header.entries:,} entries that line {header.lines:,} declares")
        yield batch
    if count < header.entries:
        raise InputError(f"{path} has {count:,} of the {header.entries:,} entries that line {header.lines:,} declares")


def _convert(header: _Header, reader: Values, part: Part) -> Batch:
    count = len(part.columns[0])
    values = np.ones(count) if header.field == "pattern" else reader.finite(part.columns[-1], part.where)
    if header.form == "array":
        return Batch(np.empty(0), np.empty(0), values)
    rows, columns = (_positions(part, side, header.shape[side]) for side in (0, 1))
    if header.symmetry == "skew-symmetric" and (bad := (rows == columns) & (values != 0)).any():
        raise InputError(f"{part.where(int(bad.argmax()))}: a skew-symmetric matrix has only zeros on its diagonal")
    return Batch(rows, columns, values)


def _positions(part: Part, side: int, size: int) -> np.ndarray:
    cells = part.columns[side]
    try:
        numbers = cells.cast(pa.int32()).to_numpy()
    except pa.ArrowInvalid:
        numbers = Values(ReadOptions(decimal="."), [("row", "column")[side]], words=False).finite(cells, part.where)
        numbers = np.where(numbers % 1 == 0, numbers, 0)
    if (bad := (numbers < 1) | (numbers > size)).any():
        at = int(bad.argmax())
        raise InputError(
            f"{part.where(at)}: the {('row', 'column')[side]} {cells[at].as_py()[:60]!r} is not one of 1 to {size:,}; "
            "Matrix Market counts from 1"
        )
    return (numbers - 1).astype(np.int32, copy=False)


def _mirrored(batch: Batch, mirror: int) -> Batch:
    """Each entry followed by its image, so that a pair given from both sides ends with one value."""
    if not mirror:
        return batch
    rows, columns, values, _ = batch
    kept = np.column_stack([np.ones(len(rows), bool), rows != columns])
    return Batch(
        *(np.column_stack(pair)[kept] for pair in ((rows, columns), (columns, rows), (values, mirror * values)))
    )


def _array(path: Path, header: _Header, options: ReadOptions, runtime: Runtime) -> DenseMatrix:
    """The values come a column at a time, and of a symmetric matrix only those from the diagonal down."""
    (height, width), mirror = header.shape, _MIRROR[header.symmetry]
    if mirror:
        runtime.budget.require(16 * height * width, f"the symmetric array of {height:,} x {width:,} in {path}")
    spool = Spool(float, runtime.budget.room // 4)
    for batch in _lines(path, header, options, runtime):
        spool.append(batch.values)
    values = spool.finish()
    if not mirror:
        return dense_matrix(_reshaped(values, (width, height))).T
    square, done = np.zeros(header.shape), 0
    for column in range(width):
        below = slice(column + (mirror < 0), height)
        square[below, column] = values[done : (done := done + height - below.start)]
        square[column, below] = mirror * square[below, column]
    return dense_matrix(square)


def _reshaped(values: Any, shape: tuple[int, int]) -> Any:
    if isinstance(values, np.ndarray):
        return values.reshape(shape)
    values.shape, values.ndim = shape, 2
    return values
