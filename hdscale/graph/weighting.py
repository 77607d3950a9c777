"""Ways to weight the rows of a fit. Each is a few numbers, from which a task makes the weights itself."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hdscale.linalg.segments import cut_range
from hdscale.store.labels import rehash_with_salt

# The most that a task needs for each row: to make its weights, or to hold them with those of two folds.
WEIGHTING_BYTES_PER_ROW = 10
# A Gaussian kernel is cut off at this many bandwidths from its centre.
KERNEL_CUTOFF = 4
# Temporary arrays of 64-bit numbers are made for this many rows at a time.
_ROWS_AT_ONCE = 2**17
# The shuffles for these purposes are numbered beyond those of any subsample or permutation.
_BOOTSTRAP_SHUFFLE = 2**22
_FOLDS_SHUFFLE = 2**23


class RowMetadata(NamedTuple):
    """What a weighting may use: hashes of the rows' labels, the user's weights, and each row's time or group."""

    keys: np.ndarray | None
    weights: np.ndarray | None
    covariate: np.ndarray | None
    seed: int

    def shuffle(self, number: int) -> np.ndarray:
        """Return a random order of the rows, which depends on their labels and not on their positions.

        It is the order of their salted hashes. To save memory, these are sorted one range of values at a time.
        """
        assert self.keys is not None
        keys = self.keys
        salt = 1 + number + 2**24 * self.seed
        if len(keys) <= _ROWS_AT_ONCE:
            return np.argsort(rehash_with_salt(keys, salt), kind="stable")
        # A hash's bucket is set by its top byte.
        bucket_of_row = np.empty(len(keys), np.uint8)
        for part in cut_range(len(keys), _ROWS_AT_ONCE):
            bucket_of_row[part] = rehash_with_salt(keys[part], salt) >> np.uint64(56)
        bucket_width = max(1, 256 * _ROWS_AT_ONCE // len(keys))
        bucket_of_row //= np.uint8(bucket_width)
        order = np.empty(len(keys), np.min_scalar_type(len(keys)))
        filled = 0
        for bucket in range(255 // bucket_width + 1):
            rows = np.flatnonzero(bucket_of_row == bucket)
            order[filled : filled + len(rows)] = rows[np.argsort(rehash_with_salt(keys[rows], salt), kind="stable")]
            filled += len(rows)
        return order

    def assign_folds(self, count: int) -> np.ndarray:
        """Return each row's fold for cross-validation."""
        order = self.shuffle(_FOLDS_SHUFFLE)
        folds = np.empty(len(order), np.int8)
        for fold in range(count):
            folds[order[fold::count]] = fold
        return folds


# Each row's weight, and how often the row is drawn, as a small whole number or a flag. None stands for all ones.
type WeightsAndRepeats = tuple[np.ndarray | None, np.ndarray | None]


class Weighting(Protocol):
    """Any of the classes below."""

    def __call__(self, rows: RowMetadata) -> WeightsAndRepeats: ...


@dataclass(frozen=True)
class AllRows:
    """Every row once, with the user's weight if it has one."""

    def __call__(self, rows: RowMetadata) -> WeightsAndRepeats:
        return rows.weights, None


@dataclass(frozen=True)
class Subsample:
    """`size` rows, drawn without replacement. Draws 2k and 2k + 1 come from opposite ends of one shuffle."""

    draw: int
    size: int

    def __call__(self, rows: RowMetadata) -> WeightsAndRepeats:
        order = rows.shuffle(self.draw // 2)
        return rows.weights, _to_mask(order[-self.size :] if self.draw % 2 else order[: self.size], len(order))


@dataclass(frozen=True)
class Bootstrap:
    """As many rows as there are, drawn with replacement."""

    draw: int

    def __call__(self, rows: RowMetadata) -> WeightsAndRepeats:
        order = rows.shuffle(_BOOTSTRAP_SHUFFLE)
        generator = np.random.default_rng([rows.seed, self.draw])
        # The chance that a row is drawn more than 255 times is under 1e-500.
        repeats = np.zeros(len(order), np.uint8)
        for part in cut_range(len(order), _ROWS_AT_ONCE):
            np.add.at(repeats, order[generator.integers(len(order), size=part.stop - part.start)], np.uint8(1))
        return rows.weights, repeats


@dataclass(frozen=True)
class TimeWindow:
    """The rows weighted by a Gaussian kernel around one time."""

    time: float
    bandwidth: float

    def __call__(self, rows: RowMetadata) -> WeightsAndRepeats:
        assert rows.covariate is not None
        weights = np.empty(len(rows.covariate), np.float32)
        for part in cut_range(len(weights), _ROWS_AT_ONCE):
            distance = np.abs(rows.covariate[part] - self.time) / self.bandwidth
            kernel = np.where(distance < KERNEL_CUTOFF, np.exp(-(distance**2) / 2), 0)
            weights[part] = kernel if rows.weights is None else kernel * rows.weights[part]
        return weights, None


@dataclass(frozen=True)
class Group:
    """The rows of group 0 or 1. A `permutation` above 0 first shuffles the groups among the rows that have one."""

    group: int
    permutation: int = 0

    def __call__(self, rows: RowMetadata) -> WeightsAndRepeats:
        assert rows.covariate is not None
        if not self.permutation:
            return rows.weights, rows.covariate == self.group
        order = rows.shuffle(self.permutation)
        order = order[(rows.covariate >= 0)[order]]
        members = np.split(order, [np.count_nonzero(rows.covariate == 0)])[self.group]
        return rows.weights, _to_mask(members, len(rows.covariate))


def _to_mask(positions: np.ndarray, size: int) -> np.ndarray:
    mask = np.zeros(size, bool)
    mask[positions] = True
    return mask
