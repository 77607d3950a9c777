"""The observed entries as blocks of rows, with the counts that weight the norm, and an optional held-out part."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hdscale.errors import InputError
from hdscale.execution.blocks import Blocks
from hdscale.execution.executor import Runtime
from hdscale.store.blocks import sparse_cuts
from hdscale.store.fingerprint import axis_keys, block_hash, fingerprint, order_mark
from hdscale.store.kernels.hashing import draw_entries
from hdscale.store.labels import salted
from hdscale.store.matrix import Csr, SparseMatrix


class RatingBlock(NamedTuple):
    rows: slice
    train: Csr
    held_out: Csr | None


class Scaling(NamedTuple):
    """The solver fits `(value - mean) * gain`. A row of n entries has the norm weight `(n / per_row) ** weighting`."""

    mean: float
    gain: float
    per_row: float
    weighting: float

    def row_weights(self, block: Csr) -> np.ndarray:
        return norm_weights(np.diff(block.indptr), self.per_row, self.weighting)


def norm_weights(counts: np.ndarray, mean: float, weighting: float) -> np.ndarray:
    # An empty row's factors are zero under any positive weight.
    return (np.maximum(counts, 1) / mean) ** weighting


@dataclass(frozen=True)
class Ratings:
    blocks: Blocks
    shape: tuple[int, int]
    entries: int
    held_out: int
    column_counts: np.ndarray
    column_keys: np.ndarray
    scaling: Scaling
    low: float
    high: float
    fingerprint: str
    # What a checkpoint depends on beside the fingerprint: the held-out entries, and the order of the labels.
    arrangement: str

    @property
    def column_weights(self) -> np.ndarray:
        return norm_weights(self.column_counts, self.entries / self.shape[1], self.scaling.weighting)


class RatingSource:
    """Loads a matrix as `Ratings`, whole or split. Every load has the same blocks, so a solver's state carries over."""

    def __init__(
        self, matrix: SparseMatrix, runtime: Runtime, *, flipped: bool, weighting: float, centre: bool, row_bytes: int
    ) -> None:
        self.matrix, self._runtime, self._weighting, self._centre = matrix, runtime, weighting, centre
        self._cuts = sparse_cuts(matrix, runtime, row_bytes)
        self.row_keys, self.column_keys = axis_keys(matrix, flipped)

    def whole(self) -> Ratings:
        return self._load(lambda _: None)

    def random_split(self, share: float, seed: int) -> Ratings:
        """Hold out entries by a hash of their ids, so the split does not depend on order or blocks."""
        columns = salted(self.column_keys, seed + 2)
        return self._load(lambda span: partial(_drawn, salted(self.row_keys[span], seed + 2), columns, share))

    def latest_split(self, share: float) -> Ratings:
        """Hold out about the latest `share` of the entries."""
        matrix, step = self.matrix, 2**22
        stride = 1 + matrix.entries // step
        if matrix.times is None:
            raise InputError("validation 'latest' needs a time for each rating; name its column with --time")
        times = np.concatenate([matrix.times[at : at + step][::stride].copy() for at in range(0, matrix.entries, step)])
        cutoff = float(np.nanquantile(times, 1 - share, method="lower"))

        def later(span: slice) -> Callable[[Csr], np.ndarray]:
            entries = slice(matrix.indptr[span.start], matrix.indptr[span.stop])
            own = (matrix.times[entries], slice(None)) if matrix.in_memory else (matrix.times, entries)
            return partial(_later, *own, cutoff)

        return self._load(later)

    def _load(self, chooser: Callable[[slice], Any]) -> Ratings:
        matrix = self.matrix
        loaders = [(span, partial(_split, span, matrix.sparse(span), chooser(span))) for span in self._cuts]
        free = matrix.in_memory and matrix.data.dtype.kind == "f" and chooser(self._cuts[0]) is None
        blocks = Blocks(
            self._runtime, loaders, 0 if free else matrix.entries * (4 + max(4, matrix.data.dtype.itemsize))
        )
        counts, moments, shares, held_out_shares = blocks.sum(_describe, None, self.row_keys, self.column_keys)
        sizes, means, variances, lows, highs = np.array(moments or [(1, 0, 0, 0, 0)]).T
        if not np.isfinite([lows, highs]).all():
            raise InputError(
                "the observed values must be finite; leave a missing one out, or make it NaN in a dense table"
            )
        entries, mean = int(counts.sum()), float(np.average(means, weights=sizes)) if self._centre else 0.0
        spread = np.sqrt(np.average(variances + (means - mean) ** 2, weights=sizes))
        scaling = Scaling(mean, 1 / spread if spread else 1.0, max(entries, 1) / matrix.shape[0], self._weighting)
        return Ratings(
            blocks,
            matrix.shape,
            entries,
            matrix.entries - entries,
            counts,
            self.column_keys,
            scaling,
            float(lows.min()),
            float(highs.max()),
            fingerprint(shares),
            fingerprint(held_out_shares) + order_mark(self.row_keys, self.column_keys),
        )


def _drawn(row_keys: np.ndarray, column_keys: np.ndarray, share: float, block: Csr) -> np.ndarray:
    return draw_entries(block.indptr, block.indices, row_keys, column_keys, share)


def _later(times: Any, entries: slice, cutoff: float, _: Csr) -> np.ndarray:
    return times[entries] > cutoff


def _split(rows: slice, load: Callable[[], Csr], choose: Callable[[Csr], np.ndarray] | None) -> RatingBlock:
    block = load()
    block = block._replace(data=block.data.astype(np.result_type(block.data, np.float32), copy=False))
    if choose is None:
        return RatingBlock(rows, block, None)
    held = choose(block)
    return RatingBlock(rows, block.select(~held), block.select(held))


def _describe(block: RatingBlock, _: None, row_keys: np.ndarray, column_keys: np.ndarray) -> tuple[Any, ...]:
    counts, moments = np.zeros(len(column_keys), np.int64), []
    for at in range(0, len(block.train.data), 2**16):
        values = block.train.data[at : at + 2**16].astype(float)
        np.add.at(counts, block.train.indices[at : at + 2**16], 1)
        with np.errstate(invalid="ignore"):
            moments.append((len(values), values.mean(), values.var(), values.min(), values.max()))
    hashes = (block_hash(part, row_keys[block.rows], column_keys) if part else 0 for part in block[1:])
    return counts, moments, *hashes
