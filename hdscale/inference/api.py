"""The public functions of this package."""

from collections.abc import Mapping, Sequence
from typing import Literal, Unpack

import xarray as xr
from numpy.typing import ArrayLike

from hdscale.declarations.public import public
from hdscale.declarations.shared import Data, Location, Result, Size
from hdscale.errors import InputError
from hdscale.execution.running import restart_if_cluster_changes
from hdscale.inference import model_builders
from hdscale.inference.batch import open_batch, read_states
from hdscale.inference.chain_learning import fit_chain
from hdscale.inference.discrete import infer_discrete
from hdscale.inference.error_rates import add_error_rates
from hdscale.inference.evidence import NamedStates, attach_evidence, split_evidence, to_matrix_input
from hdscale.inference.families import family_of
from hdscale.inference.fitted_graphs import fit_joint_to_data, fit_joint_to_means
from hdscale.inference.gaussian import infer_gaussian
from hdscale.inference.loading import Parameter, load_checks, load_model, load_parameter, save_model
from hdscale.inference.options import (
    CHAIN_MODEL,
    CODE_MODEL,
    GRID_MODEL,
    INFER,
    ISING_MODEL,
    JOINT_MODEL,
    LEARN_CHAIN,
    READ_MODEL,
    SCORE_PSEUDO_LIKELIHOOD,
    STEREO_COSTS,
    TABLE_MODEL,
    ChainLearningOptions,
    ChannelOptions,
    GridOptions,
    InferenceOptions,
    StereoOptions,
)
from hdscale.inference.pseudo_likelihood import score_pseudo_likelihood
from hdscale.inference.stereo import compute_costs, write_costs
from hdscale.jobs import as_result, finish_job, start_job
from hdscale.readers.options import Reading
from hdscale.store.files.locations import parse_location
from hdscale.store.format.ownership import check_target


