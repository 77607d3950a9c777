"""Matrices on disk, in AnnData's layout."""

from typing import Any

import numpy as np
import pandas as pd

from hdscale.errors import InputError, StoreError
from hdscale.runtime.budget import Budget
from hdscale.runtime.progress import report
from hdscale.store.arrays import tile_shape, write_rows
from hdscale.store.draft import Draft, building
from hdscale.store.folder import Folder
from hdscale.store.labels import as_labels, plain_values
from hdscale.store.matrix import DIMS, DenseMatrix, Matrix, SparseMatrix

_AXES = (("obs", "row"), ("var", "column"))


def write_matrix(matrix: Matrix, out: Any, budget: Budget) -> None:
    """An interrupted write of a dense matrix goes on, if that has an `origin`."""
    attributes: dict[str, Any] = {"kind": "matrix", "encoding-type": "anndata", "encoding-version": "0.1.0"}
    attributes |= {"shape": matrix.shape, "notes": matrix.notes}
    with building(out, attributes, matrix.origin if isinstance(matrix, DenseMatrix) else None) as draft:
        for (name, dim), frame in zip(_AXES, (matrix.rows, matrix.columns), strict=True):
            attributes[f"{dim}_attributes"] = list(frame.columns)
            attributes[f"{dim}_numbered"] = frame.index.equals(pd.RangeIndex(len(frame)))
            encoding = {"encoding-type": "dataframe", "encoding-version": "0.2.0", "_index": "_index"}
            draft.group(name, encoding | {"column-order": list(frame.columns)})
            index = frame.index
            draft.array(f"{name}/_index", index if isinstance(index, pd.RangeIndex) else plain_values(index), (dim,))
            for column in frame:
                draft.array(f"{name}/{column}", plain_values(frame[column]), (dim,))
        if isinstance(matrix, SparseMatrix):
            attributes["absent"] = matrix.absent
            _write_sparse(draft, matrix)
        else:
            attributes |= {"missing_code": matrix.missing_code, "dims": matrix.dims, "row_shape": matrix.row_shape}
            _write_dense(draft, matrix, budget)


def _write_sparse(draft: Draft, matrix: SparseMatrix) -> None:
    encoding = {"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": list(matrix.shape)}
    draft.group("X", encoding)
    draft.array("X/indptr", matrix.indptr, ("pointer",))
    for name in ("indices", "data", "times"):
        if getattr(matrix, name) is not None:
            draft.array(f"X/{name}", getattr(matrix, name), ("entry",))


def _write_dense(draft: Draft, matrix: DenseMatrix, budget: Budget) -> None:
    (count, width), dtype = matrix.shape, np.dtype(matrix.array.dtype)
    chunks = tile_shape(matrix.shape, dtype.itemsize)
    budget.require(4 * width * dtype.itemsize, f"a row of {width:,} columns")
    chunks = (max(1, min(chunks[0], budget.free // (4 * width * dtype.itemsize))), chunks[1])
    done, chunks = draft.progress or (0, chunks)
    draft.declare("X", matrix.shape, dtype, DIMS, chunks)
    step = chunks[0] * max(1, 2**24 // (chunks[0] * width * dtype.itemsize))
    for at in range(done, count, step):
        rows = slice(at, min(at + step, count))
        write_rows(draft.path / "X", chunks, at, matrix.raw().dense(rows)().astype(dtype, copy=False))
        draft.record((rows.stop, chunks))
        report("rows written", rows.stop, count)


def read_matrix(path: Any) -> Matrix:
    folder = Folder(path)
    attrs, arrays = folder.attrs, folder.arrays
    if attrs["kind"] != "matrix":
        raise InputError(f"{path} is a {attrs['kind']} result, not a matrix; open it with open_result")
    frames = []
    for (name, dim), size in zip(_AXES, attrs["shape"], strict=True):
        index = pd.RangeIndex(size) if attrs[f"{dim}_numbered"] else as_labels(arrays[f"{name}/_index"][:])
        frames.append(
            pd.DataFrame({key: arrays[f"{name}/{key}"][:] for key in attrs[f"{dim}_attributes"]}, index=index)
        )
    common: dict[str, Any] = {"rows": frames[0], "columns": frames[1], "notes": tuple(attrs["notes"])}
    if "X" in arrays:
        dims, row_shape = tuple(attrs["dims"]), tuple(attrs["row_shape"])
        return DenseMatrix(
            array=arrays["X"], missing_code=attrs["missing_code"], dims=dims, row_shape=row_shape, **common
        )
    indptr = arrays["X/indptr"][:]
    if indptr[-1] != len(arrays["X/indices"]):
        raise StoreError(f"{path} is damaged: its row pointers do not match its entries")
    parts: dict[str, Any] = {name: arrays.get(f"X/{name}") for name in ("indices", "data", "times")}
    return SparseMatrix(indptr=indptr, absent=attrs["absent"], **parts, **common)
