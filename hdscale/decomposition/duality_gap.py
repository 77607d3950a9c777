"""Upper and lower bounds on the optimum of a decomposition, whose relative difference is the duality gap.

There are two problems. The *noisy* one minimises `|Y - L - S|^2 / 2 + nuclear |L|_* + sparse R(S)`. The *exact* one
minimises `|L|_* + (sparse / nuclear) R(S)` subject to `L + S = Y`, and is the limit of the noisy one as both penalties
go to zero in a fixed ratio. One dual point serves both: the clipped residuals, scaled down until their spectral norm is
at most the nuclear penalty.
"""

from typing import NamedTuple

import numpy as np

from hdscale.decomposition.kernels.huber import CLIPPED_SQUARES, CLIPPED_TIMES_DATA, CLIPPED_TIMES_RESIDUAL, NORM
from hdscale.decomposition.problem import Penalties


class Bounds(NamedTuple):
    """The primal objective, which is above the optimum, and the dual objective, which is below it."""

    primal: float
    dual: float

    @property
    def gap(self) -> float:
        return max(self.primal - self.dual, 0) / self.primal if self.primal > 0 else 0.0


class Gaps(NamedTuple):
    """The bounds of both problems at one iterate.

    `smoothing` is the part of the exact problem's gap that comes from solving the noisy problem in its place. Only
    lower penalties reduce it, and more steps do not.
    """

    noisy: Bounds
    exact: Bounds
    smoothing: float


def compute_gaps(
    penalties: Penalties,
    *,
    primal_sums: np.ndarray,
    nuclear_norm: float,
    dual_sums: np.ndarray,
    spectral_norm: float,
    spikiness_cost: float,
) -> Gaps:
    """Compute the bounds from the sums that `kernels.huber` makes at a primal point and at a dual point.

    `nuclear_norm` belongs to the primal point and `spectral_norm` to the dual point. `spikiness_cost` is what the
    Lagrange multiplier of the spikiness bound takes from the dual objective.
    """
    nuclear, sparse = penalties
    dual_scale = nuclear / max(spectral_norm, nuclear)
    linear_term = dual_sums[CLIPPED_TIMES_DATA] - spikiness_cost
    huber_loss = primal_sums[CLIPPED_TIMES_RESIDUAL] - primal_sums[CLIPPED_SQUARES] / 2
    noisy = Bounds(
        primal=huber_loss + nuclear * nuclear_norm,
        dual=dual_scale * linear_term - dual_scale**2 * dual_sums[CLIPPED_SQUARES] / 2,
    )
    exact = Bounds(primal=nuclear_norm + sparse / nuclear * primal_sums[NORM], dual=dual_scale * linear_term / nuclear)
    smoothing = (sparse * dual_sums[NORM] - dual_sums[CLIPPED_TIMES_RESIDUAL]) / nuclear / max(exact.primal, 1e-300)
    return Gaps(noisy, exact, float(smoothing))