@public(INFER)
@restart_if_cluster_changes
def infer(
    model: Result,
    evidence: NamedStates | Data | None = None,
    task: Literal["marginals", "map"] = "marginals",
    *,
    costs: Data | None = None,
    method: Literal["auto", "exact", "loopy"] = "auto",
    max_iter: int | None = None,
    tol: float | None = None,
    damping: float | None = None,
    truth: Data | None = None,
    out: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> xr.Dataset:
    """Find each variable's marginal probabilities, or the most probable joint state, given the evidence.

    The answer is exact on a graph without cycles, and on any other if variable elimination is cheap enough. Otherwise
    it comes from loopy belief propagation, or from tree-reweighted max-product for the most probable state, and the
    result says whether the messages converged. A Gaussian model gives conditional means.

    Evidence by name gives states, which count from 0. A matrix of evidence gives values: what the model emits, or a
    fitted graph's own values, or the states if the model has neither.

    Examples
    --------
    Rain (variable 0) makes the grass (variable 1) likelier to be wet, and the grass is seen to be wet.

    >>> import hdscale
    >>> model = hdscale.table_model([2, 2], [([0], [0.8, 0.2]), ([0, 1], [[0.9, 0.1], [0.4, 0.6]])])
    >>> hdscale.infer(model, {1: 1})["marginal"].values.round(3).tolist()
    [[0.4, 0.6], [0.0, 1.0]]
    >>> hdscale.infer(model, {1: 1}, "map")["assignment"].values.tolist()
    [1, 1]
    """
    options = InferenceOptions.from_arguments(locals())
    if out is not None:
        check_target(out, matrix=False, inputs=(model, evidence, costs, truth))
    model = load_model(model)
    is_discrete = family_of(model).is_discrete
    if not is_discrete and (costs is not None or truth is not None):
        raise InputError("a Gaussian model has no states, so it takes neither costs nor truth")
    observed = split_evidence(model, evidence, costs)
    with open_batch(model, observed, out, memory_limit, reading) as (batch, runtime):
        if not is_discrete:
            return finish_job(infer_gaussian(model, batch, runtime, options), out)
        true_states = None if truth is None else read_states(model, truth, runtime)
        result = infer_discrete(model, batch, observed, runtime, options)
        if true_states is not None:
            result = add_error_rates(result, model, batch, true_states, runtime)
        return finish_job(result, out)


@public(READ_MODEL)
def read_model(
    path: Location, *, evidence: NamedStates | Location | None = None, out: Location | None = None
) -> xr.Dataset:
    """Read a UAI factor graph, an alist parity-check matrix, or a saved model or fitted graph.

    Examples
    --------
    >>> from pathlib import Path
    >>> import hdscale
    >>> _ = Path("pair.uai").write_text("MARKOV  2  2 3  1  2 0 1  6  1 2 5 4 3 1")
    >>> model = hdscale.read_model("pair.uai", evidence={0: 1})
    >>> model["states"].values.tolist(), model["evidence"].values.tolist()
    ([2, 3], [1, -1])
    """
    model = load_model(parse_location(path))
    if evidence is not None:
        model = attach_evidence(model, evidence)
    return save_model(model, out, inputs=(path, evidence))


@public(TABLE_MODEL)
def table_model(
    states: Sequence[int],
    factors: Sequence[tuple[Sequence[int], ArrayLike]] | Mapping[tuple[int, ...], ArrayLike],
    *,
    out: Location | None = None,
) -> xr.Dataset:
    """Make a discrete model whose probability is proportional to the product of the factors' tables.

    The tables hold potentials, not their logarithms. They need not add up to 1, and a zero is a hard constraint.

    Examples
    --------
    Two binary variables are three times as likely to agree as to differ.

    >>> import hdscale
    >>> model = hdscale.table_model([2, 2], [([0, 1], [[3, 1], [1, 3]])])
    >>> hdscale.infer(model, {0: 0})["marginal"].values[1].round(3).tolist()
    [0.75, 0.25]
    """
    return save_model(model_builders.build_from_tables(states, factors), out)


@public(CHAIN_MODEL)
def chain_model(
    transition: Parameter,
    *,
    start: Parameter | None = None,
    emission: Parameter | None = None,
    probabilities: Parameter | None = None,
    means: Parameter | None = None,
    variances: Parameter | None = None,
    length: int | None = None,
    out: Location | None = None,
) -> xr.Dataset:
    """Make a hidden Markov chain, in which `transition[i, j]` is the probability of state j after state i.

    Give at most one of `emission`, `probabilities`, and `means` with `variances`. With none of them, the evidence is
    the states that are known, or costs.

    Examples
    --------
    The states seldom change, so the Viterbi path ignores one stray symbol.

    >>> import hdscale
    >>> chain = hdscale.chain_model([[0.9, 0.1], [0.1, 0.9]], emission=[[0.8, 0.2], [0.2, 0.8]])
    >>> hdscale.infer(chain, [0, 0, 1, 0, 0, 1, 1, 1], "map")["assignment"].values.tolist()
    [0, 0, 0, 0, 0, 1, 1, 1]
    """
    model = model_builders.build_chain(
        load_parameter(transition),
        start=load_parameter(start),
        emission=load_parameter(emission),
        probabilities=load_parameter(probabilities),
        means=load_parameter(means),
        variances=load_parameter(variances),
        length=length,
    )
    return save_model(model, out)


@public(LEARN_CHAIN)
@restart_if_cluster_changes
def learn_chain(
    data: Data,
    states: Data,
    *,
    emission: Literal["auto", "symbols", "binary", "gaussian"] = "auto",
    smoothing: float = 1.0,
    out: Location | None = None,
    memory_limit: Size | None = None,
    **reading: Unpack[Reading],
) -> xr.Dataset:
    """Fit a hidden Markov chain to sequences whose states are known, by counting.

    `data` and `states` may also be one sequence each, or lists of sequences of different lengths.

    Examples
    --------
    >>> import hdscale
    >>> symbols = [[0, 0, 1, 2], [2, 2, 1]]
    >>> states = [[0, 0, 0, 1], [1, 1, 1]]
    >>> hdscale.learn_chain(symbols, states)["transition"].values.round(2).tolist()
    [[0.6, 0.4], [0.25, 0.75]]
    """
    options = ChainLearningOptions.from_arguments(locals())
    observations = to_matrix_input(data, allow_ragged=True)
    with start_job(observations.rows, out, memory_limit, reading) as (matrix, runtime):
        return save_model(fit_chain(matrix, states, runtime, options), out, inputs=(states,))


@public(GRID_MODEL)
def grid_model(
    states: int | None = None,
    *,
    smoothness: float = 1.0,
    truncation: float = 1.0,
    pairwise: Parameter | None = None,
    noise: float | None = None,
    levels: Parameter | None = None,
    flip: float | None = None,
    shape: Sequence[int] | None = None,
    out: Location | None = None,
) -> xr.Dataset:
    """Make a grid of pixels, in which neighbours in states i and j cost `smoothness * min(|i - j|, truncation)`.

    A cost is minus a log potential, and each pixel has four neighbours. The default is the Potts model, which with two
    states is the Ising model of coupling `smoothness / 2`.

    Examples
    --------
    >>> import hdscale
    >>> grid = hdscale.grid_model(smoothness=1.0, flip=0.2)
    >>> noisy = [[1, 1, 1], [1, 0, 1], [1, 1, 1]]
    >>> hdscale.infer(grid, noisy, "map")["assignment"].values.reshape(3, 3).tolist()
    [[1, 1, 1], [1, 1, 1], [1, 1, 1]]
    """
    options = GridOptions.from_arguments(locals())
    model = model_builders.build_grid(options, pairwise=load_parameter(pairwise), levels=load_parameter(levels))
    return save_model(model, out)


@public(STEREO_COSTS)
def stereo_costs(
    data: Data,
    *,
    disparities: int = 16,
    cap: float = 20.0,
    out: Location | None = None,
    memory_limit: Size | None = None,
    **reading: Unpack[Reading],
) -> xr.DataArray:
    """Find what it costs to match each pixel of a left view with the pixel d further left in the right view.

    The cost is the absolute difference in grey levels, averaged over any colours, up to `cap`. A match that falls
    outside the right view costs half of `cap`.

    Examples
    --------
    The bright pixel lies one further left in the right view, so a disparity of 1 costs nothing there.

    >>> import numpy as np
    >>> import hdscale
    >>> left, right = [[0, 0, 9, 0]], [[0, 9, 0, 0]]
    >>> hdscale.stereo_costs(np.array([left, right]), disparities=3).values[0, 2].tolist()
    [9.0, 0.0, 9.0]
    """
    options = StereoOptions.from_arguments(locals())
    with start_job(data, None, memory_limit, reading) as (matrix, _):
        costs = compute_costs(matrix, options)
    return costs if out is None else write_costs(costs, out, memory_limit)


@public(CODE_MODEL)
def code_model(
    checks: Data, *, noise: float | None = None, flip: float | None = None, out: Location | None = None
) -> xr.Dataset:
    """Make the code whose words x have every entry of `checks @ x` even, with the channel that they are sent through.

    With neither `noise` nor `flip`, the evidence is the bits themselves, with NaN for an erasure, or costs.

    Examples
    --------
    A Hamming code corrects one flipped bit.

    >>> import hdscale
    >>> checks = [[1, 1, 0, 1, 1, 0, 0], [1, 0, 1, 1, 0, 1, 0], [0, 1, 1, 1, 0, 0, 1]]
    >>> code = hdscale.code_model(checks, flip=0.1)
    >>> hdscale.infer(code, [1, 1, 0, 1, 1, 1, 1], "map")["assignment"].values.tolist()
    [1, 1, 1, 1, 1, 1, 1]
    """
    options = ChannelOptions.from_arguments(locals())
    return save_model(model_builders.build_code(load_checks(checks), options), out, inputs=(checks,))


@public(ISING_MODEL)
def ising_model(couplings: Parameter, *, fields: Parameter = 0.0, out: Location | None = None) -> xr.Dataset:
    """Make the Ising model whose probability is proportional to `exp(fields @ x + x @ couplings @ x / 2)`.

    Each spin in x is -1, which is state 0, or +1, which is state 1.

    Examples
    --------
    >>> import hdscale
    >>> model = hdscale.ising_model([[0, 0.5], [0.5, 0]])
    >>> hdscale.infer(model, {0: 1})["marginal"].values[1].round(3).tolist()
    [0.269, 0.731]
    """
    return save_model(model_builders.build_ising(load_parameter(couplings), load_parameter(fields)), out)


@public(JOINT_MODEL)
@restart_if_cluster_changes
def joint_model(
    fit: Result,
    data: Data | None = None,
    *,
    out: Location | None = None,
    memory_limit: Size | None = None,
    **reading: Unpack[Reading],
) -> xr.Dataset:
    """Turn a fitted Ising or Gaussian graph into a joint distribution.

    An Ising model keeps the graph's weights, and its fields are fitted again to suit them. A Gaussian model's weights
    are shrunk, with a warning, if its precision matrix would not be positive definite.

    Examples
    --------
    >>> import hdscale
    >>> samples = hdscale.simulate.ising(2000, 4, graph="chain", seed=0).data
    >>> model = hdscale.joint_model(hdscale.select_graph(samples), samples)
    >>> model.attrs["family"], model.sizes["variable"], model.sizes["edge"]
    ('ising', 4, 3)
    """
    graph = as_result(fit, "graph")
    if data is None:
        return save_model(fit_joint_to_means(graph), out, inputs=(fit,))
    with start_job(data, out, memory_limit, reading) as (matrix, runtime):
        return save_model(fit_joint_to_data(graph, matrix, runtime), out, inputs=(fit,))


@public(SCORE_PSEUDO_LIKELIHOOD)
@restart_if_cluster_changes
def pseudo_likelihood(
    model: Result,
    data: Data,
    *,
    out: Location | None = None,
    memory_limit: Size | None = None,
    **reading: Unpack[Reading],
) -> xr.Dataset:
    """Score how well an Ising or Gaussian model predicts each value of `data` from the rest of its row.

    The score is a mean natural log probability, or log density, so higher is better. A missing neighbour counts as its
    node's mean.

    Examples
    --------
    The spins in these rows agree, so a positive coupling predicts them better than none.

    >>> import hdscale
    >>> rows = [[1, 1], [-1, -1]]
    >>> for weight in (0.0, 0.5):
    ...     model = hdscale.ising_model([[0, weight], [weight, 0]])
    ...     print(round(hdscale.pseudo_likelihood(model, rows).attrs["pseudo_likelihood"], 3))
    -0.693
    -0.313
    """
    model = load_model(model)
    family = family_of(model)
    if not family.has_couplings:
        raise InputError(f"pseudo-likelihood is for Ising and Gaussian models, not for {family.description}")
    with start_job(to_matrix_input(data).rows, out, memory_limit, reading) as (matrix, runtime):
        return finish_job(score_pseudo_likelihood(model, matrix, runtime), out)
