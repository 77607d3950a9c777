"""A matrix as users see it: a labelled DataArray over Dask, which remembers the matrix it came from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.execution.executor import Runtime
from hdscale.store.labels import axis
from hdscale.store.locations import resolved
from hdscale.store.matrix import DIMS, DenseMatrix, Matrix, SparseMatrix, as_scipy
from hdscale.store.merging import AppendedMatrix, as_one, label_arrays, open_stored
from hdscale.store.results import axis_coords, by_rows, unread_labels

_CHUNK_CELLS = 2**22
AnyMatrix = TypeVar("AnyMatrix", bound=Matrix | AppendedMatrix)


@dataclass(frozen=True)
class _Origin:
    load: Callable[[], Matrix | AppendedMatrix]
    view: xr.DataArray

    def __deepcopy__(self, _: Any) -> "_Origin":
        return self


def as_dataarray(matrix: Matrix | AppendedMatrix) -> xr.DataArray:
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
    elif isinstance(matrix, AppendedMatrix) and matrix.entries is None:
        attrs |= {"absent": matrix.absent, "entries_at_most": matrix.entries_at_most}
    else:
        attrs |= {"absent": matrix.absent, "entries": matrix.entries}
    data = by_rows(partial(_dense_rows, _unlabelled(source), shape[1:]), shape, source.dtype, step)
    coords = axis_coords(matrix.rows, dims[0], "") | (
        axis_coords(matrix.columns, dims[1], "") if len(shape) == 2 else {}
    )
    return _showing(xr.DataArray(data, coords, dims, "X", attrs), partial(replace, matrix))


def described_matrix(path: Any) -> xr.DataArray:
    """A stored matrix. If it has many labels of text they are left unread, and it has no indexes or row attributes."""
    stored = label_arrays(path)
    if not any(labels.has_many_labels for labels in stored):
        return as_dataarray(open_stored(path))
    view = as_dataarray(open_stored(path, labels=False))
    axes = {str(dim): labels for dim, labels in zip(view.dims, stored, strict=False) if dim in view.coords}
    view = view.drop_vars(list(axes)).assign_coords(unread_labels(axes, view.sizes))
    return _showing(view, partial(open_stored, resolved(path)))


def _showing(view: xr.DataArray, load: Callable[[], Matrix | AppendedMatrix]) -> xr.DataArray:
    view.encoding.pop("hdscale", None)
    view.encoding["hdscale"] = _Origin(load, view.copy(deep=False))
    return view


def _unlabelled(matrix: AnyMatrix) -> AnyMatrix:
    """What a task needs to read values, without the labels that would travel with it."""
    return replace(matrix, rows=axis(matrix.shape[0]), columns=axis(matrix.shape[1]))


def as_sparse_chunks(matrix: SparseMatrix | AppendedMatrix) -> Any:
    """A Dask array whose chunks are `scipy.sparse.csr_array`s."""
    if isinstance(matrix, AppendedMatrix):
        entries, dtype = matrix.entries_at_most, matrix.value_dtype
    else:
        entries, dtype = matrix.entries, matrix.data.dtype
    step = max(1, matrix.shape[0] * _CHUNK_CELLS // max(entries, 1))
    meta = scipy.sparse.csr_array((0, 0), dtype=dtype)
    return by_rows(partial(_sparse_rows, _unlabelled(matrix)), matrix.shape, dtype, step, meta)


def shows_matrix(array: xr.DataArray) -> bool:
    """Whether `array` is the view of a matrix, with its values and coordinates unchanged."""
    origin = array.encoding.get("hdscale")
    if not isinstance(origin, _Origin) or getattr(array.data, "name", None) != origin.view.data.name:
        return False
    return array.coords.equals(origin.view.coords)


def matrix_behind(array: xr.DataArray, runtime: Runtime | None = None) -> Matrix | None:
    """The matrix that `array` shows, if it does. Merging an appended store takes a `runtime`."""
    return as_one(array.encoding["hdscale"].load(), runtime or Runtime()) if shows_matrix(array) else None


def _dense_rows(matrix: Matrix | AppendedMatrix, row_shape: tuple[int, ...], rows: slice) -> np.ndarray:
    return matrix.dense(rows)().astype(matrix.dtype, copy=False).reshape(-1, *row_shape)


def _sparse_rows(matrix: SparseMatrix | AppendedMatrix, rows: slice) -> scipy.sparse.csr_array:
    return as_scipy(matrix.sparse(rows)(), matrix.shape[1])
