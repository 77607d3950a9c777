"""Writing tables and other single files, so that each appears whole or not at all."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hdscale.declarations.shared import Location
from hdscale.errors import InputError, OutputExists, name_file_in_errors, quote_some
from hdscale.execution.scratch import make_scratch_folder
from hdscale.store.files.locations import parse_location, remove, sync, translate_storage_errors
from hdscale.store.files.permissions import copy_permissions
from hdscale.store.files.workspace import lock_output
from hdscale.store.format.ownership import check_not_an_input

if TYPE_CHECKING:
    from upath import UPath

# A local file or an object in remote storage, as `check_output_file` returns it.
type OutputPath = Path | UPath

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


def check_suffix(out: Location, suffixes: Collection[str]) -> str:
    """Return the output's suffix in lower case, which must be one of these."""
    path = parse_location(out)
    if path.suffix.lower() not in suffixes:
        raise InputError(f"the output must end in {quote_some(suffixes, 12)}, not {path.name!r}")
    return path.suffix.lower()


def check_output_file(
    out: Location, suffixes: Collection[str], overwrite: bool, inputs: tuple[object, ...] = ()
) -> OutputPath:
    """Return the path of a file to write, if it has one of the suffixes and would destroy nothing unasked."""
    check_suffix(out, suffixes)
    check_not_an_input(out, inputs)
    path = parse_location(out)
    with translate_storage_errors(path):
        if path.is_dir():
            raise InputError(f"{out} exists and is a folder; choose another path")
        if path.exists() and not overwrite:
            raise OutputExists(f"{out} exists; choose another path")
    return path


@contextmanager
def replace_atomically(path: OutputPath) -> Iterator[Path]:
    """Give a temporary local path to write to, which takes the place of `path` if the block succeeds."""
    with lock_output(path) as workspace, ExitStack() as stack:
        folder = workspace.draft if isinstance(path, Path) else make_scratch_folder(stack)
        stack.callback(remove, folder)
        folder.mkdir(exist_ok=True)
        draft = folder / path.name
        with name_file_in_errors(path if isinstance(path, Path) else draft):
            yield draft
        if isinstance(path, Path):
            sync(draft)
            copy_permissions(workspace.target, draft)
            draft.replace(workspace.target)
        else:
            with translate_storage_errors(path):
                workspace.check_lock()
                # Object storage shows an upload only once it is whole.
                path.fs.put_file(str(draft), path.path)


def write_tables(tables: Iterable[pa.Table], path: OutputPath) -> int:
    """Write one or more tables with the same columns as one file, and return its number of rows."""
    suffix = path.suffix.lower()
    tables = iter(tables) if suffix == ".parquet" else map(_escape_formulas, tables)
    first = next(tables)
    row_count = 0
    with replace_atomically(path) as draft, _open_table_writer(draft, suffix, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
            row_count += len(table)
    return row_count


def _open_table_writer(
    path: Path, suffix: str, schema: pa.Schema
) -> pyarrow.parquet.ParquetWriter | pyarrow.csv.CSVWriter:
    import pyarrow.parquet

    if suffix == ".parquet":
        text_columns = [field.name for field in schema if not pa.types.is_primitive(field.type)]
        return pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=text_columns)
    options = pyarrow.csv.WriteOptions(delimiter="\t" if suffix == ".tsv" else ",")
    return pyarrow.csv.CSVWriter(path, schema, write_options=options)


def _escape_formulas(table: pa.Table) -> pa.Table:
    """Put an apostrophe before any text that a spreadsheet would run as a formula."""

    def escape(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
            return column
        is_signed_number = pc.match_substring_regex(column, r"^[-+]\d+(\.\d+)?$")
        return pc.if_else(is_signed_number, column, pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1"))

    return pa.table(list(map(escape, table.columns)), names=escape(pa.array(table.column_names)).to_pylist())
