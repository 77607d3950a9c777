"""Missing predictors, predicted from a regression's other columns.

Problems are laid out as in `regression`. Each has a precision matrix, at `square[b]`, of its slots and then
its response. Only a binary response takes part; any other enters as a column of zeros.
"""

import numpy as np

from hdscale.graph.kernels.columns import observed
from hdscale.graph.kernels.regression import Columns, read_predictors, read_response
from hdscale.jit.compiling import helper, kernel
from hdscale.linalg.kernels.cholesky import factorise, substitute
from hdscale.linalg.kernels.gram import CURVATURE, RESPONSE, RUN, WEIGHT, add_products


@helper
def _predict(
    tile: np.ndarray,
    column: np.ndarray,
    row: int,
    precision: np.ndarray,
    columns: np.ndarray,
    i: int,
    absent: np.ndarray,
    system: np.ndarray,
    mean: np.ndarray,
) -> int:
    """List the slots missing in a row, factorise their precision and find their means; returns their number."""
    holes, width = 0, len(column) + 1
    for slot in range(1, len(column)):
        absent[holes] = slot
        holes += not observed(tile, tile[column[slot], row])
    for a in range(holes):
        value, first = 0.0, absent[a] * width
        for slot in range(width):
            value -= precision[first + slot] * columns[slot, i]
        mean[a] = value
        for b in range(a + 1):
            system[a, b] = precision[first + absent[b]]
    if holes:
        factorise(system, holes)
        substitute(system, mean, holes)
    return holes


@helper
def _average_spin(low: float, high: float) -> float:
    """The mean of tanh between the two fields at which it is `low` and `high`."""
    low, high = min(max(low, -0.995), 0.995), min(max(high, -0.995), 0.995)
    if abs(high - low) < 0.02:
        return (low + high) / 2
    return np.log((1 - low * low) / (1 - high * high)) / np.log((1 + high) * (1 - low) / ((1 - high) * (1 + low)))


@kernel
def fill(
    tile: np.ndarray,
    weights: np.ndarray,
    coded: Columns,
    node: np.ndarray,
    start: np.ndarray,
    square: np.ndarray,
    column: np.ndarray,
    precision: np.ndarray,
    columns: np.ndarray,
    work: np.ndarray,
    moments: np.ndarray,
    offset: int,
    size: int,
    out: np.ndarray,
) -> None:
    """Fill the rows `offset:offset + size`, for one of two purposes.

    If `moments` is not empty, add the expected second moments to its lower triangles: the E step of EM.
    Otherwise write each problem's response and filled predictors to its slots' rows of `out`. That fill never
    sees a row's own response. Under a binary response it is the predictor's mean averaged as the response
    goes from -1 to +1, which is the value that gives the log odds with the predictor summed out.
    """
    widest, center, gain, binary = len(columns), coded.center, coded.gain, coded.binary
    absent, vectors, system = np.empty(widest, np.int64), np.empty((2, widest)), np.empty((widest, widest))
    mean, other, learning = vectors[0], vectors[1], len(moments) > 0
    for b in range(len(node)):
        j, own, inverse = node[b], column[start[b] : start[b + 1]], precision[square[b] :]
        count = len(own)
        for first in range(offset, offset + size, RUN):
            run = min(RUN, offset + size - first)
            read_response(tile, weights, j, first, run, np.float32(0), np.float32(1), work)
            read_predictors(tile, own, center, gain, first, run, columns)
            for i in range(run):
                columns[count, i] = work[RESPONSE, i] if learning and binary[j] else 0
                weight = work[CURVATURE, i] = work[WEIGHT, i]
                holes = _predict(tile, own, first + i, inverse, columns, i, absent, system, mean) if weight else 0
                for target in range(holes if learning else min(holes, int(binary[j]))):
                    for a in range(holes):
                        other[a] = a == target if learning else inverse[absent[a] * (count + 1) + count]
                    substitute(system, other, holes)
                    for a in range(holes):
                        if learning:
                            moments[square[b] + absent[a] * (count + 1) + absent[target]] += weight * other[a]
                        elif binary[own[absent[a]]]:
                            middle = mean[a] + center[own[absent[a]]]
                            mean[a] += _average_spin(middle - other[a], middle + other[a]) - middle
                for a in range(holes):
                    columns[absent[a], i] = mean[a]
            if learning:
                add_products(columns, count + 1, work, run, moments[square[b] :])
                continue
            for i in range(run):
                out[start[b], first - offset + i] = work[RESPONSE, i] if work[WEIGHT, i] else np.nan
            for slot in range(1, count):
                middle, spread = center[own[slot]], 1 / gain[own[slot]]
                for i in range(run):
                    out[start[b] + slot, first - offset + i] = middle + spread * columns[slot, i]
