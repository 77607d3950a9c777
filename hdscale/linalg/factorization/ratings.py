"""The observed entries as blocks of rows, with the counts that weight the norm, and an optional held-out part."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hdscale.errors import InputError
from hdscale.execution.blocks import Blocks
from hdscale.execution.checkpoint import Checkpoint
from hdscale.linalg.setup import LabelHashes, SolverSetup
from hdscale.store.blocks import sparse_cuts
from hdscale.store.fingerprint import fingerprint
from hdscale.store.kernels.hashing import draw_entries
from hdscale.store.labels import salted
from hdscale.store.matrix import Csr, SparseMatrix


class RatingBlock(NamedTuple):
    rows: slice
    train: Csr
    held_out: Csr | None

    @property
    def values(self) -> Csr:
        """The entries that the fingerprint covers."""
        return self.train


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
    # For these entries, held out in this way.
    checkpoint: Checkpoint

    @property
    def column_weights(self) -> np.ndarray:
        return norm_weights(self.column_counts, self.entries / self.shape[1], self.scaling.weighting)


class RatingSource:
    """Loads a matrix as `Ratings`, whole or split. Every load has the same blocks, so a solver's state carries over."""

    def __init__(self, setup: SolverSetup[SparseMatrix], *, weighting: float, centre: bool, row_bytes: int) -> None:
        self.matrix = setup.matrix
        self._setup = setup
        self._weighting = weighting
        self._centre = centre
        self._cuts = sparse_cuts(setup.matrix, setup.runtime, row_bytes)
        self._hashes = setup.hash_labels()

    def whole(self) -> Ratings:
        return self._load(lambda _: None)

    def random_split(self, share: float, seed: int) -> Ratings:
        """Hold out entries by a hash of their ids, so the split does not depend on order or blocks."""
        columns = salted(self._hashes.columns, seed + 2)
        return self._load(lambda span: partial(_drawn, salted(self._hashes.rows[span], seed + 2), columns, share))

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
            self._setup.runtime, loaders, 0 if free else matrix.entries * (4 + max(4, matrix.data.dtype.itemsize))
        )
        first_pass = self._setup.make_first_pass(blocks, self._hashes, _describe, self._hashes)
        counts, moments, held_out_hash = first_pass.totals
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
            first_pass.column_hashes,
            scaling,
            float(lows.min()),
            float(highs.max()),
            first_pass.fingerprint,
            first_pass.checkpoint.within(fingerprint(held_out_hash)),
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


def _describe(block: RatingBlock, hashes: LabelHashes) -> tuple[Any, ...]:
    counts, moments = np.zeros(len(hashes.columns), np.int64), []
    for at in range(0, len(block.train.data), 2**16):
        values = block.train.data[at : at + 2**16].astype(float)
        np.add.at(counts, block.train.indices[at : at + 2**16], 1)
        with np.errstate(invalid="ignore"):
            moments.append((len(values), values.mean(), values.var(), values.min(), values.max()))
    return counts, moments, hashes.hash_block(block.rows, block.held_out) if block.held_out else 0
