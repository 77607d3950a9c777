"""The many forms in which evidence comes, reduced to two: states by the variables' names, and input for a matrix.

`batch` reads the matrix.
"""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.declarations.shared import Data, Location
from hdscale.errors import InputError, quote_some, warn
from hdscale.inference.families import ISING, family_of
from hdscale.inference.model_files import read_evidence_file, read_vector
from hdscale.inference.models import labels_of, shape_of, states_of
from hdscale.inference.result import MODEL
from hdscale.store.files.locations import is_location, parse_location
from hdscale.store.labels import find_positions

# The states of some variables, or their values in a Gaussian model. A label can be of any type, and None is unobserved.
type NamedStates = Mapping[Any, float | None]


class Evidence(NamedTuple):
    """All that was observed. `data`, if there are any, are costs or else values."""

    named: NamedStates
    data: Data | None
    is_costs: bool


class MatrixInput(NamedTuple):
    """Data that the readers can take as a matrix. `is_single_row` says that they were a vector."""

    rows: Data
    is_single_row: bool


def split_evidence(model: xr.Dataset, evidence: NamedStates | Data | None, costs: Data | None) -> Evidence:
    """Separate the evidence that names its variables from the evidence that is a matrix."""
    # For a model with labels, or whose variables have an order, a Series is one row of values.
    if isinstance(evidence, pd.Series) and "variable" not in model.indexes and family_of(model).has_arbitrary_order:
        evidence = evidence.to_dict()
    if isinstance(evidence, Mapping) and not isinstance(evidence, xr.Dataset):
        return Evidence(_drop_missing(evidence), costs, is_costs=costs is not None)
    if is_location(evidence) and parse_location(evidence).suffix.lower() == ".evid":
        return Evidence(read_evidence_file(parse_location(evidence)), costs, is_costs=costs is not None)
    if costs is None:
        return Evidence({}, evidence, is_costs=False)
    if evidence is not None:
        raise InputError("give a matrix of evidence or of costs, not both")
    return Evidence({}, costs, is_costs=True)


def _drop_missing(named: NamedStates) -> NamedStates:
    # For a list, `isna` gives an array. The list is kept here, and refused later with its variable's name.
    return {name: state for name, state in named.items() if pd.isna(state) is not True}


def attach_evidence(model: xr.Dataset, evidence: NamedStates | Location) -> xr.Dataset:
    """Return the model with these states, from a mapping or a UAI evidence file, as its variable `evidence`."""
    shape = shape_of(model)
    if shape is None or not family_of(model).is_discrete:
        raise InputError("only a discrete model of a fixed size can hold evidence; give the evidence to infer")
    named = _drop_missing(evidence) if isinstance(evidence, Mapping) else read_evidence_file(parse_location(evidence))
    return model.assign(MODEL.label({"evidence": collect_known_states(model, labels_of(model, shape), named)}))


def locate_variables(labels: pd.Index, named: NamedStates) -> np.ndarray:
    """Find the position among `labels` of each variable that the evidence names."""
    positions = find_positions(labels, list(named))
    if positions.min() < 0:
        name = list(named)[positions.argmin()]
        raise InputError(f"the evidence names {name!r}, but the {len(labels):,} variables are {quote_some(labels, 4)}")
    return positions


def collect_known_states(model: xr.Dataset, labels: pd.Index, named: NamedStates) -> np.ndarray:
    """Return each variable's state, or -1. States in `named` take the place of any that the model holds."""
    known = model["evidence"].values.copy() if "evidence" in model else np.full(len(labels), -1)
    if not named:
        return known
    is_ising = family_of(model) is ISING
    state_counts = np.broadcast_to(states_of(model), len(labels))
    for position, (name, state) in zip(locate_variables(labels, named), named.items(), strict=True):
        # A spin of -1 can only mean the first state.
        if is_ising and isinstance(state, Real) and state == -1:
            state = 0
        if not isinstance(state, Real | np.bool_) or state not in range(state_counts[position]):
            raise InputError(
                f"the evidence gives variable {name} the state {state!r}, but its states are 0 to "
                f"{state_counts[position] - 1}"
            )
        known[position] = state
        if is_ising:
            _warn_if_ambiguous(model, name, position, known[position])
    return known


def _warn_if_ambiguous(model: xr.Dataset, name: Hashable, position: int, state: int) -> None:
    """Warn if the state's number is the node's other value: among values of 1 and 2, a 1 may be meant as state 0."""
    levels = model["negative_level"].values[position], model["positive_level"].values[position]
    if levels[1 - state] == state and levels[state] != state:
        warn(f"state {state} of {name} is its value {levels[state]:g}; to give values instead of states, use a table")


def to_matrix_input(data: Data, *, allow_ragged: bool = False) -> MatrixInput:
    """Make a vector into a matrix of one row, and with `allow_ragged`, pad a list of sequences to one length."""
    if is_location(data):
        vector = read_vector(parse_location(data))
        return MatrixInput(data, False) if vector is None else MatrixInput(vector[None], True)
    if isinstance(data, list | tuple) and data and not any(map(is_location, data)):
        data = _stack_items(data, allow_ragged)
    # A Series with two levels of labels is a long table, which the readers take as it is.
    if getattr(data, "ndim", 0) != 1 or isinstance(getattr(data, "index", None), pd.MultiIndex):
        return MatrixInput(data, False)
    if isinstance(data, pd.Series):
        return MatrixInput(data.to_frame().T.infer_objects(), True)
    if isinstance(data, xr.DataArray):
        return MatrixInput(data.expand_dims("row"), True)
    return MatrixInput(np.asanyarray(data)[None], True)


def _stack_items(items: Sequence[Any], allow_ragged: bool) -> Data:
    """Turn numbers into a vector, and ragged sequences into rows padded with NaN. Leave the rest to the readers."""
    with suppress(TypeError, ValueError):
        if np.ndim(items[0]) == 0:
            return np.array(items, float)
        lengths = np.array([len(item) for item in items])
        if allow_ragged and lengths.min() < lengths.max():
            steps = np.concatenate(items, dtype=float, casting="unsafe")
            padded = np.full((len(items), lengths.max(), *steps.shape[1:]), np.nan)
            padded[np.arange(lengths.max()) < lengths[:, None]] = steps
            return padded
    return items
