"""What a simulation returns, and how its data and its truth reach memory or a store."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import DTypeLike

from hdscale.declarations.shared import Location, Size
from hdscale.execution.budget import Budget
from hdscale.execution.progress import report_progress
from hdscale.execution.running import choose_runtime
from hdscale.simulate.result import TRUTH
from hdscale.store.dataarrays import as_dataarray
from hdscale.store.format.matrix_store import read_matrix
from hdscale.store.format.ownership import check_target
from hdscale.store.labels import make_axis
from hdscale.store.matrix import DenseMatrix, Matrix
from hdscale.store.replacing import write_derived
from hdscale.store.results import write_result
from hdscale.store.scratch_arrays import GrowingArray

# Given a slice of rows, this draws those rows of a matrix.
type RowDrawer = Callable[[slice], np.ndarray]
# A task draws about this many values, and at least this many rows.
_BLOCK_VALUES = 2**21
MIN_BLOCK_ROWS = 16


class Simulation(NamedTuple):
    """Simulated data and the truth behind them.

    Attributes
    ----------
    data
        A lazy matrix, which any method takes as its input.
    truth
        The parameters or the hidden states that the data were drawn from.
    held_out
        Further ratings to test on. Only `ratings` has them.
    """

    data: xr.DataArray
    truth: xr.Dataset
    held_out: xr.DataArray | None = None


class RatingsSimulation(Simulation):
    """A simulation of ratings, which always has `held_out`."""

    __slots__ = ()
    held_out: xr.DataArray


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """The stores that a simulation writes, if any. A bad one is refused here, before any work."""

    data: Location | None
    held_out: Location | None = None
    states: Location | None = None
    truth: Location | None = None

    def __post_init__(self) -> None:
        checked: list[Location] = []
        for path, is_matrix in ((self.states, True), (self.data, True), (self.held_out, True), (self.truth, False)):
            if path is not None:
                check_target(path, matrix=is_matrix, inputs=tuple(checked))
                checked.append(path)


def deliver_truth(arrays: Mapping[str, np.ndarray], out: Location | None, **attributes: float) -> xr.Dataset:
    """Label the arrays of a truth, and write it if there is a destination."""
    truth = xr.Dataset(TRUTH.label(arrays), attrs={"kind": TRUTH.name, "notes": [], **attributes})
    if out is not None:
        write_result(truth, out)
    return truth


def label_states(states: xr.DataArray) -> xr.Dataset:
    """The truth that consists of a lazy matrix of hidden states."""
    return deliver_truth({}, None).assign(states=states.assign_attrs(TRUTH.variables["states"].attributes))


def deliver_matrix(matrix: Matrix, out: Location | None, budget: Budget) -> xr.DataArray:
    """The matrix as a lazy array. If there is a destination, it is written there and the array reads from there."""
    if out is None:
        return as_dataarray(matrix)
    write_derived(matrix, out, budget)
    return as_dataarray(read_matrix(out))


def draw_dense_matrix(
    draw_rows: RowDrawer,
    shape: tuple[int, int],
    dtype: DTypeLike,
    *,
    out: Location | None,
    memory_limit: Size | None,
    column_labels: pd.Index | None = None,
) -> xr.DataArray:
    """Draw a matrix block by block on local threads.

    The blocks depend only on the shape, so a seed gives the same data whatever the memory and the number of threads.
    """
    rows, columns = shape
    step = max(MIN_BLOCK_ROWS, _BLOCK_VALUES // columns)
    spans = [slice(first, min(first + step, rows)) for first in range(0, rows, step)]
    with choose_runtime(memory_limit) as runtime:
        spool = GrowingArray(dtype, runtime.budget.room_to_keep // 4, (columns,))
        for span, block in zip(spans, runtime.local.map(draw_rows, [(span,) for span in spans]), strict=True):
            spool.append(block)
            report_progress("rows simulated", span.stop, rows)
        column_axis = make_axis(columns if column_labels is None else column_labels)
        matrix = DenseMatrix(array=spool.finish(), rows=make_axis(rows), columns=column_axis)
        return deliver_matrix(matrix, out, runtime.budget)
