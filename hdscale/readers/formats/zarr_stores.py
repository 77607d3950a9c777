"""Reads Zarr stores: hdscale's own, plain arrays, and those that xarray writes."""

from pathlib import Path
from typing import Any

import xarray as xr

from hdscale.errors import InputError, StoreError
from hdscale.execution.runtime import Runtime
from hdscale.readers.arrays import read_array, read_xarray
from hdscale.readers.options import TABLE_OPTIONS, ReadOptions
from hdscale.store.appended.merging import open_merged_matrix
from hdscale.store.files.locations import is_url
from hdscale.store.format.opening import read_kind
from hdscale.store.matrix import DenseMatrix, Matrix


def read_zarr(path: Path, options: ReadOptions, runtime: Runtime) -> Matrix:
    """Open a store as a matrix. Its values are read when they are needed."""
    if not read_kind(path):
        return _read_other_zarr(path, options, runtime)
    options.refuse([*TABLE_OPTIONS, "sample_dim"], "a store; give it when the data are ingested")
    options.refuse(["repeats"], "a store, which holds one value for each pair; give the table itself")
    return open_merged_matrix(path, runtime)


def _read_other_zarr(location: Path, options: ReadOptions, runtime: Runtime) -> DenseMatrix:
    import zarr

    path = str(location) if is_url(location) else location
    options.refuse(TABLE_OPTIONS, "a Zarr store", but="value")
    try:
        node = zarr.open(path, mode="r")
        if isinstance(node, zarr.Array):
            options.refuse(["value"], "a Zarr store of one array")
            return read_array(node, options)
        # A group with "obs" is an unfinished store of ours, or one of AnnData's. xarray can read neither.
        if "obs" in node or not list(node.array_keys()):
            raise ValueError("it has no array, or was never marked complete")
        return read_xarray(open_dataset(path, runtime, chunks={}, engine="zarr", consolidated=False), options)
    except InputError:
        raise
    except (ValueError, OSError, KeyError, TypeError) as error:
        raise StoreError(
            f"{path} is neither a finished hdscale store nor a Zarr array or xarray store: {error}"
        ) from None


def open_dataset(path: Path | str, runtime: Runtime, chunks: str | dict[str, int], **options: Any) -> xr.Dataset:
    """Open a large dataset over Dask, in `chunks`. A small one is read in one piece when its values are asked for."""
    plain = xr.open_dataset(path, **options)
    return plain if runtime.budget.is_small(plain.nbytes) else xr.open_dataset(path, chunks=chunks, **options)
