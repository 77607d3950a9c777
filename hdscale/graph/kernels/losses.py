"""The losses of a node's regression, and the families that assign them to columns.

A loss is a function that fills in the work array, a branch of `link`, and a line in `FAMILIES`. It is a negative log
likelihood in `eta`, the linear predictor. A two-valued response is -1 or +1, and any other is standardised.
"""

from typing import NamedTuple

import numpy as np

from hdscale.jit.compiling import helper
from hdscale.linalg.kernels.gram import CURVATURE, ETA, RESIDUAL, RESPONSE, WEIGHT

SQUARES, LOGISTIC = range(2)

f4 = np.float32


class Family(NamedTuple):
    """The loss for columns of two values, or None to treat them like the rest; and for the rest, or None to refuse."""

    two_valued: int | None
    other: int | None


FAMILIES = {"ising": Family(LOGISTIC, None), "gaussian": Family(None, SQUARES), "mixed": Family(LOGISTIC, SQUARES)}


@helper
def link(work: np.ndarray, size: int, loss: int) -> np.float32:
    """The weighted loss of the first `size` rows of the data."""
    if loss == LOGISTIC:
        return _logistic(work, size)
    return _squares(work, size)


@helper
def _squares(work: np.ndarray, size: int) -> np.float32:
    """`(y - eta)^2 / 2`"""
    loss = f4(0)
    for i in range(np.uint64(size)):
        residual = work[RESPONSE, i] - work[ETA, i]
        work[RESIDUAL, i], work[CURVATURE, i] = residual, work[WEIGHT, i]
        loss += f4(0.5) * work[WEIGHT, i] * residual * residual
    return loss


@helper
def _logistic(work: np.ndarray, size: int) -> np.float32:
    """`log(1 + exp(-2 y eta))`"""
    loss = f4(0)
    # The library's exp and log do not vectorise. These polynomials are exact to float32.
    for i in range(np.uint64(size)):
        margin = f4(2) * work[RESPONSE, i] * work[ETA, i]
        z = f4(-40) if abs(margin) > f4(40) else -abs(margin)
        k = np.rint(z * f4(1.44269504))
        t = z - k * f4(0.69314718)
        e = f4(1 / 24) + t * (f4(1 / 120) + t * (f4(1 / 720) + t * f4(1 / 5040)))
        e = f4(1) + t * (f4(1) + t * (f4(1 / 2) + t * (f4(1 / 6) + t * e)))
        e *= np.int32((np.int32(k) + np.int32(127)) << np.int32(23)).view(np.float32)
        inverse = f4(1) / ((f4(1) + e) * (f4(2) + e))
        likely, s = inverse * (f4(2) + e), inverse * (f4(1) + e) * e
        q = s * s
        series = f4(2 / 7) + q * (f4(2 / 9) + q * (f4(2 / 11) + q * f4(2 / 13)))
        log1p = s * (f4(2) + q * (f4(2 / 3) + q * (f4(2 / 5) + q * series)))
        weight = work[WEIGHT, i]
        work[RESIDUAL, i] = f4(2) * work[RESPONSE, i] * (likely * e if margin > 0 else likely)
        work[CURVATURE, i] = f4(4) * weight * likely * likely * e
        loss += weight * (log1p if margin > 0 else log1p - margin)
    return loss


def null_intercepts(loss: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Each node's best intercept with no neighbours, or NaN where its loss has no formula for that."""
    logistic = np.arctanh(np.clip(mean, -1 + 1e-7, 1 - 1e-7))
    return np.select([loss == SQUARES, loss == LOGISTIC], [0, logistic], np.nan)
