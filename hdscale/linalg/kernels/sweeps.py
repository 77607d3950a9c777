"""Sweeps over the observed entries of `offsets + U V'`. Rows of U and V are whole vectors.

An entry's target is `(data - mean) * gain`, so that the stored values are never copied.
"""

import numpy as np

from hdscale.jit.compiling import helper, kernel
from hdscale.jit.vectors import LANES, load, splat, store, total
from hdscale.linalg.kernels.sparse import dot

u4, u8 = np.uint32, np.uint64


@helper
def _row_residuals(
    columns: np.ndarray,
    data: np.ndarray,
    level: float,
    gain: float,
    u: np.ndarray,
    i: int,
    v: np.ndarray,
    column_offset: np.ndarray,
    out: np.ndarray,
) -> None:
    width = v.shape[1]
    for e in range(u8(len(columns))):
        out[e] = data[e] * gain - level
    for e in range(u8(len(columns))):
        j = columns[e]
        out[e] -= column_offset[u4(j)] + dot(u, i * width, v, j, width)


@helper
def _take_outliers(residual: np.ndarray, level: float, grouped: bool) -> float:
    """Remove a row's sparse part from its residuals, and return that part's penalty.

    Entries are clipped at `level`; or, if `grouped`, the row's root mean square is.
    """
    squares = excess = 0.0
    for e in range(len(residual) if level < np.inf else 0):
        squares += residual[e] ** 2
        if not grouped and abs(residual[e]) > level:
            excess += abs(residual[e]) - level
            residual[e] = level if residual[e] > 0 else -level
    if grouped and squares > level * level * len(residual):
        spread = np.sqrt(squares / len(residual))
        excess = len(residual) * (spread - level)
        for e in range(len(residual)):
            residual[e] *= level / spread
    return level * excess if excess else 0.0


@kernel
def take_outliers(indptr: np.ndarray, residual: np.ndarray, level: float, grouped: bool) -> float:
    cost = 0.0
    for i in range(len(indptr) - 1):
        cost += _take_outliers(residual[indptr[i] : indptr[i + 1]], level, grouped)
    return cost


@kernel
def residuals(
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
        _row_residuals(indices[row], data[row], mean * gain + row_offset[i], gain, u, i, v, column_offset, out[row])


@kernel
def residual_sums(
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
    squares = against = 0.0
    for i in range(len(indptr) - 1):
        row_sum = 0.0
        for e in range(u8(indptr[i]), u8(indptr[i + 1])):
            value = np.float64(residual[e])
            row_sum += value
            by_column[u4(indices[e])] += value
            squares += value * value
            against += value * (data[e] - mean)
        by_row[i] = row_sum
    return squares, against * gain


@kernel
def sweep_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    mean: float,
    gain: float,
    level: float,
    grouped: bool,
    ridge: np.ndarray,
    offset_ridge: float,
    relax: float,
    u: np.ndarray,
    row_offset: np.ndarray,
    motion: np.ndarray,
    offset_motion: np.ndarray,
    v: np.ndarray,
    column_offset: np.ndarray,
    change: np.ndarray,
    direction: np.ndarray,
    out: np.ndarray,
    offset_pull: np.ndarray,
) -> tuple[float, float]:
    """One preconditioned gradient step for each row, `relax` times as long as the exact line search says.

    The steps are added to `motion` and `offset_motion` too. The new residuals go to `out` and are added
    by column to `offset_pull`. An infinite `offset_ridge` holds the offsets at zero. A finite `level` first sets
    a sparse part aside, as `_take_outliers` does.
    Returns the new loss, and the decrease that exact steps would have brought.
    """
    width = v.shape[1]
    loss = decrease = 0.0
    for i in range(len(indptr) - 1):
        row = slice(indptr[i], indptr[i + 1])
        columns, residual, count, at = indices[row], out[row], u8(indptr[i + 1] - indptr[i]), i * width
        _row_residuals(columns, data[row], mean * gain + row_offset[i], gain, u, i, v, column_offset, residual)
        loss += _take_outliers(residual, level, grouped)
        slopes = lengths = splat(v, 0)
        for lane in range(0, width, LANES):
            diagonal = splat(v, ridge[i])
            gradient = splat(v, -ridge[i]) * load(u, at + lane)
            for e in range(count):
                factor = load(v, columns[e] * width + lane)
                gradient += splat(v, residual[e]) * factor
                diagonal += factor * factor
            step = gradient / diagonal
            store(direction, lane, step)
            slopes += gradient * step
            lengths += step * step
        slope, curvature, offset_step = np.float64(total(slopes)), ridge[i] * total(lengths), 0.0
        if offset_ridge < np.inf:
            offset_gradient = -offset_ridge * row_offset[i]
            for e in range(count):
                offset_gradient += residual[e]
            offset_step = offset_gradient / (count + offset_ridge)
            slope += offset_gradient * offset_step
            curvature += offset_ridge * offset_step**2
        for e in range(count):
            change[e] = dot(direction, 0, v, columns[e], width)
        for e in range(count):
            change[e] += offset_step
            curvature += change[e] * change[e]
        length = slope / curvature if curvature > 0 else 0.0
        decrease += slope * length / 2
        length *= relax
        row_offset[i] += length * offset_step
        offset_motion[i] += length * offset_step
        for lane in range(0, width, LANES):
            step = splat(v, length) * load(direction, lane)
            store(u, at + lane, load(u, at + lane) + step)
            store(motion, at + lane, load(motion, at + lane) + step)
        squares = 0.0
        for e in range(count):
            value = residual[e] - length * change[e]
            squares += value * value
            residual[e] = value
        loss += squares / 2
        for e in range(count):
            offset_pull[u4(columns[e])] += residual[e]
    return loss, decrease


@kernel
def column_curvature(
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
        for e in range(u8(indptr[i]), u8(indptr[i + 1])):
            j = indices[e]
            change = offset_direction[u4(j)] + dot(u, i * width, direction, j, width)
            out[u4(j)] += change * change


@kernel
def pair_products(u: np.ndarray, v: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Add `u[rows[e]] @ v[columns[e]]` to `out[e]` where neither position is -1. Rows here may have any length."""
    for e in range(len(out)):
        if rows[e] >= 0 and columns[e] >= 0:
            result = 0.0
            for k in range(u.shape[1]):
                result += u[rows[e], k] * v[columns[e], k]
            out[e] += result
