"""The options and the type aliases that the functions of several packages have."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Protocol

from hdscale.declarations.options import option
from hdscale.declarations.values import Count, Flag, Input, Output, Value

if TYPE_CHECKING:
    import xarray as xr
    from upath import UPath


class Shaped(Protocol):
    """An array or a table of any library: NumPy, SciPy, pandas, Polars, Arrow, xarray, Dask or Zarr."""

    @property
    def shape(self) -> Any: ...


# A local path or a URL.
type Location = str | PathLike[str] | UPath
# Anything on the manual's page on input.
type Data = Location | Shaped | Sequence[Any] | xr.Dataset
# A result in memory, or where it is stored.
type Result = xr.Dataset | Location
# A number of bytes, or a text such as "4GiB".
type Size = int | float | str

DATA = Input("an array, a table, a path or a list of paths", takes_several_paths=True)
RESULT = Input("a Dataset or its path")

RESULT_STORE = option(
    Output(),
    "The Zarr store to write the result to. A run that is interrupted goes on from a checkpoint beside it.",
    default=None,
    flags=("-o", "--out"),
)
OVERWRITE = option(Flag(), "Replace the output file if it exists.", default=False)
MEMORY_LIMIT = option(
    Value("a number of bytes, or a text such as '4GiB'", "SIZE"),
    "A bound on the resident memory of this process, or of each worker of a cluster.",
    default=None,
    if_unset="70% of the memory that is available",
)
SEED = option(Count(at_least=0), "The seed of every random choice.", default=0)
