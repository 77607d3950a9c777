"""The observed entries as blocks of rows, with the counts that weight the norm, and an optional held-out part."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from hdscale.errors import InputError
from hdscale.execution.blocks import Blocks
from hdscale.execution.checkpoint import Checkpoint
from hdscale.linalg.setup import LabelHashes, SolverSetup
from hdscale.store.blocks import cut_sparse_rows
from hdscale.store.fingerprint import format_fingerprint
from hdscale.store.kernels.hashing import draw_entries
from hdscale.store.labels import rehash_with_salt
from hdscale.store.matrix import Csr, Sliceable, SparseMatrix

# Given a block's entries, it says which of them are held out.
type _Chooser = Callable[[Csr], np.ndarray]
_ENTRIES_PER_PART = 2**16
_MOST_TIMES_SAMPLED = 2**22


class RatingBlock(NamedTuple):
    """The entries of a range of rows."""

    rows: slice
    train: Csr
    held_out: Csr | None

    @property
    def values(self) -> Csr:
        """The entries that the fingerprint covers."""
        return self.train


class Scaling(NamedTuple):
    """The solver fits `(value - mean) * gain`, which has unit spread. The other two fields give the norm's weights."""

    mean: float
    gain: float
    mean_row_count: float
    weighting: float

    def row_weights(self, block: Csr) -> np.ndarray:
        return norm_weights(np.diff(block.indptr), self.mean_row_count, self.weighting)


def norm_weights(counts: np.ndarray, mean_count: float, weighting: float) -> np.ndarray:
    """The weights in the nuclear norm of rows, or of columns, that have these numbers of entries."""
    # An empty row's factors are zero under any positive weight.
    return (np.maximum(counts, 1) / mean_count) ** weighting


@dataclass(frozen=True)
class Ratings:
    """The loaded blocks. `low` and `high` are the least and the greatest of the `n_train` values to train on."""

    blocks: Blocks
    shape: tuple[int, int]
    n_train: int
    n_held_out: int
    column_counts: np.ndarray
    column_hashes: np.ndarray
    scaling: Scaling
    low: float
    high: float
    fingerprint: str
    # It belongs to these entries, held out in this way.
    checkpoint: Checkpoint

    @property
    def column_weights(self) -> np.ndarray:
        return norm_weights(self.column_counts, self.n_train / self.shape[1], self.scaling.weighting)


class RatingSource:
    """Loads a matrix as `Ratings`, whole or split. Every load has the same blocks, so a solver's state carries over."""

    def __init__(self, setup: SolverSetup[SparseMatrix], *, weighting: float, centre: bool, row_bytes: int) -> None:
        self.matrix = setup.matrix
        self._setup = setup
        self._weighting = weighting
        self._centre = centre
        self._cuts = cut_sparse_rows(setup.matrix, setup.runtime, row_bytes)
        self._hashes = setup.hash_labels()

    def load_all(self) -> Ratings:
        return self._load(lambda _: None)

    def load_holding_out_at_random(self, share: float, seed: int) -> Ratings:
        """Hold out entries by a hash of their ids, so the split does not depend on order or blocks."""
        columns = rehash_with_salt(self._hashes.columns, seed + 2)
        return self._load(
            lambda span: partial(_choose_at_random, rehash_with_salt(self._hashes.rows[span], seed + 2), columns, share)
        )

    def load_holding_out_latest(self, share: float) -> Ratings:
        """Hold out about the latest `share` of the entries."""
        matrix = self.matrix
        if matrix.times is None:
            raise InputError("validation 'latest' needs a time for each rating; name its column with --time")
        step = _MOST_TIMES_SAMPLED
        stride = 1 + matrix.entries // step
        sampled = [matrix.times[start : start + step][::stride].copy() for start in range(0, matrix.entries, step)]
        cutoff = float(np.nanquantile(np.concatenate(sampled), 1 - share, method="lower"))
        del sampled

        def chooser_for(span: slice) -> _Chooser:
            entries = slice(matrix.indptr[span.start], matrix.indptr[span.stop])
            # A task is sent only its own times if they are in memory, and else reads them itself.
            if matrix.in_memory:
                return partial(_choose_later, matrix.times[entries], slice(None), cutoff)
            return partial(_choose_later, matrix.times, entries, cutoff)

        return self._load(chooser_for)

    def _load(self, chooser_for: Callable[[slice], _Chooser | None]) -> Ratings:
        matrix = self.matrix
        loaders = [
            (span, partial(_load_block, span, matrix.sparse_loader(span), chooser_for(span))) for span in self._cuts
        ]
        are_blocks_views = matrix.in_memory and matrix.data.dtype.kind == "f" and chooser_for(self._cuts[0]) is None
        loaded_bytes = 0 if are_blocks_views else matrix.entries * (4 + max(4, matrix.data.dtype.itemsize))
        blocks = Blocks(self._setup.runtime, loaders, loaded_bytes)
        first_pass = self._setup.make_first_pass(blocks, self._hashes, _summarise_block, self._hashes)
        counts, moments, held_out_hash = first_pass.totals
        sizes, means, variances, lows, highs = np.array(moments or [(1, 0, 0, 0, 0)]).T
        if not np.isfinite([lows, highs]).all():
            raise InputError(
                "the observed values must be finite; leave a missing one out, or make it NaN in a dense table"
            )
        entries = int(counts.sum())
        mean = float(np.average(means, weights=sizes)) if self._centre else 0.0
        spread = np.sqrt(np.average(variances + (means - mean) ** 2, weights=sizes))
        scaling = Scaling(mean, 1 / spread if spread else 1.0, max(entries, 1) / matrix.shape[0], self._weighting)
        return Ratings(
            blocks=blocks,
            shape=matrix.shape,
            n_train=entries,
            n_held_out=matrix.entries - entries,
            column_counts=counts,
            column_hashes=first_pass.column_hashes,
            scaling=scaling,
            low=float(lows.min()),
            high=float(highs.max()),
            fingerprint=first_pass.fingerprint,
            checkpoint=first_pass.checkpoint.slot_for(format_fingerprint(held_out_hash)),
        )


def _choose_at_random(row_hashes: np.ndarray, column_hashes: np.ndarray, share: float, block: Csr) -> np.ndarray:
    return draw_entries(block.indptr, block.indices, row_hashes, column_hashes, share)


def _choose_later(times: Sliceable, entries: slice, cutoff: float, _: Csr) -> np.ndarray:
    return times[entries] > cutoff


def _load_block(rows: slice, load: Callable[[], Csr], choose: _Chooser | None) -> RatingBlock:
    block = load()
    block = block._replace(data=block.data.astype(np.result_type(block.data, np.float32), copy=False))
    if choose is None:
        return RatingBlock(rows, block, None)
    is_held_out = choose(block)
    return RatingBlock(rows, block.select(~is_held_out), block.select(is_held_out))


def _summarise_block(block: RatingBlock, hashes: LabelHashes) -> tuple[np.ndarray, list[tuple[float, ...]], int]:
    """The columns' counts; the size, mean, variance and range of each part of the values; and the held-out's hash."""
    counts = np.zeros(len(hashes.columns), np.int64)
    moments: list[tuple[float, ...]] = []
    for start in range(0, len(block.train.data), _ENTRIES_PER_PART):
        part = slice(start, start + _ENTRIES_PER_PART)
        values = block.train.data[part].astype(float)
        np.add.at(counts, block.train.indices[part], 1)
        with np.errstate(invalid="ignore"):
            moments.append((len(values), values.mean(), values.var(), values.min(), values.max()))
    return counts, moments, hashes.hash_block(block.rows, block.held_out) if block.held_out else 0
