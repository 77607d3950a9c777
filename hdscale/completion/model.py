"""A fitted completion as plain arrays: predictions for pairs and blocks, and their errors."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.errors import InputError, listing
from hdscale.linalg.kernels.sweeps import pair_products
from hdscale.store.entries import batches
from hdscale.store.labels import locate
from hdscale.store.matrix import Matrix, SparseMatrix

# With at least this many distinct ids asked for, so small a share known means that they are the wrong ids.
_MANY_IDS, _FEW_KNOWN = 10, 0.05


class Side(NamedTuple):
    name: str
    labels: pd.Index
    factors: np.ndarray
    offset: np.ndarray
    entries: np.ndarray

    def find(self, ids: pd.Index, codes: Any = slice(None), check: bool = True) -> np.ndarray:
        """The positions of `ids[codes]`, with -1 for an id that is unknown or had no observed entry."""
        at = locate(self.labels, ids)[codes]
        if (
            check
            and (at >= 0).sum() <= _FEW_KNOWN * len(at)
            and len(unknown := ids[codes][at < 0].unique()) >= _MANY_IDS
        ):
            raise InputError(
                f"nearly all {self.name} ids are unknown to the model, such as {listing(unknown, 3)}; "
                f"it knows {listing(self.labels, 3)}. Are rows and columns swapped?"
            )
        return np.where(self.entries[at] > 0, at, -1)


class Model:
    def __init__(self, fit: xr.Dataset) -> None:
        def side(name: str, factors: np.ndarray) -> Side:
            offset, count = fit[f"{name}_offset"].values, fit[f"{name}_count"].values
            return Side(name, fit.indexes[name], np.ascontiguousarray(factors), offset, count)

        u = fit["u"].values
        self.rows, self.columns = side("row", u), side("column", (fit["v"].values * fit["s"].values).astype(u.dtype))
        self.mean, self.low, self.high = (float(fit.attrs[name]) for name in ("mean", "low", "high"))

    def pairs(self, rows: np.ndarray, columns: np.ndarray, clip: bool = True) -> np.ndarray:
        """Predictions at positions from `Side.find`: the mean plus whichever offsets and factors are known."""
        out = self.mean + self.rows.offset[rows] * (rows >= 0) + self.columns.offset[columns] * (columns >= 0)
        pair_products(self.rows.factors, self.columns.factors, rows, columns, out)
        return np.clip(out, self.low, self.high, out=out) if clip else out

    def errors(self, truth: SparseMatrix) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For batches of the entries of `truth`: their errors, and which have an unknown row or column."""
        rows, columns = self.rows.find(truth.rows.index), self.columns.find(truth.columns.index)
        for batch in batches(truth):
            row, column = rows[batch.rows], columns[batch.columns]
            yield self.pairs(row, column) - batch.values, (row < 0) | (column < 0)


def loading_bytes(fit: xr.Dataset) -> int:
    """The most that `Model` allocates. A stored variable is read in chunks and then joined, and `v` is also scaled."""
    unread = sum(variable.nbytes for name, variable in fit.data_vars.items() if variable.chunks and name != "seen")
    return int(unread + (fit["u"].nbytes if fit["u"].chunks else 0) + 3 * fit["v"].nbytes)


def evaluate(model: Model, truth: SparseMatrix) -> dict[str, Any]:
    """The count, RMSE and MAE of all, warm and cold pairs. An empty group has NaN errors."""
    sums = np.zeros((3, 2))
    for error, cold in model.errors(truth):
        sums += [np.bincount(cold, weights, 2) for weights in (None, error**2, np.abs(error))]
    count, squares, absolute = np.column_stack([sums.sum(axis=1), sums])
    known = np.where(count > 0, count, np.nan)
    return {
        "count": ("pairs", count.astype(int)),
        "rmse": ("pairs", np.sqrt(squares / known)),
        "mae": ("pairs", absolute / known),
    }


def fill_rows(matrix: Matrix, model: Model, rows: np.ndarray, columns: np.ndarray, span: slice) -> np.ndarray:
    """Some rows of a matrix, whose rows and columns are at these positions in the model, with its holes predicted."""
    out = matrix.dense(span)().astype(np.result_type(matrix.dtype, np.float32))
    row, column = np.nonzero(out != out)
    out[row, column] = model.pairs(rows[span][row], columns[column])
    return out
