"""What a simulation returns, and how its rows get there."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hdscale.execution.budget import Budget
from hdscale.execution.progress import report
from hdscale.execution.running import running
from hdscale.store.labels import axis
from hdscale.store.matrix import DenseMatrix, Matrix
from hdscale.store.matrix_store import read_matrix
from hdscale.store.ownership import check_target
from hdscale.store.replacing import write_derived
from hdscale.store.spool import Spool
from hdscale.store.views import as_dataarray


class Simulation(NamedTuple):
    """`data` is lazy and can be given to any method. `held_out` is there only for ratings."""

    data: xr.DataArray
    truth: xr.Dataset
    held_out: xr.DataArray | None = None


def deliver(matrix: Matrix, out: Any, budget: Budget) -> xr.DataArray:
    if out is not None:
        write_derived(matrix, out, budget)
    return as_dataarray(matrix if out is None else read_matrix(out))


def dense_rows(
    make: Callable[[slice], np.ndarray], shape: tuple[int, int], dtype: Any, out: Any, memory_limit: Any
) -> xr.DataArray:
    """The matrix whose rows `make` returns.

    The cuts depend only on the shape, so a seed gives the same data anywhere.
    """
    if out is not None:
        check_target(out, matrix=True)
    step = max(16, 2**21 // shape[1])
    with running(memory_limit) as runtime:
        spool = Spool(dtype, runtime.budget.room // 4, shape[1:])
        cuts = [(slice(at, min(at + step, shape[0])),) for at in range(0, shape[0], step)]
        for (rows,), block in zip(cuts, runtime.local.map(make, cuts), strict=True):
            spool.append(block)
            report("rows simulated", rows.stop, shape[0])
        return deliver(
            DenseMatrix(array=spool.finish(), rows=axis(shape[0]), columns=axis(shape[1])), out, runtime.budget
        )
