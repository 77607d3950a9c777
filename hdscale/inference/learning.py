"""A hidden Markov chain from sequences whose states are known, by counting."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError
from hdscale.execution.blocks import Blocks
from hdscale.execution.executor import Runtime
from hdscale.inference.batches import cut
from hdscale.inference.constructors import chain
from hdscale.inference.evidence import Batch
from hdscale.inference.sensors import as_symbols
from hdscale.store.matrix import Matrix

EMISSIONS = ("auto", "symbols", "binary", "gaussian")
_MOST_STATES, _MOST_SYMBOLS = 2**12, 2**20
# The observations (row, step, feature) and the states (row, step).
Sequences = tuple[np.ndarray, np.ndarray]


def learn(batch: Batch, states: Matrix, runtime: Runtime, emission: str, smoothing: float) -> xr.Dataset:
    data = batch.matrix
    width = data.shape[0] * data.shape[1] // batch.count
    features, spare = divmod(width, states.shape[1])
    if batch.count != states.shape[0] or spare:
        raise InputError(
            f"the states are {states.shape[0]:,} sequences of {states.shape[1]:,} steps, but the data have "
            f"{data.shape[0]:,} rows of {data.shape[1]:,} values; give one row of each for every sequence"
        )
    cuts = cut(batch, runtime, 48 * width)
    blocks = Blocks(runtime, [(rows, partial(_load, batch.loader(rows), states.dense(rows))) for rows in cuts], 0)
    surveys = np.array(blocks.sum(_survey, None))
    (last, high, fractions), low = surveys[:, :3].max(axis=0), surveys[:, 3].min()
    if last < 0 or low > high:
        raise InputError("no step has both a state and an observation")
    single, count = features == 1, int(last) + 1
    if emission == "auto":
        binary = not fractions and low >= 0 and high <= 1
        emission = "symbols" if single and not fractions and low >= -1 else "binary" if binary else "gaussian"
    if emission == "symbols" and not single:
        raise InputError(f"a symbol is one number for each step, but the data have {features}")
    if emission == "binary" and (low < 0 or high > 1):
        raise InputError(f"binary features are 0 or 1, but the data go from {low:g} to {high:g}")
    start, pairs = (part + smoothing for part in blocks.sum(_transitions, None, count))
    if emission == "symbols":
        symbols = int(min(high + 1, _MOST_SYMBOLS))
        runtime.budget.require(32 * count * symbols * runtime.budget.threads, f"a table of {symbols:,} symbols")
        shown = {"emission": _shares(blocks.sum(_symbols, None, count, symbols) + smoothing)}
    else:
        shown = _feature_emissions(blocks, count, emission, smoothing)
    return chain(_shares(start), _shares(pairs), None, data.notes, **shown)


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)


def _feature_emissions(blocks: Blocks, count: int, emission: str, smoothing: float) -> dict[str, Any]:
    seen, sums, _ = blocks.sum(_moments, None, count, 0.0)
    if emission == "binary":
        return {"probabilities": (sums + smoothing) / (seen + 2 * smoothing)}
    # Measured again from each feature's mean, so that a large one does not swamp the spread.
    total = np.maximum(seen.sum(axis=0), 1)
    center = sums.sum(axis=0) / total
    _, sums, squares = blocks.sum(_moments, None, count, center)
    means = sums / np.maximum(seen, 1)
    scatter = np.maximum(squares - sums * means, 0)
    pooled = np.maximum(scatter.sum(axis=0), 1e-9 * squares.sum(axis=0)) / total
    variances = (scatter + smoothing * np.where(pooled > 0, pooled, 1)) / (seen + smoothing)
    return {"means": center + means, "variances": variances}


def _load(data: Callable[[], np.ndarray], states: Callable[[], np.ndarray]) -> Sequences:
    known = as_symbols(states(), _MOST_STATES)
    return data().reshape(*known.shape, -1), known


def _survey(block: Sequences, _: None) -> list[tuple[float, ...]]:
    values = block[0][block[1] >= 0].astype(float)
    values = values[values == values]
    if np.isinf(values).any():
        raise InputError("the data hold infinite values; use NaN for missing")
    return [
        (block[1].max(), values.max(initial=-np.inf), (values != np.rint(values)).any(), values.min(initial=np.inf))
    ]


def _tally(left: np.ndarray, right: np.ndarray, rows: int, columns: int) -> np.ndarray:
    both = (left >= 0) & (right >= 0)
    return np.bincount(left[both] * columns + right[both], minlength=rows * columns).reshape(rows, columns)


def _transitions(block: Sequences, _: None, count: int) -> tuple[np.ndarray, np.ndarray]:
    states = block[1]
    return _tally(states[:, 0], 0 * states[:, 0], count, 1)[:, 0], _tally(states[:, :-1], states[:, 1:], count, count)


def _symbols(block: Sequences, _: None, count: int, symbols: int) -> np.ndarray:
    return _tally(block[1], as_symbols(np.where(block[1] >= 0, block[0][..., 0], np.nan), symbols), count, symbols)


def _moments(block: Sequences, _: None, count: int, center: Any) -> np.ndarray:
    states, values = block[1][block[1] >= 0], block[0][block[1] >= 0].astype(float) - center
    member = scipy.sparse.csr_array(
        (np.ones(len(states)), (states, np.arange(len(states)))), shape=(count, len(states))
    )
    seen = values == values
    values[~seen] = 0
    return np.array([member @ part for part in (seen, values, values**2)])
