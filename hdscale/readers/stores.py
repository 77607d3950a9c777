"""Zarr stores, hdscale's own and other people's."""

from pathlib import Path
from typing import Any

import xarray as xr

from hdscale.errors import InputError, StoreError
from hdscale.execution.executor import Runtime
from hdscale.readers.arrays import array_matrix, labelled_matrix
from hdscale.readers.options import TABLE_OPTIONS, ReadOptions
from hdscale.store.folder import kind_of
from hdscale.store.locations import is_url
from hdscale.store.matrix import DenseMatrix, Matrix
from hdscale.store.merging import read_whole


def read_zarr(path: Path, options: ReadOptions, runtime: Runtime) -> Matrix:
    if not kind_of(path):
        return _foreign_zarr(path, options, runtime)
    options.refuse([*TABLE_OPTIONS, "sample_dim"], "a store; give it when the data are ingested")
    options.refuse(["repeats"], "a store, which holds one value for each pair; give the table itself")
    return read_whole(path, runtime)


def _foreign_zarr(path: Any, options: ReadOptions, runtime: Runtime) -> DenseMatrix:
    import zarr

    path = str(path) if is_url(path) else path
    options.refuse(TABLE_OPTIONS, "a Zarr store", but="value")
    try:
        node = zarr.open(path, mode="r")
        if isinstance(node, zarr.Array):
            options.refuse(["value"], "a Zarr store of one array")
            return array_matrix(node, options)
        if "obs" in node or not list(node.array_keys()):
            raise ValueError("it has no array, or was never marked complete")
        return labelled_matrix(open_dataset(path, runtime, chunks={}, engine="zarr", consolidated=False), options)
    except InputError:
        raise
    except (ValueError, OSError, KeyError, TypeError) as error:
        raise StoreError(
            f"{path} is neither a finished hdscale store nor a Zarr array or xarray store: {error}"
        ) from None


def open_dataset(path: Any, runtime: Runtime, chunks: Any, **opening: Any) -> xr.Dataset:
    """Over Dask, in `chunks`, only if it is large; a small one is read in one piece when its values are asked for."""
    plain = xr.open_dataset(path, **opening)
    return plain if runtime.budget.small(plain.nbytes) else xr.open_dataset(path, chunks=chunks, **opening)
