"""Matrices on disk, in AnnData's layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from hdscale.errors import InputError, StoreError
from hdscale.execution.budget import Budget
from hdscale.execution.progress import report
from hdscale.store.arrays import choose_chunks
from hdscale.store.contents import SourceFile
from hdscale.store.writing import Draft, build_store
from hdscale.store.folder import Folder
from hdscale.store.labels import TEXT, as_labels, axis, plain_values
from hdscale.store.matrix import DIMS, DenseMatrix, Matrix, SparseMatrix
from hdscale.store.times import TimesInSeconds

AXES = (("obs", "row"), ("var", "column"))


def write_matrix(
    matrix: Matrix, out: Any, budget: Budget, files: Sequence[SourceFile] = (), *, derived: bool = False
) -> None:
    """`files` are those that it was read from; a `derived` matrix was computed, and could be again.

    An interrupted write of a dense matrix goes on, if that has an `origin`.
    """
    attributes: dict[str, Any] = {"kind": "matrix", "files": files, "derived": derived}
    with build_store(out, attributes, matrix.origin if isinstance(matrix, DenseMatrix) else None) as draft:
        attributes |= fill_matrix(draft, matrix, budget)


def fill_matrix(draft: Draft, matrix: Matrix, budget: Budget) -> dict[str, Any]:
    """Write the arrays, and return the attributes that describe them."""
    attributes: dict[str, Any] = {"kind": "matrix", "encoding-type": "anndata", "encoding-version": "0.1.0"}
    attributes |= {"notes": matrix.notes} | fill_axes(draft, matrix.rows, matrix.columns)
    if isinstance(matrix, SparseMatrix):
        _write_sparse(draft, matrix)
        return attributes | {"absent": matrix.absent, "times_in_seconds": True}
    _write_dense(draft, matrix, budget)
    return attributes | {"missing_code": matrix.missing_code, "dims": matrix.dims, "row_shape": matrix.row_shape}


def fill_axes(draft: Draft, rows: pd.DataFrame, columns: pd.DataFrame) -> dict[str, Any]:
    attributes: dict[str, Any] = {"shape": (len(rows), len(columns))}
    for (name, dim), frame in zip(AXES, (rows, columns), strict=True):
        attributes[f"{dim}_attributes"] = list(frame.columns)
        attributes[f"{dim}_numbered"] = frame.index.dtype.kind == "i" and frame.index.equals(pd.RangeIndex(len(frame)))
        encoding = {"encoding-type": "dataframe", "encoding-version": "0.2.0", "_index": "_index"}
        draft.create_group(name, encoding | {"column-order": list(frame.columns)})
        draft.write_array(f"{name}/_index", as_labels(frame.index), (dim,))
        for column in frame:
            values = frame[column]
            stored = pd.Index(values.fillna("")) if values.dtype == TEXT else plain_values(values)
            draft.write_array(f"{name}/{column}", stored, (dim,))
    return attributes


def _write_sparse(draft: Draft, matrix: SparseMatrix) -> None:
    encoding = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": list(matrix.shape)}
    draft.create_group("X", encoding)
    draft.write_array("X/indptr", matrix.indptr, ("pointer",))
    for name in ("indices", "data", "times"):
        if getattr(matrix, name) is not None:
            draft.write_array(f"X/{name}", getattr(matrix, name), ("entry",))


def _write_dense(draft: Draft, matrix: DenseMatrix, budget: Budget) -> None:
    (count, width), dtype = matrix.shape, np.dtype(matrix.array.dtype)
    chunks = choose_chunks(matrix.shape, dtype.itemsize)
    budget.require(4 * width * dtype.itemsize, f"a row of {width:,} columns")
    chunks = (max(1, min(chunks[0], budget.free // (4 * width * dtype.itemsize))), chunks[1])
    done, chunks = draft.progress or (0, chunks)
    array = draft.create_array("X", shape=matrix.shape, dtype=dtype, dims=DIMS, chunks=chunks)
    step = chunks[0] * max(1, 2**24 // (chunks[0] * width * dtype.itemsize))
    for at in range(done, count, step):
        rows = slice(at, min(at + step, count))
        array.write_rows(at, matrix.raw().dense(rows)().astype(dtype, copy=False))
        draft.save_progress((rows.stop, chunks))
        report("rows written", rows.stop, count)


def read_matrix(path: Any, *, labels: bool = True) -> Matrix:
    """A store that has not been appended to. Without `labels`, its rows and columns are numbered."""
    folder = Folder(path)
    attrs, arrays = folder.attrs, folder.arrays
    if attrs["kind"] != "matrix":
        raise InputError(f"{path} is a {attrs['kind']} result, not a matrix; open it with open_result")
    frames = read_axes(folder) if labels else list(map(axis, attrs["shape"]))
    common: dict[str, Any] = {"rows": frames[0], "columns": frames[1], "notes": tuple(attrs["notes"])}
    if "X" in arrays:
        dims, row_shape = tuple(attrs["dims"]), tuple(attrs["row_shape"])
        return DenseMatrix(
            array=arrays["X"], missing_code=attrs["missing_code"], dims=dims, row_shape=row_shape, **common
        )
    indptr = arrays["X/indptr"][:]
    if indptr[-1] != len(arrays["X/indices"]):
        raise StoreError(f"{path} is damaged: its row pointers do not match its entries")
    return SparseMatrix(indptr=indptr, absent=attrs["absent"], **entry_arrays(folder), **common)


def read_axes(folder: Folder) -> list[pd.DataFrame]:
    attrs, arrays, frames = folder.attrs, folder.arrays, []
    for (name, dim), size in zip(AXES, attrs["shape"], strict=True):
        index = pd.RangeIndex(size) if attrs[f"{dim}_numbered"] else arrays[f"{name}/_index"].read_labels()
        columns = {key: arrays[f"{name}/{key}"][:] for key in attrs[f"{dim}_attributes"]}
        frames.append(pd.DataFrame(columns, index=index))
    return frames


def entry_arrays(folder: Folder) -> dict[str, Any]:
    """The `indices`, `data` and `times` of a sparse store, unread. It may have no times."""
    arrays: dict[str, Any] = {name: folder.arrays.get(f"X/{name}") for name in ("indices", "data", "times")}
    if arrays["times"] is not None and not folder.attrs.get("times_in_seconds"):
        arrays["times"] = TimesInSeconds(arrays["times"])
    return arrays
