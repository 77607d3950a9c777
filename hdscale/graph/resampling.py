"""Confidence for edges, from fits on resamples: stability selection, the bootstrap and StARS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdscale.graph.edges import Edges, symmetrise, weights_of
from hdscale.graph.neighborhoods import NOT_CONVERGED, NOT_ESTIMABLE, Settings
from hdscale.graph.tasks import Tasks
from hdscale.graph.weighting import Bootstrap, Recipe, Subsample

_STARS_SAMPLES, _STARS_INSTABILITY, _STARS_RATIO, _STARS_STEPS, _STARS_AT_ONCE = 20, 0.05, 0.85, 30, 5


@dataclass(frozen=True)
class Resamples:
    """The graph of each resample, and which nodes could be estimated in it."""

    graphs: list[Edges]
    estimable: np.ndarray
    converged: bool

    def pairs(self) -> np.ndarray:
        """Every pair that is an edge in some resample."""
        return np.unique(np.concatenate([graph.pair for graph in self.graphs]))

    def trials(self, pairs: np.ndarray) -> np.ndarray:
        """For each pair, the number of resamples in which both nodes could be estimated."""
        low, high = np.divmod(pairs, self.estimable.shape[1])
        return sum((usable[low] & usable[high] for usable in self.estimable), np.zeros(len(pairs), int))

    def frequency(self, pairs: np.ndarray) -> np.ndarray:
        chosen = sum(np.isin(pairs, graph.pair, assume_unique=True).astype(int) for graph in self.graphs)
        return chosen / np.maximum(self.trials(pairs), 1)

    def mean_weight(self, pairs: np.ndarray) -> np.ndarray:
        return sum(weights_of(graph, pairs) for graph in self.graphs) / np.maximum(self.trials(pairs), 1)

    def quantiles(self, pairs: np.ndarray, levels: Sequence[float]) -> np.ndarray:
        """Of each pair's weight, which is zero in a resample that leaves the edge out."""
        low, high = np.divmod(pairs, self.estimable.shape[1])
        weights = np.array([weights_of(graph, pairs) for graph in self.graphs])
        ordered = np.sort(np.where(self.estimable[:, low] & self.estimable[:, high], weights, np.inf), axis=0)
        ordered[np.isinf(ordered)] = 0
        place = np.multiply.outer(levels, np.maximum(self.trials(pairs) - 1, 0))
        below, above = (np.take_along_axis(ordered, end(place).astype(int), axis=0) for end in (np.floor, np.ceil))
        return below + place % 1 * (above - below)

    def false_edge_bound(self, threshold: float) -> float:
        """Meinshausen and Buhlmann's bound on the expected number of false edges with at least this frequency."""
        nodes = self.estimable.any(axis=0).sum()
        chosen = np.mean([len(graph.pair) for graph in self.graphs])
        return float(chosen**2 / ((2 * threshold - 1) * max(nodes * (nodes - 1) / 2, 1)))


def resample(tasks: Tasks, recipes: Sequence[Recipe], settings: Settings, rule: str, stage: str) -> list[Resamples]:
    """One `Resamples` for each step of the settings' penalty."""
    graphs, status = [], []
    for fits in tasks.fit(recipes, settings, stage):
        graphs.append([symmetrise(fits, rule, step) for step in range(fits.penalty.shape[1])])
        status.append(fits.status.astype(np.int8))
    estimable, converged = np.array(status) != NOT_ESTIMABLE, not (np.array(status) == NOT_CONVERGED).any()
    return [Resamples(list(step), estimable, converged) for step in zip(*graphs, strict=True)]


def stability_selection(tasks: Tasks, settings: Settings, rule: str, count: int) -> Resamples:
    """Fits on halves of the rows, in complementary pairs."""
    recipes = [Subsample(draw, tasks.design.shape[0] // 2) for draw in range(count)]
    return resample(tasks, recipes, settings, rule, "subsamples")[0]


def bootstrap(tasks: Tasks, settings: Settings, rule: str, count: int) -> Resamples:
    return resample(tasks, [Bootstrap(draw) for draw in range(count)], settings, rule, "bootstrap samples")[0]


def stars(tasks: Tasks, settings: Settings, rule: str) -> tuple[float, np.ndarray, np.ndarray]:
    """The least penalty before subsamples disagree on 5% of pairs; then the penalties tried and that share for each."""
    rows, width = tasks.design.shape
    size = int(10 * np.sqrt(rows) if rows > 144 else 0.8 * rows)
    recipes = [Subsample(2 * draw, size) for draw in range(_STARS_SAMPLES)]
    grid = tasks.largest_penalty(settings) * _STARS_RATIO ** np.arange(_STARS_STEPS)
    instability: list[float] = []
    while len(instability) < len(grid) and max(instability, default=0) <= _STARS_INSTABILITY:
        part = replace(settings, penalty=tuple(grid[len(instability) :][:_STARS_AT_ONCE].tolist()), refit=False)
        for step in resample(tasks, recipes, part, rule, "StARS subsamples"):
            share = step.frequency(step.pairs())
            instability.append(float(2 * share @ (1 - share)) / (width * (width - 1) / 2))
    stable = int((np.maximum.accumulate(instability) <= _STARS_INSTABILITY).sum())
    return float(grid[max(stable - 1, 0)]), grid[: len(instability)], np.array(instability)
