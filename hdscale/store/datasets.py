"""Building a result's Dataset from the declaration of its kind."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from hdscale import __version__
from hdscale.declarations.results import ResultKind
from hdscale.store.format.opening import FIRST_FORMAT


def build_result(
    kind: ResultKind,
    arrays: Mapping[str, Any],
    coords: Mapping[str, Any],
    *,
    fingerprint: str,
    notes: Sequence[str],
    attributes: Mapping[str, Any],
) -> xr.Dataset:
    """Each array gets its declared dimensions and description.

    Attributes that are None are left out, and the rest become plain Python values.
    """
    attrs = {"kind": kind.name, "hdscale_format": FIRST_FORMAT, "hdscale_version": __version__}
    attrs |= {"fingerprint": fingerprint, "notes": list(notes)}
    attrs |= {name: np.asarray(value).tolist() for name, value in attributes.items() if value is not None}
    return make_dataset(kind.label(arrays), coords, attrs)


def make_dataset(variables: Mapping[str, Any], coords: Mapping[str, Any], attrs: Mapping[str, Any]) -> xr.Dataset:
    """The same as `xr.Dataset`, but without its checks on arrays that plainly need none.

    Those checks import dask.array, which takes as long as a small fit.
    """
    return xr.Dataset(_make_variables(variables), _make_variables(coords), attrs)


def _make_variables(specifications: Mapping[str, Any]) -> dict[str, Any]:
    variables = dict(specifications)
    for name, specification in specifications.items():
        if isinstance(specification, tuple):
            dims, array, *attrs = specification
            # An array of objects holds text. Times are left to xarray, which may have to change their unit.
            is_plain = type(array) is np.ndarray and array.dtype.kind in "biufO"
            variables[name] = xr.Variable(dims, array, attrs[0] if attrs else None, fastpath=is_plain)
    return variables
