"""The design under one set of row weights: a resample, a fold, a time window or simply all the rows."""

import copy
from collections.abc import Iterator

import numpy as np

from hdscale.graph.design import TILE_ROWS, Design
from hdscale.graph.kernels.columns import weighted_moments
from hdscale.graph.kernels.regression import Columns
from hdscale.graph.survey import RARE

_ONES = np.ones(TILE_ROWS, np.float32)


class Sample:
    """Row i counts `repeats[i]` times, each with weight `weights[i]`. The data are never copied.

    Predictors are centred and, unless binary, scaled by their weighted moments, so that whole-number weights
    give the same fit as repeated rows. `size` is each node's effective sample size (Kish's), and `allowance`
    the bytes that the regressions on this sample may use.
    """

    def __init__(
        self, design: Design, allowance: int, weights: np.ndarray | None = None, repeats: np.ndarray | None = None
    ) -> None:
        self.design, self.allowance = design, allowance
        self.binary, self.loss = design.coding.binary, design.coding.loss
        self.weights, self.repeats = weights, repeats
        moments = np.zeros((6, design.shape[1]))
        for tile, tile_weights, tile_repeats in self._weighted_tiles():
            weighted_moments(tile, tile_weights, tile_repeats, moments)
        self.mass, linear, square, spread, self.count, positive = moments
        mass = np.maximum(self.mass, 1e-300)
        mean = linear / mass
        variance = np.maximum(square / mass - mean**2, 0)
        enough = np.where(self.binary, np.minimum(positive, self.count - positive), self.count) > RARE
        self.usable = design.coding.usable & enough & (variance > 1e-6 * (square / mass) * ~self.binary)
        self.center = mean.astype(np.float32)
        self.gain = (self.usable / np.where(self.binary | ~self.usable, 1, np.sqrt(variance))).astype(np.float32)
        self.norm = (self.gain * np.sqrt((variance + 1e-6) * mass)).astype(np.float32)
        self.size = design.row_weight * self.mass**2 / np.maximum(spread, 1e-300)
        self.count = self.count * design.row_weight
        self.predictors = max(int(self.usable.sum()) - 1, 1)
        # The column of the data that each of this sample's columns stands for.
        self.source = np.arange(design.shape[1])

    @property
    def columns(self) -> Columns:
        return Columns(self.center, self.gain, self.binary, self.loss)

    def over(self, other: "Sample") -> "Sample":
        """The rows of `other`, centred and scaled as this sample's are."""
        moved = copy.copy(self)
        moved.weights, moved.repeats = other.weights, other.repeats
        return moved

    def tiles(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each tile with its rows' weights."""
        return ((tile, weights) for tile, weights, _ in self._weighted_tiles())

    def _weighted_tiles(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        for rows, tile in self.design.tiles():
            if self.weights is None and self.repeats is None:
                yield tile, _ONES, _ONES
                continue
            weights, repeats = np.zeros((2, tile.shape[1]), np.float32)
            count = rows.stop - rows.start
            repeats[:count] = 1 if self.repeats is None else self.repeats[rows]
            weights[:count] = repeats[:count] * (1 if self.weights is None else self.weights[rows])
            if weights.any():
                yield tile, weights, repeats * (weights > 0)
