"""Looking at a store of either sort, a matrix or a result."""

from collections.abc import Callable

import xarray as xr

from hdscale.declarations.shared import Location
from hdscale.reporting.summary import summarise
from hdscale.store.dataarrays import open_view_lazily
from hdscale.store.format.opening import read_kind
from hdscale.store.results import read_result


def holds_matrix(path: Location) -> bool:
    """Whether the store is a matrix instead of a result."""
    return read_kind(path) == "matrix"


def open_store_lazily(path: Location) -> xr.DataArray | xr.Dataset:
    """Open a store without reading its values, or its labels if they are many."""
    return open_view_lazily(path) if holds_matrix(path) else read_result(path, lazy_labels=True)


def print_summary(print_lines: Callable[[list[str]], None], path: Location) -> bool:
    """The command `hdscale info`. It succeeds whether or not the result that it describes converged."""
    print_lines(summarise(open_store_lazily(path)))
    return True
