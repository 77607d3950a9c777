"""A matrix as users see it: a labelled DataArray over Dask, which remembers the matrix it came from."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.store.matrix import DIMS, DenseMatrix, Matrix, SparseMatrix, as_scipy
from hdscale.store.results import axis_coords, by_rows

_CHUNK_CELLS = 2**22


@dataclass(frozen=True)
class _Origin:
    matrix: Matrix
    view: xr.DataArray

    def __deepcopy__(self, _: Any) -> "_Origin":
        return self


def as_dataarray(matrix: Matrix) -> xr.DataArray:
    """Chunks are dense, with NaN or 0 for a sparse matrix's absent entries, and are made only when computed."""
    attrs: dict[str, Any] = {"notes": list(matrix.notes)}
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dims, shape, step, source = DIMS, matrix.shape, 0, matrix
    if isinstance(matrix, DenseMatrix):
        dims, shape = matrix.dims, (shape[0], *(matrix.row_shape or shape[1:]))
        # Votes are shown as their field writes them, with 0 for no vote; any other missing value as NaN.
        if matrix.missing_code == 0:
            source, attrs["missing_code"] = matrix.raw(), 0
        step = matrix.dense_spans(8 * _CHUNK_CELLS, _CHUNK_CELLS, 1)[0].stop
    else:
        attrs |= {"absent": matrix.absent, "entries": matrix.entries}
    data = by_rows(partial(_dense_rows, source, shape[1:]), shape, source.dtype, step)
    coords = axis_coords(matrix.rows, dims[0], "") | (
        axis_coords(matrix.columns, dims[1], "") if len(shape) == 2 else {}
    )
    array = xr.DataArray(data, coords, dims, "X", attrs)
    array.encoding["hdscale"] = _Origin(matrix, array.copy(deep=False))
    return array


def as_sparse_chunks(matrix: SparseMatrix) -> Any:
    """A Dask array whose chunks are `scipy.sparse.csr_array`s."""
    step = max(1, matrix.shape[0] * _CHUNK_CELLS // max(matrix.entries, 1))
    meta = scipy.sparse.csr_array((0, 0), dtype=matrix.data.dtype)
    return by_rows(partial(_sparse_rows, matrix), matrix.shape, matrix.data.dtype, step, meta)


def matrix_behind(array: xr.DataArray) -> Matrix | None:
    """The matrix that `array` shows, unless its values or coordinates have been changed since."""
    origin = array.encoding.get("hdscale")
    if not isinstance(origin, _Origin) or getattr(array.data, "name", None) != origin.view.data.name:
        return None
    return origin.matrix if array.coords.equals(origin.view.coords) else None


def _dense_rows(matrix: Matrix, row_shape: tuple[int, ...], rows: slice) -> np.ndarray:
    return matrix.dense(rows)().astype(matrix.dtype, copy=False).reshape(-1, *row_shape)


def _sparse_rows(matrix: SparseMatrix, rows: slice) -> scipy.sparse.csr_array:
    return as_scipy(matrix.sparse(rows)(), matrix.shape[1])
