"""Looking at a store of either sort, a matrix or a result."""

from collections.abc import Callable

import xarray as xr

from hdscale.declarations.shared import Location
from hdscale.reporting.summary import summarise
from hdscale.store.folder import kind_of
from hdscale.store.results import read_result
from hdscale.store.views import described_matrix


def holds_matrix(path: Location) -> bool:
    """Whether the store is a matrix instead of a result."""
    return kind_of(path) == "matrix"


def info(path: Location) -> xr.DataArray | xr.Dataset:
    """Open a store without reading its values, or its labels if they are many."""
    return described_matrix(path) if holds_matrix(path) else read_result(path, lazy_labels=True)


def print_summary(print_lines: Callable[[list[str]], None], path: Location) -> bool:
    """The command `hdscale info`. It succeeds whether or not the result that it describes converged."""
    print_lines(summarise(info(path)))
    return True
