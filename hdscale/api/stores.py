"""Opening stores."""

from typing import Any

import xarray as xr

from hdscale.errors import InputError
from hdscale.store.folder import kind_of
from hdscale.store.matrix import DenseMatrix
from hdscale.store.merging import open_stored
from hdscale.store.results import read_result
from hdscale.store.views import as_dataarray, as_sparse_chunks, described_matrix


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


def open_result(path: Any) -> xr.Dataset:
    """A stored result, with every chunk checked as it is read. Large variables are Dask arrays."""
    return read_result(path)


def info(path: Any) -> xr.DataArray | xr.Dataset:
    """Whichever of a matrix and a result is stored at `path`, opened without reading its values.

    More than 65,536 labels of text are not read either: their coordinate is a Dask array, and has no index.
    """
    return described_matrix(path) if kind_of(path) == "matrix" else read_result(path, lazy_labels=True)
