"""Wide tables: one line for each row of the matrix."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError, listing
from hdscale.readers.cells import MISSING, is_text, is_value, recoding
from hdscale.readers.header import ID_NAMES, LABEL_NAMES
from hdscale.readers.options import ReadOptions
from hdscale.readers.resuming import Reading
from hdscale.readers.table import HEAD_ROWS, INDEX, Part, Table, plain_name
from hdscale.readers.times import DAY_AND_MONTH, to_times
from hdscale.readers.values import Values
from hdscale.runtime.executor import Runtime
from hdscale.store.entries import narrowed
from hdscale.store.labels import attribute_name, axis
from hdscale.store.matrix import DenseMatrix
from hdscale.store.spool import Spool

_TOTALS = ("total", "totals", "sum", "grandtotal")
# Small whole numbers are kept as int8, with this for missing.
_HOLE = -128


class _Columns(NamedTuple):
    """Positions. `idle` columns have no name and begin empty, as spreadsheets leave them, and must stay so."""

    values: list[int]
    label: int | None
    attributes: dict[str, int]
    idle: list[int]

    @property
    def extra(self) -> list[int]:
        return [*self.attributes.values(), *([] if self.label is None else [self.label])]


def _columns(table: Table, options: ReadOptions) -> _Columns:
    wanted = [*options.attributes, *filter(table.has, options.optional_attributes)]
    attributes = {name: table.position(name, "attribute") for name in wanted}
    other = {*attributes.values(), *table.matching(options.drop, "drop")}
    idle = [at for at, name in enumerate(table.names) if not name and at not in other and not any(table.head[at])]
    other.update(idle)
    positions, chosen = (
        [at for at in range(len(table.names)) if at not in other],
        table.matching(options.select, "select"),
    )
    label = _label_column(table, options, positions) if positions else None
    values = [at for at in positions if at != label and (at in chosen or not chosen)]
    if not values:
        raise InputError(f"{table.source} has no columns of values")
    _refuse_text(table, values, options)
    return _Columns(values, label, attributes, [] if chosen else idle)


def _refuse_text(table: Table, positions: list[int], options: ReadOptions) -> None:
    """Several columns with no number in their first rows suggest that the table is not wide at all."""
    recode = recoding(options)
    starts = ((at, table.head[at][:20]) for at in positions[:1000])
    text = [at for at, cells in starts if len(cells) > 2 and not any(is_value(cell, recode) for cell in cells)]
    if len(text) > 1:
        raise InputError(
            f"{table.source} has text, such as {str(table.head[text[0]][0])[:40]!r}, in the columns "
            f"{listing(table.names[at] for at in text)}. If a line is one entry, name its ids with --row and --column; "
            "if it is one row, use --select, --drop or --recode"
        )


def _label_column(table: Table, options: ReadOptions, candidates: list[int]) -> int | None:
    if options.row is not None:
        return table.position(options.row, "row")
    if (index := table.find(plain_name(INDEX))) in candidates:
        return index
    recode = recoding(options)
    # A column of text that is named like a label need not come first.
    named_text = (
        at
        for at in candidates
        if plain_name(table.names[at]) in LABEL_NAMES and not all(is_value(cell, recode) for cell in table.head[at])
    )
    first = next(named_text, candidates[0])
    cells, name = [str(cell) for cell in table.head[first]], plain_name(table.names[first])
    words = sum(not is_value(cell, recode) for cell in cells)
    if table.named and name in LABEL_NAMES and (words or name in ID_NAMES or len(set(cells)) == len(cells)):
        return first
    # A column of numbers with one slip in it is not a column of labels.
    return first if words and words >= len(cells) / 2 and len(set(cells)) > min(2, len(cells) - 1) else None


def _is_blank(cells: pa.Array) -> np.ndarray:
    blank = pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True) if is_text(cells) else cells.is_null()
    return blank.to_numpy(zero_copy_only=False)


def _convert(columns: _Columns, reader: Values, written: bool, part: Part) -> tuple[bytes, np.ndarray, int]:
    """The label and attribute columns and the numbers, less the rows that are only spacing, and how many those are."""
    extra, count = len(columns.extra), len(columns.extra) + len(columns.values)
    for at, cells in zip(columns.idle, part.columns[count:], strict=True):
        if not (blank := _is_blank(cells)).all():
            raise InputError(
                f"{part.where(int(blank.argmin()))} has a value in column {at + 1}, which has no name and was empty "
                "so far; name the column or clear it"
            )
    values = reader.read(part.columns[extra:count], part.where)
    empty = np.isnan(values).all(axis=1) & written
    for cells in part.columns:
        if not empty.any():
            return _packed(part.columns[:extra]), _narrowest(values), 0
        empty &= _is_blank(cells)
    kept = [cells.filter(~empty) for cells in part.columns[:extra]]
    return _packed(kept), _narrowest(values[~empty]), int(empty.sum())


def _packed(columns: list[pa.Array]) -> bytes:
    """As bytes, which a checkpoint can hold."""
    table, sink = pa.table(columns, names=list(map(str, range(len(columns))))), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def _unpacked(packed: bytes) -> list[pd.Series]:
    columns = pa.ipc.open_stream(packed).read_all().columns
    return [cells.to_pandas(date_as_object=False, integer_object_nulls=True) for cells in columns]


def _narrowest(values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        small, holes = values.astype(np.int8), np.isnan(values)
    return (
        np.where(holes, np.int8(_HOLE), small)
        if (holes | ((small == values) & (small != _HOLE))).all()
        else narrowed(values)
    )


def _as_dtype(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.where(values == _HOLE, np.nan, values).astype(dtype) if values.dtype == np.int8 != dtype else values


def tidy_attribute(cells: pd.Series) -> pd.Series:
    """Text that is all numbers as numbers; other text without its padding."""
    if cells.dtype.kind in "biufM":
        return cells
    text = cells.astype(object).where(cells.notna(), "").map(str).str.strip()
    absent = text.str.lower().isin(MISSING)
    numbers = pd.to_numeric(text.mask(absent), errors="coerce")
    if absent.all() or numbers.count() < (~absent).sum() or text.str.match(r"0\d").any():
        return text
    return numbers.astype(np.int64) if not absent.any() and (numbers % 1 == 0).all() else numbers


class _Numbers:
    """Rows of numbers, kept in the narrowest type that holds all so far."""

    def __init__(self, width: int, allowance: int) -> None:
        self._width, self._allowance, self._holes = width, allowance, False
        self._spool = Spool(np.int8, allowance, (width,))

    def append(self, values: np.ndarray) -> None:
        if (dtype := np.result_type(self._spool.dtype, values)) != self._spool.dtype:
            earlier, self._spool = self._spool.finish(), Spool(dtype, self._allowance, (self._width,))
            for at in range(0, len(earlier), step := max(1, 2**20 // self._width)):
                self._spool.append(_as_dtype(earlier[at : at + step], dtype))
        self._spool.append(_as_dtype(values, dtype))
        self._holes |= values.dtype == np.int8 and bool((values == _HOLE).any())

    def finish(self) -> tuple[Any, int | None]:
        """The array, and its code for missing if it has one."""
        return self._spool.finish(), _HOLE if self._holes and self._spool.dtype == np.int8 else None


def read_wide(tables: Iterable[Table], options: ReadOptions, runtime: Runtime) -> DenseMatrix:
    tables = iter(tables)
    first = next(tables)
    columns = _columns(first, options)
    names = [first.names[at] for at in columns.values]
    numbers, extras, skipped, missing = _Numbers(len(names), runtime.budget.room // 4), [], 0, Counter[str]()
    notes, reading = [_described(first, columns, options)], Reading(runtime)
    for table in chain([first], tables):
        own = columns if table is first else _columns(table, options)
        if (found := [table.names[at] for at in own.values]) != names or len(own.extra) != len(columns.extra):
            raise InputError(f"{table.source} has the columns {listing(found)} but {first.source} has {listing(names)}")
        reader = Values.of(table, own.values, options)
        convert = partial(_convert, own, reader, table.written)
        for extra, values, empty in reading.read(table, own.extra + own.values + own.idle, convert, [reader]):
            numbers.append(values)
            extras.append(_unpacked(extra))
            skipped += empty
        missing += reader.missing
        notes += table.notes[: max(0, 6 - len(notes))]
    array, missing_code = numbers.finish()
    if not len(array):
        raise InputError(f"{first.source} has no rows of data")
    rows = _rows(
        [pd.concat(parts, ignore_index=True) for parts in zip(*extras, strict=True)], len(array), columns, options
    )
    if columns.label is not None and len(array) > 2 and plain_name(str(rows.index[-1])) in _TOTALS:
        array, rows = _without_last_row(array), rows[:-1]
        notes.append("the last line, a total, was left out")
    notes += [f"{skipped:,} empty lines were left out"] * bool(skipped) + _missing_note(missing)
    labels = _labels(pd.Series(names, dtype=object)) if first.named else _places(columns, options)
    return DenseMatrix(array=array, rows=rows, columns=axis(labels), missing_code=missing_code, notes=tuple(notes))


def _described(table: Table, columns: _Columns, options: ReadOptions) -> str:
    text = "wide table" + " with no header" * (table.written and not table.named)
    if columns.label is not None:
        name = table.names[columns.label]
        text += f", rows labelled by {'the index' if name == INDEX else repr(name) if name else 'the first column'}"
    return text + f"; {len(columns.values):,} columns were selected" * bool(options.select)


def _missing_note(counts: Counter[str]) -> list[str]:
    """Which words and codes were taken to mean missing. An empty cell speaks for itself."""
    found = [f"{text!r} ({count:,})" for text, count in sorted(counts.items(), key=lambda c: (-c[1], c[0])) if text]
    return [f"cells read as missing: {', '.join(found[:6])}{', ...' * (len(found) > 6)}"] * bool(found)


def _places(columns: _Columns, options: ReadOptions) -> Any:
    """Labels for columns with no names: the numbers by which the options know them, or else from 0."""
    return columns.values if options.select or options.drop else len(columns.values)


def _rows(extra: list[pd.Series], count: int, columns: _Columns, options: ReadOptions) -> pd.DataFrame:
    extra = [_dated(cells, options.day_first) for cells in extra]
    rows = axis(count if columns.label is None else _labels(extra.pop()))
    for name, cells in zip(columns.attributes, extra, strict=True):
        rows[attribute_name(name)] = tidy_attribute(cells).to_numpy()
    return rows


def _dated(cells: pd.Series, day_first: bool | None) -> pd.Series:
    """Text such as 01/02/2024 stays text, unless the order of day and month was given."""
    if day_first is None or not cells[:HEAD_ROWS].astype(str).str.strip().str.match(DAY_AND_MONTH).any():
        return cells
    return pd.Series(to_times(cells, lambda at: f"row {at + 1:,} of the table", day_first))


def _without_last_row(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return array[:-1]
    array.shape = (len(array) - 1, *array.shape[1:])
    return array


def _labels(cells: pd.Series) -> Any:
    """Text loses its padding, and ".0" if every label is a whole number."""
    if cells.dtype.kind in "biufM":
        return cells
    text = cells.astype(object).fillna("").map(str).str.strip()
    whole = str(text.iloc[0]).endswith(".0") and text.str.fullmatch(r"-?\d+\.0").all()
    return text.str.removesuffix(".0") if whole else text
