"""The public functions of this package."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.declarations.shared import Size
from hdscale.errors import InputError, check_choice, check_count, check_number, listing, number_or_auto
from hdscale.execution.running import restarting
from hdscale.graph import change, latent
from hdscale.graph.arguments import Penalty, opened
from hdscale.graph.inputs import TRANSFORMS
from hdscale.graph.selection import select
from hdscale.jobs import as_result, finish_job, start_job
from hdscale.readers.annotations import row_values, with_attributes
from hdscale.readers.cells import MISSING
from hdscale.readers.times import to_times
from hdscale.reporting import network
from hdscale.store.arrays import storable_times
from hdscale.store.labels import plain_values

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
    memory_limit: Size | None = None,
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
        return finish_job(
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
    memory_limit: Size | None = None,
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
    with start_job(data, out, memory_limit, reading) as (matrix, runtime):
        matrix = matrix if nodes is None else with_attributes(matrix, nodes, reading.get("encoding") or "utf-8")
        return finish_job(latent.fit_latent(latent.read_moments(matrix, runtime, options), runtime, options), out)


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


@restarting
def graph_over_time(
    data: Any,
    *,
    time: Any = None,
    at: int | Sequence[Any] = 10,
    bandwidth: float | None = None,
    out: Any = None,
    memory_limit: Size | None = None,
    **options: Any,
) -> xr.Dataset:
    """One graph for each of several times, from samples weighted by a Gaussian kernel around that time.

    Args:
        time: Each row's time, or the name of the column that holds it. By default the rows' `date` or `time`
            attribute, their labels if those are dates, or else their positions.
        at: The times to fit at, or how many, evenly spaced.
        bandwidth: The kernel's standard deviation, in the times' units or in days. By default Silverman's rule.
        options: As for `select_graph`, but for `path`, `stability` and `bootstrap`.
    """
    with opened(data, out, memory_limit, time, **options) as (matrix, begin):
        if time is None:
            labels = matrix.rows.index
            time = next(
                (name for name in ("date", "time") if name in matrix.rows),
                labels if labels.dtype.kind == "M" else np.arange(len(labels), dtype=float),
            )
        times, dated = _as_days(row_values(matrix, time, "time"), "time")
        if times.min() == times.max():
            raise InputError("every row has the same time")
        if isinstance(at, int | np.integer):
            points = np.linspace(times.min(), times.max(), check_count("at", at, least=2))
        else:
            points, at_dates = _as_days(pd.Series(np.atleast_1d(at)), "at")
            if at_dates != dated:
                raise InputError(f"at must hold {'dates' if dated else 'numbers'}, as the rows' times do")
        width = 1.06 * times.std() * len(times) ** -0.2 if bandwidth is None else check_number("bandwidth", bandwidth)
        if (far := np.array([_nearest(times, point) for point in points]) >= 4 * width).all():
            raise InputError(f"no row lies within four bandwidths ({4 * width:.3g}) of the {far.sum()} times asked for")
        named = storable_times(np.rint(points * 86400).astype("M8[s]")) if dated else points
        return finish_job(
            change.over_time(begin(covariate=times, reweighted=True, single=True), points, named, float(width)), out
        )


@restarting
def compare_graphs(
    data: Any,
    groups: Any,
    *,
    permutations: int = 200,
    out: Any = None,
    memory_limit: Size | None = None,
    **options: Any,
) -> xr.Dataset:
    """The graphs of two groups of rows, and a permutation test of each edge's change and of the whole.

    Args:
        groups: Each row's group, or the name of the column that holds it. Rows with none are left out.
        options: As for `select_graph`, but for `path`, `stability` and `bootstrap`.
    """
    check_count("permutations", permutations)
    with opened(data, out, memory_limit, groups, **options) as (matrix, begin):
        values = row_values(matrix, groups, "groups")
        # Only the distinct values are turned into text, which takes far more memory than a number does.
        distinct = values.drop_duplicates()
        missing = distinct[distinct.astype(str).str.lower().isin(set(MISSING) - {"none"})]
        codes, names = pd.factorize(values.mask(values.isin(missing)) if len(missing) else values, sort=True)
        if len(names) != 2:
            raise InputError(f"groups must have exactly two values, not {len(names)}: {listing(names)}")
        codes = codes.astype(np.int8)
        study = begin(covariate=codes, reweighted=True, single=True)
        study.notes += [f"{(codes < 0).sum():,} rows with no group were left out"] * bool((codes < 0).any())
        return finish_job(change.difference(study, plain_values(names), permutations), out)


def _nearest(times: np.ndarray, point: float) -> float:
    """The distance from a point to the nearest time."""
    distances = times - point
    return float(np.abs(distances, out=distances).min())


def _as_days(values: pd.Series, option: str) -> tuple[np.ndarray, bool]:
    """Numbers as they are or dates as days since 1970, and whether they were dates."""
    plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iufM"
    times = values.to_numpy() if plain else to_times(values, lambda at: f"{option}, row {at + 1}")
    dated = times.dtype.kind == "M"
    days = (times - np.datetime64(0, "s")) / np.timedelta64(1, "D") if dated else times.astype(float, copy=False)
    if not np.isfinite(days).all():
        raise InputError(f"{option} is missing in row {np.isfinite(days).argmin() + 1}")
    return days, dated
