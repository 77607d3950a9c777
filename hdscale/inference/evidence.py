"""How evidence lies: a mapping of some variables to their states, or a matrix of one case or of many."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.errors import InputError, listing, warn
from hdscale.inference.models import shape_of, states_of
from hdscale.inference.sensors import Costs, Sensor, Symbols, sensor_of
from hdscale.store.labels import axis, locate
from hdscale.store.matrix import DenseMatrix, Matrix


@dataclass(frozen=True)
class Batch:
    """Cases whose variables are arranged in `shape`. If `single`, the whole matrix is one case.

    `columns`, if present, gives each variable's column in the matrix, or -1.
    """

    matrix: Matrix
    sensor: Sensor | None
    shape: tuple[int, ...]
    single: bool
    columns: np.ndarray | None = None

    @property
    def count(self) -> int:
        return 1 if self.single else self.matrix.shape[0]

    def loader(self, rows: slice) -> Callable[[], np.ndarray]:
        load = self.matrix.dense(slice(0, self.matrix.shape[0]) if self.single else rows)
        return partial(_arranged, load, rows.stop - rows.start, self.columns)


def _arranged(load: Callable[[], np.ndarray], count: int, columns: np.ndarray | None) -> np.ndarray:
    block = load().reshape(count, -1)
    if columns is None:
        return block
    return np.where(columns >= 0, block[:, columns].astype(np.result_type(block, np.float32)), np.nan)


def no_evidence(model: xr.Dataset) -> Batch:
    shape = shape_of(model)
    if shape is None:
        size = "length" if model.attrs["family"] == "chain" else "shape"
        raise InputError(
            f"the {model.attrs['family']} has no {size}; give it one, or give a matrix of evidence or costs"
        )
    blank = DenseMatrix(array=np.full((1, math.prod(shape)), -1, np.int8), rows=axis(1), columns=axis(math.prod(shape)))
    return Batch(blank, Symbols(1, False, np.zeros((1, np.max(states_of(model)))), 1), shape, True)


def as_batch(model: xr.Dataset, matrix: Matrix, *, costs: bool, single: bool) -> Batch:
    """`single` says that the matrix's one row was given without its first dimension."""
    if model.attrs["family"] in ("ising", "gaussian") and not costs:
        return labelled_batch(model, matrix, single)
    states, shape = states_of(model), shape_of(model)
    ragged, most = model.attrs["family"] == "chain" and shape is None, int(np.max(states))
    sensor = Costs(most, ragged, most) if costs else sensor_of(model, states, ragged)
    given = (matrix.shape[0], *(getattr(matrix, "row_shape", ()) or matrix.shape[1:]))
    if shape and costs and most == 2 and given[1:] == shape and given != (*shape, 2):
        return Batch(matrix, Costs(1, False, 2), shape, single)
    rank = 2 if model.attrs["family"] == "grid" else 1
    # An image file is read as a clip of one frame.
    single |= rank == 2 and given[0] == 1 and isinstance(matrix, DenseMatrix) and matrix.dims[0] == "frame"
    for whole, dims in ((True, given), (single, given[1:]))[single:]:
        found = _arrangement(dims, sensor.per, rank, shape, flat=dims is not given, bare=not costs)
        if found:
            if rank == 2 and not (shape or whole or costs) and found[1] in (3, 4) and found[0] > 4:
                _warn(f"read {given[0]:,} grids of {found[0]:,} x {found[1]}; if this is a colour image, make it grey")
            return Batch(matrix, sensor, found, whole)
    names = list(map(str, shape)) if shape else ["steps"] if rank == 1 else ["height", "width"]
    wanted = " x ".join(names + [str(sensor.per)] * (costs or sensor.per > 1))
    raise InputError(
        f"the {'costs have' if costs else 'evidence has'} the shape {given[single:]}, but this model takes {wanted} "
        f"for one case, or cases x {wanted}"
    )


