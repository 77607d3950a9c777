"""The two parts of a decomposition as lazy arrays in the input's shape."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from hdscale.store.results import by_rows


def low_rank_array(fit: xr.Dataset) -> xr.DataArray:
    left, right = (
        side.astype(fit["sparse_value"].dtype) for side in (fit["u"].values * fit["s"].values, fit["v"].values)
    )
    return _shaped(fit, partial(_product, left, right), "low_rank")


def sparse_array(fit: xr.Dataset) -> xr.DataArray:
    indptr = np.append(0, np.cumsum(fit["sparse_count"].values))
    read = partial(_scatter, indptr, fit["sparse_column"].data, fit["sparse_value"].data, fit.sizes["column"])
    return _shaped(fit, read, "sparse")


def _product(left: np.ndarray, right: np.ndarray, rows: slice) -> np.ndarray:
    return left[rows] @ right.T


def _scatter(indptr: np.ndarray, columns: Any, values: Any, width: int, rows: slice) -> np.ndarray:
    pointers = indptr[rows.start : rows.stop + 1]
    parts = (part[pointers[0] : pointers[-1]] for part in (columns, values))
    columns, values = (part.compute(scheduler="synchronous") if hasattr(part, "dask") else part for part in parts)
    out = np.zeros((len(pointers) - 1, width), values.dtype)
    out[np.repeat(np.arange(len(out)), np.diff(pointers)), columns] = values
    return out


def _reshaped(read: Callable[[slice], np.ndarray], row_shape: tuple[int, ...], dtype: Any, rows: slice) -> np.ndarray:
    return read(rows).astype(dtype, copy=False).reshape(-1, *row_shape)


def _shaped(fit: xr.Dataset, read: Callable[[slice], np.ndarray], name: str) -> xr.DataArray:
    dims, row_shape, dtype = fit.attrs["dims"], tuple(fit.attrs["row_shape"]), fit["sparse_value"].dtype
    data = by_rows(partial(_reshaped, read, row_shape, dtype), (fit.sizes["row"], *row_shape), dtype)
    coords = {dims[0]: fit["row"].values} | ({dims[1]: fit["column"].values} if len(dims) == 2 else {})
    white = {"uint8": 255, "uint16": 65535}.get(fit.attrs["dtype"])
    return xr.DataArray(data, coords, dims, name, {"white": white} if white else {})
