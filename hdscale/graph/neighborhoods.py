"""The task: fit one block of nodes on one sample, choosing each node's penalty."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hdscale.graph.criterion import LASSO_SHARE, Criterion
from hdscale.graph.factors import EdgeFactors, Twins
from hdscale.graph.missing import filled_path
from hdscale.graph.path import STEPS, PathSolver, Points
from hdscale.graph.sample import Sample

STATUS = ("ok", "not estimable", "path limit", "not converged")
OK, NOT_ESTIMABLE, PATH_LIMIT, NOT_CONVERGED = range(4)
# Small enough to leave an ordinary refit unchanged to four digits; it holds a separable one near 5.
_REFIT_RIDGE = 1e-5


@dataclass(frozen=True)
class Settings:
    """`penalty` is "auto", "ebic", "cv" or falling values common to all nodes, each of which gives a *step*."""

    penalty: str | tuple[float, ...]
    gamma: float
    refit: bool
    factors: EdgeFactors
    tol: float
    max_iter: int


class Regressions(NamedTuple):
    """Fits of some nodes. Arrays down to `scale` have one row for each node, and the 2-D ones a column for each
    step.
    """

    intercept: np.ndarray
    penalty: np.ndarray
    kkt: np.ndarray
    variance: np.ndarray
    status: np.ndarray
    samples: np.ndarray
    effective: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    step: np.ndarray
    node: np.ndarray
    neighbor: np.ndarray
    coef: np.ndarray

    @staticmethod
    def join(parts: Sequence["Regressions"]) -> "Regressions":
        return Regressions(*map(np.concatenate, zip(*parts, strict=True)))


def largest_penalty(sample: Sample, block: np.ndarray, settings: Settings) -> float:
    """The least penalty at which no node of the block has a neighbour."""
    nodes = block[sample.usable[block]]
    return float(_solver(sample, nodes, settings).largest.max()) if len(nodes) else 0.0


def fit_nodes(sample: Sample, block: np.ndarray, settings: Settings, folds: np.ndarray | None) -> Regressions:
    """`folds` gives each row's fold, and is needed only for cross-validation."""
    nodes = block[sample.usable[block]]
    steps = 1 if isinstance(settings.penalty, str) else len(settings.penalty)
    intercept, penalty, kkt = np.zeros((3, len(block), steps))
    variance, status = np.ones((len(block), steps)), np.where(sample.usable[block], OK, NOT_ESTIMABLE)
    scale = 1 / np.where(sample.usable, sample.gain, 1)[block]
    described = (
        intercept,
        penalty,
        kkt,
        variance,
        status,
        sample.count[block],
        sample.size[block],
        sample.center[block],
        scale,
    )
    if not len(nodes):
        none = np.zeros(0, np.int64)
        return Regressions(*described, none, none, none, np.zeros(0))

    points, fitted, limited = _choose(sample, nodes, settings, folds)
    if settings.refit:
        ridge = np.full(len(points.row), _REFIT_RIDGE)
        problems, solved = points.problems.refit(fitted, ridge, settings.tol / 4, settings.max_iter)
        points = replace(
            points, problems=problems, loss=solved.loss[:, 0], kkt=np.maximum(points.kkt, solved.kkt[:, 0])
        )
    problems, at = points.problems, (nodes[points.row] - block[0], points.step)
    active = problems.active
    # Binary predictors are reported uncentred, as -1 and +1.
    shift = problems.total(active * problems.coef * (fitted.center * fitted.binary)[problems.column])
    intercept[at], penalty[at], kkt[at] = problems.coef[problems.start[:-1]] - shift, points.penalty, points.kkt
    variance[at] = np.where(fitted.binary[problems.node], 1, np.maximum(2 * points.loss, 1e-12))
    status[nodes[limited] - block[0]] = PATH_LIMIT
    status[kkt.max(axis=1) > settings.tol] = NOT_CONVERGED
    owner = problems.owner[active]
    node, column = fitted.source[problems.node[owner]], fitted.source[problems.column[active]]
    term, neighbor, share = Twins(sample.design, settings.factors).split(node, column)
    return Regressions(*described, points.step[owner[term]], node[term], neighbor, problems.coef[active][term] * share)


