"""The losses of a node's regression, and the families that assign them to columns.

A loss is a negative log likelihood of the response y, as a function of the linear predictor eta. A binary response is
-1 or +1, and any other is standardised. Each loss reads the rows ETA, RESPONSE and WEIGHT of the work array. It writes
minus its first derivative to the row RESIDUAL, and its weighted second derivative to the row CURVATURE.
"""

from typing import NamedTuple

import numpy as np

from hdscale.jit.compiling import helper
from hdscale.linalg.kernels.gram import CURVATURE, ETA, RESIDUAL, RESPONSE, WEIGHT

SQUARED_ERROR, LOGISTIC = range(2)

f32 = np.float32


class FamilyLosses(NamedTuple):
    """A family's loss for columns of two values, and its loss for all other columns.

    With no `binary` loss, it treats every column as continuous. With no `continuous` loss, it refuses such columns.
    """

    binary: int | None
    continuous: int | None


# It has an entry for each name in `options.FAMILIES`.
LOSSES_OF_FAMILY = {
    "ising": FamilyLosses(binary=LOGISTIC, continuous=None),
    "gaussian": FamilyLosses(binary=None, continuous=SQUARED_ERROR),
    "mixed": FamilyLosses(binary=LOGISTIC, continuous=SQUARED_ERROR),
}


@helper
def evaluate_loss(work: np.ndarray, size: int, loss: int) -> np.float32:
    """Return the weighted loss of the first `size` samples of the work array, and write its derivatives there."""
    if loss == LOGISTIC:
        return _logistic(work, size)
    return _squared_error(work, size)


@helper
def _squared_error(work: np.ndarray, size: int) -> np.float32:
    """`(y - eta)^2 / 2`"""
    loss = f32(0)
    for i in range(np.uint64(size)):
        residual = work[RESPONSE, i] - work[ETA, i]
        work[RESIDUAL, i] = residual
        work[CURVATURE, i] = work[WEIGHT, i]
        loss += f32(0.5) * work[WEIGHT, i] * residual * residual
    return loss


@helper
def _logistic(work: np.ndarray, size: int) -> np.float32:
    """`log(1 + exp(-2 y eta))`

    The library's exp and log do not vectorise, so they are written out as series that are exact to float32.
    """
    loss = f32(0)
    for i in range(np.uint64(size)):
        margin = f32(2) * work[RESPONSE, i] * work[ETA, i]
        # e = exp(z) is 2^k exp(t). A Taylor series gives exp(t), and 2^k is built from the bits of its exponent.
        z = f32(-40) if abs(margin) > f32(40) else -abs(margin)
        k = np.rint(z * f32(1.44269504))
        t = z - k * f32(0.69314718)
        e = f32(1 / 24) + t * (f32(1 / 120) + t * (f32(1 / 720) + t * f32(1 / 5040)))
        e = f32(1) + t * (f32(1) + t * (f32(1 / 2) + t * (f32(1 / 6) + t * e)))
        e *= np.int32((np.int32(k) + np.int32(127)) << np.int32(23)).view(np.float32)
        # One division gives both 1 / (1 + e), the probability of the likelier response, and s = e / (2 + e).
        inverse = f32(1) / ((f32(1) + e) * (f32(2) + e))
        likelier = inverse * (f32(2) + e)
        s = inverse * (f32(1) + e) * e
        # log(1 + e) is 2 artanh(s).
        q = s * s
        series = f32(2 / 7) + q * (f32(2 / 9) + q * (f32(2 / 11) + q * f32(2 / 13)))
        log1p = s * (f32(2) + q * (f32(2 / 3) + q * (f32(2 / 5) + q * series)))
        weight = work[WEIGHT, i]
        work[RESIDUAL, i] = f32(2) * work[RESPONSE, i] * (likelier * e if margin > 0 else likelier)
        work[CURVATURE, i] = f32(4) * weight * likelier * likelier * e
        loss += weight * (log1p if margin > 0 else log1p - margin)
    return loss


def null_intercepts(loss: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Each node's best intercept when it has no neighbours, from its mean. A standardised response needs none."""
    return np.where(loss == LOGISTIC, np.arctanh(np.clip(mean, -1 + 1e-7, 1 - 1e-7)), 0)
