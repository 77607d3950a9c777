"""Long tables: one line for each entry, giving its row, its column and usually its value."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError, listing
from hdscale.execution.budget import Budget
from hdscale.execution.executor import Runtime
from hdscale.readers.cells import Where, is_text, recoding
from hdscale.readers.edits import entries_where
from hdscale.readers.options import ReadOptions
from hdscale.readers.resuming import Learner, Reading
from hdscale.readers.roles import Roles, absent_pair, long_roles
from hdscale.readers.table import Part, Table, plain_name
from hdscale.readers.times import Dates, quick_times
from hdscale.readers.values import Values, in_column
from hdscale.readers.vocabulary import Vocabulary
from hdscale.store.entries import Batch, Entries, narrowed
from hdscale.store.labels import as_labels, axis
from hdscale.store.matrix import SparseMatrix


def _ids(cells: pa.Array, unnamed: list[str], where: Where) -> pa.Array:
    """The cells, with none for a word that was said to mean missing."""
    if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
        raise InputError(f"{where(0)} has an id of the type {cells.type}; an id is text, a number or a time")
    if pa.types.is_floating(cells.type):
        exact = 2.0 ** (53 if cells.type == pa.float64() else 24)
        if (at := pc.index(pc.greater(pc.abs(cells), exact), True).as_py()) >= 0:
            raise InputError(
                f"{where(at)}: the id {cells[at].as_py():.0f} is held as a float, which has too few digits to tell it "
                "from its neighbours; store the ids as text"
            )
    if unnamed and is_text(cells):
        words = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
        return pc.if_else(pc.is_in(words, pa.array(unnamed, cells.type)), None, cells)
    return cells


def _joined(ids: list[pa.Array]) -> pa.Array:
    """Ids of several parts, joined once for each run of equal ones. With any part empty, it is no id."""
    changed = np.arange(len(ids[0])) == 0
    for cells in ids:
        changed[1:] |= pc.not_equal(cells[1:], cells[:-1]).fill_null(True).to_numpy(zero_copy_only=False)
    runs = pc.binary_join_element_wise(*(cells.filter(changed).cast(pa.string()) for cells in ids), "/")
    runs = pc.if_else(pc.match_substring_regex(runs, r"(^|/)\s*(/|$)"), None, runs)
    return pa.DictionaryArray.from_arrays(np.cumsum(changed, dtype=np.int32) - 1, runs)


def _convert(roles: Roles, values: Values | None, unnamed: list[str], part: Part) -> tuple[Any, ...]:
    """Row ids, column ids, values, and times if they are simply written."""
    *ids, column = (_ids(cells, unnamed, part.where) for cells in part.columns[: len(roles.row) + 1])
    row = ids[0] if len(ids) == 1 else _joined(ids)
    numbers = values.finite(part.columns[len(ids) + 1], part.where) if values else np.ones(len(row))
    return row, column, narrowed(numbers), None if roles.time is None else quick_times(part.columns[-1]), part


def _refuse_header(ids: list[pa.Array], names: list[str], where: Where) -> None:
    """Files that were joined repeat their header, which would pass for a pair where there is no value to fail."""
    if all(map(is_text, ids)):
        at = pc.index(pc.and_(pc.equal(ids[0], names[0]), pc.equal(ids[1], names[1])), True).as_py()
        if at >= 0:
            raise InputError(f"{where(at)} repeats the header; remove it, or give the files separately")


def _require_for_ids(budget: Budget, needs: list[int], side: int, size: int) -> None:
    """Refuse more ids than fit beside the entries, which may take an eighth of the budget."""
    needs[side] = size
    budget.require(sum(needs) * 8 // 7, "keeping the distinct ids read so far")


class LongReader:
    """Gathers the entries of any number of tables, then sorts them into one matrix."""

    def __init__(self, options: ReadOptions, runtime: Runtime) -> None:
        self._options, self._runtime, self.entries = options, runtime, Entries(runtime)
        needs = [0, 0]
        self._vocabularies = tuple(
            Vocabulary(partial(_require_for_ids, runtime.budget, needs, side)) for side in (0, 1)
        )
        self._dates = Dates(options.day_first)
        self._reading, self._no_id, self._no_value = Reading(runtime), 0, 0
        self._no_time, self._any_kept = 0, False

    def read(self, table: Table, roles: Roles) -> None:
        meanings = recoding(self._options)
        unnamed = [key for key, value in meanings.items() if value != value and not key[-1:].isdigit()]
        values = None if roles.value is None else Values.of(table, [roles.value], self._options)
        positions = [at for at in (*roles.row, roles.column, roles.value, roles.time) if at is not None]
        convert = partial(_convert, roles, values, unnamed)
        learners: list[Learner] = [*self._vocabularies, self._dates, *([values] if values else [])]
        for batch in self._reading.read(table, positions, convert, learners, partial(self._numbered, table, roles)):
            self._add(batch, values is not None)
            if roles.time_is_optional and batch.times is not None:
                self._no_time += int(np.isnan(batch.times).sum())

    def _numbered(self, table: Table, roles: Roles, converted: tuple[Any, ...]) -> Batch:
        *ids, numbers, times, part = converted
        if roles.time is not None:
            where = partial(in_column, part.where, table.names[roles.time])
            try:
                times = self._dates.seconds(part.columns[-1], times, where)
            except InputError:
                if not roles.time_is_optional:
                    raise
                times = np.full(len(numbers), np.nan)
        if roles.value is None and table.named:
            _refuse_header(ids, [table.names[at] for at in (*roles.row, roles.column)], part.where)
        calls = list(zip(self._vocabularies, ids, strict=True))
        rows, columns = (
            self._runtime.map(Vocabulary.codes, calls) if len(numbers) > 2**14 else (v.codes(i) for v, i in calls)
        )
        return Batch(rows, columns, numbers, times)

    def _add(self, batch: Batch, has_values: bool) -> None:
        known, valued = (batch.rows >= 0) & (batch.columns >= 0), batch.values == batch.values
        if not (kept := known & valued).all():
            self._no_id += int((~known & ((batch.rows >= 0) | (batch.columns >= 0) | (valued & has_values))).sum())
            self._no_value += int((known & ~valued).sum())
            batch = entries_where(batch, kept)
        self._any_kept |= bool(len(batch.rows))
        self.entries.add(batch)

    def matrix(self, source: str, absent: str, repeats: str = "latest") -> SparseMatrix:
        (rows, row_place, row_notes), (columns, column_place, column_notes) = (v.finish() for v in self._vocabularies)
        if self._no_value and not self._any_kept:
            raise InputError(
                f"{source} holds no entries: the column of values is empty or missing on all {self._no_value:,} lines; "
                "name another with --value, or leave it out with --drop if a line just means present"
            )
        if not len(rows) or not len(columns):
            raise InputError(f"{source} holds no entries: no line has two ids and a value")
        self._runtime.recount()
        matrix = self.entries.matrix(axis(rows), axis(columns), absent, (row_place, column_place), repeats=repeats)
        if not matrix.entries:
            raise InputError(f"{source} holds no entries: no line has two ids and a value")
        if self._no_id and absent == "missing":
            # Such as "Total". Where absent means zero, a row with no entry is still a sample.
            filled = np.diff(matrix.indptr) > 0
            matrix = replace(matrix, rows=matrix.rows[filled], indptr=matrix.indptr[np.append(True, filled)])
        notes = [
            f"{count:,} lines with no {what} were left out"
            for what, count in (("id", self._no_id), ("value", self._no_value))
            if count
        ]
        if self._no_time:
            notes.append(f"the times of {self._no_time:,} lines were not read, so their order decides; see --time")
        notes += dict.fromkeys(row_notes + column_notes)
        if any(labels.dtype.kind == "O" and (labels == "NA").any() for labels in (rows, columns)):
            notes.append("'NA' was kept as an id; --missing NA leaves such lines out")
        return replace(matrix, notes=(*notes, *matrix.notes))


def read_long(tables: Iterable[Table], options: ReadOptions, runtime: Runtime) -> SparseMatrix:
    reader, first, notes = LongReader(options, runtime), None, []
    # Files with one header have the same roles, whatever the first lines of each would suggest.
    roles_by_header: dict[tuple[str, ...], Roles] = {}
    for table in tables:
        roles = roles_by_header.get(tuple(table.names)) or long_roles(table, replace(options, layout="long"))
        assert roles is not None
        if table.named and len(table.head[0]):
            roles_by_header[tuple(table.names)] = roles
        if first is None:
            first, absent, valued = table, absent_pair(table, roles, options), roles.value is not None
            described = {"rows": roles.row[0], "columns": roles.column, "values": roles.value, "times": roles.time}
            named = (f"{role} from {table.names[at]!r}" for role, at in described.items() if at is not None)
            notes.append(f"long table: {', '.join(named)}; an absent pair is {absent}")
        elif valued != (roles.value is not None) or (table.named and first.named and _keys(table) != _keys(first)):
            raise InputError(
                f"{table.source} has the columns {listing(table.names)} but {first.source} has {listing(first.names)}"
            )
        notes += table.notes
        reader.read(table, roles)
    assert first is not None
    matrix = reader.matrix(first.source, absent, options.repeats)
    return replace(matrix, notes=(*notes[:8], *matrix.notes))


def _keys(table: Table) -> set[str]:
    return set(map(plain_name, table.names))


def id_pairs(tables: Iterable[Table], options: ReadOptions, runtime: Runtime) -> Iterator[tuple[Any, ...]]:
    """For each part of some tables of pairs: row ids and each line's place among them, then the
    columns'.
    """

    def convert(part: Part) -> tuple[Any, ...]:
        if all(ids.type in (pa.int32(), pa.int64()) and not ids.null_count for ids in part.columns):
            row_ids, column_ids = (as_labels(ids.to_numpy()) for ids in part.columns)
            return row_ids, slice(None), column_ids, slice(None)
        vocabularies = Vocabulary(), Vocabulary()
        codes = np.array([vocabulary.codes(ids) for vocabulary, ids in zip(vocabularies, part.columns, strict=True)])
        if (lone := (codes[0] < 0) != (codes[1] < 0)).any():
            raise InputError(f"{part.where(int(lone.argmax()))} lacks a row or a column id")
        (rows, row_place, _), (columns, column_place, _) = (vocabulary.finish() for vocabulary in vocabularies)
        return rows, row_place[codes[0, codes[0] >= 0]], columns, column_place[codes[1, codes[1] >= 0]]

    empty = True
    for table in tables:
        roles = long_roles(table, replace(options, layout="long"), values=False)
        assert roles is not None
        for part in table.read([roles.row[0], roles.column], convert, runtime):
            empty = False
            yield part
    if empty:
        raise InputError("the table of pairs is empty")
