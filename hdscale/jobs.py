"""The steps that public functions share: check the destination, read the input, and write the result."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from hdscale.declarations.results import ResultKind
from hdscale.declarations.shared import Data, Location, Result, Size
from hdscale.errors import ConvergenceWarning, InputError, warn
from hdscale.execution.running import choose_runtime
from hdscale.execution.runtime import Runtime
from hdscale.readers.options import ANY_MATRIX, Purpose, ReadOptions
from hdscale.readers.source import as_matrix
from hdscale.reporting.summary import describe_convergence
from hdscale.store.files.locations import is_location, parse_location
from hdscale.store.files.workspace import lock_output
from hdscale.store.format.ownership import check_target
from hdscale.store.labels import as_labels
from hdscale.store.matrix import DenseMatrix, Matrix
from hdscale.store.results import point_lazy_variables_at, read_result, write_result
from hdscale.store.scratch_arrays import FileArray


@contextmanager
def start_job(
    data: Data,
    out: Location | None,
    memory_limit: Size | None,
    reading: Mapping[str, Any],
    purpose: Purpose = ANY_MATRIX,
) -> Iterator[tuple[Matrix, Runtime]]:
    """Refuse a bad destination before any work, then give the input as a matrix and the runtime to fit it on."""
    options = ReadOptions.parse(reading, purpose)
    if out is not None:
        check_target(out, matrix=False, inputs=(data,))
    with open_runtime(out, memory_limit) as runtime:
        yield read_input(data, options, runtime), runtime


@contextmanager
def open_runtime(out: Location | None, memory_limit: Size | None) -> Iterator[Runtime]:
    """Lock the destination, if there is one, and give a runtime that keeps its checkpoints beside it."""
    with (
        nullcontext() if out is None else lock_output(out) as workspace,
        choose_runtime(memory_limit, workspace.checkpoint if workspace else None) as runtime,
    ):
        yield runtime


def read_input(data: Data, options: ReadOptions, runtime: Runtime) -> Matrix:
    """Turn any input into a matrix, and take the memory that it holds out of the runtime's budget."""
    matrix = as_matrix(data, options, runtime)
    runtime.remeasure_memory()
    return _compute_dask_array(matrix, runtime, options.purpose.reads_along_longer_side)


def _compute_dask_array(matrix: Matrix, runtime: Runtime, along_longer_side: bool) -> Matrix:
    """Compute a Dask array once if it is small, or if reading it in blocks would compute its chunks over and over."""
    if not (isinstance(matrix, DenseMatrix) and hasattr(matrix.array, "dask")):
        return matrix
    array: Any = matrix.array
    if runtime.local.budget.is_small(array.nbytes):
        return replace(matrix, array=np.asarray(array.compute()))
    # The blocks are cut along this axis, and each block needs every chunk across the other.
    axis = int(array.shape[1] > array.shape[0]) if along_longer_side else int(matrix.transposed)
    bytes_across_chunks = max(array.chunks[axis]) * array.shape[1 - axis] * array.itemsize
    if bytes_across_chunks <= 2 * runtime.budget.per_task:
        return matrix
    copy = FileArray(array.shape, array.dtype)
    edges = [np.cumsum((0, *sizes)) for sizes in array.chunks]
    for i, j in np.ndindex(*array.numblocks):
        copy[edges[0][i] : edges[0][i + 1], edges[1][j] : edges[1][j + 1]] = array.blocks[i, j].compute()
    return replace(matrix, array=copy)


def finish_job(result: xr.Dataset, out: Location | None) -> xr.Dataset:
    """Write the result if there is a destination, and warn if it did not converge."""
    if out is not None:
        write_result(result, out)
        result = point_lazy_variables_at(result, out)
    if not result.attrs["converged"]:
        warn(describe_convergence(result), ConvergenceWarning)
    return result


def as_result(fit: Result, *kinds: ResultKind | str, memory_limit: Size | None = None) -> xr.Dataset:
    """A result given as a Dataset or a path, if it is of one of these kinds."""
    names = [str(kind) for kind in kinds]
    result: Any = fit
    if is_location(fit):
        result = read_result(parse_location(fit), budget=None if memory_limit is None else Runtime(memory_limit).budget)
    kind = result.attrs.get("kind") if isinstance(result, xr.Dataset) else None
    if kind is None or (names and kind not in names):
        found = f"a {kind} result" if kind else type(fit).__name__
        raise InputError(f"expected a {' or '.join(names) or 'fitted'} result, not {found}")
    # `info` leaves long axes unread.
    unread = [dim for dim in result.dims if dim in result.coords and dim not in result.xindexes]
    return result.assign_coords({dim: as_labels(result[dim].values) for dim in unread}) if unread else result
