"""A fitted completion as plain arrays, from which entries are predicted."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.declarations.shared import Size
from hdscale.errors import InputError, quote_some
from hdscale.execution.budget import require_memory
from hdscale.linalg.kernels.sweeps import pair_products
from hdscale.store.labels import find_positions

# If this many distinct ids are unknown and no more than this share is known, they are taken to be the wrong ids.
_MANY_UNKNOWN_IDS = 10
_SMALL_KNOWN_SHARE = 0.05


class Side(NamedTuple):
    """The model's rows, or its columns. `name` says which, and `counts` holds each one's number of observed entries."""

    name: str
    labels: pd.Index
    factors: np.ndarray
    offset: np.ndarray
    counts: np.ndarray

    def find(self, ids: pd.Index, codes: np.ndarray | slice = slice(None), *, check: bool = True) -> np.ndarray:
        """The positions of `ids[codes]`, with -1 for an id that is unknown or had no observed entry.

        With `check`, it is an error if nearly all are unknown.
        """
        positions = find_positions(self.labels, ids)[codes]
        if check and (positions >= 0).sum() <= _SMALL_KNOWN_SHARE * len(positions):
            unknown = ids[codes][positions < 0].unique()
            if len(unknown) >= _MANY_UNKNOWN_IDS:
                raise InputError(
                    f"nearly all {self.name} ids are unknown to the model, such as {quote_some(unknown, 3)}; "
                    f"it knows {quote_some(self.labels, 3)}. Are rows and columns swapped?"
                )
        return np.where(self.counts[positions] > 0, positions, -1)


class Model(NamedTuple):
    """The rows' factors are `u` and the columns' are `v * s`. `low` and `high` bound the values that were fitted."""

    rows: Side
    columns: Side
    mean: float
    low: float
    high: float

    def predict(self, rows: np.ndarray, columns: np.ndarray, clip: bool = True) -> np.ndarray:
        """Predictions at positions from `Side.find`: the mean plus whichever offsets and factors are known."""
        predictions = self.mean + self.rows.offset[rows] * (rows >= 0) + self.columns.offset[columns] * (columns >= 0)
        pair_products(self.rows.factors, self.columns.factors, rows, columns, predictions)
        return np.clip(predictions, self.low, self.high, out=predictions) if clip else predictions


def load_model(fit: xr.Dataset, memory_limit: Size | None = None) -> Model:
    """Read a completion into memory, unless that would pass the limit."""
    require_memory(memory_limit, bytes_to_load(fit), f"a model of {fit.sizes['row']:,} x {fit.sizes['column']:,}")

    def load_side(name: str, factors: np.ndarray) -> Side:
        offset = fit[f"{name}_offset"].values
        counts = fit[f"{name}_count"].values
        return Side(name, fit.indexes[name], np.ascontiguousarray(factors), offset, counts)

    u = fit["u"].values
    scaled_v = (fit["v"].values * fit["s"].values).astype(u.dtype)
    mean, low, high = (float(fit.attrs[name]) for name in ("mean", "low", "high"))
    return Model(load_side("row", u), load_side("column", scaled_v), mean, low, high)


def bytes_to_load(fit: xr.Dataset) -> int:
    """The most that `load_model` allocates. A stored variable is read in chunks and joined, and `v` is also scaled."""
    unread = sum(variable.nbytes for name, variable in fit.data_vars.items() if variable.chunks and name != "seen")
    return int(unread + (fit["u"].nbytes if fit["u"].chunks else 0) + 3 * fit["v"].nbytes)
