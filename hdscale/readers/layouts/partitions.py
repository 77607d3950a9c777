"""Reads tables in `key=value` folders, as Hive and Spark write them. Each key is a column that the files lack.

A key takes a role by its name or by an option, never by its position: `year=2027` must not become a table's values.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import pandas as pd
import pyarrow as pa

from hdscale.errors import quote_some
from hdscale.execution.runtime import Runtime
from hdscale.readers.layouts.choice import infer_layout, read_tables
from hdscale.readers.layouts.long_roles import find_header_roles, find_named_roles
from hdscale.readers.options import ReadOptions
from hdscale.readers.tables.table import Part, PartLoader, Table, normalize_name
from hdscale.store.files.file_names import Partition
from hdscale.store.labels import make_axis, to_attribute_name
from hdscale.store.matrix import Matrix

# The value that each key has for all the rows of one file.
type Keys = dict[str, pa.Scalar]

# Only an integer in its usual form matches, so that 007 stays text.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def _parse_keys(partitions: Sequence[Partition], parse_integers: bool) -> list[Keys]:
    """Every key for each file, missing where it has none. A key of only integers may be parsed as numbers."""
    texts = [dict(partition) for partition in partitions]
    keys_by_file: list[Keys] = [{} for _ in texts]
    for key in dict.fromkeys(chain.from_iterable(texts)):
        values = [text.get(key) or None for text in texts]
        cells = pa.array(values, pa.large_string())
        if parse_integers and all(_INTEGER.fullmatch(value) for value in values if value):
            cells = cells.cast(pa.int64())
        for keys, cell in zip(keys_by_file, cells, strict=True):
            keys[key] = cell
    return keys_by_file


def read_partitioned(
    tables: Iterable[Table], partitions: Sequence[Partition], options: ReadOptions, runtime: Runtime
) -> Matrix:
    """Read several tables and their keys as one matrix. `partitions` is in the order of the tables."""
    tables = iter(tables)
    first = next(tables)
    keys_by_file = _parse_keys(partitions, parse_integers=not first.is_text_or_sheet)
    roles = _find_key_roles(first, keys_by_file[0], options)
    named = _find_keys_in_options(keys_by_file[0], options)
    # Only keys that the options name, or that could be ids or values, have a say in the layout.
    deciding = [key for key in keys_by_file[0] if key in named or roles.get(key) not in (None, "time")]
    layout = infer_layout(_add_key_columns(first, keys_by_file[0], deciding), options)
    # Some writers keep the key in the files as well.
    added = [key for key in keys_by_file[0] if not first.has_column(key)]
    others = [key for key in added if key not in named and (layout == "wide" or key not in roles)]
    unused = others if layout == "long" or (layout == "votes" and not first.has_header) else []
    attributes = others if layout == "wide" else []
    used = [key for key in keys_by_file[0] if key not in unused]
    keyed = (
        _add_key_columns(table, keys, used) for table, keys in zip(chain([first], tables), keys_by_file, strict=True)
    )
    matrix = read_tables(keyed, replace(options, layout=layout, attributes=(*options.attributes, *attributes)), runtime)
    if unused:
        return replace(matrix, notes=(*matrix.notes, f"the folders' keys {quote_some(unused)} were not used"))
    return _label_rows_by_key(matrix, attributes) if attributes else matrix


def add_id_keys(table: Table, partition: Partition, options: ReadOptions) -> Table:
    """Add to a file of pairs the keys that hold its ids, as text, since another file's may not be numbers."""
    (keys,) = _parse_keys([partition], parse_integers=False)
    return _add_key_columns(
        table, keys, [*_find_key_roles(table, keys, options), *_find_keys_in_options(keys, options)]
    )


def _find_keys_in_options(keys: Keys, options: ReadOptions) -> list[str]:
    """The keys that an option names."""
    chosen_names = (options.row, options.column, options.value, options.time, *options.drop, *options.attributes)
    names = {normalize_name(str(name)) for name in (*chosen_names, *options.select) if name is not None}
    return [key for key in keys if normalize_name(key) in names]


def _find_key_roles(table: Table, keys: Keys, options: ReadOptions) -> dict[str, str]:
    """The role in a long table of each key that is named for one, unless the file's own columns fill that role."""
    keyed = _add_key_columns(table, keys, keys)
    taken_roles = set(find_named_roles(table, ReadOptions()))
    if "time" in find_header_roles(table, ReadOptions()) or (not table.has_header and len(table.names) > 3):
        taken_roles.add("time")
    return {
        keyed.names[position]: role
        for role, position in find_header_roles(keyed, options).items()
        if position >= len(table.names) and role not in taken_roles
    }


def _add_key_columns(table: Table, keys: Keys, chosen: Iterable[str]) -> Table:
    """The table with a column after its own for each chosen key that it does not have."""
    added = {key: keys[key] for key in chosen if not table.has_column(key)}
    width = len(table.names)
    values = list(added.values())

    def load(load_file_columns: PartLoader, file_positions: list[int], positions: list[int]) -> Part:
        part = load_file_columns()
        columns = dict(zip(file_positions, part.columns, strict=True))
        count = len(part.columns[0])
        cells = [
            columns[position] if position < width else pa.repeat(values[position - width], count)
            for position in positions
        ]
        return part._replace(columns=cells)

    def loaders(positions: list[int]) -> Iterator[PartLoader]:
        # One of the file's own columns is always read, to count the rows.
        file_positions = [position for position in positions if position < width] or [0]
        return (
            partial(load, load_file_columns, file_positions, positions)
            for load_file_columns in table.loaders(file_positions)
        )

    if not added:
        return table
    heads = [[value.as_py() if value.is_valid else ""] * len(table.head[0]) for value in values]
    return replace(table, names=[*table.names, *added], head=[*table.head, *heads], loaders=loaders)


def _label_rows_by_key(matrix: Matrix, keys: list[str]) -> Matrix:
    """Rows that have no labels of their own take those of the last key, if it tells them all apart."""
    note = f"the folders' keys {quote_some(keys)} were kept as attributes of the rows"
    rows = matrix.rows
    labels = rows[to_attribute_name(keys[-1])]
    if rows.index.equals(pd.RangeIndex(len(rows))) and labels.is_unique and labels.notna().all():
        rows = rows.set_axis(make_axis(labels).index)
        note += f", and {keys[-1]!r} labels them"
    return replace(matrix, rows=rows, notes=(*matrix.notes, note))
