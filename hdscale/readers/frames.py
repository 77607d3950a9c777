"""pandas, Dask and Polars frames, and tables that speak Arrow, as tables and as matrices."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from hdscale.errors import InputError
from hdscale.execution.executor import Runtime
from hdscale.readers.arrays import dense_matrix
from hdscale.readers.column_names import is_id_name, is_label_name
from hdscale.readers.edits import edited
from hdscale.readers.layouts import layout_of, read_tables
from hdscale.readers.options import TABLE_OPTIONS, ReadOptions
from hdscale.readers.roles import names_ids
from hdscale.readers.table import HEAD_ROWS, INDEX, Part, Table, frame_table, plain_name
from hdscale.store.labels import as_labels, axis
from hdscale.store.matrix import DenseMatrix, Matrix


def _is_a(data: Any, module: str, name: str) -> bool:
    """`isinstance` for a class of an optional library, which cannot have instances until it is imported."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], name))


def _partitions(data: Any) -> Iterator[pd.DataFrame] | None:
    """A lazy frame as pandas frames, each computed when it is asked for; None for any other data."""
    if _is_a(data, "dask.dataframe", "DataFrame"):
        return (partition.compute() for partition in data.to_delayed())
    if _is_a(data, "polars", "LazyFrame"):
        return map(as_pandas, data.collect_batches(lazy=True))
    return None


def is_frame(data: Any) -> bool:
    if _is_a(data, "dask.dataframe", "DataFrame") or _is_a(data, "polars", "LazyFrame"):
        return True
    speaks_arrow = hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns")
    return isinstance(data, pd.DataFrame | pd.Series) or speaks_arrow


def frame_matrix(frame: Any, options: ReadOptions, runtime: Runtime) -> Matrix:
    options.refuse(["sheet"], "a DataFrame")
    if (partitions := _partitions(frame)) is not None:
        known_divisions = _is_a(frame, "dask.dataframe", "DataFrame") and frame.known_divisions
        return read_tables([_partitioned_table(partitions, known_divisions, options)], options, runtime)
    frame = _with_id_columns(as_pandas(frame), options)
    if frame.empty:
        raise InputError(f"the table is empty: its shape is {frame.shape}")
    if _is_plain_array(frame, options):
        options.refuse(TABLE_OPTIONS, "a wide table")
        matrix = dense_matrix(frame.to_numpy(np.result_type(*set(frame.dtypes))))
        return edited(replace(matrix, rows=axis(frame.index), columns=axis(frame.columns)), options, runtime)
    return _with_labels_of(frame, read_tables([frame_table(frame)], options, runtime))


def as_pandas(data: Any) -> pd.DataFrame:
    if (partitions := _partitions(data)) is not None:
        return pd.concat(partitions)
    if isinstance(data, pd.Series) and data.index.nlevels != 2:
        raise InputError("a Series is read as a long table, so its index must have two levels: the row and column ids")
    if isinstance(data, pd.Series):
        names = [name or role for name, role in zip(data.index.names, ("row", "column"), strict=True)]
        return data.rename_axis(names).rename(data.name or "value").reset_index()
    if isinstance(data, pd.DataFrame):
        return data
    table = pa.table(data)
    fields = [field.with_type(_without_views(field.type)) for field in table.schema]
    return table.cast(pa.schema(fields, table.schema.metadata)).to_pandas(types_mapper=pd.ArrowDtype)


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Polars holds text as `string_view`, which pandas cannot use."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, _without_views(kind.value_type), kind.ordered)
    return pa.large_string() if pa.types.is_string_view(kind) else kind


def _with_id_columns(frame: pd.DataFrame, options: ReadOptions) -> pd.DataFrame:
    """The index among the columns, if the options name it or it holds the ids of a long table."""
    levels = [str(name) for name in frame.index.names if name is not None and name not in frame.columns]
    if len(levels) < frame.index.nlevels:
        return frame
    given = {plain_name(str(name)) for name in (options.row, options.column, options.time) if name is not None}
    if given & set(map(plain_name, levels)) or (
        options.layout != "wide" and frame.shape[1] < 100 and names_ids([*levels, *map(str, frame.columns)], levels)
    ):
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
    if frame.shape[1] >= 100 and options.layout == "auto" and not (options.column or options.value):
        return True
    return layout_of(frame_table(frame), options) == "wide"


def _with_labels_of(frame: pd.DataFrame, matrix: Matrix) -> Matrix:
    """A wide table's labels as the frame has them, where no column gave them."""
    if not isinstance(matrix, DenseMatrix) or not matrix.notes[0].startswith("wide"):
        return matrix
    if isinstance(matrix.rows.index, pd.RangeIndex) and len(frame) == matrix.shape[0]:
        matrix = replace(matrix, rows=matrix.rows.set_axis(as_labels(frame.index)))
    typed = dict(zip(map(str, frame.columns), as_labels(frame.columns), strict=True))
    labels = [typed.get(str(label), label) for label in matrix.columns.index]
    return replace(matrix, columns=matrix.columns.set_axis(as_labels(labels)))


def _partitioned_table(partitions: Iterator[pd.DataFrame], known_divisions: bool, options: ReadOptions) -> Table:
    """One table whose partitions are computed in turn, once each; the first ones also give the head."""
    first = []
    for partition in partitions:
        first.append(partition)
        if np.sum([len(part) for part in first]) >= HEAD_ROWS:
            break
    start = pd.concat([part.head(HEAD_ROWS) for part in first] or [pd.DataFrame()])
    if not start.size:
        raise InputError(f"the table is empty: its shape is {start.shape}")
    index = start.index
    # Partitions read from files each count their rows from 0, which labels nothing.
    counted = index.names == [None] and index.dtype.kind == "i" and not known_divisions
    bare = _with_id_columns(start, options)
    labelled = bare is start and not counted and layout_of(frame_table(start), options) == "wide"

    def flat(part: pd.DataFrame) -> pd.DataFrame:
        part = _with_id_columns(part, options)
        return part.assign(**{INDEX: as_labels(part.index)}) if labelled else part

    def parts(positions: list[int]) -> Iterator[Callable[[], Part]]:
        # Each of the first partitions is let go once it has been read.
        computed = (first.pop(0) for _ in range(len(first)))
        for number, part in enumerate(chain(computed, partitions)):
            yield from frame_table(flat(part), f"the table's partition {number}").parts(positions)

    return replace(frame_table(flat(start)), parts=parts, named=frame_table(bare).named)
