"""The common form of delimited text, sheets, Parquet files and DataFrames: named columns that are read in parts.

A `Table` holds only its names and its first rows, from which the layout and the roles of the columns are inferred.
The body is read later, one `Part` at a time and only for the columns that turn out to be needed.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property, partial
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError, quote_some
from hdscale.execution.budget import Budget
from hdscale.execution.progress import report_progress
from hdscale.execution.runtime import Runtime
from hdscale.readers.tables.cells import Cells, Where

# The most rows that a table's head has.
HEAD_ROWS = 200
# What pandas calls an index with no name when it saves one as a column.
SAVED_INDEX = "__index_level_0__"
_CELLS_PER_PART = 2**20
# Roughly the memory that a part takes while it is parsed, and what each of its columns adds to that.
_BYTES_PER_PART = 2**27
_BYTES_PER_PART_COLUMN = 2**10
# The memory that each column takes for its name, its head and its cell in the line being parsed.
_BYTES_PER_COLUMN = 512


class ConcatenatedColumns(Sequence[pa.Array]):
    """Text columns of equal height that lie end to end in one array.

    In a very wide table a part has few rows, and an Arrow array for each column would take more than the cells do.
    """

    def __init__(self, cells: pa.Array, count: int) -> None:
        self.cells = cells
        self._count = count
        self._height = len(cells) // max(count, 1)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, key: int | slice) -> pa.Array:
        positions = range(self._count)[key]
        if isinstance(positions, int):
            return self.cells.slice(positions * self._height, self._height)
        cells = self.cells.slice(positions.start * self._height, len(positions) * self._height)
        return ConcatenatedColumns(cells, len(positions))


class Part(NamedTuple):
    """Consecutive rows of the columns that were asked for. `where(row)` names a row's place in the file."""

    columns: Sequence[pa.Array]
    where: Where


# Does the costly work of making one part. Several loaders may run at once, on different threads.
type PartLoader = Callable[[], Part]


