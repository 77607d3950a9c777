"""The declarations of this package's public functions and of their options."""

from hdscale.declarations.functions import Function
from hdscale.declarations.options import option
from hdscale.declarations.shared import DATA, MEMORY_LIMIT
from hdscale.declarations.values import Flag, Input, Output
from hdscale.readers.options import MatrixOptions

INGEST = Function(
    name="ingest",
    command="ingest",
    purpose="Read files once into a Zarr store, which is much faster to read again.",
    own={
        "source": option(DATA, "A file, a folder, a pattern, several of these, or data in memory.", argument="DATA..."),
        "out": option(Output(), "The Zarr store to write.", flags=("-o", "--out")),
        "append": option(
            Flag(), "Add the entries of a long table to the sparse store at `out`, if there is one.", default=False
        ),
        "overwrite": option(Flag(), "Replace the store at `out` even if it holds other data.", default=False),
        "memory_limit": MEMORY_LIMIT,
    },
    reading=MatrixOptions,
    returns="xarray.DataArray: The store, as `open_matrix` gives it. Its attribute `notes` says how it was read.",
)

OPEN_MATRIX = Function(
    name="open_matrix",
    purpose="Open a stored matrix without reading its values.",
    own={
        "path": option(Input("a path or URL"), "A store that `ingest` or a simulation wrote."),
        "sparse": option(
            Flag(),
            "Give a sparse store as a Dask array of `scipy.sparse.csr_array` chunks, with no labels.",
            default=False,
        ),
    },
    returns="xarray.DataArray or dask.array.Array: The matrix, whose values are read only when they are computed.",
)

FUNCTIONS = (INGEST, OPEN_MATRIX)
