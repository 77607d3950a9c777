"""Wide tables: one line for each row of the matrix."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError, listing
from hdscale.execution.executor import Runtime
from hdscale.readers.cells import MISSING, NUMBER, is_text
from hdscale.readers.options import ReadOptions
from hdscale.readers.resuming import Reading
from hdscale.readers.row_labels import RowLabels, packed, tidy_labels
from hdscale.readers.table import INDEX, Part, Table, plain_name, require_width
from hdscale.readers.values import Values
from hdscale.readers.wide_roles import WideRoles, id_or_variable, wide_roles
from hdscale.store.entries import narrowed
from hdscale.store.labels import axis
from hdscale.store.matrix import DenseMatrix
from hdscale.store.spool import Spool

_TOTALS = ("total", "totals", "sum", "grandtotal")
# Small whole numbers are kept as int8, with this for missing.
_HOLE = -128


def _is_blank(cells: pa.Array) -> np.ndarray:
    blank = pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True) if is_text(cells) else cells.is_null()
    return blank.to_numpy(zero_copy_only=False)


def _count_numbers_and_words(cells: pa.Array) -> tuple[int, int]:
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
        return 0, len(cells)
    text = pc.utf8_lower(pc.utf8_trim_whitespace(cells.drop_null().cast(pa.large_string())))
    text = text.filter(pc.invert(pc.is_in(text, pa.array(MISSING, text.type))))
    numbers = pc.match_substring_regex(text, f"^({NUMBER.pattern})$").true_count
    return numbers, len(text) - numbers


def _convert(table: Table, columns: WideRoles, reader: Values, part: Part) -> tuple[Any, ...]:
    """The label and attribute columns and the numbers, less the rows that are only spacing, and how many those are.

    Last come the counts of numbers and of words in each of the `empty_remarks`.
    """
    extra, count = len(columns.extra), len(columns.extra) + len(columns.values)
    remarks_start = count + len(columns.idle)
    for at, cells in zip(columns.idle, part.columns[count:remarks_start], strict=True):
        if not (blank := _is_blank(cells)).all():
            raise InputError(
                f"{part.where(int(blank.argmin()))} has a value in column {at + 1}, which has no name and was empty "
                "so far; name the column or clear it"
            )
    remarks = [_count_numbers_and_words(cells) for cells in part.columns[remarks_start:]]
    values = reader.read(part.columns[extra:count], part.where)
    for at in columns.traits:
        if (larger := values[:, columns.values.index(at)] > 1).any():
            raise InputError(
                f"{part.where(int(larger.argmax()))}: the column {table.names[at]!r} held only 0 and 1 so far, but "
                f"could be an id after all; {id_or_variable(table.names[at])}"
            )
    empty = np.isnan(values).all(axis=1) & table.written
    for cells in part.columns[:remarks_start]:
        if not empty.any():
            return packed(part.columns[:extra]), _narrowest(values), 0, remarks
        empty &= _is_blank(cells)
    kept = [cells.filter(~empty) for cells in part.columns[:extra]]
    return packed(kept), _narrowest(values[~empty]), int(empty.sum()), remarks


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
    require_width(runtime.budget, len(first.names), first.source)
    columns = wide_roles(first, options)
    names = [first.names[at] for at in columns.values]
    numbers, labels = _Numbers(len(names), runtime.budget.room // 4), RowLabels(runtime.budget)
    skipped, missing = 0, Counter[str]()
    # For each column of remarks that began empty, by how many its numbers exceed its words.
    excess = Counter[str]()
    notes, reading = [_described(first, columns, options), *columns.notes], Reading(runtime)
    for table in chain([first], tables):
        same_header = table is first or (table.named and table.names == first.names)
        own = columns if same_header else wide_roles(table, options)
        if (found := [table.names[at] for at in own.values]) != names or len(own.extra) != len(columns.extra):
            raise InputError(f"{table.source} has the columns {listing(found)} but {first.source} has {listing(names)}")
        reader = Values.of(table, own.values, options)
        convert = partial(_convert, table, own, reader)
        positions = own.extra + own.values + own.idle + own.empty_remarks
        for extra, values, empty, remarks in reading.read(table, positions, convert, [reader]):
            numbers.append(values)
            labels.append(extra)
            skipped += empty
            for at, (numeric, worded) in zip(own.empty_remarks, remarks, strict=True):
                excess[table.names[at]] += numeric - worded
        missing += reader.missing
        notes += table.notes[: max(0, 6 + len(columns.notes) - len(notes))]
    if name := next((name for name, count in excess.items() if count > 0), None):
        raise InputError(
            f"{first.source}: the column {name!r} is named like free text and begins empty, but holds numbers later; "
            f"keep it with --select '*' --select {name!r}, or leave it out with --drop"
        )
    array, missing_code = numbers.finish()
    if not len(array):
        raise InputError(f"{first.source} has no rows of data")
    rows = labels.finish(len(array), columns, options.day_first)
    if columns.label is not None and len(array) > 2 and plain_name(str(rows.index[-1])) in _TOTALS:
        array, rows = _without_last_row(array), rows[:-1]
        notes.append("the last line, a total, was left out")
    notes += [f"{skipped:,} empty lines were left out"] * bool(skipped) + _missing_note(missing)
    named = tidy_labels(pd.Series(names).str.strip()) if first.named else _places(columns, options)
    return DenseMatrix(array=array, rows=rows, columns=axis(named), missing_code=missing_code, notes=tuple(notes))


def _described(table: Table, columns: WideRoles, options: ReadOptions) -> str:
    text = "wide table" + " with no header" * (table.written and not table.named)
    if columns.label is not None:
        name = table.names[columns.label]
        text += f", rows labelled by {'the index' if name == INDEX else repr(name) if name else 'the first column'}"
    return text + f"; {len(columns.values):,} columns were selected" * bool(options.select)


def _missing_note(counts: Counter[str]) -> list[str]:
    """Which words and codes were taken to mean missing. An empty cell speaks for itself."""
    found = [f"{text!r} ({count:,})" for text, count in sorted(counts.items(), key=lambda c: (-c[1], c[0])) if text]
    return [f"cells read as missing: {', '.join(found[:6])}{', ...' * (len(found) > 6)}"] * bool(found)


def _places(columns: WideRoles, options: ReadOptions) -> Any:
    """Labels for columns with no names: the numbers by which the options know them, or else from 0."""
    return columns.values if options.select or options.drop else len(columns.values)


def _without_last_row(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return array[:-1]
    array.shape = (len(array) - 1, *array.shape[1:])
    return array
