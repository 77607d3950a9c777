"""The public functions that make and open stored matrices."""

from typing import TYPE_CHECKING, Literal, Unpack, overload

import xarray as xr

from hdscale.declarations.public import public
from hdscale.declarations.shared import Data, Location, Size
from hdscale.errors import InputError
from hdscale.jobs import open_runtime
from hdscale.matrices.ingestion import append_files, replace_store
from hdscale.matrices.options import INGEST, OPEN_MATRIX
from hdscale.readers.options import Reading, ReadOptions
from hdscale.store.appended.merging import open_stored_matrix
from hdscale.store.dataarrays import as_dataarray, as_sparse_chunks
from hdscale.store.format.ownership import check_target
from hdscale.store.matrix import DenseMatrix

if TYPE_CHECKING:
    import dask.array

# An alias is evaluated only on demand, so the signatures can be inspected without importing dask.array.
type DaskArray = dask.array.Array


@public(INGEST)
def ingest(
    source: Data,
    out: Location,
    *,
    append: bool = False,
    overwrite: bool = False,
    memory_limit: Size | None = None,
    **reading: Unpack[Reading],
) -> xr.DataArray:
    """Stream files, or data in memory, into a Zarr store, and open it.

    When appending, a pair that the store holds already keeps its latest value, and a file that the store has taken
    before is left out, whatever its name.

    Examples
    --------
    >>> import pandas as pd
    >>> import hdscale
    >>> ratings = pd.DataFrame({"user": ["ann", "ann", "bo"], "item": ["tea", "jam", "tea"], "rating": [5, 3, 4]})
    >>> hdscale.ingest(ratings, "ratings.zarr").shape
    (2, 2)
    >>> later = pd.DataFrame({"user": ["cy"], "item": ["jam"], "rating": [1]})
    >>> hdscale.ingest(later, "ratings.zarr", append=True).shape
    (3, 2)
    """
    if append and overwrite:
        raise InputError("append adds to a store and overwrite replaces it; give only one of the two")
    options = ReadOptions.parse(reading)
    path = check_target(out, matrix=True, inputs=(source,), replacing=not append)
    notes: list[str] = []
    whole = None
    # The old store is looked at under the lock, so that no other run's entries are lost.
    with open_runtime(out, memory_limit) as runtime:
        if append:
            notes, whole = append_files(source, path, reading, runtime)
        else:
            replace_store(source, out, path, options, overwrite, runtime)
        # Opening the store reads its labels again, into the memory that the matrix held.
        runtime.local.return_freed_memory()
        opened = open_matrix(out) if whole is None else as_dataarray(whole)
    if append:
        opened.attrs["notes"] = notes
    return opened


@overload
def open_matrix(path: Location, *, sparse: Literal[False] = False) -> xr.DataArray: ...
@overload
def open_matrix(path: Location, *, sparse: Literal[True]) -> DaskArray: ...
@public(OPEN_MATRIX)
def open_matrix(path: Location, *, sparse: bool = False) -> xr.DataArray | DaskArray:
    """Open a stored matrix as a labelled DataArray over a Dask array.

    A sparse store's chunks are made dense as they are computed, with NaN or 0 for the absent entries.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> _ = hdscale.ingest(np.arange(6.0).reshape(2, 3), "table.zarr")
    >>> hdscale.open_matrix("table.zarr").mean("row").values.tolist()
    [1.5, 2.5, 3.5]
    """
    matrix = open_stored_matrix(path, labels=not sparse)
    if not sparse:
        return as_dataarray(matrix)
    if isinstance(matrix, DenseMatrix):
        raise InputError(f"{path} holds a dense matrix")
    return as_sparse_chunks(matrix)
