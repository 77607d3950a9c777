"""Penalty paths for a block of nodes, by working sets.

A round solves every unfinished node at its next few penalties on a small set of columns. One matrix
product then gives all the nodes' gradients over all columns, which proves those solutions optimal or
names the columns to add.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hdscale.graph.kernels import regression, screening
from hdscale.graph.kernels.losses import null_intercepts
from hdscale.graph.problems import INTERCEPT, Problems, Solved
from hdscale.graph.sample import Sample
from hdscale.jit.vectors import aligned_zeros
from hdscale.linalg.kernels.gram import RUN
from hdscale.linalg.runs import offsets, ranges

# Automatic paths start where the first neighbour enters and fall by this ratio, to a thousandth at most.
RATIO, STEPS = 0.9, 66
# Columns whose gradient is within this share of the penalty are worth carrying in the working set.
_NEAR = 0.75
_SHORT_STRIDE, _PRODUCT_COLUMNS = 3, 512


@dataclass(frozen=True)
class Points:
    """Solutions, one problem each: `row` is the node's place in its block and `step` the penalty's in its path."""

    problems: Problems
    row: np.ndarray
    step: np.ndarray
    penalty: np.ndarray
    loss: np.ndarray
    kkt: np.ndarray

    def take(self, chosen: np.ndarray) -> "Points":
        return Points(self.problems.take(chosen), *(values[chosen] for values in self._columns()))

    @staticmethod
    def join(parts: Sequence["Points"]) -> "Points":
        columns = zip(*(part._columns() for part in parts), strict=True)
        return Points(Problems.join([part.problems for part in parts]), *map(np.concatenate, columns))

    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.row, self.step, self.penalty, self.loss, self.kkt


def collect(
    problems: Problems, solved: Solved, penalties: np.ndarray, count: np.ndarray, rows: np.ndarray, first: np.ndarray
) -> Points:
    """The first `count[b]` solutions of each problem, which began at step `first[b]`."""
    which, k = np.repeat(np.arange(len(count)), count), ranges(np.zeros_like(count), count)
    taken = problems.take(which)
    kept = replace(taken, coef=solved.points[k[taken.owner], problems.slots(which)]).compact()
    return Points(kept, rows[which], first[which] + k, penalties[which, k], solved.loss[which, k], solved.kkt[which, k])


class PathSolver:
    """`factor[b, t]` scales the penalty on column t for `nodes[b]`: 0 requires it and infinity forbids it."""

    def __init__(self, sample: Sample, nodes: np.ndarray, factor: np.ndarray, tol: float, max_iter: int) -> None:
        self.sample, self.factor, self.tol, self.max_iter = sample, factor, tol, max_iter
        self.rows = np.arange(len(nodes))
        start = _null_models(sample, nodes, factor)
        ones = np.ones(len(nodes), np.int64)
        if start.sizes.max() > 1 or np.isnan(start.coef).any():
            start = replace(start, coef=np.nan_to_num(start.coef))
            start = replace(start, coef=start.solve(sample, np.ones((len(nodes), 1)), ones, tol, max_iter).points[0])
        # The anchor is the last point whose whole gradient is known.
        self.problems, self.anchor = start, start.coef
        self.gradient, _ = self._product(start.coef[None], ones - 1)
        self.bounds = np.abs(self.gradient)
        ratios = np.divide(self.bounds, factor, out=np.zeros_like(self.bounds), where=factor > 0)
        self.largest = np.maximum(ratios.max(axis=1), 1e-6).astype(float)

    def automatic_grid(self) -> np.ndarray:
        return self.largest[:, None] * RATIO ** np.arange(STEPS)

    def run(self, grid: np.ndarray, length: np.ndarray, ended: Callable[[Points], np.ndarray] | None = None) -> Points:
        """Solve node b at `grid[b, :length[b]]`, or until `ended`, shown each round's solutions, marks it."""
        done, tries = np.zeros((2, len(grid)), np.int64)
        stride = np.full(len(grid), grid.shape[1])
        reach, found = np.full(len(grid), _SHORT_STRIDE), []
        while len(self.rows):
            rows = self.rows
            steps = np.minimum(done[rows, None] + np.arange(stride[rows].max()), length[rows, None] - 1)
            penalties = grid[rows[:, None], steps]
            count = np.minimum(stride[rows], length[rows] - done[rows])
            # Below the noise level columns enter in crowds, so strides there start short and must earn their length.
            count = np.minimum(count, np.maximum((penalties > self._noise_level()[:, None]).sum(axis=1), reach[rows]))
            self._choose_columns(penalties[np.arange(len(rows)), count - 1], tries[rows])
            penalties = np.ascontiguousarray(penalties[:, : count.max()])
            solved = self.problems.solve(self.sample, penalties, count, self.tol, self.max_iter)
            excess = self._check(solved, penalties, count)
            proved = np.minimum(np.cumprod(excess <= self.tol, axis=1).sum(axis=1), count)
            tries[rows] = np.where(proved > 0, 0, tries[rows] + (count == 1))
            proved[tries[rows] >= self.max_iter] = 1
            solved = solved._replace(kkt=np.maximum(solved.kkt, excess))
            found.append(collect(self.problems, solved, penalties, proved, rows, done[rows]))
            done[rows] += proved
            reach[rows] = np.where(proved < count, _SHORT_STRIDE, reach[rows] * (1 + (count == reach[rows])))
            stride[rows] = np.where(proved == count, np.maximum(stride[rows], 2 * count), np.maximum(2 * proved, 1))
            stride = np.minimum(stride, grid.shape[1])
            going = done[rows] < length[rows]
            if ended is not None:
                going &= ~ended(found[-1])[rows]
            self._carry_on(solved, np.minimum(proved, count - 1), np.flatnonzero(going))
        return Points.join(found)

    def _noise_level(self) -> np.ndarray:
        """About the penalty at which a handful of unrelated columns have entered."""
        width = self.bounds.shape[1]
        spread = 1.25 * np.abs(self.gradient[self.rows, :: 1 + width // 256]).mean(axis=1)
        spread = np.minimum(spread, self.sample.size[self.problems.node] ** -0.5)
        return spread * np.sqrt(2 * np.log(max(width / 20, 1.5)))

    def _choose_columns(self, penalty: np.ndarray, tries: np.ndarray) -> None:
        """Rebuild the working sets for solving down to `penalty`."""
        old = self.problems
        # After a few failures nothing is dropped, so that the sets cannot cycle.
        keep = (old.coef != 0) | (self.anchor != 0) | (old.factor == 0) | (tries > 3)[old.owner]
        kept = old.total(keep).astype(np.int64)
        quota = np.maximum(15, kept)
        column, origin = np.empty((2, (kept + quota).sum()), np.int64)
        sizes = np.empty_like(kept)
        used = screening.shortlist(
            self.bounds,
            self.factor,
            self.rows,
            old.start,
            old.column,
            keep,
            _NEAR * penalty,
            quota,
            column,
            origin,
            sizes,
        )
        column, origin = column[:used], origin[:used]
        factor = np.where(column == INTERCEPT, 0.0, self.factor[np.repeat(self.rows, sizes), column]).astype(float)
        self.problems = Problems(old.node, offsets(sizes), column, np.append(old.coef, 0)[origin], factor)
        self.anchor = np.append(self.anchor, 0)[origin]

    def _check(self, solved: Solved, penalties: np.ndarray, count: np.ndarray) -> np.ndarray:
        """A bound on each solution's KKT violation outside its working set; infinite where none was computed."""
        problems, sample = self.problems, self.sample
        points = np.vstack([self.anchor, solved.points])
        self.bounds, inner = self._product(points, count)
        excess = np.full(penalties.shape, np.inf)
        screening.certify(
            self.gradient,
            self.bounds,
            self.factor,
            sample.norm,
            self.rows,
            problems.start,
            problems.column,
            sample.mass[problems.node],
            inner,
            penalties,
            count,
            self.tol,
            excess,
        )
        self.anchor = points[count[problems.owner], np.arange(len(self.anchor))]
        return excess

    def _carry_on(self, solved: Solved, restart: np.ndarray, going: np.ndarray) -> None:
        problems = self.problems
        coef = solved.points[restart[problems.owner], np.arange(len(problems.coef))]
        self.anchor = self.anchor[problems.slots(going)]
        self.problems = replace(problems, coef=coef).take(going)
        self.rows, self.bounds = self.rows[going], self.bounds[going]

    def _product(self, points: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Minus the gradient over all columns at `points[last]`, and the inner products that `certify` needs."""
        problems, sample = self.problems, self.sample
        width = sample.design.shape[1]
        gradient, inner = np.zeros((len(problems), width), np.float32), np.zeros((len(problems), len(points), 2))
        buffers, kept = problems.buffers(), aligned_zeros((2, RUN), np.float32)
        for tile, weights in sample.tiles():
            residuals = np.empty((len(problems), tile.shape[1]), np.float32)
            regression.residuals(
                tile,
                weights,
                sample.columns,
                problems.node,
                problems.start,
                problems.column,
                points,
                last,
                *buffers,
                kept,
                residuals,
                inner,
            )
            values = np.empty((min(width, _PRODUCT_COLUMNS), tile.shape[1]), np.float32)
            for first in range(0, width, _PRODUCT_COLUMNS):
                part = slice(first, min(first + _PRODUCT_COLUMNS, width))
                regression.predictors(tile[part], sample.center[part], sample.gain[part], values)
                gradient[:, part] += residuals @ values[: part.stop - first].T
        gradient /= sample.mass[problems.node, None].astype(np.float32)
        return gradient, inner


def _null_models(sample: Sample, nodes: np.ndarray, factor: np.ndarray) -> Problems:
    """Each node on its intercept and required neighbours, with the intercept that is right without them."""
    rows, required = np.divmod(np.flatnonzero(factor == 0), factor.shape[1])
    start = offsets(1 + np.bincount(rows, minlength=len(nodes)))
    column = np.insert(required, np.searchsorted(rows, np.arange(len(nodes))), INTERCEPT)
    coef = np.zeros(len(column))
    coef[start[:-1]] = null_intercepts(sample.loss[nodes], sample.center[nodes])
    return Problems(nodes, start, column, coef, np.zeros(len(column)))
