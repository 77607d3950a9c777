"""Long tables: one line for each entry, giving its row, its column and usually its value."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError, listing
from hdscale.readers.cells import is_text, is_value, recoding, to_numbers, to_seconds
from hdscale.readers.options import ReadOptions
from hdscale.readers.table import Part, Table, plain_name
from hdscale.readers.vocabulary import Vocabulary
from hdscale.runtime.executor import Runtime
from hdscale.store.entries import Batch, Entries
from hdscale.store.labels import axis
from hdscale.store.matrix import SparseMatrix


def _with_ids(*names: str) -> tuple[str, ...]:
    return tuple(name + suffix for name in names for suffix in ("id", ""))


_ROWS = _with_ids("user", "customer", "rater", "reviewer", "row", "sample", "uid", "i")
_COLUMNS = _with_ids(
    "item", "movie", "product", "book", "isbn", "song", "column", "col", "variable", "node", "iid", "j"
)
_RATINGS = ("rating", "ratings", "stars", "score", "vote", "bookrating")
_COUNTS = ("count", "counts", "n", "present", "presence")
_TIMES = ("timestamp", "time", "date", "datetime", "ts")


class Roles(NamedTuple):
    """Positions of columns. A row id may be made of several. With no value, every entry is 1."""

    row: list[int]
    column: int
    value: int | None
    time: int | None


def long_roles(table: Table, options: ReadOptions, values: bool = True) -> Roles | None:
    """The columns' roles if the table is long, by the options, then by the header, then by position."""
    given = {name: getattr(options, name) for name in ("row", "column", "value", "time")}
    at = {name: table.position(value, name) for name, value in given.items() if value is not None}
    if options.layout == "wide":
        return None
    for name, candidates in (
        ("row", _ROWS),
        ("column", _COLUMNS),
        ("value", (*_RATINGS, "value", *_COUNTS)),
        ("time", _TIMES),
    ):
        if name not in at and (found := table.find(*candidates)) is not None and found not in at.values():
            at[name] = found
    dropped = {table.position(name, "drop") for name in options.drop}
    spare = [i for i in range(len(table.names)) if i not in at.values() and i not in dropped]
    asked = options.layout == "long" or options.column is not None or options.value is not None
    named = "row" in at and "column" in at and ("value" in at or len(spare) <= 1)
    if not (asked or named or _looks_long(table, options)):
        return None
    for name in ("row", "column"):
        if name not in at and not spare:
            raise InputError(f"{table.source} has no column left for the {name} ids; it has {listing(table.names)}")
        at[name] = at[name] if name in at else spare.pop(0)
    if values and "value" not in at and spare and not (options.absent == "zero" and options.row and options.column):
        if len(spare) > 2 or (len(spare) == 2 and table.named):
            names = listing(table.names[i] for i in spare)
            raise InputError(
                f"{table.source}: name the values' column with --value (one of {names}), or say --absent zero "
                "if a line just means present"
            )
        at["value"] = spare.pop(0)
    if not table.named and spare and "time" not in at:
        at["time"] = spare[0]
    return Roles([at["row"]], at["column"], at.get("value"), at.get("time"))


def _looks_long(table: Table, options: ReadOptions) -> bool:
    """Whether a table whose header does not say so has two columns of ids followed by little else."""
    if not 2 <= len(table.names) <= 4 or options.row is not None:
        return False
    ids = [[str(cell).strip() for cell in column] for column in table.head[:2]]
    if 2 * sum(is_value(cell, {}) for cell in ids[1]) < len(ids[1]) and not (
        options.recode or options.attributes or options.optional_attributes or options.drop
    ):
        return True
    whole = all(cell.removesuffix(".0").isdigit() or not is_value(cell, {}) for column in ids for cell in column)
    pairs = len(set(zip(*ids, strict=True)))
    if len(table.names) < 3 or not whole or pairs < 0.8 * len(ids[0]):
        return False
    stamped = len(table.names) == 4 and all(len(str(cell)) >= 9 and "." not in str(cell)[:9] for cell in table.head[3])
    return options.job in ("complete", "evaluate") or stamped or (options.absent is not None)


def _absent(table: Table, roles: Roles, options: ReadOptions) -> str:
    name = "" if roles.value is None else plain_name(table.names[roles.value])
    if options.absent:
        return options.absent
    if roles.value is None or (name in _COUNTS and options.job not in ("complete", "evaluate")):
        return "zero"
    if name in _RATINGS or options.job in ("complete", "evaluate") or (not table.named and roles.time is not None):
        return "missing"
    raise InputError(
        f"{table.source} is a long table, but what does a pair with no line mean? "
        "Say --absent missing (as for ratings) or --absent zero (as for counts)"
    )


