"""Tables in `key=value` folders, as Hive, Spark and pyarrow write them. Each key is a column that the files lack.

A key takes a role by its name or by an option, never by its position: `year=2027` must not become a table's values.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import pandas as pd
import pyarrow as pa

from hdscale.errors import listing
from hdscale.execution.executor import Runtime
from hdscale.readers.layouts import layout_of, read_tables
from hdscale.readers.options import ReadOptions
from hdscale.readers.roles import header_roles, named_roles
from hdscale.readers.table import Part, Table, plain_name
from hdscale.store.file_names import Partition
from hdscale.store.labels import attribute_name, axis
from hdscale.store.matrix import Matrix

# The value that each key has for all the rows of one file.
Keys = dict[str, pa.Scalar]

# As an integer prints, so that 007 stays text.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def key_values(partitions: Sequence[Partition], integers: bool) -> list[Keys]:
    """Every key for each file, missing where it has none. With `integers`, a key that holds only those is a number."""
    texts = [dict(partition) for partition in partitions]
    files: list[Keys] = [{} for _ in texts]
    for key in dict.fromkeys(chain.from_iterable(texts)):
        values = [text.get(key) or None for text in texts]
        cells = pa.array(values, pa.large_string())
        if integers and all(_INTEGER.fullmatch(value) for value in values if value):
            cells = cells.cast(pa.int64())
        for keys, cell in zip(files, cells, strict=True):
            keys[key] = cell
    return files


def read_partitioned(
    tables: Iterable[Table], partitions: Sequence[Partition], options: ReadOptions, runtime: Runtime
) -> Matrix:
    """Several tables as one matrix, with `partitions` in the same order."""
    tables = iter(tables)
    first = next(tables)
    files = key_values(partitions, integers=not first.written)
    roles = _key_roles(first, files[0], options)
    named = _named_keys(files[0], options)
    deciding = [key for key in files[0] if key in named or roles.get(key) not in (None, "time")]
    layout = layout_of(_with_keys(first, files[0], deciding), options)
    # Some writers keep the key in the files as well.
    added = [key for key in files[0] if not first.has(key)]
    others = [key for key in added if key not in named and (layout == "wide" or key not in roles)]
    unused = others if layout == "long" or (layout == "votes" and not first.named) else []
    attributes = others if layout == "wide" else []
    used = [key for key in files[0] if key not in unused]
    keyed = (_with_keys(table, keys, used) for table, keys in zip(chain([first], tables), files, strict=True))
    matrix = read_tables(keyed, replace(options, layout=layout, attributes=(*options.attributes, *attributes)), runtime)
    if unused:
        return replace(matrix, notes=(*matrix.notes, f"the folders' keys {listing(unused)} were not used"))
    return _described_by(matrix, attributes) if attributes else matrix


def with_id_keys(table: Table, partition: Partition, options: ReadOptions) -> Table:
    """One file of pairs, with the keys that hold its ids. They stay text, since another file's may not be numbers."""
    (keys,) = key_values([partition], integers=False)
    return _with_keys(table, keys, [*_key_roles(table, keys, options), *_named_keys(keys, options)])


def _named_keys(keys: Keys, options: ReadOptions) -> list[str]:
    """The keys that an option names."""
    given = (options.row, options.column, options.value, options.time, *options.drop, *options.attributes)
    names = {plain_name(str(name)) for name in (*given, *options.select) if name is not None}
    return [key for key in keys if plain_name(key) in names]


def _key_roles(table: Table, keys: Keys, options: ReadOptions) -> dict[str, str]:
    """The role in a long table of each key that is named for one, unless the file's own columns fill that role."""
    keyed = _with_keys(table, keys, keys)
    filled = set(named_roles(table, ReadOptions()))
    if "time" in header_roles(table, ReadOptions()) or (not table.named and len(table.names) > 3):
        filled.add("time")
    return {
        keyed.names[at]: role
        for role, at in header_roles(keyed, options).items()
        if at >= len(table.names) and role not in filled
    }


def _with_keys(table: Table, keys: Keys, chosen: Iterable[str]) -> Table:
    """The table with a column after its own for each chosen key that it does not have."""
    added = {key: keys[key] for key in chosen if not table.has(key)}
    width, values = len(table.names), list(added.values())

    def load(load_own: Callable[[], Part], own: list[int], positions: list[int]) -> Part:
        part = load_own()
        columns, count = dict(zip(own, part.columns, strict=True)), len(part.columns[0])
        cells = [columns[at] if at < width else pa.repeat(values[at - width], count) for at in positions]
        return part._replace(columns=cells)

    def parts(positions: list[int]) -> Iterator[Callable[[], Part]]:
        # One of the file's own columns is always read, to count the rows.
        own = [at for at in positions if at < width] or [0]
        return (partial(load, load_own, own, positions) for load_own in table.parts(own))

    if not added:
        return table
    heads = [[value.as_py() if value.is_valid else ""] * len(table.head[0]) for value in values]
    return replace(table, names=[*table.names, *added], head=[*table.head, *heads], parts=parts)


def _described_by(matrix: Matrix, keys: list[str]) -> Matrix:
    """Rows that have no labels of their own take those of the last key, if it tells them all apart."""
    note = f"the folders' keys {listing(keys)} were kept as attributes of the rows"
    rows, labels = matrix.rows, matrix.rows[attribute_name(keys[-1])]
    if rows.index.equals(pd.RangeIndex(len(rows))) and labels.is_unique and labels.notna().all():
        rows = rows.set_axis(axis(labels).index)
        note += f", and {keys[-1]!r} labels them"
    return replace(matrix, rows=rows, notes=(*matrix.notes, note))
