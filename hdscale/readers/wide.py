"""Wide tables: one line for each row of the matrix."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError, listing
from hdscale.readers.cells import MISSING, is_text, is_value, recoding, to_numbers
from hdscale.readers.options import ReadOptions
from hdscale.readers.table import Part, Table, plain_name
from hdscale.runtime.executor import Runtime
from hdscale.store.entries import narrowed
from hdscale.store.labels import attribute_name, axis
from hdscale.store.matrix import DenseMatrix
from hdscale.store.spool import Spool

_LABEL_NAMES = (
    "",
    "unnamed0",
    "id",
    "index",
    "row",
    "rowid",
    "sample",
    "sampleid",
    "name",
    "user",
    "userid",
    "date",
    "time",
)
_TOTALS = ("total", "totals", "sum", "grandtotal")
# Small whole numbers are kept as int8, with this for missing.
_HOLE = -128


def _label_column(table: Table, options: ReadOptions, candidates: list[int]) -> int | None:
    if options.row is not None:
        return table.position(options.row, "row")
    if (index := table.find("indexlevel0")) is not None:
        return index
    recode = recoding(options)
    # A column of text that is named like a label need not come first.
    named_text = (
        at
        for at in candidates
        if plain_name(table.names[at]) in _LABEL_NAMES and not all(is_value(cell, recode) for cell in table.head[at])
    )
    first = next(named_text, candidates[0])
    cells = [str(cell) for cell in table.head[first]]
    text = not all(is_value(cell, recode) for cell in cells)
    named = table.named and plain_name(table.names[first]) in _LABEL_NAMES
    # A column of numbers with one slip in it is not a column of labels.
    wordy = (
        text
        and sum(is_value(cell, recode) for cell in cells) <= len(cells) / 2
        and len(set(cells)) > min(2, len(cells) - 1)
    )
    return first if wordy or (named and (text or len(set(cells)) == len(cells) or not table.names[first])) else None


def _convert(
    names: list[str], extra: int, options: ReadOptions, part: Part
) -> tuple[list[pa.Array], np.ndarray, np.ndarray]:
    """The label and attribute columns, the numbers, and which rows are wholly empty."""
    columns, count = part.columns[extra:], len(part.columns[0])

    def where(first: int, at: int) -> str:
        return f"{part.where(at % count)}, column {names[first + at // count]!r}"

    if all(map(is_text, columns)):
        cells = pa.concat_arrays([column.cast(pa.large_string()) for column in columns])
        values = to_numbers(cells, options, partial(where, 0)).reshape(len(columns), count).T
    else:
        values = np.column_stack([to_numbers(column, options, partial(where, at)) for at, column in enumerate(columns)])
    empty = np.isnan(values).all(axis=1)
    for column in part.columns if empty.any() else ():
        empty &= is_text(column) and pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(False).to_numpy(
            zero_copy_only=False
        )
    return part.columns[:extra], _narrowest(values), empty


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


def read_wide(tables: Iterable[Table], options: ReadOptions, runtime: Runtime) -> DenseMatrix:
    allowance, names, spool, holes, skipped = runtime.budget.room // 4, None, None, False, 0
    notes: list[str] = []
    extras: list[list[pd.Series]] = []
    for table in tables:
        wanted = list(dict.fromkeys([*options.attributes, *filter(table.has, options.optional_attributes)]))
        attributes = [table.position(name, "attribute") for name in wanted]
        other = {*attributes, *(table.position(name, "drop") for name in options.drop)}
        # Spreadsheets leave nameless empty columns at the right.
        other |= {at for at, name in enumerate(table.names) if not name and at and not any(table.head[at])}
        positions = [at for at in range(len(table.names)) if at not in other]
        label = _label_column(table, options, positions) if positions else None
        positions = [at for at in positions if at != label]
        own = [table.names[at] for at in positions]
        if names is None or spool is None:
            if not own:
                raise InputError(f"{table.source} has no columns of values")
            names, first, spool = own, table, Spool(np.int8, allowance, (len(own),))
            labelled = label is not None
            notes.append("wide table" + (f", rows labelled by {table.names[label]!r}" if label is not None else ""))
        elif own != names or labelled != (label is not None):
            raise InputError(f"{table.source} has the columns {listing(own)} but {first.source} has {listing(names)}")
        notes += table.notes
        extra = attributes + ([] if label is None else [label])
        for columns, values, empty in table.read(
            extra + positions, partial(_convert, own, len(extra), options), runtime
        ):
            if (dtype := np.result_type(spool.dtype, values)) != spool.dtype:
                earlier, spool = spool.finish(), Spool(dtype, allowance, (len(own),))
                for at in range(0, len(earlier), step := max(1, 2**20 // len(own))):
                    spool.append(_as_dtype(earlier[at : at + step], dtype))
            values = values[~empty] if empty.any() else values
            spool.append(_as_dtype(values, dtype))
            holes |= values.dtype == np.int8 and bool((values == _HOLE).any())
            skipped += int(empty.sum())
            extras.append([column.to_pandas(date_as_object=False)[~empty] for column in columns])
    assert spool is not None and names is not None
    array = spool.finish()
    if not len(array):
        raise InputError(f"{first.source} has no rows of data")
    joined = [pd.concat(parts, ignore_index=True) for parts in zip(*extras, strict=True)]
    rows = axis(_labels(joined.pop()) if labelled else len(array))
    for name, cells in zip(wanted, joined, strict=True):
        rows[attribute_name(name)] = tidy_attribute(cells).to_numpy()
    if labelled and len(array) > 2 and plain_name(str(rows.index[-1])) in _TOTALS:
        array, rows = _without_last_row(array), rows[:-1]
        notes.append("the last line, a total, was left out")
    notes += [f"{skipped:,} empty lines were left out"] * bool(skipped)
    columns = axis(names if first.named else len(names))
    missing_code = _HOLE if holes and array.dtype == np.int8 else None
    return DenseMatrix(array=array, rows=rows, columns=columns, missing_code=missing_code, notes=tuple(notes[:8]))


def _without_last_row(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return array[:-1]
    array.shape = (len(array) - 1, *array.shape[1:])
    return array


def _labels(cells: pd.Series) -> Any:
    return cells if cells.dtype.kind in "biufM" else cells.astype(object).fillna("").map(str).str.strip()
