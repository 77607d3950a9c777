"""Estimating a hidden Markov chain from sequences whose states are known, by smoothed counts and moments."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.declarations.shared import Data
from hdscale.errors import InputError
from hdscale.execution.blocks import Blocks
from hdscale.execution.runtime import Runtime
from hdscale.inference.batch import Batch
from hdscale.inference.blockwise import split_cases
from hdscale.inference.evidence import to_matrix_input
from hdscale.inference.likelihoods import check_symbols
from hdscale.inference.model_builders import build_chain
from hdscale.inference.options import ChainLearningOptions
from hdscale.readers.options import ReadOptions
from hdscale.readers.source import as_matrix
from hdscale.store.matrix import Matrix

_MAX_STATES = 2**12
_MAX_SYMBOLS = 2**20
# The temporary arrays that are made from a block take about this much memory for each of its values.
_WORK_BYTES_PER_VALUE = 48


class _Sequences(NamedTuple):
    """A block: `observations` as sequence by step by feature, and `states` as sequence by step, with -1 for unknown."""

    observations: np.ndarray
    states: np.ndarray


class _ValueRange(NamedTuple):
    """What the steps with a known state hold."""

    states: int
    lowest: float
    highest: float
    is_whole: bool


def fit_chain(data: Matrix, states: Data, runtime: Runtime, options: ChainLearningOptions) -> xr.Dataset:
    """Estimate the start, transition and emission parameters, in a few passes over the data."""
    blocks, features = _read_sequences(data, states, runtime)
    values = _find_value_range(blocks)
    emission = _choose_emission(options.emission, values, features)
    start_counts, transition_counts = blocks.sum(_count_transitions, None, values.states)
    build = partial(
        build_chain,
        _normalise(transition_counts + options.smoothing),
        start=_normalise(start_counts + options.smoothing),
        notes=data.notes,
    )
    if emission == "symbols":
        return build(emission=_estimate_symbols(blocks, values, options.smoothing))
    if emission == "binary":
        counts, ones, _ = blocks.sum(_sum_moments, None, values.states, 0.0)
        return build(probabilities=(ones + options.smoothing) / (counts + 2 * options.smoothing))
    means, variances = _estimate_gaussians(blocks, values.states, options.smoothing)
    return build(means=means, variances=variances)


def _read_sequences(data: Matrix, states: Data, runtime: Runtime) -> tuple[Blocks, int]:
    """Return the observations beside their states as blocks, and the number of features at each step."""
    state_rows, is_single = to_matrix_input(states, allow_ragged=True)
    state_matrix = as_matrix(state_rows, ReadOptions(), runtime)
    sequences, steps = state_matrix.shape
    batch = Batch(matrix=data, is_single=is_single, shape=(steps,))
    values_per_sequence = data.shape[0] * data.shape[1] // batch.count
    features, remainder = divmod(values_per_sequence, steps)
    if batch.count != sequences or remainder:
        raise InputError(
            f"the states are {sequences:,} sequences of {steps:,} steps, but the data have {data.shape[0]:,} rows of "
            f"{data.shape[1]:,} values; give one row of each for every sequence"
        )
    loaders = [
        (rows, partial(_load_sequences, batch.make_loader(rows), state_matrix.dense_loader(rows)))
        for rows in split_cases(batch, runtime, _WORK_BYTES_PER_VALUE * values_per_sequence)
    ]
    return Blocks(runtime, loaders, 0), features


def _load_sequences(load_data: Callable[[], np.ndarray], load_states: Callable[[], np.ndarray]) -> _Sequences:
    states = check_symbols(load_states(), _MAX_STATES)
    return _Sequences(load_data().reshape(*states.shape, -1), states)


def _find_value_range(blocks: Blocks) -> _ValueRange:
    states, lowest, highest, is_whole = zip(*blocks.sum(_find_block_range, None), strict=True)
    if min(lowest) > max(highest):
        raise InputError("no step has both a state and an observation, so there is nothing to learn from")
    return _ValueRange(max(states), min(lowest), max(highest), all(is_whole))


def _find_block_range(block: _Sequences, _: None) -> list[_ValueRange]:
    """The range is in a list, because the sum of the blocks' lists is their concatenation."""
    values = block.observations[block.states >= 0].astype(float)
    values = values[~np.isnan(values)]
    if np.isinf(values).any():
        raise InputError("the data hold infinite values; use NaN for missing")
    is_whole = bool((values == np.rint(values)).all())
    return [_ValueRange(int(block.states.max()) + 1, values.min(initial=np.inf), values.max(initial=-np.inf), is_whole)]


