"""The labelled result of inference, and its errors against known states."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from hdscale.errors import InputError
from hdscale.execution.executor import Runtime
from hdscale.inference.batches import cut
from hdscale.inference.evidence import Batch, labelled_batch
from hdscale.inference.models import labels_of, states_of
from hdscale.inference.sensors import Levels, as_symbols
from hdscale.store.matrix import Matrix
from hdscale.store.results import axis_coords, make_result


def inference_result(
    model: xr.Dataset,
    batch: Batch,
    answers: Mapping[str, tuple[tuple[str, ...], Any]],
    each: Mapping[str, np.ndarray],
    overall: Mapping[str, Any],
    mark: str,
) -> xr.Dataset:
    """A single case loses the dimension `row`, and keeps its figures only as attributes."""
    coords: dict[Any, Any] = {"variable": labels_of(model, batch.shape)}
    coords |= {name: coord.variable for name, coord in model.coords.items() if coord.dims == ("variable",)}
    coords |= {"states": model["states"].variable} if "states" in model else {}
    variables: dict[str, Any] = {name: (dims, values[0]) for name, (dims, values) in answers.items() if batch.single}
    if not batch.single:
        variables = {name: (("row", *dims), values) for name, (dims, values) in answers.items()}
        variables |= {f"row_{name}": ("row", values) for name, values in each.items()}
        coords |= {
            name: coord for name, coord in axis_coords(batch.matrix.rows, "row").items() if name not in variables
        }
    attributes = {"family": model.attrs["family"], "shape": batch.shape, "model": model.attrs["fingerprint"]}
    attributes["states"] = model.attrs.get("states")
    notes = [*model.attrs["notes"], *batch.matrix.notes]
    return make_result("inference", variables, coords, mark, notes, attributes | dict(overall))


def with_error_rates(
    result: xr.Dataset, model: xr.Dataset, batch: Batch, truth: Matrix, runtime: Runtime
) -> xr.Dataset:
    """The shares of the known variables, and of the cases, in which the likeliest state is not the true one."""
    variables = result.sizes["variable"]
    known = replace(batch, matrix=truth, columns=None)
    if "positive_level" in model:
        known = labelled_batch(model, truth, batch.single)
    cells = truth.shape[0] * (truth.shape[1] if known.columns is None else variables)
    if cells != batch.count * variables or known.count != batch.count:
        raise InputError(
            f"the truth has the shape {truth.shape}, but there are {batch.count:,} case(s) of {variables:,} variables"
        )
    answer = result["marginal" if "marginal" in result else "assignment"].variable
    answer = answer.set_dims(("row", *answer.dims)) if batch.single else answer
    errors, seen = np.zeros(batch.count, np.int64), np.zeros(batch.count, np.int64)
    for rows in cut(known, runtime.local, 8 * variables * (4 + result.sizes.get("state", 0))):
        given, found = known.loader(rows)(), answer[rows].compute(scheduler="synchronous").values
        if isinstance(known.sensor, Levels):
            states = np.array([-1, 1, 0])[known.sensor.spins(given)]
        else:
            states = as_symbols(given, states_of(model))
        wrong = (found.argmax(axis=2) if found.ndim == 3 else found) != states
        errors[rows], seen[rows] = (wrong & (states >= 0)).sum(axis=1), (states >= 0).sum(axis=1)
    if not seen.any():
        raise InputError("every value of the truth is missing")
    rates = {"error_rate": float(errors.sum() / seen.sum()), "case_error_rate": float((errors[seen > 0] > 0).mean())}
    return result.assign({} if batch.single else {"row_errors": ("row", errors)}).assign_attrs(rates)
