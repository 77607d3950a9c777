"""Making and opening stores."""

from typing import Any

import xarray as xr

from hdscale.api.job import Size, job
from hdscale.errors import InputError
from hdscale.store.appending import appended
from hdscale.store.folder import attributes_of, kind_of
from hdscale.store.matrix import SparseMatrix
from hdscale.store.matrix_store import read_matrix, write_matrix
from hdscale.store.results import read_result
from hdscale.store.views import as_dataarray, as_sparse_chunks


def ingest(source: Any, out: Any, *, append: bool = False, memory_limit: Size = None, **reading: Any) -> xr.DataArray:
    """Stream a file, several files or data in memory into a Zarr store, and open it.

    With `append`, the entries of a long table are added to the sparse store at `out`, if there is one. A pair
    that is there already keeps its latest value. `reading` takes the options on the manual's page on input.
    """
    if absent := attributes_of(out).get("absent") if append else None:
        if reading.get("absent") not in (None, absent):
            raise InputError(f"in {out} an absent entry is {absent}, not {reading['absent']}")
        reading["absent"] = absent
    with job("ingest", source, out, memory_limit, reading) as (matrix, runtime):
        # The old store is read under the lock, so that no other run's entries are lost.
        if append and kind_of(out):
            matrix = appended(read_matrix(out), matrix, runtime.local)
        write_matrix(matrix, out, runtime.local.budget)
    return open_matrix(out)


def open_matrix(path: Any, *, sparse: bool = False) -> Any:
    """A stored matrix as a labelled DataArray over a Dask array; no values are read until they are needed.

    A sparse store's chunks are made dense as they are computed, with NaN or 0 for absent entries. With `sparse`,
    the result is instead a bare Dask array of `scipy.sparse.csr_array` chunks.
    """
    matrix = read_matrix(path)
    if not sparse:
        return as_dataarray(matrix)
    if not isinstance(matrix, SparseMatrix):
        raise InputError(f"{path} holds a dense matrix")
    return as_sparse_chunks(matrix)


def open_result(path: Any) -> xr.Dataset:
    """A stored result, with every chunk checked as it is read. Large variables are Dask arrays."""
    return read_result(path)


def info(path: Any) -> xr.DataArray | xr.Dataset:
    """Whichever of a matrix and a result is stored at `path`, opened."""
    return open_matrix(path) if kind_of(path) == "matrix" else open_result(path)
