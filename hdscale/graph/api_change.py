"""Graphs over time and between groups."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.errors import InputError, check_count, check_number, listing
from hdscale.execution.running import restarting
from hdscale.graph import change
from hdscale.graph.arguments import opened
from hdscale.jobs import Size, finish
from hdscale.readers.annotations import row_values
from hdscale.readers.cells import MISSING
from hdscale.readers.times import to_times
from hdscale.store.arrays import storable_times
from hdscale.store.labels import plain_values


@restarting
def graph_over_time(
    data: Any,
    *,
    time: Any = None,
    at: int | Sequence[Any] = 10,
    bandwidth: float | None = None,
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
        return finish(
            change.over_time(begin(covariate=times, reweighted=True, single=True), points, named, float(width)), out
        )


@restarting
def compare_graphs(
    data: Any, groups: Any, *, permutations: int = 200, out: Any = None, memory_limit: Size = None, **options: Any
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
        return finish(change.difference(study, plain_values(names), permutations), out)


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
