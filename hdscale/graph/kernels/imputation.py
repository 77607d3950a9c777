"""Missing predictors, imputed from the other columns of the same regression.

Regressions are laid out as in regression.py. Regression b has a precision matrix of its terms and then its response,
which begins at `precision_start[b]`. Only a binary response takes part; any other enters as a column of zeros.
"""

import numpy as np

from hdscale.graph.kernels.columns import is_observed
from hdscale.graph.kernels.regression import ColumnModel, read_predictors, read_response
from hdscale.jit.compiling import helper, kernel
from hdscale.linalg.kernels.cholesky import factorise_cholesky, solve_cholesky
from hdscale.linalg.kernels.gram import CURVATURE, RESPONSE, RUN_LENGTH, WEIGHT, add_weighted_gram


@helper
def _condition_on_observed(
    tile: np.ndarray,
    column: np.ndarray,
    sample: int,
    precision: np.ndarray,
    predictors: np.ndarray,
    i: int,
    missing: np.ndarray,
    cholesky: np.ndarray,
    mean: np.ndarray,
) -> int:
    """Find the Gaussian distribution of one sample's missing terms, given the rest, and return how many they are.

    The sample is number `sample` of the tile and number `i` of `predictors`. The terms go to `missing`, their means to
    `mean`, and the factor of their precision matrix to `cholesky`.
    """
    gaps = 0
    width = len(column) + 1
    for term in range(1, len(column)):
        missing[gaps] = term
        gaps += not is_observed(tile, tile[column[term], sample])
    for a in range(gaps):
        value = 0.0
        first = missing[a] * width
        for term in range(width):
            value -= precision[first + term] * predictors[term, i]
        mean[a] = value
        for b in range(a + 1):
            cholesky[a, b] = precision[first + missing[b]]
    if gaps:
        factorise_cholesky(cholesky, gaps)
        solve_cholesky(cholesky, mean, gaps)
    return gaps


@helper
def _mean_of_tanh(low: float, high: float) -> float:
    """The mean of tanh over the interval at whose ends it equals `low` and `high`."""
    low, high = min(max(low, -0.995), 0.995), min(max(high, -0.995), 0.995)
    if abs(high - low) < 0.02:
        return (low + high) / 2
    return np.log((1 - low * low) / (1 - high * high)) / np.log((1 + high) * (1 - low) / ((1 - high) * (1 + low)))


@kernel
def impute(
    tile: np.ndarray,
    weights: np.ndarray,
    model: ColumnModel,
    node: np.ndarray,
    start: np.ndarray,
    precision_start: np.ndarray,
    column: np.ndarray,
    precisions: np.ndarray,
    predictors: np.ndarray,
    work: np.ndarray,
    moments: np.ndarray,
    offset: int,
    size: int,
    out: np.ndarray,
) -> None:
    """Impute the samples `offset:offset + size` of the tile, for one of two purposes.

    If `moments` is not empty, this is the E step of EM, which adds the expected second moments to its lower triangles.

    Otherwise each regression's response and imputed predictors go to the rows of `out` that its terms number. These
    values never depend on the sample's own response. Under a binary response, a binary predictor gets its conditional
    mean averaged as the response goes from -1 to +1, which gives the log odds with that predictor summed out.
    """
    center, inverse_scale, is_binary = model.center, model.inverse_scale, model.is_binary
    is_e_step = len(moments) > 0
    widest = len(predictors)
    missing = np.empty(widest, np.int64)
    cholesky = np.empty((widest, widest))
    vectors = np.empty((2, widest))
    mean, solved = vectors[0], vectors[1]
    for b in range(len(node)):
        j = node[b]
        term_columns = column[start[b] : start[b + 1]]
        precision = precisions[precision_start[b] :]
        count = len(term_columns)
        for first in range(offset, offset + size, RUN_LENGTH):
            run = min(RUN_LENGTH, offset + size - first)
            read_response(tile, weights, j, first, run, np.float32(0), np.float32(1), work)
            read_predictors(tile, term_columns, center, inverse_scale, first, run, predictors)
            for i in range(run):
                predictors[count, i] = work[RESPONSE, i] if is_e_step and is_binary[j] else 0
                weight = work[CURVATURE, i] = work[WEIGHT, i]
                gaps = 0
                if weight:
                    gaps = _condition_on_observed(
                        tile, term_columns, first + i, precision, predictors, i, missing, cholesky, mean
                    )
                # The E step solves for each column of the missing terms' covariance. Otherwise a binary response needs
                # one solve, for how far it would move their means.
                for target in range(gaps if is_e_step else min(gaps, int(is_binary[j]))):
                    for a in range(gaps):
                        solved[a] = a == target if is_e_step else precision[missing[a] * (count + 1) + count]
                    solve_cholesky(cholesky, solved, gaps)
                    for a in range(gaps):
                        if is_e_step:
                            moments[precision_start[b] + missing[a] * (count + 1) + missing[target]] += (
                                weight * solved[a]
                            )
                        elif is_binary[term_columns[missing[a]]]:
                            uncentred = mean[a] + center[term_columns[missing[a]]]
                            mean[a] += _mean_of_tanh(uncentred - solved[a], uncentred + solved[a]) - uncentred
                for a in range(gaps):
                    predictors[missing[a], i] = mean[a]
            if is_e_step:
                add_weighted_gram(predictors, count + 1, work, run, moments[precision_start[b] :])
                continue
            for i in range(run):
                out[start[b], first - offset + i] = work[RESPONSE, i] if work[WEIGHT, i] else np.nan
            for term in range(1, count):
                term_center = center[term_columns[term]]
                term_scale = 1 / inverse_scale[term_columns[term]]
                for i in range(run):
                    out[start[b] + term, first - offset + i] = term_center + term_scale * predictors[term, i]
