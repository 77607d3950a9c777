"""The entrywise parts of the latent graph's proximal gradient steps on the sparse matrix S.

The gradient of the smooth part is `correlations - covariance`, of which only the upper triangle is read. Lengths are
measured in a diagonal metric that weights entry (i, j) by `variance[i] * variance[j]`.
"""

import numpy as np

from hdscale.jit.compiling import kernel

u64 = np.uint64


@kernel
def take_proximal_step(
    sparse: np.ndarray,
    correlations: np.ndarray,
    covariance: np.ndarray,
    variance: np.ndarray,
    step_size: float,
    penalty: float,
    out: np.ndarray,
) -> tuple[float, float]:
    """Write a gradient step from `sparse` to `out`, soft-thresholded off the diagonal.

    It returns the step's squared length, and the root of the squared KKT violations at `sparse` for each node.
    """
    size = len(sparse)
    squared_length = squared_violations = 0.0
    for i in range(size):
        for j in range(u64(i), u64(size)):
            old = sparse[i, j]
            slope = correlations[i, j] - covariance[i, j]
            metric = variance[i] * variance[j]
            # An entry off the diagonal is penalised, and stands for its mirror image too.
            threshold = penalty if j > u64(i) else 0.0
            copies = 2.0 if j > u64(i) else 1.0
            target = old - step_size / metric * slope
            shrunk = abs(target) - step_size / metric * threshold
            new = 0.0
            if shrunk > 0:
                new = shrunk if target > 0 else -shrunk
            out[i, j] = new
            subgradient = threshold if old > 0 else -threshold
            violation = abs(slope) - threshold if old == 0 else abs(slope + subgradient)
            squared_length += copies * metric * (new - old) ** 2
            squared_violations += copies * violation * violation / metric if violation > 0 else 0.0
    # The upper triangle is mirrored in strips of rows, which stay in the cache.
    for first in range(0, size, 32):
        for j in range(first, size):
            for i in range(first, min(first + 32, j)):
                out[j, i] = out[i, j]
    return squared_length, np.sqrt(squared_violations / size)


@kernel
def compute_secant_products(
    sparse: np.ndarray, new_sparse: np.ndarray, covariance: np.ndarray, new_covariance: np.ndarray, variance: np.ndarray
) -> tuple[float, float]:
    """Return <s, y> and <y, y>, where s is the step and y is the change in the gradient on the entries that moved."""
    curvature = squared_change = 0.0
    for i in range(len(sparse)):
        for j in range(u64(i), u64(len(sparse))):
            step = new_sparse[i, j] - sparse[i, j]
            change = covariance[i, j] - new_covariance[i, j]
            copies = 2.0 if j > u64(i) else 1.0
            if step == 0:
                copies = 0.0
            curvature += copies * step * change
            squared_change += copies * change * change / (variance[i] * variance[j])
    return curvature, squared_change
