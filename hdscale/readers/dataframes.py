"""Reads pandas, Dask and Polars DataFrames, and any table with Arrow's stream interface.

A wide frame of plain numbers is used as it stands. Any other is opened as a `Table` and read like a file.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hdscale.errors import InputError
from hdscale.execution.runtime import Runtime
from hdscale.readers.arrays import make_dense_matrix
from hdscale.readers.filtering import apply_filters
from hdscale.readers.layouts.choice import infer_layout, read_tables
from hdscale.readers.layouts.long_roles import has_ids_in_index
from hdscale.readers.options import TABLE_OPTIONS, ReadOptions
from hdscale.readers.tables.column_names import is_id_name, is_label_name
from hdscale.readers.tables.table import HEAD_ROWS, SAVED_INDEX, PartLoader, Table, normalize_name, open_dataframe
from hdscale.store.labels import as_labels, make_axis
from hdscale.store.matrix import Matrix

# A frame with this many columns is not searched for the ids of a long table.
_CERTAINLY_WIDE = 100


def _is_instance(data: object, module: str, name: str) -> bool:
    """`isinstance` for a class of an optional library, which cannot have instances until it is imported."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def _compute_partitions(data: Any) -> Iterator[pd.DataFrame] | None:
    """A lazy frame as pandas frames, each computed when it is asked for; None for any other data."""
    if _is_instance(data, "dask.dataframe", "DataFrame"):
        return (partition.compute() for partition in data.to_delayed())
    if _is_instance(data, "polars", "LazyFrame"):
        return map(to_pandas, data.collect_batches(lazy=True))
    return None


def is_dataframe(data: object) -> bool:
    """Whether `read_dataframe` can read the data."""
    if _is_instance(data, "dask.dataframe", "DataFrame") or _is_instance(data, "polars", "LazyFrame"):
        return True
    is_arrow_table = hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")
    return isinstance(data, pd.DataFrame | pd.Series) or is_arrow_table


def read_dataframe(frame: Any, options: ReadOptions, runtime: Runtime) -> Matrix:
    """Read a DataFrame as a matrix. A lazy one is computed once, a partition at a time."""
    options.refuse(["sheet"], "a DataFrame")
    partitions = _compute_partitions(frame)
    if partitions is not None:
        known_divisions = _is_instance(frame, "dask.dataframe", "DataFrame") and frame.known_divisions
        return read_tables([_open_partitions(partitions, known_divisions, options)], options, runtime)
    frame = _move_ids_to_columns(to_pandas(frame), options)
    if frame.empty:
        raise InputError(f"the table is empty: its shape is {frame.shape}")
    if _is_plain_array(frame, options):
        options.refuse(TABLE_OPTIONS, "a wide table")
        dense = make_dense_matrix(frame.to_numpy(np.result_type(*set(frame.dtypes))))
        return apply_filters(
            replace(dense, rows=make_axis(frame.index), columns=make_axis(frame.columns)), options, runtime
        )
    table = open_dataframe(frame)
    layout = infer_layout(table, options)
    matrix = read_tables([table], replace(options, layout=layout), runtime)
    return _restore_labels(frame, matrix) if layout == "wide" else matrix


def to_pandas(data: Any) -> pd.DataFrame:
    """Convert any DataFrame to one of pandas. A Series with two index levels becomes a long table."""
    partitions = _compute_partitions(data)
    if partitions is not None:
        return pd.concat(partitions)
    if isinstance(data, pd.Series) and data.index.nlevels != 2:
        raise InputError("a Series is read as a long table, so its index must have two levels: the row and column ids")
    if isinstance(data, pd.Series):
        names = [name or role for name, role in zip(data.index.names, ("row", "column"), strict=True)]
        return data.rename_axis(names).rename(data.name or "value").reset_index()
    if isinstance(data, pd.DataFrame):
        return data
    table = pa.table(data)
    fields = [field.with_type(_replace_string_views(field.type)) for field in table.schema]
    return table.cast(pa.schema(fields, table.schema.metadata)).to_pandas(types_mapper=pd.ArrowDtype)


