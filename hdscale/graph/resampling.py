"""Graphs fitted on resamples of the rows: for stability selection, the bootstrap, permutation tests and StARS."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hdscale.graph.edges import Edges, symmetrise, union_of_pairs
from hdscale.graph.neighborhoods import NOT_ESTIMABLE
from hdscale.graph.options import RegressionOptions
from hdscale.graph.parallel import ParallelFitter
from hdscale.graph.weighting import Bootstrap, Subsample, Weighting

_STARS_SUBSAMPLES = 20
_STARS_MOST_INSTABILITY = 0.05
# StARS lowers the penalty by this ratio at each step, and fits a few steps at a time until it can stop.
_STARS_STEP_RATIO = 0.85
_STARS_MOST_STEPS = 30
_STARS_STEPS_AT_ONCE = 5


@dataclass(frozen=True)
class ResampledGraphs:
    """The graph of each resample. `is_estimable` has a row for each resample and a column for each node.

    A resample counts for a pair only if both of its nodes could be estimated there.
    """

    graphs: list[Edges]
    is_estimable: np.ndarray
    has_converged: bool

    def chosen_pairs(self) -> np.ndarray:
        """Every pair that is an edge in some resample."""
        return union_of_pairs(self.graphs)

    def count_resamples(self, pairs: np.ndarray) -> np.ndarray:
        """How many resamples count for each pair."""
        low, high = np.divmod(pairs, self.is_estimable.shape[1])
        return sum((nodes[low] & nodes[high] for nodes in self.is_estimable), np.zeros(len(pairs), int))

    def frequency(self, pairs: np.ndarray) -> np.ndarray:
        """The share of the resamples in which each pair is an edge."""
        times_chosen = sum(np.isin(pairs, graph.pair, assume_unique=True).astype(int) for graph in self.graphs)
        return times_chosen / np.maximum(self.count_resamples(pairs), 1)

    def mean_weight(self, pairs: np.ndarray) -> np.ndarray:
        """The mean of each pair's weight, which is zero in a resample that leaves the edge out."""
        return sum(graph.weights_of(pairs) for graph in self.graphs) / np.maximum(self.count_resamples(pairs), 1)

    def weight_quantiles(self, pairs: np.ndarray, levels: Sequence[float]) -> np.ndarray:
        """Like `mean_weight`, with a row of quantiles for each level."""
        low, high = np.divmod(pairs, self.is_estimable.shape[1])
        weights = np.array([graph.weights_of(pairs) for graph in self.graphs])
        # The resamples that do not count are sorted to the end, where no quantile reaches.
        ordered = np.sort(np.where(self.is_estimable[:, low] & self.is_estimable[:, high], weights, np.inf), axis=0)
        ordered[np.isinf(ordered)] = 0
        rank = np.multiply.outer(levels, np.maximum(self.count_resamples(pairs) - 1, 0))
        below = np.take_along_axis(ordered, np.floor(rank).astype(int), axis=0)
        above = np.take_along_axis(ordered, np.ceil(rank).astype(int), axis=0)
        return below + rank % 1 * (above - below)

    def false_edge_bound(self, threshold: float) -> float:
        """Meinshausen and Buhlmann's bound on the expected number of false edges with at least this frequency."""
        nodes = self.is_estimable.any(axis=0).sum()
        mean_edges = np.mean([len(graph.pair) for graph in self.graphs])
        return float(mean_edges**2 / ((2 * threshold - 1) * max(nodes * (nodes - 1) / 2, 1)))


def fit_resamples(
    fitter: ParallelFitter, weightings: Sequence[Weighting], options: RegressionOptions, stage: str
) -> list[ResampledGraphs]:
    """Fit a graph under each weighting. The list has an entry for each step of the options' penalty."""
    paths, estimable_nodes = [], []
    has_converged = True
    for fits in fitter.fit_each(weightings, options, stage):
        paths.append([symmetrise(fits, options.rule, step) for step in range(fits.n_steps)])
        estimable_nodes.append(fits.status != NOT_ESTIMABLE)
        has_converged &= fits.has_converged
    is_estimable = np.array(estimable_nodes)
    return [ResampledGraphs(list(graphs), is_estimable, has_converged) for graphs in zip(*paths, strict=True)]


def fit_half_samples(fitter: ParallelFitter, options: RegressionOptions, count: int) -> ResampledGraphs:
    """Fit `count` halves of the rows, in complementary pairs, as stability selection needs."""
    halves = [Subsample(draw, fitter.data.shape[0] // 2) for draw in range(count)]
    return fit_resamples(fitter, halves, options, "subsamples")[0]


def fit_bootstrap_samples(fitter: ParallelFitter, options: RegressionOptions, count: int) -> ResampledGraphs:
    """Fit `count` samples of the rows that are drawn with replacement."""
    return fit_resamples(fitter, [Bootstrap(draw) for draw in range(count)], options, "bootstrap samples")[0]


class StarsPath(NamedTuple):
    """The penalty that StARS chose, all those that it tried, and the instability at each."""

    chosen: float
    penalties: np.ndarray
    instability: np.ndarray


def choose_by_stars(fitter: ParallelFitter, options: RegressionOptions) -> StarsPath:
    """Lower the penalty until the graphs of subsamples disagree too much.

    This is the Stability Approach to Regularization Selection. The instability is the chance that two subsamples
    disagree on whether a random pair of nodes is an edge.
    """
    rows, width = fitter.data.shape
    size = int(10 * np.sqrt(rows) if rows > 144 else 0.8 * rows)
    # Only even draws are used, so that each subsample comes from a shuffle of its own.
    subsamples = [Subsample(2 * draw, size) for draw in range(_STARS_SUBSAMPLES)]
    grid = fitter.find_largest_penalty(options) * _STARS_STEP_RATIO ** np.arange(_STARS_MOST_STEPS)
    instability: list[float] = []
    while len(instability) < len(grid) and max(instability, default=0) <= _STARS_MOST_INSTABILITY:
        penalties = tuple(grid[len(instability) :][:_STARS_STEPS_AT_ONCE].tolist())
        at_penalties = replace(options, penalty=penalties, refit=False)
        for graphs in fit_resamples(fitter, subsamples, at_penalties, "StARS subsamples"):
            frequency = graphs.frequency(graphs.chosen_pairs())
            instability.append(float(2 * frequency @ (1 - frequency)) / (width * (width - 1) / 2))
    n_stable = int((np.maximum.accumulate(instability) <= _STARS_MOST_INSTABILITY).sum())
    return StarsPath(float(grid[max(n_stable - 1, 0)]), grid[: len(instability)], np.array(instability))
