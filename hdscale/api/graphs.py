"""Graphs: fitting them, following them over time or between groups, and reading them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.api.job import Size, as_result, finish, job
from hdscale.errors import InputError, check_choice, check_count, check_number, listing, number_or_auto
from hdscale.graph import change, latent
from hdscale.graph.edges import RULES
from hdscale.graph.inputs import TRANSFORMS
from hdscale.graph.selection import select
from hdscale.graph.study import PENALTIES, Options, Study
from hdscale.graph.survey import FAMILIES
from hdscale.readers.annotations import pair_table, row_values, with_attributes
from hdscale.readers.cells import MISSING, to_times
from hdscale.reporting import network
from hdscale.store.checkpoint import Checkpoint
from hdscale.store.labels import plain_values
from hdscale.store.matrix import Matrix

GRAPH_KINDS = ("graph", "graph over time", "graph difference", "latent graph")
Penalty = str | float | Sequence[float]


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
        n_samples: If `data` is a correlation matrix, the number of samples behind it.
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
    with _opened(data, out, memory_limit, None, **fitting, **reading) as (_, begin):
        return finish(
            select(begin(reweighted=any(draws.values())), path=path, threshold=stability_threshold, **draws), out
        )


def graph_over_time(
    data: Any,
    *,
    time: Any = None,
    at: Any = 10,
    bandwidth: Any = None,
    out: Any = None,
    memory_limit: Size = None,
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
    with _opened(data, out, memory_limit, time, **options) as (matrix, begin):
        if time is None:
            labels = matrix.rows.index
            time = next(
                (name for name in ("date", "time") if name in matrix.rows),
                labels if labels.dtype.kind == "M" else np.arange(len(labels)),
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
        if (far := np.array([np.abs(times - point).min() for point in points]) >= 4 * width).all():
            raise InputError(f"no row lies within four bandwidths ({4 * width:.3g}) of the {far.sum()} times asked for")
        named = np.rint(points * 86400).astype("M8[s]").astype("M8[ns]") if dated else points
        return finish(
            change.over_time(begin(covariate=times, reweighted=True, single=True), points, named, float(width)), out
        )


def compare_graphs(
    data: Any, groups: Any, *, permutations: int = 200, out: Any = None, memory_limit: Size = None, **options: Any
) -> xr.Dataset:
    """The graphs of two groups of rows, and a permutation test of each edge's change and of the whole.

    Args:
        groups: Each row's group, or the name of the column that holds it. Rows with none are left out.
        options: As for `select_graph`, but for `path`, `stability` and `bootstrap`.
    """
    check_count("permutations", permutations)
    with _opened(data, out, memory_limit, groups, **options) as (matrix, begin):
        values = row_values(matrix, groups, "groups")
        codes, names = pd.factorize(
            values.mask(values.astype(str).str.lower().isin(set(MISSING) - {"none"})), sort=True
        )
        if len(names) != 2:
            raise InputError(f"groups must have exactly two values, not {len(names)}: {listing(names)}")
        study = begin(covariate=codes, reweighted=True, single=True)
        study.notes += [f"{(codes < 0).sum():,} rows with no group were left out"] * bool((codes < 0).any())
        return finish(change.difference(study, plain_values(names), permutations), out)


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
        return finish(latent.fit_latent(latent.read_moments(matrix, runtime, options), options), out)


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


@contextmanager
def _opened(
    data: Any,
    out: Any,
    memory_limit: Size,
    covariate: Any,
    /,
    *,
    family: str = "auto",
    penalty: Penalty = "auto",
    rule: str = "and",
    gamma: float = 0.25,
    theory_constant: float = 2.0,
    refit: bool = False,
    weights: Any = None,
    required: Any = None,
    forbidden: Any = None,
    penalty_factors: Any = None,
    transform: str = "none",
    n_samples: int | None = None,
    nodes: Any = None,
    tol: float = 1e-5,
    max_iter: int = 100,
    seed: int = 0,
    **reading: Any,
) -> Iterator[tuple[Matrix, Any]]:
    """The matrix, and a function that begins its study. The checkpoint is dropped once the block has succeeded."""
    for name, value, choices in (
        ("family", family, FAMILIES),
        ("rule", rule, RULES),
        ("transform", transform, TRANSFORMS),
    ):
        check_choice(name, value, choices)
    penalties = _penalties(penalty)
    options = Options(
        family,
        penalties,
        rule,
        check_number("gamma", gamma, zero=True),
        check_number("theory_constant", theory_constant),
        bool(refit),
        transform,
        n_samples if n_samples is None else check_count("n_samples", n_samples, least=3),
        check_number("tol", tol),
        check_count("max_iter", max_iter),
        check_count("seed", seed, least=0),
    )
    if tol < 5e-7:
        raise InputError(f"tol must be at least 5e-7, which is what float32 products can prove, not {tol:g}")
    reading["optional_attributes"] = [name for name in (covariate, weights) if isinstance(name, str)]
    checkpoint = Checkpoint(None if out is None else Path(f"{os.fspath(out).rstrip('/')}.checkpoint").expanduser())
    with job("graph", data, out, memory_limit, reading) as (matrix, runtime):
        matrix = matrix if nodes is None else with_attributes(matrix, nodes, reading.get("encoding") or "utf-8")
        constraints = (
            ("required", required, 0.0),
            ("forbidden", forbidden, np.inf),
            ("penalty_factors", penalty_factors, None),
        )
        tables = [
            pair_table(given, name, matrix.columns.index, factor)
            for name, given, factor in constraints
            if given is not None
        ]
        tables = [table for table in tables if len(table)]
        study = partial(Study, matrix, runtime, options, checkpoint, factors=pd.concat(tables) if tables else None)

        def begin(single: bool = False, **arguments: Any) -> Study:
            if single and not isinstance(penalties, str) and len(penalties) > 1:
                raise InputError("give one penalty, not a path")
            return study(
                weights=None if weights is None else _weights(row_values(matrix, weights, "weights")), **arguments
            )

        yield matrix, begin
    checkpoint.clear()


def _penalties(penalty: Penalty) -> str | tuple[float, ...]:
    if isinstance(penalty, str):
        check_choice("penalty, if not a number,", penalty, PENALTIES)
        return penalty
    values = np.ravel(penalty).tolist()
    if not values:
        raise InputError("penalty is an empty list")
    return tuple(sorted({check_number("penalty", value, zero=True) for value in values}, reverse=True))


def _weights(values: pd.Series) -> np.ndarray:
    weights = pd.to_numeric(values, errors="coerce").to_numpy(float)
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any() or not weights.any():
        raise InputError(
            f"weights must be finite, at least 0 and not all 0, but row {bad.argmax() + 1} has "
            f"{values.iloc[bad.argmax()]}"
        )
    return weights / weights.mean()


def _as_days(values: pd.Series, option: str) -> tuple[np.ndarray, bool]:
    """Numbers as they are or dates as days since 1970, and whether they were dates."""
    plain = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iufM"
    times = values.to_numpy() if plain else to_times(values, lambda at: f"{option}, row {at + 1}")
    dated = times.dtype.kind == "M"
    days = (times - np.datetime64(0, "s")) / np.timedelta64(1, "D") if dated else times.astype(float)
    if not np.isfinite(days).all():
        raise InputError(f"{option} is missing in row {np.isfinite(days).argmin() + 1}")
    return days, dated
