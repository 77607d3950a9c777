"""Recipes for the row weights of a fit. A recipe is a few numbers; each task makes the weights itself."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hdscale.linalg.runs import parts
from hdscale.store.labels import salted

# The most that a task needs for each row: to make its weights, or to hold them with those of two folds.
TASK_ROW_BYTES = 10
# Arrays of wider numbers are made for this many rows at a time.
_AT_ONCE = 2**17


class Rows(NamedTuple):
    """What recipes know of the rows: hashes of their labels, their own weights, and a time or a group."""

    keys: np.ndarray | None
    weights: np.ndarray | None
    covariate: np.ndarray | None
    seed: int

    def shuffled(self, draw: int) -> np.ndarray:
        """The rows in a random order that depends on their labels and not on their places.

        That is the order of their salted hashes, which are sorted one range of values at a time to save memory.
        """
        assert self.keys is not None
        keys, salt = self.keys, 1 + draw + 2**24 * self.seed
        if len(keys) <= _AT_ONCE:
            return np.argsort(salted(keys, salt), kind="stable")
        top_byte = np.empty(len(keys), np.uint8)
        for part in parts(len(keys), _AT_ONCE):
            top_byte[part] = salted(keys[part], salt) >> np.uint64(56)
        step = max(1, 256 * _AT_ONCE // len(keys))
        top_byte //= np.uint8(step)
        order, done = np.empty(len(keys), np.min_scalar_type(len(keys))), 0
        for group in range(255 // step + 1):
            rows = np.flatnonzero(top_byte == group)
            order[done : done + len(rows)] = rows[np.argsort(salted(keys[rows], salt), kind="stable")]
            done += len(rows)
        return order

    def folds(self, count: int) -> np.ndarray:
        order = self.shuffled(2**23)
        folds = np.empty(len(order), np.int8)
        for fold in range(count):
            folds[order[fold::count]] = fold
        return folds


Weighting = tuple[np.ndarray | None, np.ndarray | None]


class Recipe(Protocol):
    def __call__(self, rows: Rows) -> Weighting:
        """Each row's weight, and how often it is drawn as a small whole number or a flag."""


def _marked(drawn: np.ndarray, size: int) -> np.ndarray:
    marks = np.zeros(size, bool)
    marks[drawn] = True
    return marks


@dataclass(frozen=True)
class Everything:
    def __call__(self, rows: Rows) -> Weighting:
        return rows.weights, None


@dataclass(frozen=True)
class Subsample:
    """`size` rows without replacement. Draws 2k and 2k + 1 come from opposite ends of one shuffle."""

    draw: int
    size: int

    def __call__(self, rows: Rows) -> Weighting:
        order = rows.shuffled(self.draw // 2)
        return rows.weights, _marked(order[-self.size :] if self.draw % 2 else order[: self.size], len(order))


@dataclass(frozen=True)
class Bootstrap:
    draw: int

    def __call__(self, rows: Rows) -> Weighting:
        order = rows.shuffled(2**22)
        generator = np.random.default_rng([rows.seed, self.draw])
        # The chance that a row is drawn more than 255 times is under 1e-500.
        counts = np.zeros(len(order), np.uint8)
        for part in parts(len(order), _AT_ONCE):
            np.add.at(counts, order[generator.integers(len(order), size=part.stop - part.start)], np.uint8(1))
        return rows.weights, counts


@dataclass(frozen=True)
class Window:
    """A Gaussian kernel around one time, cut off at four bandwidths."""

    time: float
    bandwidth: float

    def __call__(self, rows: Rows) -> Weighting:
        assert rows.covariate is not None
        weights = np.empty(len(rows.covariate), np.float32)
        for part in parts(len(weights), _AT_ONCE):
            distance = np.abs(rows.covariate[part] - self.time) / self.bandwidth
            kernel = np.where(distance < 4, np.exp(-(distance**2) / 2), 0)
            weights[part] = kernel if rows.weights is None else kernel * rows.weights[part]
        return weights, None


@dataclass(frozen=True)
class Group:
    """The rows of group 0 or 1; for `draw` above 0, after the groups' labels are shuffled."""

    group: int
    draw: int

    def __call__(self, rows: Rows) -> Weighting:
        assert rows.covariate is not None
        if self.draw:
            order = rows.shuffled(self.draw)
            order = order[(rows.covariate >= 0)[order]]
            drawn = np.split(order, [np.count_nonzero(rows.covariate == 0)])[self.group]
            return rows.weights, _marked(drawn, len(rows.covariate))
        return rows.weights, rows.covariate == self.group
