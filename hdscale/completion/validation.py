"""The automatic penalty: a warm-started path of falling penalties, followed until the held-out error stops falling."""

from typing import NamedTuple

import numpy as np

from hdscale.completion.options import CompletionOptions
from hdscale.errors import InputError
from hdscale.execution import progress
from hdscale.linalg.factorization.iterate import Iterate
from hdscale.linalg.factorization.ratings import RatingBlock, Ratings, RatingSource
from hdscale.linalg.factorization.solver import FactorSolver

_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT = 2_000_000
_FEWEST_HELD_OUT = 3
# Every penalty is a power of this, in units of the data's spread, so that rounding cannot move the choice.
_GRID_RATIO = 2 ** (1 / 8)
_GRID_POINTS_PER_STEP = 4
_MOST_STEPS = 32
# A penalty this small means that the offsets alone fit the data.
_NEGLIGIBLE_PENALTY = 1e-6
# At this share of the offsets' error, the data are as good as free of noise.
_NOISELESS_SHARE = 1e-3
# The held-out error settles long before the objective does, so each penalty is solved only roughly.
_ROUGH_RESIDUAL = 0.02
_MOST_SWEEPS_PER_STEP = 12


class ValidationCurve(NamedTuple):
    """The penalties are in the solver's units, and the errors in the data's. The first point is the offsets alone."""

    penalty: np.ndarray
    rmse: np.ndarray
    rank: np.ndarray
    best_penalty: float


def hold_out_entries(source: RatingSource, options: CompletionOptions) -> Ratings:
    """Load the ratings with some of them held out."""
    share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / source.matrix.entries)
    if options.validation == "latest":
        ratings = source.load_holding_out_latest(share)
    else:
        ratings = source.load_holding_out_at_random(share, options.seed)
    if min(ratings.n_held_out, ratings.n_train) < _FEWEST_HELD_OUT:
        raise InputError(
            f"the {options.validation} split holds out {ratings.n_held_out} of {source.matrix.entries:,} entries, "
            "too few to choose a penalty by; give --penalty"
        )
    return ratings


def follow_penalty_path(solver: FactorSolver) -> ValidationCurve:
    """Lower the penalty from where the low-rank part is zero, measuring the held-out error at each step."""
    largest = solver.find_largest_penalty()
    first_power = int(np.ceil(np.log(max(largest, _NEGLIGIBLE_PENALTY)) / np.log(_GRID_RATIO)))
    errors = [solver.apply(Iterate.held_out_rmse)]
    ranks = [0]
    for step in range(1, _MOST_STEPS if largest > _NEGLIGIBLE_PENALTY else 0):
        last_sweep = len(solver.history) + _MOST_SWEEPS_PER_STEP
        solver.move_to_penalty(_GRID_RATIO ** (first_power - _GRID_POINTS_PER_STEP * step), last_sweep)
        solver.sweep_until(_ROUGH_RESIDUAL, last_sweep)
        errors.append(solver.apply(Iterate.held_out_rmse))
        ranks.append(solver.rank)
        progress.report_progress("penalties tried", step, detail=f"held-out RMSE {errors[-1]:.4g}")
        if _has_stopped_falling(errors):
            break
    penalties = _GRID_RATIO ** (first_power - _GRID_POINTS_PER_STEP * np.arange(len(errors)))
    best_penalty = _GRID_RATIO ** (first_power - round(_GRID_POINTS_PER_STEP * _interpolate_minimum(errors)))
    return ValidationCurve(penalties, np.array(errors), np.array(ranks), best_penalty)


def count_cold_entries(ratings: Ratings) -> int:
    """The number of held-out entries whose row or column has none to train on."""
    return ratings.blocks.sum(_count_cold_in_block, None, ratings.column_counts)


def _has_stopped_falling(errors: list[float]) -> bool:
    *earlier, latest = errors
    if latest < _NOISELESS_SHARE * errors[0]:
        return True
    has_improved = latest <= min(earlier) * (1 - 2e-4)
    # The first penalties admit only a component or two, which need not help yet, so there only a clear rise counts.
    return not has_improved and (len(earlier) >= 3 or latest > 1.002 * min(errors))


def _interpolate_minimum(errors: list[float]) -> float:
    """The position of the lowest point of the parabola through the least error and its two neighbours."""
    best = int(np.argmin(errors))
    if not 0 < best < len(errors) - 1:
        return float(best)
    before, least, after = errors[best - 1 : best + 2]
    return best + (before - after) / (2 * (before - 2 * least + after))


def _count_cold_in_block(block: RatingBlock, _: None, column_counts: np.ndarray) -> int:
    assert block.held_out is not None
    is_row_empty = np.diff(block.train.indptr)[block.held_out.rows] == 0
    return int((is_row_empty | (column_counts[block.held_out.indices] == 0)).sum())
