"""Fitting a graph, and reading it."""

from typing import Any

import xarray as xr

from hdscale.errors import InputError, check_choice, check_count, check_number, number_or_auto
from hdscale.execution.running import restarting
from hdscale.graph import latent
from hdscale.graph.arguments import Penalty, opened
from hdscale.graph.inputs import TRANSFORMS
from hdscale.graph.selection import select
from hdscale.jobs import Size, as_result, finish, job
from hdscale.readers.annotations import with_attributes
from hdscale.reporting import network

GRAPH_KINDS = ("graph", "graph over time", "graph difference", "latent graph")


@restarting
def select_graph(
    data: Any,
    *,
    family: str = "auto",
    penalty: Penalty = "auto",
    rule: str = "and",
    gamma: float = 0.25,
    theory_constant: float = 2.0,
    path: int | None = None,
    refit: bool = False,
    weights: Any = None,
    required: Any = None,
    forbidden: Any = None,
    penalty_factors: Any = None,
    transform: str = "none",
    n_samples: int | None = None,
    nodes: Any = None,
    stability: int = 0,
    stability_threshold: float = 0.8,
    bootstrap: int = 0,
    tol: float = 1e-5,
    max_iter: int = 100,
    out: Any = None,
    memory_limit: Size = None,
    seed: int = 0,
    **reading: Any,
) -> xr.Dataset:
    """Find which columns depend on which, by one l1-penalised regression of each column on the others.

    A binary node s minimises `mean(log(1 + exp(-2 x_s (h + X theta)))) + penalty * |theta|_1`, with x in {-1, +1}.
    A Gaussian one minimises `mean((x_s - X b)^2) / 2 + penalty * |b|_1`, on standardised columns.

    Args:
        data: Samples in rows and nodes in columns. NaN is missing.
        family: "ising", "gaussian", "mixed" (each node its own loss) or "auto".
        penalty: A number; several, for a path; "auto" (EBIC for each node, on the mean of the lasso's deviance
            and its refit's); "ebic" (on the lasso's alone); "cv"; "stars"; or "theory" (`theory_constant * sqrt(log p
            / n)`).
        rule: An edge needs both regressions ("and") or either ("or").
        gamma: EBIC's weight on the number of nodes.
        path: Also fit this many penalties, from the empty graph down to the noise level.
        refit: Fit the chosen neighbours again with no penalty.
        weights: A weight for each row, or the name of the column that holds them.
        required, forbidden: Pairs of nodes, or a file of them.
        penalty_factors: Multiples of the penalty, as `{(a, b): factor}`, a square table or a file of triples.
        transform: "rank" replaces continuous columns by their normal scores.
        n_samples: If `data` is a correlation or covariance matrix, the number of samples behind it.
        nodes: A table or file of node attributes to join.
        stability: Keep only edges found in `stability_threshold` of this many half-samples.
        bootstrap: Give each edge a 95% range from this many bootstrap samples.
        tol, max_iter: The KKT residual to reach, and the most Newton steps for each penalty.
    """
    draws = {
        name: check_count(name, value, least=0) for name, value in (("stability", stability), ("bootstrap", bootstrap))
    }
    if not check_number("stability_threshold", stability_threshold, most=1) > 0.5:
        raise InputError(f"stability_threshold must be above 0.5, not {stability_threshold}")
    path = path if path is None else check_count("path", path, least=2)
    fitting: dict[str, Any] = {
        "family": family,
        "penalty": penalty,
        "rule": rule,
        "gamma": gamma,
        "theory_constant": theory_constant,
        "refit": refit,
    }
    fitting |= {"weights": weights, "required": required, "forbidden": forbidden, "penalty_factors": penalty_factors}
    fitting |= {
        "transform": transform,
        "n_samples": n_samples,
        "nodes": nodes,
        "tol": tol,
        "max_iter": max_iter,
        "seed": seed,
    }
    with opened(data, out, memory_limit, None, **fitting, **reading) as (_, begin):
        return finish(
            select(begin(reweighted=any(draws.values())), path=path, threshold=stability_threshold, **draws), out
        )


@restarting
def latent_graph(
    data: Any,
    *,
    penalty: str | float = "auto",
    latent_penalty: str | float = "auto",
    transform: str = "none",
    n_samples: int | None = None,
    nodes: Any = None,
    tol: float = 1e-5,
    max_iter: int = 2000,
    out: Any = None,
    memory_limit: Size = None,
    seed: int = 0,
    **reading: Any,
) -> xr.Dataset:
    """A Gaussian graph that allows for hidden common causes, on up to 10,000 nodes.

    With C the correlation matrix, minimises `-logdet(S - L) + tr(C (S - L)) + penalty * sum_{i != j} |S_ij| +
    latent_penalty * tr(L)` over L positive semidefinite. Edges are S's, and `L = loadings @ loadings.T`.

    Args:
        penalty, latent_penalty: Numbers, or "auto" to set them just above the sampling noise.
        transform, n_samples, nodes: As for `select_graph`.
        tol, max_iter: The duality gap to reach, divided by the number of nodes, and the most steps.
    """
    check_choice("transform", transform, TRANSFORMS)
    options = latent.Options(
        number_or_auto("penalty", penalty),
        number_or_auto("latent_penalty", latent_penalty),
        transform,
        n_samples if n_samples is None else check_count("n_samples", n_samples, least=3),
        check_number("tol", tol),
        check_count("max_iter", max_iter),
        check_count("seed", seed, least=0),
    )
    with job("graph", data, out, memory_limit, reading) as (matrix, runtime):
        matrix = matrix if nodes is None else with_attributes(matrix, nodes, reading.get("encoding") or "utf-8")
        return finish(latent.fit_latent(latent.read_moments(matrix, runtime, options), runtime, options), out)


def describe_nodes(fit: Any, *, communities: int | None = None, seed: int = 0) -> xr.Dataset:
    """Each node's `degree`, `strength` (the sum of its absolute weights), `hub` and `community`.

    A hub's degree is more than two standard deviations above the mean. Communities are Louvain's, on the positive
    edges, merged down to `communities` if that is given. They are numbered by size; a node with no positive edge has
    -1.
    """
    count = communities if communities is None else check_count("communities", communities)
    return network.describe(as_result(fit, *GRAPH_KINDS), count, seed)


def to_networkx(fit: Any) -> Any:
    """A `networkx.Graph` with every node, and the nodes' and edges' variables as attributes."""
    return network.network(as_result(fit, *GRAPH_KINDS))