def _choose_emission(requested: str, values: _ValueRange, features: int) -> str:
    is_within_unit_interval = values.lowest >= 0 and values.highest <= 1
    if requested == "auto":
        if features == 1 and values.is_whole and values.lowest >= -1:
            return "symbols"
        return "binary" if values.is_whole and is_within_unit_interval else "gaussian"
    if requested == "symbols" and features != 1:
        raise InputError(f"a symbol is one number for each step, but the data have {features}")
    if requested == "binary" and not is_within_unit_interval:
        raise InputError(f"binary features are 0 or 1, but the data go from {values.lowest:g} to {values.highest:g}")
    return requested


def _estimate_symbols(blocks: Blocks, values: _ValueRange, smoothing: float) -> np.ndarray:
    symbols = int(min(values.highest + 1, _MAX_SYMBOLS))
    budget = blocks.runtime.budget
    budget.require(32 * values.states * symbols * budget.threads, f"a table of {symbols:,} symbols")
    return _normalise(blocks.sum(_count_symbols, None, values.states, symbols) + smoothing)


def _estimate_gaussians(blocks: Blocks, states: int, smoothing: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and the variances, as state by feature. The variances are shrunk towards the pooled ones."""
    counts, sums, _ = blocks.sum(_sum_moments, None, states, 0.0)
    total_counts = np.maximum(counts.sum(axis=0), 1)
    center = sums.sum(axis=0) / total_counts
    # A second pass measures from each feature's mean, so that a large mean does not swamp the squares.
    _, sums, squares = blocks.sum(_sum_moments, None, states, center)
    centred_means = sums / np.maximum(counts, 1)
    scatter = np.maximum(squares - sums * centred_means, 0)
    pooled = np.maximum(scatter.sum(axis=0), 1e-9 * squares.sum(axis=0)) / total_counts
    variances = (scatter + smoothing * np.where(pooled > 0, pooled, 1)) / (counts + smoothing)
    return center + centred_means, variances


def _normalise(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)


def _count_pairs(first: np.ndarray, second: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Make a contingency table of the positions at which neither array is -1."""
    is_known = (first >= 0) & (second >= 0)
    return np.bincount(first[is_known] * columns + second[is_known], minlength=rows * columns).reshape(rows, columns)


def _count_transitions(block: _Sequences, _: None, states: int) -> tuple[np.ndarray, np.ndarray]:
    """Count the first states, and the pairs of consecutive states."""
    first_states = block.states[:, 0]
    start_counts = np.bincount(first_states[first_states >= 0], minlength=states)
    return start_counts, _count_pairs(block.states[:, :-1], block.states[:, 1:], states, states)


def _count_symbols(block: _Sequences, _: None, states: int, symbols: int) -> np.ndarray:
    emitted = check_symbols(np.where(block.states >= 0, block.observations[..., 0], np.nan), symbols)
    return _count_pairs(block.states, emitted, states, symbols)


def _sum_moments(block: _Sequences, _: None, states: int, center: np.ndarray | float) -> np.ndarray:
    """For each state and feature, count the observations, and sum their distances from `center` and the squares."""
    has_state = block.states >= 0
    state_of_step = block.states[has_state]
    steps = len(state_of_step)
    values = block.observations[has_state].astype(float) - center
    is_observed = ~np.isnan(values)
    values[~is_observed] = 0
    membership = scipy.sparse.csr_array((np.ones(steps), (state_of_step, np.arange(steps))), shape=(states, steps))
    return np.array([membership @ power for power in (is_observed, values, values**2)])
