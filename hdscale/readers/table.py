"""A table with named columns that arrives in parts: delimited text, a sheet, Parquet or a DataFrame."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError, listing
from hdscale.execution.budget import Budget
from hdscale.execution.executor import Runtime
from hdscale.execution.progress import report

_PART_CELLS = 2**20
# About what a part takes while it is parsed, and what each of its columns adds.
_PART_MEMORY, _COLUMN_MEMORY = 2**27, 2**10
# What each column takes for its name, its first rows and its cell in the line being parsed.
_LINE_MEMORY = 512
HEAD_ROWS = 200
# What pandas calls an index with no name when it saves one as a column.
INDEX = "__index_level_0__"


class Columns(Sequence[pa.Array]):
    """Columns of text that lie end to end in one array. A short column takes far less than an Arrow array of it."""

    def __init__(self, cells: pa.Array, count: int) -> None:
        self.cells, self._count, self.height = cells, count, len(cells) // max(count, 1)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, key: Any) -> Any:
        places = range(self._count)[key]
        if isinstance(places, int):
            return self.cells.slice(places * self.height, self.height)
        return Columns(self.cells.slice(places.start * self.height, len(places) * self.height), len(places))


class Part(NamedTuple):
    """Some rows of the columns asked for, and the way to say where one of those rows is."""

    columns: Sequence[pa.Array]
    where: Callable[[int], str]


@dataclass(frozen=True)
class Table:
    """`head` holds the first rows by column. `parts(positions)` yields loaders of those columns, which may run at once.

    With no header, `named` is false and the columns are called 0, 1, 2, ... A `written` table is text or a
    spreadsheet, where an empty row is spacing and numbers carry no type. An `indexed` one is a DataFrame whose
    index already labels its rows.
    """

    source: str
    names: list[str]
    named: bool
    head: Sequence[Sequence[Any]]
    parts: Callable[[list[int]], Iterable[Callable[[], Part]]]
    notes: tuple[str, ...] = ()
    written: bool = False
    indexed: bool = False

    @cached_property
    def _plain_names(self) -> pa.Array:
        return pa.array(map(plain_name, self.names), pa.large_string(), size=len(self.names))

    def find(self, *candidates: str) -> int | None:
        """The first column with one of these names, whatever its case, padding or punctuation."""
        places = (pc.index(self._plain_names, name).as_py() for name in candidates)
        return next((at for at in places if at >= 0), None)

    def has(self, name: str) -> bool:
        return self.find(plain_name(name)) is not None

    def position(self, name: object, option: str) -> int:
        at = self.names.index(str(name)) if str(name) in self.names else self.find(plain_name(str(name)))
        if at is None:
            raise InputError(f"--{option} names the column {name!r}, but {self.source} has {listing(self.names, 10)}")
        return at

    def matching(self, names: Sequence[Any], option: str) -> set[int]:
        return set(matching(self.names, names, option, self.source)) if names else set()

    def read(self, positions: list[int], convert: Callable[[Part], Any], runtime: Runtime) -> Iterator[Any]:
        """`convert` of each part, in order."""
        return chain.from_iterable(self.waves(positions, convert, runtime))

    def waves(
        self, positions: list[int], convert: Callable[[Part], Any], runtime: Runtime, skipped: int = 0
    ) -> Iterator[Sequence[Any]]:
        """The same past the first `skipped` parts, in as many at once as threads and memory allow."""
        loaders, rows = islice(self.parts(positions), skipped, None), 0
        at_once = max(1, min(runtime.workers, runtime.budget.free // (_PART_MEMORY + _COLUMN_MEMORY * len(positions))))
        while wave := list(islice(loaders, at_once)):
            counts, converted = zip(*runtime.map(_convert, [(load, convert) for load in wave]), strict=True)
            yield converted
            del converted
            report("rows read", rows := rows + sum(counts))

    def frame(self) -> pd.DataFrame:
        """The whole of a small table, with its cells as they are."""
        parts = [load().columns for load in self.parts(list(range(len(self.names))))]
        columns = [joined_chunks(chunks) for chunks in zip(*parts, strict=True)] or [[]] * len(self.names)
        return pa.table(columns, names=self.names).to_pandas()


def joined_chunks(chunks: Sequence[pa.Array]) -> pa.ChunkedArray:
    """One column from its parts, as text if those have different types."""
    mixed = len({chunk.type for chunk in chunks}) > 1
    return pa.chunked_array([chunk.cast(pa.large_string()) for chunk in chunks] if mixed else chunks)


def plain_name(name: str) -> str:
    lower = name.lower()
    return lower if lower.isalnum() else re.sub(r"[\W_]+", "", lower)


def matching(labels: Sequence[str], names: Iterable[Any], option: str, source: str) -> list[int]:
    """The positions of all labels that are one of the names: as written, as a pattern with `*`, or loosely."""
    wanted, found = list(map(str, names)), set()
    exact, loose = _places(labels, wanted), _places(map(plain_name, labels), map(plain_name, wanted))
    for name in wanted:
        places = exact[name]
        if not places and "*" in name:
            pattern = name.replace("[", "[[]").replace("?", "[?]")
            places = [at for at, label in enumerate(labels) if fnmatchcase(label, pattern)]
        elif not places:
            places = loose[plain_name(name)]
        if not places:
            raise InputError(f"--{option} names the column {name!r}, but {source} has {listing(labels, 10)}")
        found.update(places)
    return sorted(found)


def _places(labels: Iterable[str], wanted: Iterable[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {name: [] for name in wanted}
    for at, label in enumerate(labels):
        if label in places:
            places[label].append(at)
    return places


def _convert(load: Callable[[], Part], convert: Callable[[Part], Any]) -> tuple[int, Any]:
    part = load()
    return len(part.columns[0]), convert(part)


def require_width(budget: Budget, width: int, source: str) -> None:
    """Refuse a table whose names and one line, which cannot be read in parts, would not fit."""
    budget.require(_LINE_MEMORY * width, f"reading the {width:,} columns of {source}", "save the matrix as .npy")


def row_of(source: str, first: int, row: int) -> str:
    return f"{source}, row {first + row + 1:,}"


def part_rows(width: int) -> int:
    return max(16, _PART_CELLS // width)


def plain_cells(cells: pa.Array) -> pa.Array:
    """Categories as their values, and every kind of text as `large_string`."""
    if pa.types.is_dictionary(cells.type):
        cells = plain_cells(cells.dictionary).take(cells.indices)
    kinds = (pa.types.is_string, pa.types.is_string_view, pa.types.is_null)
    if any(is_kind(cells.type) for is_kind in kinds):
        return cells.cast(pa.large_string())
    return cells.cast(pa.float32()) if pa.types.is_float16(cells.type) else cells


def frame_table(frame: pd.DataFrame, source: str = "the table") -> Table:
    def load(positions: list[int], rows: slice) -> Part:
        return Part([_arrow(frame.iloc[rows, at]) for at in positions], partial(row_of, source, rows.start))

    def parts(positions: list[int]) -> list[Callable[[], Part]]:
        step = max(256, part_rows(len(positions)))
        return [partial(load, positions, slice(at, at + step)) for at in range(0, len(frame), step)]

    head = frame.head(HEAD_ROWS).astype(object).to_numpy().T
    named = not isinstance(frame.columns, pd.RangeIndex)
    # Whole numbers with no name are only positions, which remain after rows are filtered or shuffled.
    indexed = frame.index.names != [None] or frame.index.dtype.kind not in "iu"
    return Table(source, list(map(str, frame.columns)), named, head, parts, indexed=indexed)


def _arrow(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        array = None
    if array is None or isinstance(array.type, pa.BaseExtensionType):
        array = pa.array(column.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
    return plain_cells(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)
