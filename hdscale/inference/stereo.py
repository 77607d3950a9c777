"""The unary costs of stereo matching, for a grid whose states are disparities."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from hdscale.errors import InputError, check_count, check_number
from hdscale.jobs import Size, job, read_input, working
from hdscale.matrices.api import open_matrix
from hdscale.readers.options import ReadOptions
from hdscale.store.replacing import write_derived
from hdscale.store.results import by_rows


def stereo_costs(
    data: Any, *, disparities: int = 16, cap: float = 20.0, out: Any = None, memory_limit: Size = None, **reading: Any
) -> xr.DataArray:
    """Height by width by disparity: how much a pixel of the left view differs from the right view's, that far left.

    `data` is the left and then the right view of a rectified pair, such as two image files. A difference counts in grey
    levels, averaged over any colours, and up to `cap`. A match outside the right view costs half of that.
    """
    disparities, cap = check_count("disparities", disparities, least=2), check_number("cap", cap)
    with job("infer", data, None, memory_limit, reading) as (matrix, _):
        shape = getattr(matrix, "row_shape", ())
        if matrix.shape[0] != 2 or len(shape) not in (2, 3):
            raise InputError(
                f"a stereo pair is 2 views x height x width, not {(matrix.shape[0], *(shape or matrix.shape[1:]))}"
            )
        views = matrix.dense(slice(0, 2))().astype(np.float32).reshape(2, *shape[:2], -1)
    costs = by_rows(partial(_differences, views, disparities, cap), (*shape[:2], disparities), np.float32)
    array = xr.DataArray(costs, dims=("y", "x", "state"), attrs={"notes": []})
    if out is None:
        return array
    with working(out, memory_limit) as runtime:
        write_derived(read_input(array, ReadOptions(), runtime), out, runtime.local.budget)
    return open_matrix(out)


def _differences(views: np.ndarray, disparities: int, cap: float, rows: slice) -> np.ndarray:
    left, right = views[:, rows]
    costs = np.full((*left.shape[:2], disparities), cap / 2, np.float32)
    for shift in range(min(disparities, left.shape[1])):
        costs[:, shift:, shift] = np.fmin(abs(left[:, shift:] - right[:, : left.shape[1] - shift]).mean(axis=2), cap)
    return costs
