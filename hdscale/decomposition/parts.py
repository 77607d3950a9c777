"""The two parts of a fitted decomposition, as lazy arrays in the shape of the input."""

from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr

from hdscale.store.results import make_dask_array

# The value that stands for white in frames of these types, which an export to video needs.
_WHITE = {"uint8": 255, "uint16": 65535}

type RowReader = Callable[[slice], np.ndarray]


def low_rank_array(fit: xr.Dataset) -> xr.DataArray:
    """The low-rank part, whose chunks are computed from the factors."""
    dtype = fit["sparse_value"].dtype
    left = (fit["u"].values * fit["s"].values).astype(dtype)
    right = fit["v"].values.astype(dtype)
    return _make_lazy_array(fit, partial(_multiply_rows, left, right), "low_rank")


def sparse_array(fit: xr.Dataset) -> xr.DataArray:
    """The sparse part, whose chunks are dense arrays filled from the stored entries."""
    indptr = np.append(0, np.cumsum(fit["sparse_count"].values))
    read = partial(_fill_rows, indptr, fit["sparse_column"].variable, fit["sparse_value"].variable, fit.sizes["column"])
    return _make_lazy_array(fit, read, "sparse")


def _multiply_rows(left: np.ndarray, right: np.ndarray, rows: slice) -> np.ndarray:
    return left[rows] @ right.T


def _fill_rows(indptr: np.ndarray, columns: xr.Variable, values: xr.Variable, width: int, rows: slice) -> np.ndarray:
    starts = indptr[rows.start : rows.stop + 1]
    entries = slice(starts[0], starts[-1])
    dense = np.zeros((len(starts) - 1, width), values.dtype)
    entry_rows = np.repeat(np.arange(len(dense)), np.diff(starts))
    dense[entry_rows, _read_entries(columns, entries)] = _read_entries(values, entries)
    return dense


def _read_entries(variable: xr.Variable, entries: slice) -> np.ndarray:
    # This runs inside a Dask task, which must not wait for other tasks.
    part = variable[entries]
    return (part.compute(scheduler="synchronous") if part.chunks else part).values


def _read_reshaped(read: RowReader, row_shape: tuple[int, ...], dtype: np.dtype, rows: slice) -> np.ndarray:
    return read(rows).astype(dtype, copy=False).reshape(-1, *row_shape)


def _make_lazy_array(fit: xr.Dataset, read: RowReader, name: str) -> xr.DataArray:
    dims = fit.attrs["dims"]
    row_shape = tuple(fit.attrs["row_shape"])
    dtype = fit["sparse_value"].dtype
    data = make_dask_array(partial(_read_reshaped, read, row_shape, dtype), (fit.sizes["row"], *row_shape), dtype)
    coords = {dims[0]: fit["row"].values}
    if len(dims) == 2:
        coords[dims[1]] = fit["column"].values
    white = _WHITE.get(fit.attrs["dtype"])
    return xr.DataArray(data, coords, dims, name, {"white": white} if white else {})
