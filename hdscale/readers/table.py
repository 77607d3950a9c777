"""A table with named columns that arrives in parts: delimited text, Parquet or a DataFrame."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from hdscale.errors import InputError, listing
from hdscale.runtime.executor import Runtime
from hdscale.runtime.progress import report

_PART_CELLS = 2**20
HEAD_ROWS = 200


class Part(NamedTuple):
    """Some rows of the columns asked for, and the way to say where one of those rows is."""

    columns: list[pa.Array]
    where: Callable[[int], str]


@dataclass(frozen=True)
class Table:
    """`head` holds the first rows by column. `parts(positions)` yields loaders of those columns, which may run at once.

    With no header, `named` is false and the columns are called 0, 1, 2, ...
    """

    source: str
    names: list[str]
    named: bool
    head: Sequence[Sequence[Any]]
    parts: Callable[[list[int]], Iterable[Callable[[], Part]]]
    notes: tuple[str, ...] = ()

    def find(self, *candidates: str) -> int | None:
        """The first column with one of these names, whatever its case, padding or punctuation."""
        keys = [plain_name(name) for name in self.names]
        return next((keys.index(name) for name in candidates if name in keys), None)

    def has(self, name: str) -> bool:
        return self.find(plain_name(name)) is not None

    def position(self, name: object, option: str) -> int:
        at = self.names.index(str(name)) if str(name) in self.names else self.find(plain_name(str(name)))
        if at is None:
            raise InputError(f"--{option} names the column {name!r}, but {self.source} has {listing(self.names, 10)}")
        return at

    def read(self, positions: list[int], convert: Callable[[Part], Any], runtime: Runtime) -> Iterator[Any]:
        """`convert` of each part, in order, with as many parts parsed at once as there are threads."""
        loaders, rows = iter(self.parts(positions)), 0
        while wave := list(islice(loaders, runtime.workers)):
            for count, converted in runtime.map(_convert, [(load, convert) for load in wave]):
                rows += count
                yield converted
            report("rows read", rows)

    def frame(self) -> pd.DataFrame:
        """The whole of a small table, with its cells as they are."""
        parts = [load().columns for load in self.parts(list(range(len(self.names))))]
        columns = [pa.chunked_array(chunks) for chunks in zip(*parts, strict=True)] or [[]] * len(self.names)
        return pa.table(columns, names=self.names).to_pandas()


def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.lower())


def _convert(load: Callable[[], Part], convert: Callable[[Part], Any]) -> tuple[int, Any]:
    part = load()
    return len(part.columns[0]), convert(part)


def _row_of(source: str, first: int, row: int) -> str:
    return f"{source}, row {first + row + 1:,}"


def frame_table(frame: pd.DataFrame) -> Table:
    def load(positions: list[int], rows: slice) -> Part:
        return Part([_arrow(frame.iloc[rows, at]) for at in positions], partial(_row_of, "the table", rows.start))

    def parts(positions: list[int]) -> list[Callable[[], Part]]:
        step = max(256, _PART_CELLS // len(positions))
        return [partial(load, positions, slice(at, at + step)) for at in range(0, len(frame), step)]

    head = frame.head(HEAD_ROWS).to_numpy(object).T
    return Table("the table", list(map(str, frame.columns)), not isinstance(frame.columns, pd.RangeIndex), head, parts)


def _arrow(column: pd.Series) -> pa.Array:
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        array = pa.array(column.map(str, na_action="ignore"), pa.string(), from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def parquet_table(path: Path) -> Table:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
        first = next(file.iter_batches(HEAD_ROWS), None)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None
    # pandas saves its index last.
    index = [
        name for name in (file.schema_arrow.pandas_metadata or {}).get("index_columns", ()) if isinstance(name, str)
    ]
    names = list(dict.fromkeys([*index, *file.schema_arrow.names]))

    def parts(positions: list[int]) -> Iterator[Callable[[], Part]]:
        wanted, done = [names[at] for at in positions], 0
        for batch in file.iter_batches(max(256, _PART_CELLS // len(positions)), columns=wanted):
            yield partial(Part, [batch[name] for name in wanted], partial(_row_of, str(path), done))
            done += len(batch)

    return Table(str(path), names, True, [first[name].to_pylist() if first else [] for name in names], parts)
