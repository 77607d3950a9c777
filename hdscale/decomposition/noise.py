"""Automatic penalties, from a robust estimate of the noise, and the refit that undoes their shrinkage.

Components join a few at a time, unshrunk, while the residuals' robust scale is tracked. That ends when the
residuals look like noise; when the newcomers explain outliers rather than the bulk of the entries; or when
they have long brought little. The sparse penalty is then set by the noise, and the nuclear penalty just above
the largest structure that was left out.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import erfc

from hdscale.decomposition.iterate import Iterate
from hdscale.decomposition.kernels.huber import CLIPPED_SQUARES, INNER_SQUARES
from hdscale.decomposition.schedule import SHRINK

# An entry is an outlier beyond this many standard deviations of the noise.
CUTOFF = 3.0
# How far the nuclear penalty stays above the singular values that it must keep out.
_MARGIN = 1.25
# Components that lower the robust variance by less than this share of their own are fitting outliers.
_EFFICIENCY = 0.1
# Past this rank, a component must lower the robust scale by this share, or by more than the one before.
_PATIENCE, _WORTH = 16, 0.02
# In video, a component on this few of the frames and of the pixels is something that came and went.
_BRIEF, _LOCAL, _LEAST_FRAMES = 0.17, 0.55, 40
# That holds only against a still background: a first component on this many of the frames.
_STILL = 0.8
# The least noise assumed, as a share of the data's size. Outlying rows move slowly at a low level, so theirs is higher.
_FLOOR, _GROUP_FLOOR = 2e-5, 1e-3
_STAGE_PASSES, _REFIT_PASSES = 60, 80


class Penalties(NamedTuple):
    penalty: float
    level: float


class _Stage(NamedTuple):
    """A fit of some rank: its noise, the spectral norm that noise would have, and the one its residuals do have."""

    rank: int
    noise: float
    edge: float
    following: float
    values: np.ndarray


def default_ratio(shape: tuple[int, int], grouped: bool) -> float:
    """The sparse penalty over the nuclear one, when no noise estimate sets them apart.

    A whole row is cheaper as an outlier than as a component if the ratio is under 1, and a clean row stays in the
    low-rank part if the ratio is above the root of its leverage, which averages rank / rows.
    """
    return float(min(0.8, np.sqrt(20 / shape[0])) if grouped else max(shape) ** -0.5)


def automatic_penalties(iterate: Iterate, frames: int | None, stop: int) -> tuple[Penalties, float]:
    """The penalties and the noise's standard deviation. `frames` is the axis of the samples, if they may be frames."""
    cap = iterate.max_rank
    opening = _opening(iterate, stop)
    stages = [_settle(iterate, 1, opening, opening, stop)]
    while (chosen := _choice(iterate, stages, cap, frames)) is None and len(iterate.history) < stop:
        stages.append(
            _settle(iterate, min(cap, iterate.max_rank + max(1, iterate.max_rank // 2)), stages[-1], opening, stop)
        )
    chosen = chosen or stages[-1]
    level = _level(iterate, chosen.noise)
    penalties = Penalties(max(_MARGIN * max(chosen.edge, chosen.following), level / 0.8), level)
    if chosen.rank < iterate.rank:
        iterate.clear()
    iterate.max_rank = cap
    return penalties, chosen.noise


def refit(iterate: Iterate, penalties: Penalties, stop: int) -> None:
    """Fit again at the present rank, with no penalty on the low-rank part and the outliers' pull fading with their
    size.
    """
    iterate.max_rank = iterate.rank
    iterate.restart()
    for _ in range(min(_REFIT_PASSES, stop - len(iterate.history)) if iterate.rank else 0):
        iterate.step(*penalties, 0.01, shrink=False, fade=True)
        if iterate.stride < 0.005 * np.sqrt(iterate.rank):
            break


def _choice(iterate: Iterate, stages: list[_Stage], cap: int, frames: int | None) -> _Stage | None:
    """The stage to stop at, or None to go on."""
    last, cells = stages[-1], np.prod(iterate.problem.shape)
    for stage in stages[:-1]:
        # A newcomer may have outgrown the others, but never the first, whose own changes would swamp it.
        grown = np.square(last.values[1:]).sum() - np.square(stage.values[1:]).sum()
        added = max(np.square(last.values[stage.rank :]).sum(), grown if stage.rank else 0) / cells
        if added > 0.2 * stage.noise**2 and stage.noise**2 - last.noise**2 < _EFFICIENCY * added:
            return stage
    if frames is not None and iterate.problem.shape[frames] >= _LEAST_FRAMES and len(stages) > 1:
        spreads = iterate.spreads()
        still = (spreads[frames][:1] > _STILL).any()
        if still and ((spreads[frames] < _BRIEF) & (spreads[1 - frames] < _LOCAL))[1:].any():
            return stages[-2]
    rows, columns = iterate.problem.shape
    crowded = last.rank * (rows + columns) > iterate.problem.observed / 2
    if last.following <= _MARGIN * last.edge or iterate.max_rank >= cap or crowded:
        return last
    gains = -np.diff(np.log([stage.noise for stage in stages])) / np.maximum(
        np.diff([stage.rank for stage in stages]), 1
    )
    if last.rank >= _PATIENCE and gains[-1] < min(_WORTH, 0.95 * gains[-2]):
        return min(stages, key=lambda stage: np.log(stage.noise) + _WORTH * stage.rank)
    return None


def _opening(iterate: Iterate, stop: int) -> _Stage:
    """Before any component joins, bring the level down to the scale of the bulk of the values that are not zero."""
    problem, noise = iterate.problem, 1.0
    iterate.max_rank = 0
    while not problem.grouped and problem.zeros < problem.observed and len(iterate.history) < stop - 1:
        iterate.step(_edge(iterate, noise), CUTOFF * noise, 1.0, inner=noise)
        spread = np.interp(
            iterate.sums[INNER_SQUARES] / (problem.observed - problem.zeros) / noise**2, _CLIPPED, _SPREADS
        )
        if spread > 0.5:
            break
        noise *= spread
    return _Stage(0, noise, _edge(iterate, noise), 0.0, np.zeros(0))


def _settle(iterate: Iterate, most: int, start: _Stage, opening: _Stage, stop: int) -> _Stage:
    """Let the rank rise to `most`, and step until the noise level agrees with the residuals it leaves.

    Each pass gives Huber's scale estimate, in which a residual counts only up to one standard deviation.
    """
    problem, noise, edge = iterate.problem, start.noise, start.edge
    rows, columns = problem.shape
    iterate.max_rank, calm = most, 0
    for done in range(max(1, min(_STAGE_PASSES, stop - len(iterate.history)))):
        rank, inner = iterate.rank, noise * (1.5 * np.sqrt(problem.observed / rows) if problem.grouped else 1)
        iterate.restart()
        iterate.step(_MARGIN * edge, _level(iterate, noise), 0.01, inner=inner, shrink=False)
        free = max(1 - rank * (rows + columns - rank) / problem.observed, 0.1)
        clipped, inside = iterate.sums[[CLIPPED_SQUARES, INNER_SQUARES]] / problem.observed
        seen = np.sqrt(inside) if problem.grouped else noise * np.interp(inside / noise**2, _CLIPPED, _SPREADS)
        # Without noise the estimate would fall for ever.
        size = np.sqrt(np.square(iterate.values).sum() / (rows * columns))
        floor = max(size, opening.noise) * (_GROUP_FLOOR if problem.grouped else _FLOOR)
        change = float(np.clip(max(seen / np.sqrt(free), floor) / noise, SHRINK, 1.5))
        calm = calm + 1 if done and iterate.rank == rank and abs(change - 1) < 0.05 else 0
        # The first pass measures the rank before, and a level that falls ahead of the fit leaves it stranded.
        change = change if done and iterate.stride < 0.8 * np.sqrt(rank + 1) else max(change, 1.0)
        noise, edge = noise * change, _edge(iterate, max(np.sqrt(clipped / free) * min(change, 1), floor))
        # A newcomer that keeps growing while the noise stays put is eating outliers, and need not finish.
        if calm and (iterate.stride < 0.5 * np.sqrt(rank + 1) or (start.rank and calm >= 4)):
            break
    following = iterate.spectrum[iterate.rank :].max(initial=0)
    return _Stage(iterate.rank, noise, edge, float(following), iterate.values)


def _edge(iterate: Iterate, spread: float) -> float:
    """The spectral norm of noise with this standard deviation."""
    rows, columns = iterate.problem.shape
    return float(spread * np.sqrt(iterate.problem.observed) * (rows**-0.5 + columns**-0.5))


def _level(iterate: Iterate, noise: float) -> float:
    problem = iterate.problem
    if not problem.grouped:
        return CUTOFF * noise
    # The norm of a clean row's noise stays under this for all rows at once, with a margin.
    return float(1.2 * noise * (np.sqrt(problem.observed / problem.shape[0]) + np.sqrt(2 * np.log(problem.shape[0]))))


def _clipped_variance(spread: np.ndarray) -> np.ndarray:
    """E min(x^2, 1) for Gaussian x of this standard deviation."""
    tail = erfc(1 / (spread * np.sqrt(2)))
    return spread**2 * (1 - tail) - spread * np.sqrt(2 / np.pi) * np.exp(-0.5 / spread**2) + tail


_SPREADS = np.geomspace(0.05, 4, 200)
_CLIPPED = _clipped_variance(_SPREADS)
