"""Reads long tables, which have a line for each entry: its row id, its column id and usually its value.

Each part is parsed on any thread, and its ids are then numbered in order by a `Vocabulary`. The numbered entries go to
`store.external_sort.EntrySorter`, which sorts them into a sparse matrix, on disk if need be.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError, quote_some
from hdscale.execution.budget import Budget
from hdscale.execution.runtime import Runtime
from hdscale.readers.filtering import filter_entries
from hdscale.readers.layouts.long_roles import LongRoles, find_long_roles, infer_absent
from hdscale.readers.layouts.resumable import ResumableReader, Stateful
from hdscale.readers.layouts.vocabulary import SortedIds, Vocabulary
from hdscale.readers.options import ReadOptions
from hdscale.readers.tables.cells import Where, describe_cell, is_text, is_total_label, parse_recoding
from hdscale.readers.tables.table import Part, Table, normalize_name
from hdscale.readers.tables.times import TimeParser, cast_plain_times
from hdscale.readers.tables.values import ValueParser
from hdscale.store.external_sort import EntryBatch, EntrySorter, to_narrowest_float
from hdscale.store.labels import as_labels, make_axis
from hdscale.store.matrix import SparseMatrix


def _clean_ids(cells: pa.Array, missing_words: list[str], where: Where) -> pa.Array:
    """Refuse cells that cannot be ids, and make null the words that the user said mean missing."""
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
        raise InputError(f"{where(0)} has an id of the type {cells.type}; an id is text, a number or a time")
    if pa.types.is_floating(cells.type):
        largest_exact = 2.0 ** (53 if cells.type == pa.float64() else 24)
        row = pc.index(pc.greater(pc.abs(cells), largest_exact), True).as_py()
        if row >= 0:
            raise InputError(
                f"{where(row)}: the id {cells[row].as_py():.0f} is held as a float, which has too few digits to tell "
                "it from its neighbours; store the ids as text"
            )
    if missing_words and is_text(cells):
        words = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
        return pc.if_else(pc.is_in(words, pa.array(missing_words, cells.type)), None, cells)
    return cells


def _join_ids(ids: list[pa.Array]) -> pa.Array:
    """Join several columns into ids such as 109/Senate/12, once for each run of equal ones."""
    starts_run = np.arange(len(ids[0])) == 0
    for cells in ids:
        starts_run[1:] |= pc.not_equal(cells[1:], cells[:-1]).fill_null(True).to_numpy(zero_copy_only=False)
    runs = pc.binary_join_element_wise(*(cells.filter(starts_run).cast(pa.string()) for cells in ids), "/")
    # A line with any of the cells empty has no id.
    runs = pc.if_else(pc.match_substring_regex(runs, r"(^|/)\s*(/|$)"), None, runs)
    return pa.DictionaryArray.from_arrays(np.cumsum(starts_run, dtype=np.int32) - 1, runs)


class _ParsedPart(NamedTuple):
    """A part after the work that needs no earlier part."""

    row_ids: pa.Array
    column_ids: pa.Array
    values: np.ndarray
    # None if there are no times, or if they need a `TimeParser`.
    plain_times: np.ndarray | None
    part: Part


def _parse_part(roles: LongRoles, parser: ValueParser | None, missing_words: list[str], part: Part) -> _ParsedPart:
    """The part's columns are the row ids, the column ids, and then the values and the times if there are any."""
    id_count = len(roles.row) + 1
    *row_columns, column_ids = (_clean_ids(cells, missing_words, part.where) for cells in part.columns[:id_count])
    row_ids = row_columns[0] if len(row_columns) == 1 else _join_ids(row_columns)
    values = parser.parse_finite(part.columns[id_count], part.where) if parser else np.ones(len(row_ids))
    plain_times = None if roles.time is None else cast_plain_times(part.columns[-1])
    return _ParsedPart(row_ids, column_ids, to_narrowest_float(values), plain_times, part)


def _refuse_repeated_header(ids: list[pa.Array], names: list[str], where: Where) -> None:
    """Files that were joined repeat their header, which would pass for a pair where there is no value to fail."""
    if all(map(is_text, ids)):
        row = pc.index(pc.and_(pc.equal(ids[0], names[0]), pc.equal(ids[1], names[1])), True).as_py()
        if row >= 0:
            raise InputError(f"{where(row)} repeats the header; remove it, or give the files separately")


