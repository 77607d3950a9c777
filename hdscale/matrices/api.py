"""The public functions that make and open stored matrices."""

from typing import Any

import xarray as xr

from hdscale.errors import InputError
from hdscale.jobs import Size, working
from hdscale.matrices.ingestion import append_files, replace_store
from hdscale.readers.options import ReadOptions
from hdscale.store.matrix import DenseMatrix
from hdscale.store.merging import open_stored
from hdscale.store.ownership import check_target
from hdscale.store.views import as_dataarray, as_sparse_chunks


def ingest(
    source: Any, out: Any, *, append: bool = False, overwrite: bool = False, memory_limit: Size = None, **reading: Any
) -> xr.DataArray:
    """Stream a file, several files or data in memory into a Zarr store, and open it.

    With `append`, the entries of a long table are added to the sparse store at `out`, if there is one. A pair that is
    there already keeps its latest value, and a file that the store has taken before is left out, whatever its name.
    Otherwise a store at `out` that holds other data is replaced only with `overwrite`. `reading` takes the options on
    the manual's page on input.
    """
    if append and overwrite:
        raise InputError("append adds to a store and overwrite replaces it; give only one of the two")
    options = ReadOptions.parse("ingest", reading)
    path = check_target(out, matrix=True, inputs=(source,), replacing=not append)
    notes: list[str] = []
    # The old store is looked at under the lock, so that no other run's entries are lost.
    with working(out, memory_limit) as runtime:
        if append:
            notes = append_files(source, path, reading, runtime)
        else:
            replace_store(source, out, path, options, overwrite, runtime)
        # Opening the store reads its labels again, into the memory that the matrix held.
        runtime.local.return_freed_memory()
        opened = open_matrix(out)
    if append:
        opened.attrs["notes"] = notes
    return opened


def open_matrix(path: Any, *, sparse: bool = False) -> Any:
    """A stored matrix as a labelled DataArray over a Dask array; no values are read until they are needed.

    A sparse store's chunks are made dense as they are computed, with NaN or 0 for absent entries. With `sparse`,
    the result is instead a bare Dask array of `scipy.sparse.csr_array` chunks.
    """
    matrix = open_stored(path, labels=not sparse)
    if not sparse:
        return as_dataarray(matrix)
    if isinstance(matrix, DenseMatrix):
        raise InputError(f"{path} holds a dense matrix")
    return as_sparse_chunks(matrix)
