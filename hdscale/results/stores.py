"""Opening stores."""

from typing import Any

import xarray as xr

from hdscale.store.folder import kind_of
from hdscale.store.results import read_result
from hdscale.store.views import described_matrix


def open_result(path: Any) -> xr.Dataset:
    """A stored result, with every chunk checked as it is read. Large variables are Dask arrays."""
    return read_result(path)


def info(path: Any) -> xr.DataArray | xr.Dataset:
    """Whichever of a matrix and a result is stored at `path`, opened without reading its values.

    More than 65,536 labels of text are not read either: their coordinate is a Dask array, and has no index.
    """
    return described_matrix(path) if kind_of(path) == "matrix" else read_result(path, lazy_labels=True)
