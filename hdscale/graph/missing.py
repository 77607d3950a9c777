"""Missing predictors, filled so that they create no edges.

With a neighbour's gaps filled by its mean, that neighbour's own neighbours stand in for it and enter the
regression. So the mean-filled fit only nominates candidates. The node is then fitted again on those, with
each gap filled by its prediction from the row's other candidates (regression calibration). What the
stand-ins knew is then already in the filled column, and they drop out.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hdscale.graph.kernels.filling import fill
from hdscale.graph.path import Points, collect
from hdscale.graph.problems import INTERCEPT, Problems
from hdscale.graph.sample import Sample
from hdscale.jit.vectors import aligned_zeros, padded
from hdscale.linalg.runs import offsets, ranges

_EM_STEPS, _EM_TOLERANCE = 12, 2e-3


class FilledSample(Sample):
    """A sample with one column for each slot of `candidates`: a node's response, then its own filled predictors."""

    def __init__(self, sample: Sample, candidates: Problems) -> None:
        self.source = np.where(candidates.column == INTERCEPT, candidates.node[candidates.owner], candidates.column)
        for name in ("center", "gain", "binary", "loss", "mass", "size"):
            setattr(self, name, getattr(sample, name)[self.source])
        self.allowance, self.predictors = sample.allowance // 2, sample.predictors
        self._sample, self._candidates = sample, candidates
        self._square = offsets((candidates.sizes + 1) ** 2)
        self._precision = np.zeros(self._square[-1])
        self._held: list[tuple[np.ndarray, np.ndarray]] = []
        self._learn_precision()
        if 4 * len(self.source) * sample.design.shape[0] < self.allowance:
            self._held = list(self.tiles())

    def over(self, other: Sample) -> Sample:
        moved = object.__new__(FilledSample)
        vars(moved).update(vars(self), _sample=self._sample.over(other), _held=[])
        return moved

    def tiles(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield from self._held
        step = padded(max(1, self.allowance // (16 * len(self.source))))
        for tile, weights in () if self._held else self._sample.tiles():
            for first in range(0, tile.shape[1], step):
                out = aligned_zeros((len(self.source), min(step, tile.shape[1] - first)), np.float32)
                self._fill(tile, weights, np.zeros(0), first, out.shape[1], out)
                yield out, weights[first:]

    def _fill(
        self, tile: np.ndarray, weights: np.ndarray, moments: np.ndarray, first: int, size: int, out: np.ndarray
    ) -> None:
        sample, problems = self._sample, self._candidates
        fill(
            tile,
            weights,
            sample.columns,
            problems.node,
            problems.start,
            self._square,
            problems.column,
            self._precision,
            *problems.buffers(),
            moments,
            first,
            size,
            out,
        )

    def _learn_precision(self) -> None:
        """Fit each node's precision matrix by EM, over the rows where the node is observed."""
        widths, mass = self._candidates.sizes + 1, self._sample.mass[self._candidates.node]
        groups = []
        for width in np.unique(widths):
            members = np.flatnonzero(widths == width)
            cells = ranges(self._square[members], np.full(len(members), width**2)).reshape(-1, width, width)
            groups.append((cells, np.eye(width)))
            self._precision[cells] = np.eye(width)
        previous = np.zeros_like(self._precision)
        for _ in range(_EM_STEPS):
            moments = np.zeros_like(previous)
            for tile, weights in self._sample.tiles():
                self._fill(tile, weights, moments, 0, tile.shape[1], np.zeros((0, 0), np.float32))
            moments /= np.repeat(mass, widths**2)
            # Each node stops by itself, so that its answer does not depend on which others share its block.
            moving = np.maximum.reduceat(np.abs(moments - previous), self._square[:-1]) > _EM_TOLERANCE
            if not moving.any():
                break
            previous = np.where(np.repeat(moving, widths**2), moments, previous)
            for cells, identity in groups:
                lower = np.tril(previous[cells])
                # The ridge keeps collinear candidates from giving wild predictions.
                self._precision[cells] = np.linalg.inv(lower + np.tril(lower, -1).swapaxes(1, 2) + 1e-3 * identity)


def filled_path(
    screened: Points, sample: Sample, grid: np.ndarray, length: np.ndarray, tol: float, max_iter: int
) -> tuple[Points, Sample]:
    """Solve every node of a block again at `grid[b, :length[b]]`, on the neighbours it has anywhere in `screened`."""
    found, stride = screened.problems, len(sample.source) + 1
    pairs, slots = np.unique(found.node[found.owner] * stride + found.column + 1, return_index=True)
    node, sizes = np.unique(pairs // stride, return_counts=True)
    intercept = found.column[slots] == INTERCEPT
    candidates = Problems(node, offsets(sizes), found.column[slots], found.coef[slots] * intercept, found.factor[slots])
    filled = FilledSample(sample, candidates)
    problems = replace(
        candidates, node=candidates.start[:-1], column=np.where(intercept, INTERCEPT, np.arange(len(slots)))
    )
    penalties = grid[:, : length.max()]
    solved = problems.solve(filled, penalties, length, tol, max_iter)
    return collect(problems, solved, penalties, length, np.arange(len(grid)), np.zeros_like(length)), filled