def _solver(sample: Sample, nodes: np.ndarray, settings: Settings) -> PathSolver:
    factor = Twins(sample.design, settings.factors).block_factors(sample, nodes, settings.factors)
    # Half the tolerance, so that the residual still meets it when recomputed with other rounding.
    return PathSolver(sample, nodes, factor, settings.tol / 2, settings.max_iter)


def _path(
    sample: Sample, nodes: np.ndarray, settings: Settings, grid: np.ndarray, length: np.ndarray
) -> tuple[Points, Sample]:
    points = _solver(sample, nodes, settings).run(grid, length)
    if sample.design.coding.missing:
        return filled_path(points, sample, grid, length, settings.tol / 2, settings.max_iter)
    return points, sample


def _choose(
    sample: Sample, nodes: np.ndarray, settings: Settings, folds: np.ndarray | None
) -> tuple[Points, Sample, np.ndarray]:
    """The solutions to report, the sample whose columns they use, and which nodes' paths ended at the limit on
    neighbours.
    """
    if not isinstance(settings.penalty, str):
        grid = np.tile(settings.penalty, (len(nodes), 1))
        return *_path(sample, nodes, settings, grid, np.full(len(nodes), grid.shape[1])), np.zeros(len(nodes), bool)

    def criterion(scored: Sample, responses: np.ndarray) -> Criterion:
        gamma = settings.gamma if folds is None else 0.0
        return Criterion(scored, responses, gamma, LASSO_SHARE[str(settings.penalty)], settings.max_iter)

    solver, scores, fitted = _solver(sample, nodes, settings), criterion(sample, nodes), sample
    grid = solver.automatic_grid()
    points = solver.run(grid, np.full(len(nodes), STEPS), scores.record)
    length = scores.last() + 1
    if sample.design.coding.missing:
        screened = points.take(np.flatnonzero(points.step < length[points.row]))
        points, fitted = filled_path(screened, sample, grid, length, solver.tol, settings.max_iter)
        scores = criterion(fitted, np.unique(points.problems.node))
        scores.record(points)
    best = scores.best() if folds is None else _cross_validate(sample, nodes, settings, grid, length, folds)
    chosen = points.take(np.flatnonzero(points.step == best[points.row]))
    return replace(chosen, step=np.zeros_like(chosen.step)), fitted, scores.limited()


def _cross_validate(
    sample: Sample, nodes: np.ndarray, settings: Settings, grid: np.ndarray, length: np.ndarray, folds: np.ndarray
) -> np.ndarray:
    """The first step whose held-out loss is within one standard error of the least, comparing fold by fold."""
    count = int(folds.max()) + 1
    losses = np.zeros((count, len(nodes), STEPS))
    repeats = True if sample.repeats is None else sample.repeats
    for fold in range(count):
        trained, held_out = (
            Sample(sample.design, sample.allowance, sample.weights, repeats * rows)
            for rows in (folds != fold, folds == fold)
        )
        rows = np.flatnonzero(trained.usable[nodes])
        if len(rows):
            points, fitted = _path(trained, nodes[rows], settings, grid[rows], length[rows])
            losses[fold, rows[points.row], points.step] = points.problems.loss(fitted.over(held_out))
    within = np.arange(STEPS) < length[:, None]
    least = np.where(within, losses.sum(axis=0), np.inf).argmin(axis=1)
    excess = losses - losses[:, np.arange(len(nodes)), least][..., None]
    return (within & (excess.mean(axis=0) <= excess.std(axis=0, ddof=1) / np.sqrt(count))).argmax(axis=1)
