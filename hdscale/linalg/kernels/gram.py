"""The weighted Gram matrix of a few columns, which is the Hessian of a small regression."""

import numpy as np

from hdscale.jit.compiling import helper
from hdscale.jit.vectors import LANES, load, splat, store, sum_lanes

# Samples are handled in runs of this many, so that a regression's columns stay in the first-level cache.
RUN_LENGTH = 512
# The rows of the work array, which has a column for each sample of a run. A loss reads the linear predictor (ETA), the
# response and the weight, and writes minus its slope and its weighted curvature. The rows from SCALED on are scratch.
ETA, RESPONSE, WEIGHT, RESIDUAL, CURVATURE, SCALED = range(6)
WORK_ROWS = 8


@helper
def add_weighted_gram(columns: np.ndarray, count: int, work: np.ndarray, size: int, out: np.ndarray) -> None:
    """Add the curvature-weighted inner products of the first `count` columns to the lower triangle of `out`.

    Each row of `columns` holds one run of a column, of which `size` samples are used. `out` is a flat `count` x `count`
    matrix. Two columns are multiplied by four at a time, so `columns` needs up to three spare rows after the last.
    """
    for a in range(0, count, 2):
        for i in range(0, size, LANES):
            curvature = load(work, CURVATURE * RUN_LENGTH + i)
            store(work, SCALED * RUN_LENGTH + i, curvature * load(columns, a * RUN_LENGTH + i))
            store(work, (SCALED + 1) * RUN_LENGTH + i, curvature * load(columns, (a + 1) * RUN_LENGTH + i))
        for b in range(0, a + 2, 4):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(work, 0)
            for i in range(0, size, LANES):
                p = load(work, SCALED * RUN_LENGTH + i)
                q = load(work, (SCALED + 1) * RUN_LENGTH + i)
                start = b * RUN_LENGTH + i
                x0, x1 = load(columns, start), load(columns, start + RUN_LENGTH)
                x2, x3 = load(columns, start + 2 * RUN_LENGTH), load(columns, start + 3 * RUN_LENGTH)
                s0, s1, s2, s3 = s0 + p * x0, s1 + p * x1, s2 + p * x2, s3 + p * x3
                s4, s5, s6, s7 = s4 + q * x0, s5 + q * x1, s6 + q * x2, s7 + q * x3
            sums = (
                sum_lanes(s0),
                sum_lanes(s1),
                sum_lanes(s2),
                sum_lanes(s3),
                sum_lanes(s4),
                sum_lanes(s5),
                sum_lanes(s6),
                sum_lanes(s7),
            )
            for k in range(8):
                if b + k % 4 <= a + k // 4 < count:
                    out[(a + k // 4) * count + b + k % 4] += sums[k]