def _replace_string_views(arrow_type: pa.DataType) -> pa.DataType:
    """Polars holds text as `string_view`, which pandas cannot use."""
    if pa.types.is_dictionary(arrow_type):
        return pa.dictionary(arrow_type.index_type, _replace_string_views(arrow_type.value_type), arrow_type.ordered)
    return pa.large_string() if pa.types.is_string_view(arrow_type) else arrow_type


def _move_ids_to_columns(frame: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """Make columns of the index, if the options name it or it holds the ids of a long table."""
    levels = [str(name) for name in frame.index.names if name is not None and name not in frame.columns]
    if len(levels) < frame.index.nlevels:
        return frame
    chosen = {normalize_name(str(name)) for name in (options.row, options.column, options.time) if name is not None}
    is_chosen = not chosen.isdisjoint(map(normalize_name, levels))
    may_be_long = options.layout != "wide" and frame.shape[1] < _CERTAINLY_WIDE
    if is_chosen or (may_be_long and has_ids_in_index([*levels, *map(str, frame.columns)], levels)):
        return frame.reset_index()
    return frame


def _is_plain_array(frame: pd.DataFrame, options: ReadOptions) -> bool:
    """Whether the frame's numbers are the matrix as they stand, so that they need no copy."""
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(frame.dtypes)):
        return False
    if options.purpose.optional_attributes or options.recode or options.drop or options.attributes or options.row:
        return False
    names = list(map(str, frame.columns))
    # In a table of correlations or distances, a column named like an id is a variable like the others.
    is_square = frame.columns.inferred_type == "string" and frame.index.equals(frame.columns)
    if is_square and options.layout != "long" and not (options.column or options.value):
        return True
    if is_label_name(names[0]) or any(map(is_id_name, names)):
        return False
    if frame.shape[1] >= _CERTAINLY_WIDE and options.layout == "auto" and not (options.column or options.value):
        return True
    return infer_layout(open_dataframe(frame), options) == "wide"


def _restore_labels(frame: pd.DataFrame, matrix: Matrix) -> Matrix:
    """Give a wide table's columns their labels in the frame's own types, and its rows the index if they have none."""
    if isinstance(matrix.rows.index, pd.RangeIndex) and len(frame) == matrix.shape[0]:
        matrix = replace(matrix, rows=matrix.rows.set_axis(as_labels(frame.index)))
    original_labels = dict(zip(map(str, frame.columns), as_labels(frame.columns), strict=True))
    labels = [original_labels.get(str(label), label) for label in matrix.columns.index]
    return replace(matrix, columns=matrix.columns.set_axis(as_labels(labels)))


def _open_partitions(partitions: Iterator[pd.DataFrame], known_divisions: bool, options: ReadOptions) -> Table:
    """One table whose partitions are computed in turn, once each; the first ones also give the head."""
    first = []
    for partition in partitions:
        first.append(partition)
        if sum(map(len, first)) >= HEAD_ROWS:
            break
    start = pd.concat([part.head(HEAD_ROWS) for part in first] or [pd.DataFrame()])
    if not start.size:
        raise InputError(f"the table is empty: its shape is {start.shape}")
    index = start.index
    # Partitions read from files each count their rows from 0, which labels nothing.
    is_only_count = index.names == [None] and index.dtype.kind == "i" and not known_divisions
    with_ids = _move_ids_to_columns(start, options)
    has_labels = with_ids is start and not is_only_count and infer_layout(open_dataframe(start), options) == "wide"

    def move_index_to_columns(part: pd.DataFrame) -> pd.DataFrame:
        part = _move_ids_to_columns(part, options)
        return part.assign(**{SAVED_INDEX: as_labels(part.index)}) if has_labels else part

    def loaders(positions: list[int]) -> Iterator[PartLoader]:
        # Each of the first partitions is freed once it has been read.
        computed = (first.pop(0) for _ in range(len(first)))
        for number, part in enumerate(chain(computed, partitions)):
            yield from open_dataframe(move_index_to_columns(part), f"the table's partition {number}").loaders(positions)

    return replace(
        open_dataframe(move_index_to_columns(start)), loaders=loaders, has_header=open_dataframe(with_ids).has_header
    )