def _warn(message: str) -> None:
    warn(message)


def _arrangement(
    dims: tuple[int, ...], per: int, rank: int, shape: tuple[int, ...] | None, *, flat: bool, bare: bool
) -> tuple[int, ...] | None:
    """The variables' shape, if `dims` can be one case. A `flat` case may be one row; a `bare` one may lack `per`."""
    if len(dims) == rank + 1 and dims[-1] == per:
        found = dims[:-1]
    elif len(dims) == rank and per == 1 and bare:
        found = dims
    elif flat and len(dims) == 1 and dims[0] % per == 0:
        found = shape if shape and math.prod(shape) * per == dims[0] else (dims[0] // per,)
    else:
        return None
    return found if len(found) == rank and shape in (None, found) else None


def labelled_batch(model: xr.Dataset, matrix: Matrix, single: bool) -> Batch:
    """For an Ising or Gaussian model. A fitted one finds its nodes among the columns by their labels."""
    shape = (model.sizes["variable"],)
    sensor = sensor_of(model, 2, False) if model.attrs["family"] == "ising" else None
    if "variable" in model.indexes:
        return Batch(matrix, sensor, shape, single, _by_label(model.indexes["variable"], matrix.columns.index))
    if matrix.shape[1:] != shape:
        raise InputError(f"the data have {matrix.shape[1]:,} columns, but the model has {shape[0]:,} variables")
    return Batch(matrix, sensor, shape, single)


def _by_label(variables: pd.Index, columns: pd.Index) -> np.ndarray | None:
    if isinstance(columns, pd.RangeIndex) and len(columns) == len(variables):
        # Unlabelled columns are in the model's order, unless its own labels are those numbers.
        return None if (place := locate(columns, variables)).min() < 0 else place
    place = locate(columns, variables)
    if (place >= 0).sum() < min(len(columns), len(variables)) / 2:
        raise InputError(
            f"the columns of the evidence ({listing(columns, 3)}) are not the model's variables "
            f"({listing(variables, 3)})"
        )
    if len(unknown := columns.delete(place[place >= 0])):
        _warn(f"left out {len(unknown):,} column(s) that are not among the model's variables: {listing(unknown)}")
    return place


def places_of(labels: pd.Index, evidence: Mapping[Any, Any]) -> np.ndarray:
    if (places := locate(labels, list(evidence))).min() < 0:
        name = list(evidence)[places.argmin()]
        raise InputError(f"the evidence names {name!r}, but the {len(labels):,} variables are {listing(labels, 4)}")
    return places


def known_states(model: xr.Dataset, labels: pd.Index, evidence: Mapping[Any, Any]) -> np.ndarray:
    """Each variable's state, or -1, from the evidence that was read with the model and then from `evidence`."""
    known = model["evidence"].values.copy() if "evidence" in model else np.full(len(labels), -1)
    if not evidence:
        return known
    places, limits = places_of(labels, evidence), np.broadcast_to(states_of(model), len(labels))
    for place, (name, state) in zip(places, evidence.items(), strict=True):
        # A spin of -1 can only mean the first state.
        state = 0 if model.attrs["family"] == "ising" and isinstance(state, Real) and state == -1 else state
        if not isinstance(state, Real | np.bool_) or state not in range(limits[place]):
            raise InputError(
                f"the evidence gives variable {name} the state {state!r}, but its states are 0 to {limits[place] - 1}"
            )
        known[place] = state
        if "positive_level" in model:
            _warn_if_a_value(model, name, place, known[place])
    return known


def _warn_if_a_value(model: xr.Dataset, name: Any, place: int, state: int) -> None:
    """Among values of 1 and 2, a 1 may well be meant as the first state."""
    levels = model["negative_level"].values[place], model["positive_level"].values[place]
    if levels[1 - state] == state != levels[state]:
        _warn(f"state {state} of {name} is its value {levels[state]:g}; to give values instead of states, use a table")
