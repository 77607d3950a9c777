"""Tables and other files that appear whole or not at all."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hdscale.errors import InputError, listing, naming
from hdscale.execution.scratch import scratch_folder
from hdscale.store.locations import located, reaching, remove, sync
from hdscale.store.ownership import check_apart
from hdscale.store.permissions import copy_permissions
from hdscale.store.workspace import claimed

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


def check_file(out: Any, suffixes: tuple[str, ...], overwrite: bool, inputs: tuple[Any, ...] = ()) -> Any:
    if (path := located(out)).suffix.lower() not in suffixes:
        raise InputError(f"the output must end in {listing(suffixes, 12)}, not {path.name!r}")
    check_apart(out, inputs)
    with reaching(path):
        if path.is_dir() or (path.exists() and not overwrite):
            remedy = ", or replace it with --overwrite" if path.is_file() else ""
            raise InputError(f"{out} exists; choose another path{remedy}")
    return path


@contextmanager
def replacing(path: Any) -> Iterator[Path]:
    """A local path to write to, which takes the place of `path` if the block succeeds."""
    with claimed(path) as workspace, ExitStack() as stack:
        local = isinstance(path, Path)
        folder = workspace.draft if local else scratch_folder(stack)
        stack.callback(remove, folder)
        folder.mkdir(exist_ok=True)
        with naming(path if local else folder / path.name):
            yield folder / path.name
        if local:
            sync(folder / path.name)
            copy_permissions(workspace.target, folder / path.name)
            (folder / path.name).replace(workspace.target)
        else:
            with reaching(path):
                workspace.check_lock()
                # Object storage shows an upload only once it is whole.
                path.fs.put_file(str(folder / path.name), path.path)


def as_plain_text(table: pa.Table) -> pa.Table:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""

    def guard(column: Any) -> Any:
        if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
            return column
        number = pc.match_substring_regex(column, r"^[-+]\d+(\.\d+)?$")
        return pc.if_else(number, column, pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1"))

    return pa.table(list(map(guard, table.columns)), names=guard(pa.array(table.column_names)).to_pylist())


def write_tables(tables: Iterable[pa.Table], path: Path) -> int:
    """Write one or more tables with the same columns as one file, and return its number of rows."""
    import pyarrow.parquet

    parquet, count = path.suffix.lower() == ".parquet", 0
    tables = iter(tables) if parquet else map(as_plain_text, tables)
    first = next(tables)
    texts = [field.name for field in first.schema if not pa.types.is_primitive(field.type)]
    options = pyarrow.csv.WriteOptions(delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
    with replacing(path) as draft:
        writer = (
            pyarrow.parquet.ParquetWriter(draft, first.schema, use_dictionary=texts)
            if parquet
            else pyarrow.csv.CSVWriter(draft, first.schema, write_options=options)
        )
        with writer:
            for table in chain([first], tables):
                writer.write_table(table)
                count += len(table)
    return count
