"""Choosing both penalties from a robust estimate of the noise.

The noise can be measured only in the residuals of a fit of about the right rank, so the two are found together. The
rank cap rises in stages. At each stage L is fitted without shrinkage, while Huber's estimate of the residuals' scale
is iterated until it agrees with the fit. `_choose_stage` has the rules for when to stop.

The sparse penalty is then a multiple of the noise. The nuclear penalty is set just above the largest singular value
that the chosen stage left out. Everything here is in the solver's units.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import erfc

from hdscale.decomposition.continuation import DECAY
from hdscale.decomposition.kernels.huber import CLIPPED_SQUARES, NOISE_SQUARES
from hdscale.decomposition.problem import Penalties, Problem
from hdscale.decomposition.proximal_gradient import ProximalGradient

# An entry is an outlier beyond this many standard deviations of the noise.
_OUTLIER_DEVIATIONS = 3.0
# The nuclear penalty is this many times the largest singular value that it must keep out.
_PENALTY_MARGIN = 1.25
# The most that the sparse penalty may be, over the nuclear one. From 1 on, an outlier is cheaper as a component of L.
_MAX_PENALTY_RATIO = 0.8
# New components fit only outliers if the robust variance falls by less than this share of the variance that they add.
_MIN_EXPLAINED_SHARE = 0.1
# From this rank on, a component must lower the log of the noise by this much, or by about as much as the one before.
_HIGH_RANK = 16
_MIN_LOG_NOISE_FALL = 0.02
# A video needs this many frames for a passing object to be told from the background.
_MIN_FRAMES = 40
# The background is still if the first component covers more than this share of the frames.
_STILL_FRAME_SHARE = 0.8
# Against a still background, a component that covers less than these shares is an object that came and went.
_PASSING_FRAME_SHARE = 0.17
_PASSING_PIXEL_SHARE = 0.55
# The least noise that is assumed, as a share of the data's size. It is higher for outlying rows, since a low threshold
# makes their fit converge slowly.
_NOISE_FLOOR = 2e-5
_GROUPED_NOISE_FLOOR = 1e-3
_MAX_STAGE_PASSES = 60


class _Stage(NamedTuple):
    """A fit at one rank cap."""

    rank: int
    singular_values: np.ndarray
    # The standard deviation of the noise, and the spectral norm that the residuals would have if they were only noise.
    noise: float
    noise_norm: float
    # The largest singular value that the fit left out.
    next_singular_value: float


def default_penalty_ratio(problem: Problem) -> float:
    """The sparse penalty over the nuclear one, for when they do not come from an estimate of the noise.

    For entries this is the usual weight of principal component pursuit. A clean row stays in the low-rank part if the
    ratio is above the square root of the row's leverage, and the mean leverage is the rank over the number of rows.
    """
    if problem.is_grouped:
        return float(min(_MAX_PENALTY_RATIO, np.sqrt(20 / problem.shape[0])))
    return float(max(problem.shape) ** -0.5)


def choose_penalties(solver: ProximalGradient, max_passes: int) -> tuple[Penalties, float]:
    """Return the penalties and the noise's standard deviation, and leave the solver at a good start for them."""
    problem = solver.problem
    empty_stage = _fit_rank_zero(solver, max_passes)
    stages = [empty_stage]
    chosen = None
    while chosen is None:
        solver.max_rank = min(problem.max_rank, solver.max_rank + max(1, solver.max_rank // 2))
        stages.append(_fit_stage(solver, stages[-1], empty_stage.noise, max_passes))
        chosen = _choose_stage(solver, stages[1:])
        if chosen is None and solver.step_count >= max_passes:
            chosen = stages[-1]

    if chosen.rank < solver.rank:
        solver.reset()
    solver.max_rank = problem.max_rank
    sparse = _outlier_threshold(problem, chosen.noise)
    nuclear = max(_PENALTY_MARGIN * max(chosen.noise_norm, chosen.next_singular_value), sparse / _MAX_PENALTY_RATIO)
    return Penalties(nuclear, sparse), chosen.noise


def _choose_stage(solver: ProximalGradient, stages: list[_Stage]) -> _Stage | None:
    """Return the stage that has the right rank, or None if the rank should rise further."""
    problem = solver.problem
    last = stages[-1]
    for stage in stages[:-1]:
        if _has_added_only_outliers(problem, stage, last):
            return stage
    if len(stages) > 1 and _has_passing_object(solver):
        return stages[-2]
    is_only_noise_left = last.next_singular_value <= _PENALTY_MARGIN * last.noise_norm
    has_too_many_parameters = last.rank * sum(problem.shape) > problem.observed / 2
    if is_only_noise_left or has_too_many_parameters or solver.max_rank >= problem.max_rank:
        return last
    if last.rank >= _HIGH_RANK and _has_diminishing_returns(stages):
        return min(stages, key=lambda stage: np.log(stage.noise) + _MIN_LOG_NOISE_FALL * stage.rank)
    return None


def _has_added_only_outliers(problem: Problem, earlier: _Stage, later: _Stage) -> bool:
    """Whether the components added since the earlier stage are large, and yet have hardly lowered the noise."""
    added_squares = np.square(later.singular_values[earlier.rank :]).sum()
    if earlier.rank:
        # A new component may have outgrown older ones, and so not be last. The first component is left out of this
        # comparison, since its own changes would swamp the rest.
        growth = np.square(later.singular_values[1:]).sum() - np.square(earlier.singular_values[1:]).sum()
        added_squares = max(added_squares, growth)
    added_variance = added_squares / np.prod(problem.shape)
    explained_variance = earlier.noise**2 - later.noise**2
    return added_variance > 0.2 * earlier.noise**2 and explained_variance < _MIN_EXPLAINED_SHARE * added_variance


def _has_passing_object(solver: ProximalGradient) -> bool:
    """Whether the data look like a video with a still background, and a component is an object that stood a while."""
    frame_axis = solver.problem.frame_axis
    if frame_axis is None or solver.problem.shape[frame_axis] < _MIN_FRAMES:
        return False
    coverage = solver.measure_coverage()
    frame_shares = coverage[frame_axis]
    pixel_shares = coverage[1 - frame_axis]
    is_background_still = (frame_shares[:1] > _STILL_FRAME_SHARE).any()
    is_passing = (frame_shares < _PASSING_FRAME_SHARE) & (pixel_shares < _PASSING_PIXEL_SHARE)
    return bool(is_background_still and is_passing[1:].any())


def _has_diminishing_returns(stages: list[_Stage]) -> bool:
    """Whether the last stage's components each lowered the noise by little, and by less than those before them."""
    added_ranks = np.maximum(np.diff([stage.rank for stage in stages]), 1)
    falls = -np.diff(np.log([stage.noise for stage in stages])) / added_ranks
    return falls[-1] < min(_MIN_LOG_NOISE_FALL, 0.95 * falls[-2])


def _fit_rank_zero(solver: ProximalGradient, max_passes: int) -> _Stage:
    """Find the typical size of the values that are not zero, which huge outliers can put far below their RMS of 1."""
    problem = solver.problem
    nonzero_count = problem.observed - problem.zeros
    solver.max_rank = 0
    noise = 1.0
    while not problem.is_grouped and nonzero_count and solver.step_count < max_passes - 1:
        penalties = Penalties(_noise_norm(problem, noise), _outlier_threshold(problem, noise))
        solver.step(penalties, accuracy=1.0, noise_cutoff=noise)
        factor = _deviation_from_clipped_variance(solver.sums[NOISE_SQUARES] / nonzero_count / noise**2)
        if factor > 0.5:
            break
        noise *= factor
    return _Stage(
        rank=0, singular_values=np.zeros(0), noise=noise, noise_norm=_noise_norm(problem, noise), next_singular_value=0
    )


def _fit_stage(solver: ProximalGradient, previous: _Stage, data_size: float, max_passes: int) -> _Stage:
    """Step at the solver's rank cap until the estimate of the noise agrees with the residuals that it leads to."""
    problem = solver.problem
    noise = previous.noise
    noise_norm = previous.noise_norm
    steady_passes = 0
    for index in range(max(1, min(_MAX_STAGE_PASSES, max_passes - solver.step_count))):
        rank = solver.rank
        measured_noise, clipped_deviation = _step_and_measure_noise(solver, noise, noise_norm)
        floor = _noise_floor(solver, data_size)
        factor = float(np.clip(max(measured_noise, floor) / noise, DECAY, 1.5))

        # The first pass measures the residuals of the previous stage.
        is_first_pass = index == 0
        is_steady = not is_first_pass and solver.rank == rank and abs(factor - 1) < 0.05
        steady_passes = steady_passes + 1 if is_steady else 0
        # A threshold that fell while L still had far to go would leave L to creep there in tiny steps.
        may_fall = not is_first_pass and solver.last_change < 0.8 * np.sqrt(rank + 1)
        if not may_fall:
            factor = max(factor, 1.0)
        noise = noise * factor
        noise_norm = _noise_norm(problem, max(clipped_deviation * min(factor, 1), floor))

        has_converged = steady_passes > 0 and solver.last_change < 0.5 * np.sqrt(rank + 1)
        # A new component that keeps growing while the noise stays the same fits only outliers, and need not converge.
        is_fitting_outliers = previous.rank > 0 and steady_passes >= 4
        if has_converged or is_fitting_outliers:
            break
    return _Stage(
        rank=solver.rank,
        singular_values=solver.singular_values,
        noise=noise,
        noise_norm=noise_norm,
        next_singular_value=float(solver.step_singular_values[solver.rank :].max(initial=0)),
    )


def _step_and_measure_noise(solver: ProximalGradient, noise: float, noise_norm: float) -> tuple[float, float]:
    """Make a step at the penalties for this noise, and measure the residuals at the point where it began.

    Returns Huber's estimate of their standard deviation, in which a residual counts only up to the present `noise`,
    and the plain deviation of the residuals as the loss clips them. Both allow for the degrees of freedom of L.
    """
    problem = solver.problem
    rows, columns = problem.shape
    free_share = max(1 - solver.rank * (rows + columns - solver.rank) / problem.observed, 0.1)
    # A row counts up to one and a half times the norm of a clean row's noise, which clean rows seldom reach.
    cutoff = noise * (1.5 * np.sqrt(problem.observed / rows)) if problem.is_grouped else noise
    solver.restart_momentum()
    penalties = Penalties(_PENALTY_MARGIN * noise_norm, _outlier_threshold(problem, noise))
    solver.step(penalties, accuracy=0.01, noise_cutoff=cutoff, shrink=False)

    clipped_variance, noise_variance = solver.sums[[CLIPPED_SQUARES, NOISE_SQUARES]] / problem.observed
    if problem.is_grouped:
        deviation = np.sqrt(noise_variance)
    else:
        deviation = noise * _deviation_from_clipped_variance(noise_variance / noise**2)
    return deviation / np.sqrt(free_share), np.sqrt(clipped_variance / free_share)


def _noise_floor(solver: ProximalGradient, data_size: float) -> float:
    """The least noise to assume. On data with no noise, the estimate would otherwise fall for ever."""
    rows, columns = solver.problem.shape
    fitted_size = np.sqrt(np.square(solver.singular_values).sum() / (rows * columns))
    return max(fitted_size, data_size) * (_GROUPED_NOISE_FLOOR if solver.problem.is_grouped else _NOISE_FLOOR)


def _noise_norm(problem: Problem, deviation: float) -> float:
    """The spectral norm of independent noise with this standard deviation in the observed entries."""
    rows, columns = problem.shape
    return float(deviation * np.sqrt(problem.observed) * (rows**-0.5 + columns**-0.5))


def _outlier_threshold(problem: Problem, noise: float) -> float:
    """The sparse penalty for this noise."""
    if not problem.is_grouped:
        return _OUTLIER_DEVIATIONS * noise
    # The norm of a clean row's noise stays under this for all rows at once, with a margin.
    rows = problem.shape[0]
    return float(1.2 * noise * (np.sqrt(problem.observed / rows) + np.sqrt(2 * np.log(rows))))


def _deviation_from_clipped_variance(clipped_variance: float) -> float:
    """The standard deviation of a centred Gaussian x for which the mean of `min(x^2, 1)` has this value."""
    return np.interp(clipped_variance, *_tabulate_clipped_variances())


@cache
def _tabulate_clipped_variances() -> tuple[np.ndarray, np.ndarray]:
    deviations = np.geomspace(0.05, 4, 200)
    tail = erfc(1 / (deviations * np.sqrt(2)))
    means = deviations**2 * (1 - tail) - deviations * np.sqrt(2 / np.pi) * np.exp(-0.5 / deviations**2) + tail
    return means, deviations