def _convert(roles: Roles, names: list[str], options: ReadOptions, part: Part) -> tuple[Any, ...]:
    columns = list(part.columns)
    ids = [columns.pop(0) for _ in roles.row]
    row = ids[0] if len(ids) == 1 else pc.binary_join_element_wise(*(cells.cast(pa.string()) for cells in ids), "/")
    if len(ids) > 1:
        row = pc.if_else(pc.equal(pc.utf8_trim(row, "/ "), ""), None, row)
    column, values, times = columns.pop(0), np.ones(len(row)), None
    if roles.value is not None:
        values = to_numbers(columns.pop(0), options, lambda at: f"{part.where(at)}, column {names[0]!r}")
        if np.isinf(values).any():
            raise InputError(f"{part.where(int(np.argmax(np.isinf(values))))}: the value is infinite")
    if roles.time is not None:
        times = to_seconds(columns.pop(0), lambda at: f"{part.where(at)}, column {names[-1]!r}")
    return row, column, values, times


class LongReader:
    """Gathers the entries of any number of tables, then sorts them into one matrix."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self.entries = runtime, Entries(runtime)
        self._vocabularies = Vocabulary(), Vocabulary()
        self._no_id = self._no_value = 0

    def read(self, table: Table, roles: Roles, options: ReadOptions) -> None:
        unnamed = [key for key, value in recoding(options).items() if value != value and not key[-1:].isdigit()]
        rest = [at for at in (roles.value, roles.time) if at is not None]
        convert = partial(_convert, roles, [table.names[at] for at in rest], options)
        for *ids, values, times in table.read([*roles.row, roles.column, *rest], convert, self._runtime):
            if unnamed:
                ids = [
                    pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(unnamed)), None, cells)
                    if is_text(cells)
                    else cells
                    for cells in ids
                ]
            calls = list(zip(self._vocabularies, ids, strict=True))
            rows, columns = (
                self._runtime.map(Vocabulary.codes, calls) if len(values) > 2**14 else (v.codes(i) for v, i in calls)
            )
            batch = Batch(rows, columns, values, times)
            known, valued = (rows >= 0) & (columns >= 0), values == values
            if not (kept := known & valued).all():
                self._no_id += int(
                    (~known & ((rows >= 0) | (columns >= 0) | (valued & (roles.value is not None)))).sum()
                )
                self._no_value += int((known & ~valued).sum())
                batch = Batch(*(part if part is None else part[kept] for part in batch))  # type: ignore[arg-type]
            self.entries.add(batch)

    def matrix(self, source: str, absent: str, repeats: str = "latest") -> SparseMatrix:
        (rows, row_place, row_decimal), (columns, column_place, column_decimal) = (
            v.finish() for v in self._vocabularies
        )
        if not len(rows) or not len(columns):
            raise InputError(f"{source} holds no entries")
        matrix = self.entries.matrix(axis(rows), axis(columns), absent, (row_place, column_place), repeats=repeats)
        if self._no_id and absent == "missing":
            # Such as "Total". Where absent means zero, a row with no entry is still a sample.
            filled = np.diff(matrix.indptr) > 0
            matrix = replace(matrix, rows=matrix.rows[filled], indptr=matrix.indptr[np.append(True, filled)])
        notes = [
            f"{count:,} lines with no {what} were left out"
            for what, count in (("id", self._no_id), ("value", self._no_value))
            if count
        ]
        notes += ["ids written as 12.0 were read as 12"] * (row_decimal or column_decimal)
        if any(labels.dtype == object and "NA" in labels for labels in (rows, columns)):
            notes.append("'NA' was kept as an id; --recode NA=missing leaves such lines out")
        return replace(matrix, notes=(*notes, *matrix.notes))


def read_long(tables: Iterable[Table], options: ReadOptions, runtime: Runtime) -> SparseMatrix:
    reader, first, notes = LongReader(runtime), None, []
    for table in tables:
        roles = long_roles(table, options if first is None else replace(options, layout="long"))
        assert roles is not None
        if first is None:
            first, absent, valued = table, _absent(table, roles, options), roles.value is not None
            described = {"rows": roles.row[0], "columns": roles.column, "values": roles.value, "times": roles.time}
            named = (f"{role} from {table.names[at]!r}" for role, at in described.items() if at is not None)
            notes.append(f"long table: {', '.join(named)}; an absent pair is {absent}")
        elif valued != (roles.value is not None) or (table.named and first.named and _keys(table) != _keys(first)):
            raise InputError(
                f"{table.source} has the columns {listing(table.names)} but {first.source} has {listing(first.names)}"
            )
        notes += table.notes
        reader.read(table, roles, options)
    assert first is not None
    matrix = reader.matrix(first.source, absent, options.repeats)
    return replace(matrix, notes=(*notes[:8], *matrix.notes))


def _keys(table: Table) -> set[str]:
    return set(map(plain_name, table.names))


def id_pairs(tables: Iterable[Table], options: ReadOptions, runtime: Runtime) -> Iterator[tuple[Any, ...]]:
    """For each part of some tables of pairs: the distinct row ids and each line's place among them, then the
    columns'.
    """

    def convert(part: Part) -> tuple[Any, ...]:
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
