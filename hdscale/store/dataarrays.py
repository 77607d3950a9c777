"""A matrix as users see it: a labelled DataArray over a Dask array, here called its view.

A view remembers the matrix that it shows. If it is passed back unchanged, a method reads that matrix directly, which
keeps a sparse one sparse.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.declarations.shared import Location
from hdscale.execution.runtime import Runtime
from hdscale.store.appended.merging import (
    AppendedMatrix,
    merge_if_appended,
    open_any_matrix,
    open_label_arrays,
    open_stored_matrix,
)
from hdscale.store.files.locations import resolve_location
from hdscale.store.format.opening import Attributes, Store
from hdscale.store.labels import make_axis
from hdscale.store.matrix import DIMS, DenseMatrix, Matrix, SparseMatrix, as_scipy
from hdscale.store.results import make_axis_coords, make_dask_array, make_lazy_coords

if TYPE_CHECKING:
    import dask.array

_CHUNK_CELLS = 2**22


@dataclass(frozen=True)
class _Source:
    """Kept in a view's `encoding`: how to get its matrix, and a copy of the view from which to detect changes."""

    load: Callable[[], Matrix | AppendedMatrix]
    view: xr.DataArray

    def __deepcopy__(self, _: object) -> _Source:
        return self


def as_dataarray(matrix: Matrix | AppendedMatrix) -> xr.DataArray:
    """Make the view of a matrix. Its chunks are dense, with NaN or 0 for absent entries, and are read when computed."""
    attrs: Attributes = {"notes": list(matrix.notes)}
    dims: tuple[str, ...] = DIMS
    shape: tuple[int, ...] = matrix.shape
    rows_per_chunk = 0
    values = matrix
    if isinstance(matrix, DenseMatrix):
        dims = matrix.dims
        shape = (shape[0], *(matrix.row_shape or shape[1:]))
        rows_per_chunk = matrix.dense_spans(8 * _CHUNK_CELLS, _CHUNK_CELLS, 1)[0].stop
        # Votes are shown as their field writes them, with 0 for no vote. Any other missing value is shown as NaN.
        if matrix.missing_code == 0:
            values = matrix.keep_missing_code()
            attrs["missing_code"] = 0
    elif isinstance(matrix, AppendedMatrix) and matrix.entries is None:
        attrs |= {"absent": matrix.absent, "entries_at_most": matrix.entries_at_most}
    else:
        attrs |= {"absent": matrix.absent, "entries": matrix.entries}
    data = make_dask_array(
        partial(_read_dense_rows, _drop_labels(values), shape[1:]), shape, values.dtype, rows_per_chunk
    )
    coords = make_axis_coords(matrix.rows, dims[0], prefix="")
    if len(shape) == 2:
        coords |= make_axis_coords(matrix.columns, dims[1], prefix="")
    return _remember_source(xr.DataArray(data, coords, dims, "X", attrs), partial(replace, matrix))


def open_view_lazily(path: Location) -> xr.DataArray:
    """Open the view of a stored matrix quickly, to describe it.

    If it has many labels of text they are left unread, and the view has no indexes and only the labels as coordinates.
    """
    store = Store(path)
    stored_labels = open_label_arrays(store)
    if not any(labels.has_many_labels for labels in stored_labels):
        return as_dataarray(open_any_matrix(store))
    view = as_dataarray(open_any_matrix(store, labels=False))
    axes = {str(dim): labels for dim, labels in zip(view.dims, stored_labels, strict=False) if dim in view.coords}
    view = view.drop_vars(list(axes)).assign_coords(make_lazy_coords(axes, view.sizes))
    return _remember_source(view, partial(open_stored_matrix, resolve_location(path)))


def as_sparse_chunks(matrix: SparseMatrix | AppendedMatrix) -> dask.array.Array:
    """Make a Dask array whose chunks are `scipy.sparse.csr_array`s."""
    entries = matrix.entries_at_most if isinstance(matrix, AppendedMatrix) else matrix.entries
    dtype = matrix.value_dtype if isinstance(matrix, AppendedMatrix) else matrix.data.dtype
    rows_per_chunk = max(1, matrix.shape[0] * _CHUNK_CELLS // max(entries, 1))
    meta = scipy.sparse.csr_array((0, 0), dtype=dtype)
    return make_dask_array(partial(_read_sparse_rows, _drop_labels(matrix)), matrix.shape, dtype, rows_per_chunk, meta)


def is_matrix_view(array: xr.DataArray) -> bool:
    """Whether `array` is the view of a matrix, with its values and coordinates unchanged."""
    source = array.encoding.get("hdscale")
    if not isinstance(source, _Source) or getattr(array.data, "name", None) != source.view.data.name:
        return False
    return array.coords.equals(source.view.coords)


def get_viewed_matrix(array: xr.DataArray, runtime: Runtime | None = None) -> Matrix | None:
    """Get the matrix of which `array` is the unchanged view, or None. An appended store is merged on the `runtime`."""
    if not is_matrix_view(array):
        return None
    return merge_if_appended(array.encoding["hdscale"].load(), runtime or Runtime())


def _remember_source(view: xr.DataArray, load: Callable[[], Matrix | AppendedMatrix]) -> xr.DataArray:
    view.encoding.pop("hdscale", None)
    view.encoding["hdscale"] = _Source(load, view.copy(deep=False))
    return view


def _drop_labels[AnyMatrix: Matrix | AppendedMatrix](matrix: AnyMatrix) -> AnyMatrix:
    """A task needs only the values, and the labels would be sent with each one."""
    return replace(matrix, rows=make_axis(matrix.shape[0]), columns=make_axis(matrix.shape[1]))


def _read_dense_rows(matrix: Matrix | AppendedMatrix, row_shape: tuple[int, ...], rows: slice) -> np.ndarray:
    return matrix.dense_loader(rows)().astype(matrix.dtype, copy=False).reshape(-1, *row_shape)


def _read_sparse_rows(matrix: SparseMatrix | AppendedMatrix, rows: slice) -> scipy.sparse.csr_array:
    return as_scipy(matrix.sparse_loader(rows)(), matrix.shape[1])