@dataclass(frozen=True, kw_only=True)
class Table:
    """A table that has been opened, and whose body has not been read."""

    # How messages refer to the table: usually its path.
    source: str
    # With no header, the columns are called "0", "1", "2", ...
    names: list[str]
    has_header: bool
    # The first rows, by column: `head[position]` is the start of one column.
    head: Sequence[Cells] | np.ndarray
    # Given the positions of some columns, this yields a loader for each part of them, in order.
    loaders: Callable[[list[int]], Iterable[PartLoader]]
    # What the summary should say about how the table was found.
    notes: tuple[str, ...] = ()
    # In text and in spreadsheets, an empty row is only spacing and a column has no declared type.
    is_text_or_sheet: bool = False
    # Whether this is a DataFrame whose index already labels its rows.
    has_index: bool = False

    @cached_property
    def _normal_names(self) -> pa.Array:
        return pa.array(map(normalize_name, self.names), pa.large_string(), size=len(self.names))

    def find_column(self, name: str) -> int | None:
        """The position of the first column with this name, ignoring case, padding and punctuation."""
        position = pc.index(self._normal_names, normalize_name(name)).as_py()
        return position if position >= 0 else None

    def has_column(self, name: str) -> bool:
        """Whether `find_column` finds the name."""
        return self.find_column(name) is not None

    def require_column(self, name: object, option: str) -> int:
        """The position of the column that an option names. An exact match comes before a loose one."""
        position = self.names.index(str(name)) if str(name) in self.names else self.find_column(str(name))
        if position is None:
            raise InputError(
                f"--{option} names the column {name!r}, but {self.source} has {quote_some(self.names, 10)}"
            )
        return position

    def match_columns(self, patterns: Sequence[object], option: str) -> set[int]:
        """The positions of all the columns that an option names, by the rules of `match_labels`."""
        return set(match_labels(self.names, patterns, option, self.source)) if patterns else set()

    def read[Converted](
        self, positions: list[int], convert: Callable[[Part], Converted], runtime: Runtime
    ) -> Iterator[Converted]:
        """Yield `convert(part)` for each part of these columns, in order."""
        return chain.from_iterable(self.read_in_rounds(positions, convert, runtime))

    def read_in_rounds[Converted](
        self, positions: list[int], convert: Callable[[Part], Converted], runtime: Runtime, skip: int = 0
    ) -> Iterator[Sequence[Converted]]:
        """Convert as many parts at once as threads and memory allow, and yield the results of each such round.

        The first `skip` parts are not loaded.
        """
        loaders = islice(self.loaders(positions), skip, None)
        part_bytes = _BYTES_PER_PART + _BYTES_PER_PART_COLUMN * len(positions)
        parts_per_round = max(1, min(runtime.threads, runtime.budget.free // part_bytes))
        rows_read = 0
        while calls := [(load, convert) for load in islice(loaders, parts_per_round)]:
            heights, converted = zip(*runtime.map(_load_and_convert, calls), strict=True)
            yield converted
            del converted
            rows_read += sum(heights)
            report_progress("rows read", rows_read)

    def to_pandas(self) -> pd.DataFrame:
        """Read the whole of a small table, with its cells as they are."""
        parts = [load().columns for load in self.loaders(list(range(len(self.names))))]
        columns = [join_chunks(chunks) for chunks in zip(*parts, strict=True)] or [[]] * len(self.names)
        return pa.table(columns, names=self.names).to_pandas()


def _load_and_convert[Converted](load: PartLoader, convert: Callable[[Part], Converted]) -> tuple[int, Converted]:
    part = load()
    return len(part.columns[0]), convert(part)


def join_chunks(chunks: Sequence[pa.Array]) -> pa.ChunkedArray:
    """Make one column of its parts, as text if those have different types."""
    if len({chunk.type for chunk in chunks}) > 1:
        chunks = [chunk.cast(pa.large_string()) for chunk in chunks]
    return pa.chunked_array(chunks)


def normalize_name(name: str) -> str:
    """Keep only the letters and digits of a name, in lower case, so that `User ID` matches `user_id`."""
    lower = name.lower()
    return lower if lower.isalnum() else re.sub(r"[\W_]+", "", lower)


def match_labels(labels: Sequence[str], patterns: Iterable[object], option: str, source: str) -> list[int]:
    """The sorted positions of the labels that match a pattern. A pattern that matches none is an error.

    A pattern is tried as it is written. Failing that, `*` in it matches any text, and one with no `*` is compared by
    `normalize_name`.
    """
    wanted = list(map(str, patterns))
    exact = _index_labels(labels, wanted)
    loose = _index_labels(map(normalize_name, labels), map(normalize_name, wanted))
    found = set()
    for name in wanted:
        positions = exact[name]
        if not positions and "*" in name:
            escaped = name.replace("[", "[[]").replace("?", "[?]")
            positions = [position for position, label in enumerate(labels) if fnmatchcase(label, escaped)]
        elif not positions:
            positions = loose[normalize_name(name)]
        if not positions:
            raise InputError(f"--{option} names the column {name!r}, but {source} has {quote_some(labels, 10)}")
        found.update(positions)
    return sorted(found)


def _index_labels(labels: Iterable[str], wanted: Iterable[str]) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {name: [] for name in wanted}
    for position, label in enumerate(labels):
        if label in positions:
            positions[label].append(position)
    return positions


def require_width(budget: Budget, width: int, source: str) -> None:
    """Refuse a table so wide that its names and one line, which cannot be read in parts, would not fit in memory."""
    budget.require(_BYTES_PER_COLUMN * width, f"reading the {width:,} columns of {source}", "save the matrix as .npy")


def describe_row(source: str, rows_before: int, row: int) -> str:
    """Name a row of a part for a message, counting from 1 at the start of the table."""
    return f"{source}, row {rows_before + row + 1:,}"


def choose_part_height(width: int) -> int:
    """How many rows to put in a part of `width` columns."""
    return max(16, _CELLS_PER_PART // width)


def simplify_type(cells: pa.Array) -> pa.Array:
    """Replace categories by their values, every kind of text by `large_string`, and float16 by float32."""
    if pa.types.is_dictionary(cells.type):
        cells = simplify_type(cells.dictionary).take(cells.indices)
    if pa.types.is_string(cells.type) or pa.types.is_string_view(cells.type) or pa.types.is_null(cells.type):
        return cells.cast(pa.large_string())
    return cells.cast(pa.float32()) if pa.types.is_float16(cells.type) else cells


def open_dataframe(frame: pd.DataFrame, source: str = "the table") -> Table:
    """Open a pandas DataFrame as a table. Its index is not among the columns."""

    def load(positions: list[int], rows: slice) -> Part:
        columns = [_to_arrow(frame.iloc[rows, position]) for position in positions]
        return Part(columns, partial(describe_row, source, rows.start))

    def loaders(positions: list[int]) -> list[PartLoader]:
        height = max(256, choose_part_height(len(positions)))
        return [partial(load, positions, slice(start, start + height)) for start in range(0, len(frame), height)]

    return Table(
        source=source,
        names=list(map(str, frame.columns)),
        has_header=not isinstance(frame.columns, pd.RangeIndex),
        head=frame.head(HEAD_ROWS).astype(object).to_numpy().T,
        loaders=loaders,
        # Whole numbers with no name are only positions, which remain after rows are filtered or shuffled.
        has_index=frame.index.names != [None] or frame.index.dtype.kind not in "iu",
    )


def _to_arrow(column: pd.Series) -> pa.Array:
    """A column of mixed or unusual types becomes text."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    try:
        array = pa.array(column, from_pandas=True)
    except pa.ArrowException, OverflowError:
        array = None
    if array is None or isinstance(array.type, pa.BaseExtensionType):
        array = pa.array(column.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)
    return simplify_type(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)
