"""Opens a Parquet file as a table."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pyarrow as pa

from hdscale.errors import InputError
from hdscale.execution.budget import Budget
from hdscale.readers.options import ReadOptions
from hdscale.readers.tables.table import (
    HEAD_ROWS,
    SAVED_INDEX,
    Part,
    PartLoader,
    Table,
    choose_part_height,
    describe_row,
    simplify_type,
)

# What Dask calls an index with no name when it saves one.
_DASK_SAVED_INDEX = "__null_dask_index__"


def open_parquet(path: Path, options: ReadOptions, budget: Budget | None) -> Table:
    """Read a file's names and first rows. The body is streamed, so it needs nothing of the `budget`."""
    import pyarrow.parquet

    options.refuse(["sheet"], "a Parquet file")
    with _translate_errors(path):
        file = pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
        names = _list_index_first(file.schema_arrow)
        first_rows = next(file.iter_batches(HEAD_ROWS), None)
        head = [first_rows[name].to_pylist() if first_rows else [] for name in names]
    if len(names) < len(file.schema_arrow):
        raise InputError(f"{path} has two columns of one name; rename one of them")

    def loaders(positions: list[int]) -> Iterator[PartLoader]:
        wanted = [names[position] for position in positions]
        rows_before = 0
        with _translate_errors(path):
            for batch in file.iter_batches(max(256, choose_part_height(len(positions))), columns=wanted):
                batch.validate(full=True)
                columns = [simplify_type(batch[name]) for name in wanted]
                yield partial(Part, columns, partial(describe_row, str(path), rows_before))
                rows_before += len(batch)

    return Table(
        source=str(path),
        names=[SAVED_INDEX if name == _DASK_SAVED_INDEX else name for name in names],
        has_header=True,
        head=head,
        loaders=loaders,
    )


def _list_index_first(schema: pa.Schema) -> list[str]:
    """The distinct names of the columns. pandas saves its index last, but row labels are looked for in front."""
    names = schema.names
    index = [name for name in (schema.pandas_metadata or {}).get("index_columns", ()) if str(name) in names]
    return list(dict.fromkeys([*index, *names]))


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from None
