"""The automatic penalty: a warm-started path, scored on held-out entries, that runs until the error turns."""

from typing import NamedTuple

import numpy as np

from hdscale.execution import progress
from hdscale.linalg.factorization.factors import Factors
from hdscale.linalg.factorization.solver import Solver

# Penalties are powers of this, in units of the data's spread, so that rounding cannot move the choice.
_GRID = 2 ** (1 / 8)
_STRIDE, _LONGEST = 4, 32
# At this share of the offsets' error the data are as good as free of noise.
_CLEAN = 1e-3
# Held-out error settles long before the objective does.
_LEVEL, _SWEEPS = 0.02, 12


class Curve(NamedTuple):
    """In the solver's units, but for the errors. The first point is the offsets alone."""

    penalty: np.ndarray
    rmse: np.ndarray
    rank: np.ndarray
    best: float


def validate(solver: Solver) -> Curve:
    largest = solver.largest_penalty()
    first = int(np.ceil(np.log(max(largest, 1e-6)) / np.log(_GRID)))
    errors, ranks = [solver.make(Factors.held_out_rmse)], [0]
    for step in range(1, _LONGEST if largest > 1e-6 else 0):
        stop = len(solver.history) + _SWEEPS
        solver.grow(_GRID ** (first - _STRIDE * step), stop)
        solver.settle(_LEVEL, stop)
        errors.append(solver.make(Factors.held_out_rmse))
        ranks.append(solver.rank)
        progress.report("penalties tried", step, detail=f"held-out RMSE {errors[-1]:.4g}")
        if errors[-1] < _CLEAN * errors[0]:
            break
        # The first penalties admit only a component or two, which need not help yet.
        if errors[-1] > min(errors[:-1]) * (1 - 2e-4) and (step >= 3 or errors[-1] > 1.002 * min(errors)):
            break
    best = int(np.argmin(errors))
    place = float(best)
    if 0 < best < len(errors) - 1:
        before, here, after = errors[best - 1 : best + 2]
        place += (before - after) / (2 * (before - 2 * here + after))
    penalties = _GRID ** (first - _STRIDE * np.arange(len(errors)))
    return Curve(penalties, np.array(errors), np.array(ranks), _GRID ** (first - round(_STRIDE * place)))
