"""A Parquet file as a table."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa

from hdscale.errors import InputError
from hdscale.execution.budget import Budget
from hdscale.readers.options import ReadOptions
from hdscale.readers.table import HEAD_ROWS, INDEX, Part, Table, part_rows, plain_cells, row_of


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None


def parquet_table(path: Path, options: ReadOptions, _: Budget | None) -> Table:
    import pyarrow.parquet

    options.refuse(["sheet"], "a Parquet file")
    with _reading(path):
        file = pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
        stored, saved_by = file.schema_arrow.names, file.schema_arrow.pandas_metadata or {}
        # pandas saves its index last.
        names = list(
            dict.fromkeys([*(name for name in saved_by.get("index_columns", ()) if str(name) in stored), *stored])
        )
        first = next(file.iter_batches(HEAD_ROWS), None)
        head = [first[name].to_pylist() if first else [] for name in names]
    if len(names) < len(stored):
        raise InputError(f"{path} has two columns of one name; rename one of them")

    def parts(positions: list[int]) -> Iterator[Callable[[], Part]]:
        wanted, done = [names[at] for at in positions], 0
        with _reading(path):
            for batch in file.iter_batches(max(256, part_rows(len(positions))), columns=wanted):
                batch.validate(full=True)
                yield partial(Part, [plain_cells(batch[name]) for name in wanted], partial(row_of, str(path), done))
                done += len(batch)

    # Dask has its own name for an index that has none.
    shown = [INDEX if name == "__null_dask_index__" else name for name in names]
    return Table(str(path), shown, True, head, parts)
