"""Hidden states of a Markov chain or of a code, and the evidence that a model emits from hidden states."""

import numpy as np
import xarray as xr

from hdscale.declarations.shared import Result, Size
from hdscale.errors import InputError
from hdscale.inference.fitted_graphs import as_model
from hdscale.linalg.segments import segment_offsets
from hdscale.simulate.output import Outputs, RowDrawer, Simulation, draw_dense_matrix, label_states

# Encoding solves the parity checks as a dense matrix, in time cubic in its side.
_MAX_CHECK_CELLS = 2**28
_CHECKS_PER_PRODUCT = 256


def open_model(given: Result, family: str) -> xr.Dataset:
    """The model in a Dataset or a store, which must be of this family."""
    model = as_model(given)
    if model.attrs["family"] != family:
        raise InputError(f"expected a {family} model, not one of the family {model.attrs['family']!r}")
    return model


def simulate_evidence(
    model: xr.Dataset,
    draw_states: RowDrawer,
    shape: tuple[int, int],
    *,
    seed: int,
    outputs: Outputs,
    memory_limit: Size | None,
) -> Simulation:
    """Draw a matrix of hidden states, and then what the model emits from each of them."""
    state_type = np.min_scalar_type(-model.attrs["states"])
    states = draw_dense_matrix(draw_states, shape, state_type, out=outputs.states, memory_limit=memory_limit)

    def draw_evidence(rows: slice) -> np.ndarray:
        block = states[rows].compute(scheduler="synchronous").values
        return _emit(model, block, np.random.default_rng([seed, 1, rows.start])).reshape(len(block), -1)

    symbols = model.sizes.get("symbol", model.attrs["states"])
    dtype = np.float32 if "means" in model else np.min_scalar_type(-symbols)
    evidence_shape = (shape[0], shape[1] * model.sizes.get("feature", 1))
    data = draw_dense_matrix(draw_evidence, evidence_shape, dtype, out=outputs.data, memory_limit=memory_limit)
    return Simulation(data, label_states(states))


def _emit(model: xr.Dataset, states: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Symbols, binary features or Gaussian values, as the model has them. With none, the states themselves are seen."""
    if "emission" in model:
        return _draw_categorical(model["emission"].values, states, generator)
    if "probabilities" in model:
        chance = model["probabilities"].values[states]
        return generator.random(chance.shape) < chance
    if "means" in model:
        return generator.normal(model["means"].values[states], np.sqrt(model["variances"].values)[states])
    return states


def _draw_categorical(chances: np.ndarray, states: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """For each of `states`, a column drawn with the chances in that state's row."""
    outcomes = chances.shape[1]
    cumulative = np.cumsum(chances, axis=1)
    # Row k's distribution function is shifted to run from k to k + 1, so that one search serves every row.
    shifted = (cumulative / cumulative[:, -1:] + np.arange(len(chances))[:, None]).ravel()
    places = np.searchsorted(shifted, states + generator.random(states.shape), "right")
    return np.minimum(places - states.astype(np.int64) * outcomes, outcomes - 1)


def make_path_drawer(chain: xr.Dataset, length: int, seed: int) -> RowDrawer:
    """A function that draws paths of a Markov chain, one in each row."""
    start = chain["start"].values[None]
    transition = chain["transition"].values

    def draw_paths(rows: slice) -> np.ndarray:
        generator = np.random.default_rng([seed, 0, rows.start])
        steps = [_draw_categorical(start, np.zeros(rows.stop - rows.start, np.int64), generator)]
        for _ in range(length - 1):
            steps.append(_draw_categorical(transition, steps[-1], generator))
        return np.column_stack(steps)

    return draw_paths


def make_codeword_drawer(code: xr.Dataset, seed: int) -> RowDrawer:
    """A function that draws uniformly random codewords, one in each row."""
    checks, pivots = _reduce_checks(code)

    def draw_codewords(rows: slice) -> np.ndarray:
        # Each check that a random word fails is mended by flipping its pivot, which no other check involves.
        words = np.random.default_rng([seed, 0, rows.start]).integers(2, size=(rows.stop - rows.start, checks.shape[1]))
        random_bits = words.astype(np.float32)
        for first in range(0, len(pivots), _CHECKS_PER_PRODUCT):
            some = slice(first, first + _CHECKS_PER_PRODUCT)
            words[:, pivots[some]] ^= (random_bits @ checks[some].T.astype(np.float32)).astype(np.int64) & 1
        return words

    return draw_codewords


def _reduce_checks(code: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The parity checks in reduced echelon form over GF(2), without redundant ones, and each one's pivot bit."""
    bits = code.attrs["shape"][0]
    checks = code.sizes["factor"]
    if bits * checks > _MAX_CHECK_CELLS:
        raise InputError(f"codewords can be drawn for up to {_MAX_CHECK_CELLS:,} bits x checks, not {bits * checks:,}")
    scope = code["scope"].values
    check = np.searchsorted(segment_offsets(code["degree"].values), np.arange(len(scope)), "right") - 1
    # Each byte holds eight bits of a check.
    packed = np.zeros((checks, -(-bits // 8)), np.uint8)
    np.bitwise_or.at(packed, (check, scope // 8), (128 >> scope % 8).astype(np.uint8))
    pivots = np.full(checks, -1)
    for bit in range(bits):
        involved = np.flatnonzero(packed[:, bit // 8] & (128 >> bit % 8))
        unused = involved[pivots[involved] < 0]
        if len(unused):
            pivots[unused[0]] = bit
            packed[involved[involved != unused[0]], bit // 8 :] ^= packed[unused[0], bit // 8 :]
    return np.unpackbits(packed[pivots >= 0], axis=1, count=bits), pivots[pivots >= 0]
