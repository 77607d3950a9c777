"""The loops over the observed entries of the model `offsets + U V'`.

The entries are compressed rows (`indptr`, `indices`, `data`); `i` is a row, `j` a column and `e` an entry. An entry's
target is `(data - mean) * gain`, computed on the way so that the stored values are never copied. The rows of U and V
are padded to whole vectors.
"""

import numpy as np

from hdscale.jit.compiling import helper, kernel
from hdscale.jit.vectors import LANES, load, splat, store, sum_lanes
from hdscale.linalg.kernels.sparse import dot_with_row

# An unsigned index cannot count from the end, which lets the compiler vectorise the loop.
uint32, uint64 = np.uint32, np.uint64


@helper
def _compute_row_residuals(
    columns: np.ndarray,
    data: np.ndarray,
    row_constant: float,
    gain: float,
    u: np.ndarray,
    i: int,
    v: np.ndarray,
    column_offset: np.ndarray,
    out: np.ndarray,
) -> None:
    """`row_constant` is what every prediction of row `i` has: the scaled mean plus the row's offset."""
    width = v.shape[1]
    for e in range(uint64(len(columns))):
        out[e] = data[e] * gain - row_constant
    for e in range(uint64(len(columns))):
        j = columns[e]
        out[e] -= column_offset[uint32(j)] + dot_with_row(u, i * width, v, j, width)


@helper
def _remove_row_sparse_part(residual: np.ndarray, sparse_penalty: float, is_sparse_by_rows: bool) -> float:
    """Remove a row's sparse part from its residuals, and return that part's penalty.

    Either each residual is clipped at `sparse_penalty`, or all are scaled until their root mean square is at most that.
    """
    if sparse_penalty == np.inf:
        return 0.0
    squares = excess = 0.0
    for e in range(len(residual)):
        squares += residual[e] ** 2
        if not is_sparse_by_rows and abs(residual[e]) > sparse_penalty:
            excess += abs(residual[e]) - sparse_penalty
            residual[e] = sparse_penalty if residual[e] > 0 else -sparse_penalty
    if is_sparse_by_rows and squares > sparse_penalty * sparse_penalty * len(residual):
        rms = np.sqrt(squares / len(residual))
        excess = len(residual) * (rms - sparse_penalty)
        for e in range(len(residual)):
            residual[e] *= sparse_penalty / rms
    return sparse_penalty * excess if excess else 0.0


@kernel
def remove_sparse_part(
    indptr: np.ndarray, residual: np.ndarray, sparse_penalty: float, is_sparse_by_rows: bool
) -> float:
    """Remove every row's sparse part from the residuals, and return that part's penalty."""
    cost = 0.0
    for i in range(len(indptr) - 1):
        cost += _remove_row_sparse_part(residual[indptr[i] : indptr[i + 1]], sparse_penalty, is_sparse_by_rows)
    return cost


@kernel
def compute_residuals(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    mean: float,
    gain: float,
    u: np.ndarray,
    row_offset: np.ndarray,
    v: np.ndarray,
    column_offset: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(indptr) - 1):
        row = slice(indptr[i], indptr[i + 1])
        _compute_row_residuals(
            indices[row], data[row], mean * gain + row_offset[i], gain, u, i, v, column_offset, out[row]
        )


@kernel
def sum_residuals(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    mean: float,
    gain: float,
    residual: np.ndarray,
    by_row: np.ndarray,
    by_column: np.ndarray,
) -> tuple[float, float]:
    """Add up the residuals by row and column, and return their inner products with themselves and the targets."""
    squares = times_targets = 0.0
    for i in range(len(indptr) - 1):
        row_sum = 0.0
        for e in range(uint64(indptr[i]), uint64(indptr[i + 1])):
            value = np.float64(residual[e])
            row_sum += value
            by_column[uint32(indices[e])] += value
            squares += value * value
            times_targets += value * (data[e] - mean)
        by_row[i] = row_sum
    return squares, times_targets * gain


