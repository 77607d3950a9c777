"""Writing a matrix to a store and opening it again, in AnnData's layout: values in `X`, labels in `obs` and `var`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from hdscale.declarations.shared import Location
from hdscale.errors import InputError, StoreError
from hdscale.execution.budget import Budget
from hdscale.execution.progress import report_progress
from hdscale.store.appended.contents import SourceFile
from hdscale.store.format.opening import Attributes, Store
from hdscale.store.format.stored_arrays import choose_chunks
from hdscale.store.format.writing import Draft, build_store
from hdscale.store.labels import TEXT, as_labels, make_axis, to_plain_values
from hdscale.store.matrix import DIMS, DenseMatrix, Matrix, Sliceable, SparseMatrix
from hdscale.store.times import TimesInSeconds

# The group that holds each axis's labels and attributes, and the name of the axis.
AXES = (("obs", "row"), ("var", "column"))
# A dense matrix is copied about this many bytes at a time, and copying needs room for so many times what it reads.
_COPY_BYTES = 2**24
_COPIES_HELD = 4


class EntryArrays(NamedTuple):
    """The entries of a sparse store, not yet read."""

    indices: Sliceable
    data: Sliceable
    times: Sliceable | None


def write_matrix(
    matrix: Matrix, out: Location, budget: Budget, files: Sequence[SourceFile] = (), *, derived: bool = False
) -> None:
    """Store a matrix that was read from `files`, or that is `derived` and so could be computed again.

    If the writing of a dense matrix with an `origin` is interrupted, the next call goes on from where it stopped.
    """
    attributes: Attributes = {"kind": "matrix", "files": files, "derived": derived}
    origin = matrix.origin if isinstance(matrix, DenseMatrix) else None
    with build_store(out, attributes, origin) as draft:
        attributes |= write_matrix_arrays(draft, matrix, budget)


def write_matrix_arrays(draft: Draft, matrix: Matrix, budget: Budget) -> Attributes:
    """Write a matrix's labels and values into a draft, and return the attributes that describe them."""
    attributes: Attributes = {"kind": "matrix", "encoding-type": "anndata", "encoding-version": "0.1.0"}
    attributes |= {"notes": matrix.notes} | write_axes(draft, matrix.rows, matrix.columns)
    if isinstance(matrix, SparseMatrix):
        _write_sparse(draft, matrix)
        return attributes | {"absent": matrix.absent, "times_in_seconds": True}
    _write_dense(draft, matrix, budget)
    return attributes | {"missing_code": matrix.missing_code, "dims": matrix.dims, "row_shape": matrix.row_shape}


def write_axes(draft: Draft, rows: pd.DataFrame, columns: pd.DataFrame) -> Attributes:
    """Write the labels and attributes of both axes into a draft, and return the attributes that describe them."""
    attributes: Attributes = {"shape": (len(rows), len(columns))}
    for (group, dim), frame in zip(AXES, (rows, columns), strict=True):
        attributes[f"{dim}_attributes"] = list(frame.columns)
        attributes[f"{dim}_numbered"] = frame.index.dtype.kind == "i" and frame.index.equals(pd.RangeIndex(len(frame)))
        encoding = {"encoding-type": "dataframe", "encoding-version": "0.2.0", "_index": "_index"}
        draft.create_group(group, encoding | {"column-order": list(frame.columns)})
        draft.write_array(f"{group}/_index", as_labels(frame.index), (dim,))
        for name in frame:
            values = frame[name]
            stored = pd.Index(values.fillna("")) if values.dtype == TEXT else to_plain_values(values)
            draft.write_array(f"{group}/{name}", stored, (dim,))
    return attributes


def _write_sparse(draft: Draft, matrix: SparseMatrix) -> None:
    draft.create_group("X", {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": list(matrix.shape)})
    draft.write_array("X/indptr", matrix.indptr, ("pointer",))
    draft.write_array("X/indices", matrix.indices, ("entry",))
    draft.write_array("X/data", matrix.data, ("entry",))
    if matrix.times is not None:
        draft.write_array("X/times", matrix.times, ("entry",))


def _write_dense(draft: Draft, matrix: DenseMatrix, budget: Budget) -> None:
    height, width = matrix.shape
    dtype = np.dtype(matrix.array.dtype)
    row_bytes = width * dtype.itemsize
    budget.require(_COPIES_HELD * row_bytes, f"a row of {width:,} columns")
    chunk_height, chunk_width = choose_chunks(matrix.shape, dtype.itemsize)
    chunk_height = max(1, min(chunk_height, budget.free // (_COPIES_HELD * row_bytes)))
    # An interrupted write goes on with the chunks that it began with, whatever the budget is.
    rows_done, chunks = draft.progress or (0, (chunk_height, chunk_width))
    array = draft.create_array("X", shape=matrix.shape, dtype=dtype, dims=DIMS, chunks=chunks)
    step = chunks[0] * max(1, _COPY_BYTES // (chunks[0] * row_bytes))
    for first in range(rows_done, height, step):
        rows = slice(first, min(first + step, height))
        load = matrix.keep_missing_code().dense_loader(rows)
        array.write_rows(first, load().astype(dtype, copy=False))
        draft.save_progress((rows.stop, chunks))
        report_progress("rows written", rows.stop, height)


def read_matrix(path: Location) -> Matrix:
    """Open a stored matrix that has not been appended to. Its labels are read, and its values are left on the disk."""
    return open_whole_matrix(Store(path))


def open_whole_matrix(store: Store, *, labels: bool = True) -> Matrix:
    """As `read_matrix`, from a store that is open. Without `labels`, the rows and columns are numbered."""
    attrs = store.attrs
    if attrs["kind"] != "matrix":
        raise InputError(f"{store.location} is a {attrs['kind']} result, not a matrix; open it with open_result")
    rows, columns = read_axes(store) if labels else map(make_axis, attrs["shape"])
    notes = tuple(attrs["notes"])
    if "X" in store.arrays:
        return DenseMatrix(
            rows=rows,
            columns=columns,
            notes=notes,
            array=store.arrays["X"],
            missing_code=attrs["missing_code"],
            dims=tuple(attrs["dims"]),
            row_shape=tuple(attrs["row_shape"]),
        )
    indptr = store.arrays["X/indptr"][:]
    indices, data, times = open_entries(store)
    if indptr[-1] != indices.shape[0]:
        raise StoreError(f"{store.location} is damaged: its row pointers do not match its entries")
    return SparseMatrix(
        rows=rows,
        columns=columns,
        notes=notes,
        indptr=indptr,
        indices=indices,
        data=data,
        times=times,
        absent=attrs["absent"],
    )


def read_axes(store: Store) -> list[pd.DataFrame]:
    """Read the labels and attributes of the rows and of the columns."""
    frames = []
    for (group, dim), size in zip(AXES, store.attrs["shape"], strict=True):
        is_numbered = store.attrs[f"{dim}_numbered"]
        index = pd.RangeIndex(size) if is_numbered else store.arrays[f"{group}/_index"].read_labels()
        attributes = {name: store.arrays[f"{group}/{name}"][:] for name in store.attrs[f"{dim}_attributes"]}
        frames.append(pd.DataFrame(attributes, index=index))
    return frames


def open_entries(store: Store) -> EntryArrays:
    """The arrays of a sparse store's entries, with any times in seconds."""
    times: Sliceable | None = store.arrays.get("X/times")
    if times is not None and not store.attrs.get("times_in_seconds"):
        times = TimesInSeconds(times)
    return EntryArrays(store.arrays["X/indices"], store.arrays["X/data"], times)
