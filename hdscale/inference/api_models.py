"""Models for `infer`: from files, from parameters, from labelled sequences and from fitted graphs.

Each is a Dataset. With `out` it is saved, and `read_model` reads it again. A parameter that is an array may be a file.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.errors import InputError, check_choice, check_number
from hdscale.execution.running import restarting
from hdscale.inference import constructors, fitted
from hdscale.inference.cases import as_mapping, as_number, as_rows
from hdscale.inference.evidence import Batch, known_states
from hdscale.inference.learning import EMISSIONS, learn
from hdscale.inference.model_files import read_model_file, read_vector
from hdscale.inference.models import labels_of, shape_of
from hdscale.jobs import Size, as_result, job
from hdscale.readers.options import ReadOptions
from hdscale.readers.source import as_matrix
from hdscale.store.folder import kind_of
from hdscale.store.labels import axis
from hdscale.store.locations import is_place, located
from hdscale.store.ownership import check_target
from hdscale.store.results import write_result


def read_model(path: Any, *, evidence: Any = None, out: Any = None) -> xr.Dataset:
    """A UAI factor graph, an alist parity-check matrix, or a saved model or graph.

    `evidence`, a UAI evidence file or a mapping of variable to state, stays with the model.
    """
    place = located(path)
    model = fitted.as_joint(place) if kind_of(place) or place.suffix == ".zarr" else read_model_file(place)
    if evidence is not None:
        shape = shape_of(model)
        if shape is None or model.attrs["family"] == "gaussian":
            raise InputError("this model cannot hold evidence; give the evidence to infer")
        known = known_states(model, labels_of(model, shape), as_mapping(evidence))
        model = model.assign(evidence=("variable", known))
    return _saved(model, out, path, evidence)


def as_model(model: Any) -> xr.Dataset:
    """A model from its path, or from a fitted graph."""
    return read_model(model) if is_place(model) else fitted.as_joint(model)


def table_model(states: Sequence[int], factors: Sequence[tuple[Sequence[int], Any]], *, out: Any = None) -> xr.Dataset:
    """`P(x) ~` the product of the factors. Each is its variables' numbers and a table with an axis for each of them."""
    return _saved(constructors.tables(states, factors), out)


def chain_model(
    transition: Any,
    *,
    start: Any = None,
    emission: Any = None,
    probabilities: Any = None,
    means: Any = None,
    variances: Any = None,
    length: int | None = None,
    out: Any = None,
) -> xr.Dataset:
    """A hidden Markov chain. `transition[i, j]` is the chance of state j after state i; `start` may be left equal.

    Args:
        emission: State by symbol; evidence is then symbols.
        probabilities: State by feature, the chance of a 1; evidence is then independent binary features.
        means, variances: State by feature; evidence is then independent Gaussian features.
        length: By default each sequence's own: it ends at its last observation.
    """
    shown = {"emission": emission, "probabilities": probabilities, "means": means, "variances": variances}
    arrays = {name: _array(given) for name, given in shown.items()}
    return _saved(constructors.chain(_array(start), _array(transition), length, **arrays), out)


def grid_model(
    states: int | None = None,
    *,
    smoothness: float = 1.0,
    truncation: float = 1.0,
    pairwise: Any = None,
    noise: float | None = None,
    levels: Any = None,
    flip: float | None = None,
    shape: Sequence[int] | None = None,
    out: Any = None,
) -> xr.Dataset:
    """Pixels with four neighbours, where neighbours in states i and j cost `smoothness * min(|i - j|, truncation)`.

    That is the Potts model by default, and with two states the Ising model of coupling `smoothness / 2`.

    Args:
        states: By default as many as `pairwise` or `levels` has, or else 2.
        pairwise: Any matrix of costs instead, for a pixel's state and that of its neighbour to the right or below.
        noise, levels: Evidence is each state's level (0, 1, ...) plus Gaussian noise of this standard deviation.
        flip: Evidence is the state, changed to one of the others with this chance.
        shape: By default that of the evidence or costs.
    """
    model = constructors.grid(states, smoothness, truncation, _array(pairwise), shape, _array(levels), noise, flip)
    return _saved(model, out)