@kernel
def step_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    mean: float,
    gain: float,
    sparse_penalty: float,
    is_sparse_by_rows: bool,
    ridge: np.ndarray,
    offset_ridge: float,
    relaxation: float,
    u: np.ndarray,
    row_offset: np.ndarray,
    velocity: np.ndarray,
    offset_velocity: np.ndarray,
    v: np.ndarray,
    column_offset: np.ndarray,
    change: np.ndarray,
    direction: np.ndarray,
    residuals: np.ndarray,
    column_sums: np.ndarray,
) -> tuple[float, float]:
    """Take one gradient step for each row, preconditioned by the Hessian's diagonal, in place in `u` and `row_offset`.

    The step is `relaxation` times as long as the exact line search says, and is added to the velocities too. The new
    residuals go to `residuals`, and are added by column to `column_sums`. An infinite `offset_ridge` holds the offsets
    at zero, and a finite `sparse_penalty` first removes a sparse part. `change` and `direction` are scratch space.

    Returns the new loss, and the decrease that exact line searches would have brought.
    """
    width = v.shape[1]
    loss = decrease = 0.0
    for i in range(len(indptr) - 1):
        row = slice(indptr[i], indptr[i + 1])
        columns = indices[row]
        residual = residuals[row]
        count = uint64(indptr[i + 1] - indptr[i])
        row_start = i * width
        _compute_row_residuals(columns, data[row], mean * gain + row_offset[i], gain, u, i, v, column_offset, residual)
        loss += _remove_row_sparse_part(residual, sparse_penalty, is_sparse_by_rows)

        # The direction, one vector of components at a time.
        slope_terms = squared_steps = splat(v, 0)
        for first in range(0, width, LANES):
            diagonal = splat(v, ridge[i])
            gradient = splat(v, -ridge[i]) * load(u, row_start + first)
            for e in range(count):
                factor = load(v, columns[e] * width + first)
                gradient += splat(v, residual[e]) * factor
                diagonal += factor * factor
            step = gradient / diagonal
            store(direction, first, step)
            slope_terms += gradient * step
            squared_steps += step * step
        slope = np.float64(sum_lanes(slope_terms))
        curvature = ridge[i] * sum_lanes(squared_steps)
        offset_step = 0.0
        if offset_ridge < np.inf:
            offset_gradient = -offset_ridge * row_offset[i]
            for e in range(count):
                offset_gradient += residual[e]
            offset_step = offset_gradient / (count + offset_ridge)
            slope += offset_gradient * offset_step
            curvature += offset_ridge * offset_step**2

        # The line search, from the change that the direction makes to each prediction.
        for e in range(count):
            change[e] = dot_with_row(direction, 0, v, columns[e], width)
        for e in range(count):
            change[e] += offset_step
            curvature += change[e] * change[e]
        length = slope / curvature if curvature > 0 else 0.0
        decrease += slope * length / 2

        # The step itself.
        length *= relaxation
        row_offset[i] += length * offset_step
        offset_velocity[i] += length * offset_step
        for first in range(0, width, LANES):
            step = splat(v, length) * load(direction, first)
            store(u, row_start + first, load(u, row_start + first) + step)
            store(velocity, row_start + first, load(velocity, row_start + first) + step)
        squares = 0.0
        for e in range(count):
            value = residual[e] - length * change[e]
            squares += value * value
            residual[e] = value
        loss += squares / 2
        for e in range(count):
            column_sums[uint32(columns[e])] += residual[e]
    return loss, decrease


@kernel
def add_column_curvature(
    indptr: np.ndarray,
    indices: np.ndarray,
    u: np.ndarray,
    direction: np.ndarray,
    offset_direction: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the second derivative of the loss along each column's direction."""
    width = u.shape[1]
    for i in range(len(indptr) - 1):
        for e in range(uint64(indptr[i]), uint64(indptr[i + 1])):
            j = indices[e]
            change = offset_direction[uint32(j)] + dot_with_row(u, i * width, direction, j, width)
            out[uint32(j)] += change * change


@kernel
def pair_products(u: np.ndarray, v: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Add `u[rows[e]] @ v[columns[e]]` to `out[e]` where neither position is -1. Rows here may have any length."""
    for e in range(len(out)):
        if rows[e] >= 0 and columns[e] >= 0:
            result = 0.0
            for k in range(u.shape[1]):
                result += u[rows[e], k] * v[columns[e], k]
            out[e] += result
