"""The public functions of this package."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.declarations.shared import Size
from hdscale.errors import InputError, check_choice, check_count, check_number, listing
from hdscale.execution.executor import Runtime
from hdscale.execution.running import restarting
from hdscale.inference import constructors, fitted, gaussian
from hdscale.inference.answers import with_error_rates
from hdscale.inference.cases import as_mapping, as_number, as_rows, parted
from hdscale.inference.discrete import infer_discrete
from hdscale.inference.evidence import Batch, as_batch, known_states, no_evidence
from hdscale.inference.learning import EMISSIONS, learn
from hdscale.inference.model_files import read_model_file, read_vector
from hdscale.inference.models import labels_of, shape_of
from hdscale.inference.plan import METHODS, TASKS, Options
from hdscale.jobs import as_result, finish_job, open_runtime, read_input, start_job
from hdscale.matrices.api import open_matrix
from hdscale.readers.options import ReadOptions
from hdscale.readers.source import as_matrix
from hdscale.store.folder import kind_of
from hdscale.store.labels import axis
from hdscale.store.locations import is_place, located
from hdscale.store.ownership import check_target
from hdscale.store.replacing import write_derived
from hdscale.store.results import by_rows, write_result


@restarting
def infer(
    model: Any,
    evidence: Any = None,
    task: str = "marginals",
    *,
    costs: Any = None,
    method: str = "auto",
    max_iter: int | None = None,
    tol: float | None = None,
    damping: float | None = None,
    truth: Any = None,
    out: Any = None,
    memory_limit: Size | None = None,
    seed: int = 0,
    **reading: Any,
) -> xr.Dataset:
    """Each variable's "marginals", or the most probable joint state ("map"), given the evidence.

    The answer is exact on a graph without cycles, and by elimination where the treewidth allows. Otherwise messages
    pass round the cycles, and the result says whether they converged. A Gaussian graph gives conditional means.

    Args:
        model: A model or a fitted graph, or the path of either.
        evidence: A mapping of variable to state, or a UAI evidence file (.evid). Or any matrix or array: one case, or a
            batch with a case in each row. Its values are what the model emits, or else states; NaN is unobserved.
            A chain also takes a list of sequences of different lengths.
        costs: Instead of a matrix of evidence, minus the log likelihood of each state, along a last dimension. A code
            also takes one log likelihood ratio, `log P(0) / P(1)`, for each bit.
        method: "exact" eliminates whatever fits in memory, and "loopy" never does.
        max_iter, tol, damping: For a graph with cycles: the most sweeps, the change in a log message or the relative
            duality gap to reach, and the share of its old value that a sum-product message keeps.
        truth: The true states, shaped like the assignment. Adds `error_rate` and `case_error_rate`.
    """
    options = _options(task, method, max_iter, tol, damping, seed)
    if out is not None:
        check_target(out, matrix=False, inputs=(model, evidence, costs, truth))
    model = as_model(model)
    given, data = parted(model, evidence, costs)
    continuous = model.attrs["family"] == "gaussian"
    if continuous and (costs is not None or truth is not None):
        raise InputError("a Gaussian model has no states, so it takes neither costs nor truth")
    if data is None:
        if reading:
            raise InputError(f"the option {listing(reading)} does not apply without a matrix of evidence")
        with open_runtime(out, memory_limit) as runtime:
            batch = gaussian.one_case(model, given) if continuous else no_evidence(model)
            result = _solved(model, batch, given, truth, runtime, options)
            if task == "map" and not continuous:
                summed = infer_discrete(model, batch, given, runtime, replace(options, task="marginals"))
                result.attrs["log_partition"] = summed.attrs["log_partition"]
            return finish_job(result, out)
    rows, single = as_rows(data, ragged=model.attrs["family"] == "chain")
    with start_job(rows, out, memory_limit, reading) as (matrix, runtime):
        batch = as_batch(model, matrix, costs=costs is not None, single=single)
        return finish_job(_solved(model, batch, given, truth, runtime, options), out)


def _options(task: str, method: str, max_iter: Any, tol: Any, damping: Any, seed: int) -> Options:
    check_choice("task", task, TASKS)
    check_choice("method", method, METHODS)
    return Options(
        task,
        method,
        None if max_iter is None else check_count("max_iter", max_iter),
        None if tol is None else check_number("tol", tol),
        None if damping is None else check_number("damping", damping, zero=True, most=0.99),
        check_count("seed", seed, least=0),
    )


def _solved(
    model: xr.Dataset, batch: Batch, given: Mapping[Any, Any], truth: Any, runtime: Runtime, options: Options
) -> xr.Dataset:
    if model.attrs["family"] == "gaussian":
        return gaussian.conditional_means(model, batch, runtime, options)
    rows, _ = as_rows(truth, ragged=model.attrs["family"] == "chain")
    known = None if truth is None else as_matrix(rows, ReadOptions(), runtime)
    result = infer_discrete(model, batch, given, runtime, options)
    return with_error_rates(result, model, batch, known, runtime) if known else result


@restarting
def pseudo_likelihood(
    model: Any, data: Any, *, out: Any = None, memory_limit: Size | None = None, **reading: Any
) -> xr.Dataset:
    """How well an Ising or Gaussian model predicts each value of `data` from the rest of its row; higher is better.

    `log_likelihood` is each node's mean, and the attribute `pseudo_likelihood` the mean over all values. A missing
    neighbour counts as its node's mean.
    """
    model = as_model(model)
    if model.attrs["family"] not in ("ising", "gaussian"):
        raise InputError(f"pseudo-likelihood is for Ising and Gaussian models, not for {model.attrs['family']!r}")
    with start_job(as_rows(data)[0], out, memory_limit, reading) as (matrix, runtime):
        return finish_job(fitted.score(model, matrix, runtime), out)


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
    fit: Any, data: Any = None, *, out: Any = None, memory_limit: Size | None = None, **reading: Any
) -> xr.Dataset:
    """A fitted Ising or Gaussian graph as a joint distribution.

    An Ising model's fields are fitted again beside the graph's weights: to the nodes' means, or given the `data`, by
    pseudo-likelihood. A Gaussian's weights are shrunk, with a warning, if its precision is not positive definite.
    """
    graph = as_result(fit, "graph")
    if data is None:
        return _saved(fitted.as_joint(graph), out, fit)
    with start_job(data, out, memory_limit, reading) as (matrix, runtime):
        return _saved(fitted.joint_on_data(graph, matrix, runtime), out, fit)


@restarting
def learn_chain(
    data: Any,
    states: Any,
    *,
    emission: str = "auto",
    smoothing: float = 1.0,
    out: Any = None,
    memory_limit: Size | None = None,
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
    with start_job(rows, out, memory_limit, reading) as (matrix, runtime):
        known = as_matrix(labels, ReadOptions(), runtime)
        return _saved(
            learn(Batch(matrix, None, known.shape[1:], single), known, runtime, emission, smoothing), out, states
        )


def _array(given: Any) -> Any:
    if not is_place(given := as_number(given)):
        return given
    if (vector := read_vector(located(given))) is not None:
        return vector
    with start_job(given, None, None, {}) as (matrix, _):
        return matrix.dense(slice(0, matrix.shape[0]))()


def _saved(model: xr.Dataset, out: Any, *inputs: Any) -> xr.Dataset:
    if out is not None:
        check_target(out, matrix=False, inputs=inputs)
        write_result(model, out)
    return model


def stereo_costs(
    data: Any,
    *,
    disparities: int = 16,
    cap: float = 20.0,
    out: Any = None,
    memory_limit: Size | None = None,
    **reading: Any,
) -> xr.DataArray:
    """Height by width by disparity: how much a pixel of the left view differs from the right view's, that far left.

    `data` is the left and then the right view of a rectified pair, such as two image files. A difference counts in grey
    levels, averaged over any colours, and up to `cap`. A match outside the right view costs half of that.
    """
    disparities, cap = check_count("disparities", disparities, least=2), check_number("cap", cap)
    with start_job(data, None, memory_limit, reading) as (matrix, _):
        shape = getattr(matrix, "row_shape", ())
        if matrix.shape[0] != 2 or len(shape) not in (2, 3):
            raise InputError(
                f"a stereo pair is 2 views x height x width, not {(matrix.shape[0], *(shape or matrix.shape[1:]))}"
            )
        views = matrix.dense(slice(0, 2))().astype(np.float32).reshape(2, *shape[:2], -1)
    costs = by_rows(partial(_differences, views, disparities, cap), (*shape[:2], disparities), np.float32)
    array = xr.DataArray(costs, dims=("y", "x", "state"), attrs={"notes": []})
    if out is None:
        return array
    with open_runtime(out, memory_limit) as runtime:
        write_derived(read_input(array, ReadOptions(), runtime), out, runtime.local.budget)
    return open_matrix(out)


def _differences(views: np.ndarray, disparities: int, cap: float, rows: slice) -> np.ndarray:
    left, right = views[:, rows]
    costs = np.full((*left.shape[:2], disparities), cap / 2, np.float32)
    for shift in range(min(disparities, left.shape[1])):
        costs[:, shift:, shift] = np.fmin(abs(left[:, shift:] - right[:, : left.shape[1] - shift]).mean(axis=2), cap)
    return costs