def code_model(checks: Any, *, noise: float | None = None, flip: float | None = None, out: Any = None) -> xr.Dataset:
    """The bits x with `checks @ x` even, from a dense or sparse matrix or an alist file, and their channel.

    Args:
        noise: Evidence is +1 for a 0 and -1 for a 1, plus Gaussian noise of this standard deviation.
        flip: Evidence is the bits, each flipped with this chance.
    """
    array = is_place(checks) and located(checks).suffix.lower() in (".npy", ".npz", ".mtx", ".csv", ".tsv")
    given = checks
    if array:
        given = np.nan_to_num(_array(checks))
    elif is_place(checks) or isinstance(checks, xr.Dataset):
        given = as_model(checks)
    return _saved(constructors.code(given, noise, flip), out, checks)


def ising_model(couplings: Any, *, fields: Any = 0.0, out: Any = None) -> xr.Dataset:
    """`P(x) ~ exp(fields @ x + x @ couplings @ x / 2)` for x in {-1, +1}, which are the states 0 and 1.

    The columns of a DataFrame of couplings name the variables.
    """
    model = constructors.ising(_array(couplings), _array(fields))
    if isinstance(couplings, pd.DataFrame):
        model = model.assign_coords(variable=axis(couplings.columns).index.values)
    return _saved(model, out)


@restarting
def joint_model(
    fit: Any, data: Any = None, *, out: Any = None, memory_limit: Size = None, **reading: Any
) -> xr.Dataset:
    """A fitted Ising or Gaussian graph as a joint distribution.

    An Ising model's fields are fitted again beside the graph's weights: to the nodes' means, or given the `data`, by
    pseudo-likelihood. A Gaussian's weights are shrunk, with a warning, if its precision is not positive definite.
    """
    graph = as_result(fit, "graph")
    if data is None:
        return _saved(fitted.as_joint(graph), out, fit)
    with job("graph", data, out, memory_limit, reading) as (matrix, runtime):
        return _saved(fitted.joint_on_data(graph, matrix, runtime), out, fit)


@restarting
def learn_chain(
    data: Any,
    states: Any,
    *,
    emission: str = "auto",
    smoothing: float = 1.0,
    out: Any = None,
    memory_limit: Size = None,
    **reading: Any,
) -> xr.Dataset:
    """A hidden Markov chain from sequences with known states.

    Args:
        data: Sequence by step, or sequence by step by feature.
        states: Sequence by step, counting from 0. NaN or -1 pads the shorter sequences. Both may also be one
            sequence, or lists of sequences of different lengths.
        emission: "symbols" for one whole number a step, else "binary" if every feature is 0 or 1, else "gaussian".
        smoothing: Added to every count. A Gaussian's variance gets this many observations of the pooled variance.
    """
    check_choice("emission", emission, EMISSIONS)
    smoothing = check_number("smoothing", smoothing)
    (rows, _), (labels, single) = (as_rows(given, ragged=True) for given in (data, states))
    with job("infer", rows, out, memory_limit, reading) as (matrix, runtime):
        known = as_matrix(labels, ReadOptions(), runtime)
        return _saved(
            learn(Batch(matrix, None, known.shape[1:], single), known, runtime, emission, smoothing), out, states
        )


def _array(given: Any) -> Any:
    if not is_place(given := as_number(given)):
        return given
    if (vector := read_vector(located(given))) is not None:
        return vector
    with job("infer", given, None, None, {}) as (matrix, _):
        return matrix.dense(slice(0, matrix.shape[0]))()


def _saved(model: xr.Dataset, out: Any, *inputs: Any) -> xr.Dataset:
    if out is not None:
        check_target(out, matrix=False, inputs=inputs)
        write_result(model, out)
    return model
