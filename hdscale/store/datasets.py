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
    return xr.Dataset(kind.label(arrays), coords, attrs)