def _make_vocabularies(budget: Budget) -> list[Vocabulary]:
    """One for the row ids and one for the column ids. They share the budget, less an eighth for the entries."""
    needed_bytes = [0, 0]

    def require(side: int, size: int) -> None:
        needed_bytes[side] = size
        budget.require(sum(needed_bytes) * 8 // 7, "keeping the distinct ids read so far")

    return [Vocabulary(partial(require, side)) for side in (0, 1)]


class LongReader:
    """Gathers the entries of any number of tables, and then sorts them into one matrix."""

    def __init__(self, options: ReadOptions, runtime: Runtime) -> None:
        self._options = options
        self._runtime = runtime
        self._entries = EntrySorter(runtime)
        self._vocabularies = _make_vocabularies(runtime.budget)
        self._time_parser = TimeParser(options.day_first)
        self._reader = ResumableReader(runtime)
        self._lines_without_id = self._lines_without_value = self._lines_without_time = 0
        self._entry_count = 0
        # The sum of all the values, and the row code and value of the last entry, by which a line of totals is known.
        self._value_sum = 0.0
        self._last_entry = (0, 0.0)

    def read(self, table: Table, roles: LongRoles) -> None:
        """Add the entries of one table."""
        # A word for missing is no id either, but a code such as -999 could well be one.
        recoding = parse_recoding(self._options)
        missing_words = [cell for cell, meaning in recoding.items() if np.isnan(meaning) and not cell[-1:].isdigit()]
        parser = None if roles.value is None else ValueParser.for_table(table, [roles.value], self._options)
        stateful: list[Stateful] = [*self._vocabularies, self._time_parser]
        if parser:
            stateful.append(parser)
        positions = [
            position for position in (*roles.row, roles.column, roles.value, roles.time) if position is not None
        ]
        parse = partial(_parse_part, roles, parser, missing_words)
        for batch in self._reader.read(table, positions, parse, stateful, partial(self._make_batch, table, roles)):
            self._add(batch, has_values=parser is not None)
            if roles.is_time_guessed and batch.times is not None:
                self._lines_without_time += int(np.isnan(batch.times).sum())

    def _make_batch(self, table: Table, roles: LongRoles, parsed: _ParsedPart) -> EntryBatch:
        """Do the work that depends on earlier parts: parse the times and number the ids."""
        part = parsed.part
        times = None
        if roles.time is not None:
            where = partial(describe_cell, part.where, table.names[roles.time])
            try:
                times = self._time_parser.to_seconds(part.columns[-1], parsed.plain_times, where)
            except InputError:
                if not roles.is_time_guessed:
                    raise
                times = np.full(len(parsed.values), np.nan)
        ids = [parsed.row_ids, parsed.column_ids]
        if roles.value is None and table.has_header:
            _refuse_repeated_header(ids, [table.names[roles.row[0]], table.names[roles.column]], part.where)
        calls = list(zip(self._vocabularies, ids, strict=True))
        if len(parsed.values) > 2**14:
            rows, columns = self._runtime.map(Vocabulary.encode, calls)
        else:
            rows, columns = (vocabulary.encode(cells) for vocabulary, cells in calls)
        return EntryBatch(rows, columns, parsed.values, times)

    def _add(self, batch: EntryBatch, has_values: bool) -> None:
        has_ids = (batch.rows >= 0) & (batch.columns >= 0)
        has_number = ~np.isnan(batch.values)
        is_entry = has_ids & has_number
        if not is_entry.all():
            # A line with nothing in it is only spacing, and is not counted.
            has_anything = (batch.rows >= 0) | (batch.columns >= 0) | (has_number & has_values)
            self._lines_without_id += int((~has_ids & has_anything).sum())
            self._lines_without_value += int((has_ids & ~has_number).sum())
            batch = filter_entries(batch, is_entry)
        if len(batch.rows):
            self._entry_count += len(batch.rows)
            with np.errstate(over="ignore", invalid="ignore"):
                self._value_sum += float(batch.values.sum(dtype=float))
            self._last_entry = (int(batch.rows[-1]), float(batch.values[-1]))
        self._entries.add(batch)

    def finish(self, source: str, absent: str, repeats: str = "latest") -> SparseMatrix:
        """Sort the entries into a matrix, with notes on the lines that were left out."""
        rows, columns = (vocabulary.finish() for vocabulary in self._vocabularies)
        if self._lines_without_value and not self._entry_count:
            raise InputError(
                f"{source} holds no entries: the column of values is empty or missing on all "
                f"{self._lines_without_value:,} lines; name another with --value, or leave it out with --drop if a "
                "line just means present"
            )
        if not self._entry_count:
            raise InputError(f"{source} holds no entries: no line has two ids and a value")
        self._refuse_total(rows, source)
        self._runtime.remeasure_memory()
        positions = (rows.positions, columns.positions)
        matrix = self._entries.sort_into_matrix(
            make_axis(rows.labels), make_axis(columns.labels), absent, positions, repeats=repeats
        )
        if not matrix.entries:
            raise InputError(f"{source} holds no entries: no line has two ids and a value")
        if self._lines_without_id and absent == "missing":
            # A line such as "Total" leaves a row with no entry. Where absent means zero, such a row is still a sample.
            is_used = np.diff(matrix.indptr) > 0
            matrix = replace(matrix, rows=matrix.rows[is_used], indptr=matrix.indptr[np.append(True, is_used)])
        return replace(matrix, notes=(*self._write_notes(rows, columns), *matrix.notes))

    def _refuse_total(self, rows: SortedIds, source: str) -> None:
        """A line of totals that also sums the column ids would pass for an entry."""
        code, value = self._last_entry
        label = rows.labels[rows.positions[code]]
        is_sum = self._entry_count > 2 and math.isclose(value, self._value_sum - value, rel_tol=1e-4)
        if is_sum and is_total_label(label):
            raise InputError(
                f"{source} ends with a line {label!r} whose value, {value:g}, is the sum of the others; remove it, or "
                f"leave it out with --missing {label!r}"
            )

    def _write_notes(self, rows: SortedIds, columns: SortedIds) -> list[str]:
        left_out = {"id": self._lines_without_id, "value": self._lines_without_value}
        notes = [f"{count:,} lines with no {what} were left out" for what, count in left_out.items() if count]
        if count := self._lines_without_time:
            notes.append(f"the times of {count:,} lines were not read, so their order decides; see --time")
        notes += dict.fromkeys(rows.notes + columns.notes)
        if any(ids.labels.dtype.kind == "O" and (ids.labels == "NA").any() for ids in (rows, columns)):
            notes.append("'NA' was kept as an id; --missing NA leaves such lines out")
        return notes


def read_long(tables: Iterable[Table], options: ReadOptions, runtime: Runtime) -> SparseMatrix:
    """Read long tables with the same columns as one sparse matrix."""
    reader = LongReader(options, runtime)
    tables = iter(tables)
    first = next(tables)
    first_roles = find_long_roles(first, options)
    absent = infer_absent(first, first_roles, options)
    notes = [f"long table: {_describe_roles(first, first_roles)}; an absent pair is {absent}"]
    # Files with one header have the same roles, whatever the first lines of each would suggest.
    roles_by_header: dict[tuple[str, ...], LongRoles] = {}
    for table in chain([first], tables):
        roles = roles_by_header.get(tuple(table.names)) or find_long_roles(table, options)
        if table.has_header and len(table.head[0]):
            roles_by_header[tuple(table.names)] = roles
        names_differ = table.has_header and first.has_header and _normalize_header(table) != _normalize_header(first)
        if names_differ or (roles.value is None) != (first_roles.value is None):
            raise InputError(
                f"{table.source} has the columns {quote_some(table.names)} "
                f"but {first.source} has {quote_some(first.names)}"
            )
        notes += table.notes
        reader.read(table, roles)
    matrix = reader.finish(first.source, absent, options.repeats)
    return replace(matrix, notes=(*notes[:8], *matrix.notes))


def _describe_roles(table: Table, roles: LongRoles) -> str:
    positions = {"rows": roles.row[0], "columns": roles.column, "values": roles.value, "times": roles.time}
    return ", ".join(
        f"{role} from {table.names[position]!r}" for role, position in positions.items() if position is not None
    )


def _normalize_header(table: Table) -> set[str]:
    return set(map(normalize_name, table.names))


class IdPairs(NamedTuple):
    """Some pairs of ids: `row_ids[row_positions]` with `column_ids[column_positions]`."""

    row_ids: pd.Index
    row_positions: np.ndarray | slice
    column_ids: pd.Index
    column_positions: np.ndarray | slice


def read_id_pairs(tables: Iterable[Table], options: ReadOptions, runtime: Runtime) -> Iterator[IdPairs]:
    """Stream the pairs of ids in long tables, a part at a time and in the order of the lines."""
    is_empty = True
    for table in tables:
        roles = find_long_roles(table, options, ids_only=True)
        for pairs in table.read([roles.row[0], roles.column], _parse_pairs, runtime):
            is_empty = False
            yield pairs
    if is_empty:
        raise InputError("the table of pairs is empty")


def _parse_pairs(part: Part) -> IdPairs:
    if all(ids.type in (pa.int32(), pa.int64()) and not ids.null_count for ids in part.columns):
        row_ids, column_ids = (as_labels(ids.to_numpy()) for ids in part.columns)
        return IdPairs(row_ids, slice(None), column_ids, slice(None))
    vocabularies = Vocabulary(), Vocabulary()
    row_codes, column_codes = (
        vocabulary.encode(ids) for vocabulary, ids in zip(vocabularies, part.columns, strict=True)
    )
    has_ids = row_codes >= 0
    lacks_one = has_ids != (column_codes >= 0)
    if lacks_one.any():
        raise InputError(f"{part.where(int(lacks_one.argmax()))} lacks a row or a column id")
    rows, columns = (vocabulary.finish() for vocabulary in vocabularies)
    return IdPairs(
        rows.labels, rows.positions[row_codes[has_ids]], columns.labels, columns.positions[column_codes[has_ids]]
    )
