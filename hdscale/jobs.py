"""The steps that every public function shares."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from hdscale.errors import ConvergenceWarning, InputError
from hdscale.execution.executor import Runtime
from hdscale.execution.running import running
from hdscale.readers.options import ReadOptions
from hdscale.readers.source import as_matrix
from hdscale.reporting.summary import verdict
from hdscale.store.labels import as_labels
from hdscale.store.locations import is_place, located
from hdscale.store.matrix import DenseMatrix, Matrix
from hdscale.store.ownership import check_target
from hdscale.store.results import read_result, write_result
from hdscale.store.spool import FileArray
from hdscale.store.workspace import claimed

Size = int | str | None


@contextmanager
def job(
    name: str, data: Any, out: Any, memory_limit: Size, reading: Mapping[str, Any]
) -> Iterator[tuple[Matrix, Runtime]]:
    """Refuse a bad destination before any work, then give the input as a matrix and the runtime to fit it on.

    The destination is locked meanwhile, and the runtime keeps its checkpoints beside it.
    """
    options = ReadOptions.parse(name, reading)
    if out is not None:
        check_target(out, matrix=False, inputs=(data,))
    with working(out, memory_limit) as runtime:
        yield read_input(data, options, runtime), runtime


def read_input(data: Any, options: ReadOptions, runtime: Runtime) -> Matrix:
    matrix = as_matrix(data, options, runtime)
    runtime.recount()
    return settled(matrix, runtime, by_columns=options.job in ("decompose", "svd"))


@contextmanager
def working(out: Any, memory_limit: Size) -> Iterator[Runtime]:
    with (
        nullcontext() if out is None else claimed(out) as workspace,
        running(memory_limit, workspace.checkpoint if workspace else None) as runtime,
    ):
        yield runtime


def settled(matrix: Matrix, runtime: Runtime, by_columns: bool) -> Matrix:
    """Compute a Dask array once if it is small, or if reading it in strips would compute its chunks over and over."""
    array = getattr(matrix, "array", None)
    if not (isinstance(matrix, DenseMatrix) and hasattr(array, "dask")):
        return matrix
    array, budget = matrix.array, runtime.local.budget
    if budget.small(array.nbytes):
        return replace(matrix, array=np.asarray(array.compute()))
    along = int(array.shape[1] > array.shape[0]) if by_columns else int(matrix.transposed)
    if max(array.chunks[along]) * array.shape[1 - along] * array.itemsize <= 2 * runtime.budget.per_task:
        return matrix
    copy = FileArray(array.shape, array.dtype)
    edges = [np.cumsum((0, *sizes)) for sizes in array.chunks]
    for i, j in np.ndindex(*array.numblocks):
        copy[edges[0][i] : edges[0][i + 1], edges[1][j] : edges[1][j + 1]] = array.blocks[i, j].compute()
    return replace(matrix, array=copy)


def finish(result: xr.Dataset, out: Any) -> xr.Dataset:
    if out is not None:
        write_result(result, out)
        # Lazy variables read from the input or from scratch files, which may not last as long as the output.
        if lazy := [name for name, variable in result.data_vars.items() if variable.chunks]:
            result = result.assign(read_result(out, lazy_labels=True)[lazy].data_vars)
    if not result.attrs["converged"]:
        warnings.warn(verdict(result), ConvergenceWarning, stacklevel=4)
    return result


def as_result(fit: Any, *kinds: str, memory_limit: Size = None) -> xr.Dataset:
    """A result given as a Dataset or a path, if it is of one of these kinds."""
    result = fit
    if is_place(fit):
        result = read_result(located(fit), budget=None if memory_limit is None else Runtime(memory_limit).budget)
    kind = result.attrs.get("kind") if isinstance(result, xr.Dataset) else None
    if kind is None or (kinds and kind not in kinds):
        raise InputError(
            f"expected a {' or '.join(kinds)} result, not {f'a {kind} result' if kind else type(fit).__name__}"
        )
    # `info` leaves long axes unread.
    for dim in (dim for dim in result.dims if dim in result.coords and dim not in result.xindexes):
        result = result.assign_coords({dim: as_labels(result[dim].values)})
    return result
