"""The public functions of this package."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, Unpack

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from hdscale.declarations.public import public
from hdscale.declarations.shared import Data, Location, Result, Size
from hdscale.execution.running import restart_if_cluster_changes
from hdscale.graph.comparison import compare_groups
from hdscale.graph.graph_job import GraphJob
from hdscale.graph.latent import fit_latent_graph
from hdscale.graph.nodes import NodeAttributes, join_node_attributes
from hdscale.graph.options import (
    COMPARE_GRAPHS,
    DESCRIBE_NODES,
    FIT_GRAPH_OVER_TIME,
    FIT_LATENT_GRAPH,
    SELECT_GRAPH,
    TO_NETWORKX,
    CompareGraphsOptions,
    GraphOverTimeOptions,
    LatentGraphOptions,
    SelectGraphOptions,
)
from hdscale.graph.over_time import fit_over_time, place_windows
from hdscale.graph.penalty_factors import NodePairs, read_penalty_factors
from hdscale.graph.result import KINDS, NODE_MEASURES
from hdscale.graph.row_inputs import RowValues, read_groups, read_times, read_weights, set_columns_aside
from hdscale.graph.single_graph import fit_single_graph
from hdscale.jobs import as_result, finish_job, start_job
from hdscale.readers.options import Reading, ReadingWithoutTime
from hdscale.reporting import network

if TYPE_CHECKING:
    import networkx

# An alias is evaluated only on demand, so the signatures can be inspected without importing networkx.
type NetworkxGraph = networkx.Graph
type Family = Literal["auto", "ising", "gaussian", "mixed"]
type PenaltyMethod = Literal["auto", "ebic", "cv", "stars", "theory"]


@public(SELECT_GRAPH)
@restart_if_cluster_changes
def select_graph(
    data: Data,
    *,
    family: Family = "auto",
    penalty: PenaltyMethod | float | Sequence[float] | np.ndarray = "auto",
    rule: Literal["and", "or"] = "and",
    gamma: float = 0.25,
    theory_constant: float = 2.0,
    path: int | None = None,
    refit: bool = False,
    weights: RowValues | None = None,
    required: NodePairs | None = None,
    forbidden: NodePairs | None = None,
    penalty_factors: NodePairs | None = None,
    transform: Literal["none", "rank"] = "none",
    n_samples: int | None = None,
    nodes: NodeAttributes | None = None,
    stability: int = 0,
    stability_threshold: float = 0.8,
    bootstrap: int = 0,
    tol: float = 1e-5,
    max_iter: int = 100,
    out: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> xr.Dataset:
    """Find which columns depend on which, by an l1-penalised regression of each column on all the others.

    A binary node s, coded -1 and +1, minimises `mean(log(1 + exp(-2 x_s (h + X theta)))) + penalty * |theta|_1`.
    A Gaussian node minimises `mean((x_s - X b)^2) / 2 + penalty * |b|_1`, on standardised columns. Here x_s is the
    node's column and X holds the others, h is the intercept, and theta and b are the coefficients of the other columns.
    Those that are not zero mark the node's neighbours. The data have n samples of p nodes.

    Examples
    --------
    >>> import hdscale
    >>> chain = hdscale.simulate.ising(2000, 4, graph="chain", weight=0.5)
    >>> graph = hdscale.select_graph(chain.data, penalty=0.1)
    >>> sorted(zip(graph["source"].values.tolist(), graph["target"].values.tolist()))
    [(0, 1), (1, 2), (2, 3)]
    """
    options = SelectGraphOptions.from_arguments(locals())
    with start_job(data, out, memory_limit, reading, set_columns_aside(weights)) as (matrix, runtime):
        job = GraphJob(
            join_node_attributes(matrix, nodes, reading),
            runtime,
            options,
            penalty_factors=read_penalty_factors(matrix.columns.index, required, forbidden, penalty_factors),
            weights=read_weights(matrix, weights),
            n_samples=options.n_samples,
        )
        return finish_job(fit_single_graph(job, options), out)


@public(FIT_LATENT_GRAPH)
@restart_if_cluster_changes
def latent_graph(
    data: Data,
    *,
    penalty: Literal["auto"] | float = "auto",
    latent_penalty: Literal["auto"] | float = "auto",
    transform: Literal["none", "rank"] = "none",
    n_samples: int | None = None,
    nodes: NodeAttributes | None = None,
    tol: float = 1e-5,
    max_iter: int = 2000,
    out: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> xr.Dataset:
    """Fit a Gaussian graph that allows for hidden common causes, on up to 10,000 nodes.

    With C the correlation matrix, it minimises
    `-logdet(S - L) + tr(C (S - L)) + penalty * sum_{i != j} |S_ij| + latent_penalty * tr(L)`
    over S and over positive semidefinite L. The sparse S gives the edges, and the rank of L is the number of hidden
    factors.

    Examples
    --------
    One hidden cause correlates all 30 columns, which are otherwise independent.

    >>> import numpy as np
    >>> import hdscale
    >>> random = np.random.default_rng(0)
    >>> table = random.normal(size=(2000, 30)) + random.normal(size=(2000, 1))
    >>> graph = hdscale.latent_graph(table)
    >>> graph.sizes["factor"], graph.sizes["edge"]
    (1, 0)
    """
    options = LatentGraphOptions.from_arguments(locals())
    with start_job(data, out, memory_limit, reading) as (matrix, runtime):
        return finish_job(fit_latent_graph(join_node_attributes(matrix, nodes, reading), runtime, options), out)


@public(FIT_GRAPH_OVER_TIME)
@restart_if_cluster_changes
def graph_over_time(
    data: Data,
    *,
    time: RowValues | None = None,
    at: int | ArrayLike = 10,
    bandwidth: float | None = None,
    family: Family = "auto",
    penalty: PenaltyMethod | float = "auto",
    rule: Literal["and", "or"] = "and",
    gamma: float = 0.25,
    theory_constant: float = 2.0,
    refit: bool = False,
    weights: RowValues | None = None,
    required: NodePairs | None = None,
    forbidden: NodePairs | None = None,
    penalty_factors: NodePairs | None = None,
    transform: Literal["none", "rank"] = "none",
    nodes: NodeAttributes | None = None,
    tol: float = 1e-5,
    max_iter: int = 100,
    out: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
    **reading: Unpack[ReadingWithoutTime],
) -> xr.Dataset:
    """Fit a graph at each of several times, with the rows weighted by a Gaussian kernel around that time.

    Each graph has the objective of `select_graph`, with a weighted mean in place of the mean.

    Examples
    --------
    Two columns become linked halfway through the rows, whose positions serve as their times.

    >>> import numpy as np
    >>> import hdscale
    >>> table = np.random.default_rng(0).normal(size=(2000, 3))
    >>> table[1000:, 1] += table[1000:, 0]
    >>> graphs = hdscale.graph_over_time(table, at=[400, 1600], bandwidth=150, penalty=0.3)
    >>> graphs["edges"].values.tolist()
    [0, 1]
    """
    options = GraphOverTimeOptions.from_arguments(locals())
    with start_job(data, out, memory_limit, reading, set_columns_aside(time, weights)) as (matrix, runtime):
        times = read_times(matrix, time)
        windows = place_windows(times, at, options.bandwidth)
        job = GraphJob(
            join_node_attributes(matrix, nodes, reading),
            runtime,
            options,
            penalty_factors=read_penalty_factors(matrix.columns.index, required, forbidden, penalty_factors),
            weights=read_weights(matrix, weights),
            covariate=times.values,
        )
        return finish_job(fit_over_time(job, windows), out)


@public(COMPARE_GRAPHS)
@restart_if_cluster_changes
def compare_graphs(
    data: Data,
    groups: RowValues,
    *,
    permutations: int = 200,
    family: Family = "auto",
    penalty: PenaltyMethod | float = "auto",
    rule: Literal["and", "or"] = "and",
    gamma: float = 0.25,
    theory_constant: float = 2.0,
    refit: bool = False,
    weights: RowValues | None = None,
    required: NodePairs | None = None,
    forbidden: NodePairs | None = None,
    penalty_factors: NodePairs | None = None,
    transform: Literal["none", "rank"] = "none",
    nodes: NodeAttributes | None = None,
    tol: float = 1e-5,
    max_iter: int = 100,
    out: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> xr.Dataset:
    """Fit the graphs of two groups of rows, and test by permutation how each edge and the whole graph differ.

    Each graph has the objective of `select_graph`, on the rows of its group.

    Examples
    --------
    Two columns are linked only in the treated group.

    >>> import numpy as np
    >>> import hdscale
    >>> table = np.random.default_rng(0).normal(size=(1000, 3))
    >>> table[500:, 1] += table[500:, 0]
    >>> groups = ["control"] * 500 + ["treated"] * 500
    >>> graphs = hdscale.compare_graphs(table, groups, permutations=19, penalty=0.3)
    >>> graphs["edges"].values.tolist(), graphs["p_adjusted"].values.tolist()
    ([0, 1], [0.05])
    """
    options = CompareGraphsOptions.from_arguments(locals())
    with start_job(data, out, memory_limit, reading, set_columns_aside(groups, weights)) as (matrix, runtime):
        two_groups = read_groups(matrix, groups)
        job = GraphJob(
            join_node_attributes(matrix, nodes, reading),
            runtime,
            options,
            penalty_factors=read_penalty_factors(matrix.columns.index, required, forbidden, penalty_factors),
            weights=read_weights(matrix, weights),
            covariate=two_groups.of_row,
        )
        return finish_job(compare_groups(job, two_groups, options.permutations), out)


@public(DESCRIBE_NODES)
def describe_nodes(fit: Result, *, communities: int | None = None, seed: int = 0) -> xr.Dataset:
    """Find each node's degree, strength and community, and whether it is a hub.

    Communities are found by the Louvain method on the positive edges. Of a result with several graphs, select one
    first, as in `fit.isel(time=0)`.

    Examples
    --------
    >>> import hdscale
    >>> chain = hdscale.simulate.ising(2000, 4, graph="chain", weight=0.5)
    >>> nodes = hdscale.describe_nodes(hdscale.select_graph(chain.data, penalty=0.1))
    >>> nodes["degree"].values.tolist()
    [1, 2, 2, 1]
    """
    nodes = network.describe_network_nodes(as_result(fit, *KINDS), communities, seed)
    for name, variable in NODE_MEASURES.items():
        nodes[name].attrs.update(variable.attributes)
    return nodes


@public(TO_NETWORKX)
def to_networkx(fit: Result) -> NetworkxGraph:
    """Convert a fitted graph for networkx.

    Examples
    --------
    >>> import hdscale
    >>> chain = hdscale.simulate.ising(2000, 4, graph="chain", weight=0.5)
    >>> graph = hdscale.to_networkx(hdscale.select_graph(chain.data, penalty=0.1))
    >>> sorted(graph.neighbors(1))
    [0, 2]
    """
    return network.build_networkx_graph(as_result(fit, *KINDS))
