"""Results as xarray Datasets, whose large variables are Dask arrays, and on disk as stores that plain xarray opens."""

import math
import uuid
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import DTypeLike

from hdscale.declarations.shared import Location
from hdscale.errors import InputError
from hdscale.execution.budget import Budget
from hdscale.store.datasets import make_dataset
from hdscale.store.files.locations import is_web, read_file, resolve_location, translate_storage_errors
from hdscale.store.format.opening import Store, check_format, is_sealed, read_attributes
from hdscale.store.format.stored_arrays import StoredArray, require_room_for_labels, to_storable_times, without_encoding
from hdscale.store.format.writing import build_store
from hdscale.store.labels import TEXT, to_plain_values
from hdscale.store.matrix import Sliceable

if TYPE_CHECKING:
    import dask.array

_CHUNK_CELLS = 2**22
# Stored variables larger than this open as Dask arrays.
_EAGER_BYTES = 2**24


def make_axis_coords(frame: pd.DataFrame, dim: str, prefix: str | None = None) -> dict[str, Any]:
    """Make coordinates of an axis's labels, and of each of its attributes under the name `<prefix><attribute>`.

    The prefix is `<dim>_` unless another is given.
    """
    prefix = f"{dim}_" if prefix is None else prefix
    coords = {f"{prefix}{name}": (dim, to_plain_values(frame[name])) for name in frame}
    return {dim: (dim, frame.index)} | coords


def to_numpy_or_dask(array: Sliceable, eager_bytes: int = _EAGER_BYTES) -> np.ndarray | dask.array.Array:
    """Make an array fit for xarray: a NumPy array if it is one, is small or holds text, and otherwise a Dask array."""
    if isinstance(array, np.ndarray):
        return array
    if math.prod(array.shape) * array.dtype.itemsize <= eager_bytes or array.dtype == object:
        return array[:]
    return make_dask_array(partial(_read_rows, array), array.shape, array.dtype)


def make_dask_array(
    read: Callable[[slice], object], shape: tuple[int, ...], dtype: DTypeLike, step: int = 0, meta: object = None
) -> dask.array.Array:
    """Make a Dask array in chunks of `step` whole rows, each of which is `read(rows)`.

    Without a `step`, a chunk has about four million cells. `meta` is an empty chunk, if chunks are not NumPy arrays.
    """
    import dask.array

    step = step or max(1, _CHUNK_CELLS // max(1, math.prod(shape[1:])))
    spans = [slice(first, min(first + step, shape[0])) for first in range(0, shape[0], step)]
    name = f"hdscale-{uuid.uuid4().hex}"
    other_indices = (0,) * (len(shape) - 1)
    graph = {(name, index, *other_indices): (partial(read, rows),) for index, rows in enumerate(spans)}
    chunks = (tuple(rows.stop - rows.start for rows in spans), *((side,) for side in shape[1:]))
    return dask.array.Array(graph, name, chunks, meta=np.empty((0,) * len(shape), dtype) if meta is None else meta)


def make_lazy_coords(axes: Mapping[str, StoredArray], sizes: Mapping[Hashable, int]) -> xr.Coordinates:
    """Make coordinates that read their labels only when asked. They have no index, which would read them all.

    A dimension that is in `sizes` gets only its first so many labels.
    """
    coords = {}
    for dim, array in axes.items():
        shape = (sizes.get(dim, len(array)),)
        coords[dim] = (
            dim,
            make_dask_array(partial(_read_rows, array), shape, array.dtype, array.chunks[0]),
            array.attrs,
        )
    return xr.Coordinates(coords, indexes={})


def _read_rows(array: Sliceable, rows: slice) -> np.ndarray:
    return array[rows]


def write_result(result: xr.Dataset, out: Location) -> None:
    """Store a result, in the place of any earlier one at `out`."""
    attributes = dict(result.attrs)
    # By this attribute xarray tells coordinates that are not dimensions from data variables.
    if other_coords := [str(name) for name in result.coords if name not in result.dims]:
        attributes["coordinates"] = " ".join(other_coords)
    with build_store(out, attributes) as draft:
        for name, variable in result.variables.items():
            if name in result.xindexes and result.indexes[name].dtype == TEXT:
                data = result.indexes[name]
            else:
                data = variable.data if variable.chunks else np.asarray(variable.values)
            description = {key: np.asarray(value).tolist() for key, value in variable.attrs.items()}
            draft.write_array(str(name), data, tuple(map(str, variable.dims)), description)


def point_lazy_variables_at(result: xr.Dataset, path: Location) -> xr.Dataset:
    """Have a result's lazy variables read from its stored copy. The input or scratch files behind them may not last."""
    lazy = {name: array.variable for name, array in result.data_vars.items() if array.chunks}
    if not lazy:
        return result
    stored = Store(path).arrays
    return result.assign({name: lazy[name].copy(data=to_numpy_or_dask(stored[str(name)])) for name in lazy})


def read_result(path: Location, *, lazy_labels: bool = False, budget: Budget | None = None) -> xr.Dataset:
    """Open a stored result, or a copy of one that xarray has saved.

    With `lazy_labels`, a long axis of text has a Dask array of labels in place of an index. With a `budget`, labels
    that would not fit are refused.
    """
    if _is_saved_by_xarray(path):
        return _read_xarray_copy(path)
    store = Store(path)
    if store.attrs["kind"] == "matrix":
        raise InputError(f"{path} is a matrix, not a result; open it with open_matrix")
    other_coords = store.attrs.pop("coordinates", "").split()
    axes = {name: array for name, array in store.arrays.items() if name in array.dims}
    require_room_for_labels(axes.values(), budget)
    unread = {name: array for name, array in axes.items() if lazy_labels and array.has_many_labels}
    variables = {
        name: (array.dims, to_numpy_or_dask(array), array.attrs)
        for name, array in store.arrays.items()
        if name not in axes
    }
    coords = {
        name: (name, array.read_labels() if array.dtype == object else array[:], array.attrs)
        for name, array in axes.items()
        if name not in unread
    }
    result = make_dataset(variables, coords, store.attrs)
    return result.assign_coords(make_lazy_coords(unread, {})).set_coords(other_coords)


def _is_saved_by_xarray(path: Location) -> bool:
    """A copy that was saved with `to_zarr` has hdscale's attributes but none of its checksums."""
    if is_web(path):
        return False
    if attributes := read_attributes(path):
        return not is_sealed(attributes)
    # Version 2 of Zarr's format keeps attributes in a file of their own.
    return b'"hdscale_format"' in (read_file(resolve_location(path), ".zattrs") or b"")


def _read_xarray_copy(path: Location) -> xr.Dataset:
    place = resolve_location(path)
    with translate_storage_errors(place):
        # This takes the coarsest unit that holds the times, since nanoseconds reach only from 1678 to 2262.
        times = xr.coders.CFDatetimeCoder(time_unit="s")
        copy = xr.open_zarr(str(place), consolidated=False, decode_times=times, decode_timedelta=False)
    check_format(path, copy.attrs["hdscale_format"])
    variables = {}
    for name, variable in copy.variables.items():
        if variable.dtype.kind in "OUT":
            data = variable.values.astype(object)
        elif variable.dtype.kind == "M":
            data = to_storable_times(variable.values)
        else:
            data = variable.data if variable.nbytes > _EAGER_BYTES else variable.values
        variables[name] = (variable.dims, data, without_encoding(variable.attrs, variable.dtype))
    return xr.Dataset(variables, attrs=copy.attrs).set_coords(list(copy.coords))
