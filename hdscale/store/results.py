"""Results as Datasets, and on disk as Zarr stores that plain xarray opens."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdscale import __version__
from hdscale.errors import InputError
from hdscale.execution.budget import Budget
from hdscale.store.arrays import StoredArray, require_room_for_labels, storable_times, without_encoding
from hdscale.store.writing import build_store
from hdscale.store.folder import FIRST_FORMAT, Folder, attributes_of, check_format, is_sealed
from hdscale.store.labels import TEXT, plain_values
from hdscale.store.locations import is_web, reaching, read_file, resolved

# Stored variables larger than this open as Dask arrays.
_EAGER_BYTES = 2**24


def make_result(
    kind: str,
    variables: Mapping[str, Any],
    coords: Mapping[str, Any],
    fingerprint: str,
    notes: Sequence[str],
    attributes: Mapping[str, Any],
) -> xr.Dataset:
    """Attributes that are None are left out, and the rest become plain Python values."""
    attrs = {"kind": kind, "hdscale_format": FIRST_FORMAT, "hdscale_version": __version__}
    attrs |= {"fingerprint": fingerprint, "notes": list(notes)}
    attrs |= {name: np.asarray(value).tolist() for name, value in attributes.items() if value is not None}
    return xr.Dataset(variables, coords, attrs)


def axis_coords(frame: pd.DataFrame, dim: str, prefix: str | None = None) -> dict[str, Any]:
    """An axis's labels, and each of its attributes under the name `<prefix><attribute>`."""
    prefix = f"{dim}_" if prefix is None else prefix
    coords = {f"{prefix}{name}": (dim, plain_values(frame[name])) for name in frame}
    return {dim: (dim, frame.index)} | coords


def lazy(array: Any, eager_bytes: int = _EAGER_BYTES) -> Any:
    """Anything that can be sliced, as a NumPy array if it is one or is small, else as a Dask array."""
    if isinstance(array, np.ndarray):
        return array
    if np.prod(array.shape) * array.dtype.itemsize <= eager_bytes or array.dtype == object:
        return array[:]
    return by_rows(partial(_rows_of, array), array.shape, array.dtype)


def by_rows(read: Callable[[slice], Any], shape: tuple[int, ...], dtype: Any, step: int = 0, meta: Any = None) -> Any:
    """A Dask array whose chunk of `step` whole rows is `read(those rows)`."""
    import dask.array

    step = step or max(1, 2**22 // max(1, int(np.prod(shape[1:]))))
    cuts = [slice(at, min(at + step, shape[0])) for at in range(0, shape[0], step)]
    name = f"hdscale-{uuid.uuid4().hex}"
    graph = {(name, i, *[0] * (len(shape) - 1)): (partial(read, rows),) for i, rows in enumerate(cuts)}
    chunks = (tuple(rows.stop - rows.start for rows in cuts), *((side,) for side in shape[1:]))
    return dask.array.Array(graph, name, chunks, meta=np.empty((0,) * len(shape), dtype) if meta is None else meta)


def _rows_of(array: Any, rows: slice) -> np.ndarray:
    return array[rows]


def write_result(result: xr.Dataset, out: Any) -> None:
    extra = [str(name) for name in result.coords if name not in result.dims]
    with build_store(out, result.attrs | ({"coordinates": " ".join(extra)} if extra else {})) as draft:
        for name, variable in result.variables.items():
            if name in result.xindexes and result.indexes[name].dtype == TEXT:
                data = result.indexes[name]
            else:
                data = variable.data if variable.chunks else np.asarray(variable.values)
            description = {key: np.asarray(value).tolist() for key, value in variable.attrs.items()}
            draft.write_array(str(name), data, tuple(map(str, variable.dims)), description)


def read_result(path: Any, *, lazy_labels: bool = False, budget: Budget | None = None) -> xr.Dataset:
    """With `lazy_labels`, a long axis of text has a Dask array of labels in place of an index.

    With a `budget`, labels that would not fit are refused.
    """
    if (copy := _saved_by_xarray(path)) is not None:
        return copy
    folder = Folder(path)
    if folder.attrs["kind"] == "matrix":
        raise InputError(f"{path} is a matrix, not a result; open it with open_matrix")
    extra = folder.attrs.pop("coordinates", "").split()
    axes = {name: array for name, array in folder.arrays.items() if name in array.dims}
    require_room_for_labels(axes.values(), budget)
    unread = {name: array for name, array in axes.items() if lazy_labels and array.has_many_labels}
    variables = {
        name: (array.dims, lazy(array), array.attrs) for name, array in folder.arrays.items() if name not in axes
    }
    coords = {
        name: (name, array.read_labels() if array.dtype == object else array[:], array.attrs)
        for name, array in axes.items()
        if name not in unread
    }
    return xr.Dataset(variables, coords, folder.attrs).assign_coords(unread_labels(unread, {})).set_coords(extra)


def unread_labels(axes: Mapping[str, StoredArray], sizes: Mapping[Any, int]) -> xr.Coordinates:
    """Coordinates that read their labels only when asked for them. They have no index, which would read them all."""
    coords = {}
    for dim, array in axes.items():
        shape = (sizes.get(dim, len(array)),)
        coords[dim] = (dim, by_rows(partial(_rows_of, array), shape, array.dtype, array.chunks[0]), array.attrs)
    return xr.Coordinates(coords, indexes={})


def _saved_by_xarray(path: Any) -> xr.Dataset | None:
    """A result that its user saved with `to_zarr`, which has hdscale's attributes but none of its checksums."""
    place, attributes = resolved(path), attributes_of(path)
    if is_web(path) or is_sealed(attributes):
        return None
    if not attributes and b'"hdscale_format"' not in (read_file(place, ".zattrs") or b""):
        return None
    with reaching(place):
        # The coarsest unit that holds the times, since nanoseconds do not reach beyond the years 1678 to 2262.
        times = xr.coders.CFDatetimeCoder(time_unit="s")
        copy = xr.open_zarr(str(place), consolidated=False, decode_times=times, decode_timedelta=False)
    check_format(path, copy.attrs["hdscale_format"])
    variables = {}
    for name, variable in copy.variables.items():
        if variable.dtype.kind in "OUT":
            data = variable.values.astype(object)
        elif variable.dtype.kind == "M":
            data = storable_times(variable.values)
        else:
            data = variable.data if variable.nbytes > _EAGER_BYTES else variable.values
        variables[name] = (variable.dims, data, without_encoding(variable.attrs, variable.dtype))
    return xr.Dataset(variables, attrs=copy.attrs).set_coords(list(copy.coords))
