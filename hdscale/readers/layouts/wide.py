"""Reads wide tables, which have a line for each row of the matrix, into a dense array that moves to disk if need be."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError, quote_some
from hdscale.execution.runtime import Runtime
from hdscale.readers.layouts.resumable import ResumableReader
from hdscale.readers.layouts.row_labels import RowLabels, clean_labels, serialize_columns
from hdscale.readers.layouts.wide_roles import WideRoles, advise_on_doubtful_id, find_wide_roles
from hdscale.readers.options import ReadOptions
from hdscale.readers.tables.cells import MISSING_WORDS, NUMBER, Where, is_text, is_total_label
from hdscale.readers.tables.table import SAVED_INDEX, Part, Table, require_width
from hdscale.readers.tables.values import ValueParser
from hdscale.store.external_sort import to_narrowest_float
from hdscale.store.labels import make_axis
from hdscale.store.matrix import DenseMatrix
from hdscale.store.scratch_arrays import FileArray, GrowingArray

# Small whole numbers are kept as int8, with this for missing.
_MISSING_CODE = -128


def _is_blank(cells: pa.Array) -> np.ndarray:
    blank = pc.equal(pc.utf8_trim_whitespace(cells), "").fill_null(True) if is_text(cells) else cells.is_null()
    return blank.to_numpy(zero_copy_only=False)


def _count_numbers_and_words(cells: pa.Array) -> tuple[int, int]:
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
        return 0, len(cells)
    text = pc.utf8_lower(pc.utf8_trim_whitespace(cells.drop_null().cast(pa.large_string())))
    text = text.filter(pc.invert(pc.is_in(text, pa.array(MISSING_WORDS, text.type))))
    numbers = pc.match_substring_regex(text, f"^({NUMBER.pattern})$").true_count
    return numbers, len(text) - numbers


class _ParsedPart(NamedTuple):
    """A part without its empty lines."""

    # The attributes and labels, from `serialize_columns`.
    metadata: np.ndarray
    values: np.ndarray
    empty_lines: int
    # The counts of numbers and of words in each of the roles' `empty_remarks`.
    remark_counts: list[tuple[int, int]]


def _parse_part(table: Table, roles: WideRoles, parser: ValueParser, part: Part) -> _ParsedPart:
    """The part's columns are the roles' `metadata`, `values`, `blank` and `empty_remarks`, in that order."""
    values_start = len(roles.metadata)
    blank_start = values_start + len(roles.values)
    remarks_start = blank_start + len(roles.blank)
    _check_still_blank(roles.blank, part.columns[blank_start:remarks_start], part.where)
    remark_counts = [_count_numbers_and_words(cells) for cells in part.columns[remarks_start:]]
    values = parser.parse(part.columns[values_start:blank_start], part.where)
    _check_indicators(table, roles, values, part.where)
    metadata = part.columns[:values_start]
    is_empty = np.isnan(values).all(axis=1) & table.is_text_or_sheet
    for cells in part.columns[:remarks_start]:
        if not is_empty.any():
            break
        is_empty &= _is_blank(cells)
    if is_empty.any():
        metadata = [cells.filter(~is_empty) for cells in metadata]
        values = values[~is_empty]
    return _ParsedPart(serialize_columns(metadata), _narrow_dtype(values), int(is_empty.sum()), remark_counts)


def _check_still_blank(positions: list[int], columns: Sequence[pa.Array], where: Where) -> None:
    for position, cells in zip(positions, columns, strict=True):
        is_blank = _is_blank(cells)
        if not is_blank.all():
            raise InputError(
                f"{where(int(is_blank.argmin()))} has a value in column {position + 1}, which has no name and was "
                "empty so far; name the column or clear it"
            )


def _check_indicators(table: Table, roles: WideRoles, values: np.ndarray, where: Where) -> None:
    for position in roles.indicators:
        is_larger = values[:, roles.values.index(position)] > 1
        if is_larger.any():
            name = table.names[position]
            raise InputError(
                f"{where(int(is_larger.argmax()))}: the column {name!r} held only 0 and 1 so far, but could be an id "
                f"after all; {advise_on_doubtful_id(name)}"
            )


def _narrow_dtype(values: np.ndarray) -> np.ndarray:
    """As int8 or float32 if that changes no value."""
    is_missing = np.isnan(values)
    with np.errstate(invalid="ignore"):
        small = values.astype(np.int8)
    if (is_missing | ((small == values) & (small != _MISSING_CODE))).all():
        return np.where(is_missing, np.int8(_MISSING_CODE), small)
    return to_narrowest_float(values)


def _widen(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return (
        np.where(values == _MISSING_CODE, np.nan, values).astype(dtype) if values.dtype == np.int8 != dtype else values
    )


class _GrowingArray:
    """Rows of numbers, kept in the narrowest type that holds all so far."""

    def __init__(self, width: int, allowance: int) -> None:
        self._width = width
        self._allowance = allowance
        self._has_missing = False
        self._spool = GrowingArray(np.int8, allowance, (width,))

    def append(self, values: np.ndarray) -> None:
        dtype = np.result_type(self._spool.dtype, values)
        if dtype != self._spool.dtype:
            earlier = self._spool.finish()
            self._spool = GrowingArray(dtype, self._allowance, (self._width,))
            step = max(1, 2**20 // self._width)
            for start in range(0, len(earlier), step):
                self._spool.append(_widen(earlier[start : start + step], dtype))
        self._spool.append(_widen(values, dtype))
        self._has_missing |= values.dtype == np.int8 and bool((values == _MISSING_CODE).any())

    def finish(self) -> tuple[np.ndarray | FileArray, int | None]:
        """The array, and its code for missing if it has one."""
        return self._spool.finish(), _MISSING_CODE if self._has_missing and self._spool.dtype == np.int8 else None


def read_wide(tables: Iterable[Table], options: ReadOptions, runtime: Runtime) -> DenseMatrix:
    """Stack wide tables with the same columns into one dense matrix."""
    tables = iter(tables)
    first = next(tables)
    require_width(runtime.budget, len(first.names), first.source)
    first_roles = find_wide_roles(first, options)
    values = _GrowingArray(len(first_roles.values), runtime.budget.room_to_keep // 4)
    labels = RowLabels(runtime.budget)
    reader = ResumableReader(runtime)
    empty_lines = 0
    missing_counts = Counter[str]()
    # For each column of remarks that began empty, by how many its numbers exceed its words.
    excess_numbers = Counter[str]()
    table_notes: list[str] = []
    for table in chain([first], tables):
        roles = first_roles if table is first else _find_matching_roles(table, first, first_roles, options)
        parser = ValueParser.for_table(table, roles.values, options)
        positions = roles.metadata + roles.values + roles.blank + roles.empty_remarks
        parse = partial(_parse_part, table, roles, parser)
        for part in reader.read(table, positions, parse, [parser], finish=lambda parsed: parsed):
            values.append(part.values)
            labels.append(part.metadata)
            empty_lines += part.empty_lines
            for position, (numbers, words) in zip(roles.empty_remarks, part.remark_counts, strict=True):
                excess_numbers[table.names[position]] += numbers - words
        missing_counts += parser.missing_counts
        table_notes += table.notes
    _refuse_numeric_remarks(excess_numbers, first.source)

    array, missing_code = values.finish()
    if not len(array):
        raise InputError(f"{first.source} has no rows of data")
    rows = labels.finish(len(array), first_roles, options.day_first)
    notes = [_describe_layout(first, first_roles, options), *first_roles.notes, *table_notes[:5]]
    if first_roles.label is not None and len(array) > 2 and is_total_label(rows.index[-1]):
        array = _drop_last_row(array)
        rows = rows[:-1]
        notes.append("the last line, a total, was left out")
    if empty_lines:
        notes.append(f"{empty_lines:,} empty lines were left out")
    notes += _describe_missing(missing_counts)
    columns = _label_columns(first, first_roles, options)
    return DenseMatrix(array=array, rows=rows, columns=columns, missing_code=missing_code, notes=tuple(notes))


def _find_matching_roles(table: Table, first: Table, first_roles: WideRoles, options: ReadOptions) -> WideRoles:
    """The roles of a later table, which must have the same columns of values as the first."""
    if table.has_header and table.names == first.names:
        return first_roles
    roles = find_wide_roles(table, options)
    found = [table.names[position] for position in roles.values]
    expected = [first.names[position] for position in first_roles.values]
    if found != expected or len(roles.metadata) != len(first_roles.metadata):
        raise InputError(
            f"{table.source} has the columns {quote_some(found)} but {first.source} has {quote_some(expected)}"
        )
    return roles


def _refuse_numeric_remarks(excess_numbers: Counter[str], source: str) -> None:
    for name, excess in excess_numbers.items():
        if excess > 0:
            raise InputError(
                f"{source}: the column {name!r} is named like free text and begins empty, but holds numbers later; "
                f"keep it with --select '*' --select {name!r}, or leave it out with --drop"
            )


def _describe_layout(table: Table, roles: WideRoles, options: ReadOptions) -> str:
    text = "wide table with no header" if table.is_text_or_sheet and not table.has_header else "wide table"
    if roles.label is not None:
        name = table.names[roles.label]
        text += ", rows labelled by " + {SAVED_INDEX: "the index", "": "the first column"}.get(name, repr(name))
    if options.select:
        text += f"; {len(roles.values):,} columns were selected"
    return text


def _describe_missing(counts: Counter[str]) -> list[str]:
    """A note on the words and codes that were taken to mean missing, if there were any. An empty cell needs none."""
    commonest_first = sorted(counts, key=lambda text: (-counts[text], text))
    found = [f"{text!r} ({counts[text]:,})" for text in commonest_first if text]
    if len(found) > 6:
        found[6:] = ["..."]
    return [f"cells read as missing: {', '.join(found)}"] if found else []


def _label_columns(table: Table, roles: WideRoles, options: ReadOptions) -> pd.DataFrame:
    """Columns with no names keep the numbers by which the options chose them, and otherwise count from 0."""
    if table.has_header:
        return make_axis(clean_labels(pd.Series([table.names[position] for position in roles.values]).str.strip()))
    return make_axis(roles.values if options.select or options.drop else len(roles.values))


def _drop_last_row(array: np.ndarray | FileArray) -> np.ndarray | FileArray:
    if isinstance(array, np.ndarray):
        return array[:-1]
    array.shape = (len(array) - 1, *array.shape[1:])
    return array
