"""The standardised data under one weighting of the rows: a resample, a fold, a time window, or simply all of them."""

import copy
from collections.abc import Iterator

import numpy as np

from hdscale.graph.coding import RARE_COUNT
from hdscale.graph.kernels.columns import add_weighted_moments
from hdscale.graph.kernels.regression import ColumnModel
from hdscale.graph.standardised_data import MOST_TILE_ROWS, StandardisedData

_ONES = np.ones(MOST_TILE_ROWS, np.float32)


class WeightedData:
    """A view of the data in which row i counts `repeats[i]` times, each time with the weight `weights[i]`.

    Columns are centred again by their weighted means and, unless they are binary, scaled again. Whole-number weights
    therefore give the same fit as repeated rows. The arrays below have an entry for each column, and count only the
    rows in which it is observed.

    Attributes
    ----------
    max_bytes
        The memory that the regressions on this view may use.
    center, inverse_scale, norm
        A column enters a regression as `(x - center) * inverse_scale`, whose weighted norm is at most `norm`.
    is_estimable
        Whether the column varies enough under these weights to take part.
    total_weight, n_observed, effective_n
        The sum of the weights, the number of samples, and Kish's effective sample size.
    n_predictors
        How many columns each regression can choose from.
    table_column
        The column of the table that each column of this view stands for.
    """

    def __init__(
        self,
        standardised: StandardisedData,
        max_bytes: int,
        weights: np.ndarray | None = None,
        repeats: np.ndarray | None = None,
    ) -> None:
        self.standardised = standardised
        self.max_bytes = max_bytes
        self.weights = weights
        self.repeats = repeats
        self.is_binary = standardised.coding.is_binary
        self.loss = standardised.coding.loss
        self.table_column = np.arange(standardised.shape[1])

        moments = np.zeros((6, standardised.shape[1]))
        for tile, tile_weights, tile_repeats in self._tiles_with_repeats():
            add_weighted_moments(tile, tile_weights, tile_repeats, moments)
        self.total_weight, linear, square, squared_weights, rows, positive_rows = moments
        self.n_observed = rows * standardised.samples_per_row
        self.effective_n = standardised.samples_per_row * self.total_weight**2 / np.maximum(squared_weights, 1e-300)

        divisor = np.maximum(self.total_weight, 1e-300)
        mean = linear / divisor
        variance = np.maximum(square / divisor - mean**2, 0)
        has_enough_rows = np.where(self.is_binary, np.minimum(positive_rows, rows - positive_rows), rows) > RARE_COUNT
        rounding = np.where(self.is_binary, 0, 1e-6 * (square / divisor))
        self.is_estimable = standardised.coding.is_estimable & has_enough_rows & (variance > rounding)
        self.n_predictors = max(int(self.is_estimable.sum()) - 1, 1)

        scale = np.where(self.is_binary | ~self.is_estimable, 1, np.sqrt(variance))
        self.center = mean.astype(np.float32)
        self.inverse_scale = (self.is_estimable / scale).astype(np.float32)
        self.norm = (self.inverse_scale * np.sqrt((variance + 1e-6) * divisor)).astype(np.float32)

    @property
    def model(self) -> ColumnModel:
        """What the kernels need to know of the columns."""
        return ColumnModel(self.center, self.inverse_scale, self.is_binary, self.loss)

    @property
    def reported_mean(self) -> np.ndarray:
        """Each column's mean in the units of the result, which leaves a binary column uncentred, as -1 and +1."""
        return self.center * self.is_binary

    def with_rows_of(self, other: WeightedData) -> WeightedData:
        """A view of the rows of `other`, such as a held-out fold, that is centred and scaled as this one is."""
        view = copy.copy(self)
        view.weights = other.weights
        view.repeats = other.repeats
        return view

    def tiles(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Make one pass over the data, giving each tile with its rows' weights."""
        return ((tile, weights) for tile, weights, _ in self._tiles_with_repeats())

    def _tiles_with_repeats(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for rows, tile in self.standardised.tiles():
            if self.weights is None and self.repeats is None:
                yield tile, _ONES, _ONES
                continue
            weights, repeats = np.zeros((2, tile.shape[1]), np.float32)
            count = rows.stop - rows.start
            repeats[:count] = 1 if self.repeats is None else self.repeats[rows]
            weights[:count] = repeats[:count] * (1 if self.weights is None else self.weights[rows])
            if weights.any():
                yield tile, weights, repeats * (weights > 0)
