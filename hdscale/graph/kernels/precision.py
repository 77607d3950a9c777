"""Entrywise work on symmetric matrices for the latent graph, in the metric `variance[i] * variance[j]`.

Only the upper triangle of a covariance is read.
"""

import numpy as np

from hdscale.jit.compiling import kernel

u8 = np.uint64


@kernel
def proximal_step(
    sparse: np.ndarray,
    sample: np.ndarray,
    covariance: np.ndarray,
    variance: np.ndarray,
    step: float,
    penalty: float,
    out: np.ndarray,
) -> tuple[float, float]:
    """A gradient step and soft-thresholding; returns its squared length, and the KKT violations' root sum for each
    node.
    """
    size = len(sparse)
    move = violations = 0.0
    for i in range(size):
        for j in range(u8(i), u8(size)):
            old, slope, metric = sparse[i, j], sample[i, j] - covariance[i, j], variance[i] * variance[j]
            level, copies = (penalty, 2.0) if j > u8(i) else (0.0, 1.0)
            target = old - step / metric * slope
            shrunk = abs(target) - step / metric * level
            out[i, j] = new = 0.0 if shrunk <= 0 else shrunk if target > 0 else -shrunk
            off = abs(slope) - level if old == 0 else abs(slope + (level if old > 0 else -level))
            move += copies * metric * (new - old) ** 2
            violations += copies * off * off / metric if off > 0 else 0.0
    for first in range(0, size, 32):
        for j in range(first, size):
            for i in range(first, min(first + 32, j)):
                out[j, i] = out[i, j]
    return move, np.sqrt(violations / size)


@kernel
def secant(
    sparse: np.ndarray, new_sparse: np.ndarray, covariance: np.ndarray, new_covariance: np.ndarray, variance: np.ndarray
) -> tuple[float, float]:
    """With s the step and y the gradient's change on the entries that moved: <s, y> and <y, y>."""
    curvature = squares = 0.0
    for i in range(len(sparse)):
        for j in range(u8(i), u8(len(sparse))):
            step, change = new_sparse[i, j] - sparse[i, j], covariance[i, j] - new_covariance[i, j]
            copies = 0.0 if step == 0 else 2.0 if j > u8(i) else 1.0
            curvature += copies * step * change
            squares += copies * change * change / (variance[i] * variance[j])
    return curvature, squares
