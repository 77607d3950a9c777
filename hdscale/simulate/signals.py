"""Hidden states and the evidence that a model says they give: sequences, codewords, pictures and stereo pairs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from hdscale.errors import InputError, check_count, check_number
from hdscale.execution.budget import require_memory
from hdscale.execution.running import running
from hdscale.inference.fitted import as_joint
from hdscale.inference.models import shape_of
from hdscale.linalg.runs import offsets
from hdscale.simulate.output import Simulation, deliver, dense_rows
from hdscale.store.labels import axis
from hdscale.store.matrix import DenseMatrix
from hdscale.store.ownership import check_target

# Encoding solves the checks as a dense matrix, in time cubic in its side.
_MOST_CHECK_CELLS = 2**28


def _of_family(given: Any, family: str) -> xr.Dataset:
    if (model := as_joint(given)).attrs["family"] != family:
        raise InputError(f"expected a {family} model, not one of the family {model.attrs['family']!r}")
    return model


def _drawn(chances: np.ndarray, given: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """A column of `chances` for each row that `given` names."""
    steps = np.cumsum(chances, axis=1)
    ladder = (steps / steps[:, -1:] + np.arange(len(steps))[:, None]).ravel()
    places = np.searchsorted(ladder, given + generator.random(given.shape), "right")
    return np.minimum(places - given.astype(np.int64) * steps.shape[1], steps.shape[1] - 1)


def _shown(model: xr.Dataset, states: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    if "emission" in model:
        return _drawn(model["emission"].values, states, generator)
    if "probabilities" in model:
        chance = model["probabilities"].values[states]
        return generator.random(chance.shape) < chance
    if "means" in model:
        return generator.normal(model["means"].values[states], np.sqrt(model["variances"].values)[states])
    return states


def _observed(
    model: xr.Dataset,
    hidden: Callable[[slice], np.ndarray],
    shape: tuple[int, int],
    outputs: tuple[Any, Any],
    memory_limit: Any,
    seed: int,
) -> Simulation:
    if outputs[0] is not None:
        check_target(outputs[0], matrix=True, inputs=outputs[1:])
    truth = dense_rows(hidden, shape, np.min_scalar_type(-model.attrs["states"]), outputs[1], memory_limit)

    def make(rows: slice) -> np.ndarray:
        states = truth[rows].compute(scheduler="synchronous").values
        return _shown(model, states, np.random.default_rng([seed, 1, rows.start])).reshape(len(states), -1)

    dtype = np.float32 if "means" in model else np.min_scalar_type(-model.sizes.get("symbol", model.attrs["states"]))
    data = dense_rows(make, (shape[0], shape[1] * model.sizes.get("feature", 1)), dtype, outputs[0], memory_limit)
    return Simulation(data, xr.Dataset({"states": truth}))


def sequences(
    model: Any,
    samples: int = 1000,
    length: int = 100,
    *,
    out: Any = None,
    truth_to: Any = None,
    memory_limit: Any = None,
    seed: int = 0,
) -> Simulation:
    """What a hidden Markov chain emits, a sequence in each row. `truth["states"]` is also written to `truth_to`."""
    chain, seed = _of_family(model, "chain"), check_count("seed", seed, least=0)
    shape = check_count("samples", samples), (shape_of(chain) or (check_count("length", length),))[0]
    start, transition = chain["start"].values[None], chain["transition"].values

    def hidden(rows: slice) -> np.ndarray:
        generator = np.random.default_rng([seed, 0, rows.start])
        steps = [_drawn(start, np.zeros(rows.stop - rows.start, np.int64), generator)]
        for _ in range(shape[1] - 1):
            steps.append(_drawn(transition, steps[-1], generator))
        return np.column_stack(steps)

    return _observed(chain, hidden, shape, (out, truth_to), memory_limit, seed)


def transmission(
    model: Any, frames: int = 1000, *, out: Any = None, truth_to: Any = None, memory_limit: Any = None, seed: int = 0
) -> Simulation:
    """Random codewords of a `code_model` after its channel. `truth["states"]`, those sent, also goes to `truth_to`."""
    code, seed = _of_family(model, "code"), check_count("seed", seed, least=0)
    shape = check_count("frames", frames), code.attrs["shape"][0]
    return _observed(code, partial(_codewords, *_solved(code), seed), shape, (out, truth_to), memory_limit, seed)


def _solved(code: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The checks in reduced echelon form, eight bits a byte, and the bit that each one alone holds."""
    bits, checks = code.attrs["shape"][0], code.sizes["factor"]
    if bits * checks > _MOST_CHECK_CELLS:
        raise InputError(f"codewords can be drawn for up to {_MOST_CHECK_CELLS:,} bits x checks, not {bits * checks:,}")
    rows, scope, pivots = np.zeros((checks, -(-bits // 8)), np.uint8), code["scope"].values, np.full(checks, -1)
    check = np.searchsorted(offsets(code["degree"].values), np.arange(len(scope)), "right") - 1
    np.bitwise_or.at(rows, (check, scope // 8), (128 >> scope % 8).astype(np.uint8))
    for bit in range(bits):
        holding = np.flatnonzero(rows[:, bit // 8] & (128 >> bit % 8))
        if len(unused := holding[pivots[holding] < 0]):
            pivots[unused[0]] = bit
            rows[holding[holding != unused[0]], bit // 8 :] ^= rows[unused[0], bit // 8 :]
    return np.unpackbits(rows[pivots >= 0], axis=1, count=bits), pivots[pivots >= 0]


def _codewords(checks: np.ndarray, pivots: np.ndarray, seed: int, rows: slice) -> np.ndarray:
    words = np.random.default_rng([seed, 0, rows.start]).integers(2, size=(rows.stop - rows.start, checks.shape[1]))
    given = words.astype(np.float32)
    for at in range(0, len(pivots), 256):
        words[:, pivots[at : at + 256]] ^= (given @ checks[at : at + 256].T.astype(np.float32)).astype(np.int64) & 1
    return words


def _shapes(height: int, width: int, levels: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """The first level, and on it a disc or a box of each further one in turn."""
    image, (y, x) = np.full((height, width), levels[0]), np.ogrid[:height, :width]
    for level in levels[1:]:
        down, across = (abs(side - generator.uniform(0.1, 0.9) * side.size) for side in (y, x))
        tall, wide = generator.uniform(0.08, 0.22, 2) * min(height, width)
        image[np.hypot(down, across) < tall if generator.random() < 0.5 else (down < tall) & (across < wide)] = level
    return image


def picture(
    model: Any,
    height: int = 128,
    width: int = 128,
    *,
    out: Any = None,
    truth_to: Any = None,
    memory_limit: Any = None,
    seed: int = 0,
) -> Simulation:
    """Discs and boxes in the states of a `grid_model`, under its noise. `truth["states"]` also goes to `truth_to`."""
    grid, generator = _of_family(model, "grid"), np.random.default_rng(check_count("seed", seed, least=0))
    height, width = shape_of(grid) or (check_count("height", height), check_count("width", width))
    require_memory(memory_limit, 13 * height * width, f"a picture of {height:,} x {width:,}")
    states = grid.attrs["states"]
    levels = np.arange(12) % 3 > 0 if states == 2 else np.append(states // 4, generator.integers(states, size=12))
    image = _shapes(height, width, levels.astype(np.int16), generator)
    return _observed(grid, image.__getitem__, (height, width), (out, truth_to), memory_limit, seed)


def stereo(
    height: int = 120,
    width: int = 160,
    *,
    disparities: int = 16,
    noise: float = 8.0,
    out: Any = None,
    truth_to: Any = None,
    memory_limit: Any = None,
    seed: int = 0,
) -> Simulation:
    """A left and a right view of textured discs and boxes, in grey levels to 255 with Gaussian `noise`.

    `truth["states"]` says how far to the left each pixel of the left view lies in the right one. It is -1 where that
    is hidden or outside, and also goes to `truth_to`.
    """
    from scipy.ndimage import gaussian_filter

    height, width = check_count("height", height), check_count("width", width, least=2)
    require_memory(memory_limit, 80 * height * width, f"two views of {height:,} x {width:,}")
    generator, noise = (
        np.random.default_rng(check_count("seed", seed, least=0)),
        check_number("noise", noise, zero=True),
    )
    layers = np.linspace(1, check_count("disparities", disparities, least=2) - 1, 7).round().astype(np.int16)
    depth, texture = _shapes(height, width, layers, generator), generator.normal(size=(2, height, width))
    left, right = 110 + 110 * gaussian_filter(texture, (0, 1, 1)) + 30 * np.sin(2.0 * depth)
    seen = np.full((height, width), -1)
    for layer in layers:
        y, x = np.nonzero((depth == layer) & (np.arange(width) >= layer))
        right[y, x - layer], seen[y, x - layer] = left[y, x], layer
    visible = np.take_along_axis(seen, np.maximum(np.arange(width) - depth, 0), 1) == depth
    states = np.where(visible & (np.arange(width) >= depth), depth, -1)
    views = generator.normal([left, right], noise).clip(0, 255).round().astype(np.uint8).reshape(2, -1)
    pair = DenseMatrix(
        array=views,
        rows=axis(["left", "right"]),
        columns=axis(height * width),
        dims=("view", "y", "x"),
        row_shape=(height, width),
    )
    if out is not None:
        check_target(out, matrix=True, inputs=(truth_to,))
    truth = dense_rows(states.__getitem__, (height, width), np.int16, truth_to, memory_limit)
    with running(memory_limit) as runtime:
        return Simulation(deliver(pair, out, runtime.local.budget), xr.Dataset({"states": truth}))
