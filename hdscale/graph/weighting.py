"""Recipes for the row weights of a fit. A recipe is a few numbers; each task makes the weights itself."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hdscale.store.labels import salted


class Rows(NamedTuple):
    """What recipes know of the rows: hashes of their labels, their own weights, and a time or a group."""

    keys: np.ndarray | None
    weights: np.ndarray | None
    covariate: np.ndarray | None
    seed: int

    def shuffled(self, draw: int) -> np.ndarray:
        """The rows in a random order that depends on their labels and not on their places."""
        assert self.keys is not None
        return np.argsort(salted(self.keys, 1 + draw + 2**24 * self.seed), kind="stable")

    def folds(self, count: int) -> np.ndarray:
        order = self.shuffled(2**23)
        folds = np.empty(len(order), np.int16)
        folds[order] = np.arange(len(order)) % count
        return folds


Weighting = tuple[np.ndarray | None, np.ndarray | None]


class Recipe(Protocol):
    def __call__(self, rows: Rows) -> Weighting:
        """Each row's weight and how often it is drawn."""


def _counts(drawn: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(drawn, minlength=size).astype(np.float32)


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
        return rows.weights, _counts(order[-self.size :] if self.draw % 2 else order[: self.size], len(order))


@dataclass(frozen=True)
class Bootstrap:
    draw: int

    def __call__(self, rows: Rows) -> Weighting:
        order = rows.shuffled(2**22)
        drawn = np.random.default_rng([rows.seed, self.draw]).integers(len(order), size=len(order))
        return rows.weights, _counts(order[drawn], len(order))


@dataclass(frozen=True)
class Window:
    """A Gaussian kernel around one time, cut off at four bandwidths."""

    time: float
    bandwidth: float

    def __call__(self, rows: Rows) -> Weighting:
        assert rows.covariate is not None
        distance = np.abs(rows.covariate - self.time) / self.bandwidth
        kernel = np.where(distance < 4, np.exp(-(distance**2) / 2), 0)
        return kernel if rows.weights is None else kernel * rows.weights, None


@dataclass(frozen=True)
class Group:
    """The rows of group 0 or 1; for `draw` above 0, after the groups' labels are shuffled."""

    group: int
    draw: int

    def __call__(self, rows: Rows) -> Weighting:
        assert rows.covariate is not None
        members = rows.covariate == self.group
        if self.draw:
            order = rows.shuffled(self.draw)
            order = order[rows.covariate[order] >= 0]
            drawn = np.split(order, [np.count_nonzero(rows.covariate == 0)])[self.group]
            return rows.weights, _counts(drawn, len(members))
        return rows.weights, members.astype(np.float32)
