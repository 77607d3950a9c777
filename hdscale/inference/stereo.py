"""The matching costs of a stereo pair, which `infer` takes as the costs of a grid whose states are disparities."""

from functools import partial

import numpy as np
import xarray as xr

from hdscale.declarations.shared import Location, Size
from hdscale.errors import InputError
from hdscale.inference.batch import original_shape_of
from hdscale.inference.options import StereoOptions
from hdscale.jobs import open_runtime, read_input
from hdscale.matrices.api import open_matrix
from hdscale.readers.options import ReadOptions
from hdscale.store.matrix import Matrix
from hdscale.store.replacing import write_derived
from hdscale.store.results import make_dask_array


def compute_costs(pair: Matrix, options: StereoOptions) -> xr.DataArray:
    """Return the costs as a lazy array of height by width by disparity. The two rows of `pair` are the views."""
    shape = original_shape_of(pair)
    if shape[0] != 2 or len(shape) not in (3, 4):
        raise InputError(f"a stereo pair is 2 views x height x width, not {shape}")
    height, width = shape[1:3]
    views = pair.dense_loader(slice(0, 2))().astype(np.float32).reshape(2, height, width, -1)
    costs = make_dask_array(partial(_match_rows, views, options), (height, width, options.disparities), np.float32)
    return xr.DataArray(costs, dims=("y", "x", "state"), attrs={"notes": []})


def _match_rows(views: np.ndarray, options: StereoOptions, rows: slice) -> np.ndarray:
    left, right = views[:, rows]
    height, width = left.shape[:2]
    costs = np.full((height, width, options.disparities), options.cap / 2, np.float32)
    for shift in range(min(options.disparities, width)):
        costs[:, shift:, shift] = np.fmin(abs(left[:, shift:] - right[:, : width - shift]).mean(axis=2), options.cap)
    return costs


def write_costs(costs: xr.DataArray, out: Location, memory_limit: Size | None) -> xr.DataArray:
    """Store the costs as a matrix, and return them as read from there."""
    with open_runtime(out, memory_limit) as runtime:
        write_derived(read_input(costs, ReadOptions(), runtime), out, runtime.local.budget)
    return open_matrix(out)
