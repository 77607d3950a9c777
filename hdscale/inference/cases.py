"""The forms in which evidence comes, reduced to two: a mapping of variable to state, and rows for a matrix."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.errors import InputError
from hdscale.inference.model_files import read_evidence, read_vector
from hdscale.store.locations import is_place, located


def parted(model: xr.Dataset, evidence: Any, costs: Any) -> tuple[Mapping[Any, Any], Any]:
    """The evidence that names its variables, and the matrix if there is one."""
    # For any other model, a Series is a row of its data.
    if (
        isinstance(evidence, pd.Series)
        and "variable" not in model.indexes
        and model.attrs["family"] in ("tables", "ising")
    ):
        evidence = evidence.to_dict()
    named = isinstance(evidence, Mapping) and not isinstance(evidence, xr.Dataset)
    if named or (is_place(evidence) and located(evidence).suffix.lower() == ".evid"):
        return as_mapping(evidence), costs
    if evidence is not None and costs is not None:
        raise InputError("give a matrix of evidence or of costs, not both")
    return {}, costs if evidence is None else evidence


def as_mapping(evidence: Any) -> Mapping[Any, Any]:
    """Without the variables whose value is missing."""
    if not isinstance(evidence, Mapping):
        return read_evidence(located(evidence))
    return {name: as_number(value) for name, value in evidence.items() if pd.isna(value) is not True}


def as_number(value: Any) -> Any:
    """Text as the number that it spells, if it does."""
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def as_rows(data: Any, *, ragged: bool = False) -> tuple[Any, bool]:
    """A vector as a matrix of one row, and whether it was one. With `ragged`, a list's rows may differ in length."""
    if is_place(data) and (vector := read_vector(located(data))) is not None:
        data = vector
    if isinstance(data, list | tuple) and data and not any(map(is_place, data)):
        data = _stacked(data, ragged)
    if getattr(data, "ndim", 0) != 1 or isinstance(getattr(data, "index", None), pd.MultiIndex):
        return data, False
    if isinstance(data, pd.Series):
        return data.to_frame().T.infer_objects(), True
    return data.expand_dims("row") if isinstance(data, xr.DataArray) else np.asanyarray(data)[None], True


def _stacked(items: Any, ragged: bool) -> Any:
    """Numbers as a vector, and sequences padded with NaN. The readers take, or refuse, anything else."""
    with suppress(TypeError, ValueError):
        if not np.ndim(items[0]):
            return np.array(items, float)
        lengths = np.array([len(item) for item in items])
        if ragged and np.ptp(lengths):
            steps = np.concatenate(items, dtype=float, casting="unsafe")
            padded = np.full((len(items), lengths.max(), *steps.shape[1:]), np.nan)
            padded[np.arange(lengths.max()) < lengths[:, None]] = steps
            return padded
    return items
