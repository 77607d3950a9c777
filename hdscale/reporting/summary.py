"""A few plain lines on a matrix or a result: what was read, what was found, and whether it converged."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hdscale.catalogue import look_up
from hdscale.errors import InputError

_MAX_OUTLIERS_NAMED = 5
_SCORES_AT_ONCE = 2**16


def describe_optimality(fit: xr.Dataset, measure_name: str, attribute: str) -> str:
    """Whether an optimisation converged and is proved optimal, by the measure that is stored in `attribute`."""
    attrs = fit.attrs
    measure = f"{measure_name} {attrs[attribute]:.1e}"
    if attrs["certified"]:
        return f"Converged and certified optimal: {measure}, tolerance {attrs['tol']:g}."
    if attrs["converged"]:
        capped = f"Converged at the rank cap of {attrs['max_rank']}, so not certified optimal"
        return f"{capped}: {measure}. A higher --max-rank would close it."
    return f"Did not converge: {measure}, tolerance {attrs['tol']:g}. Raise --max-iter or --tol."


class Summary(NamedTuple):
    """How to describe one kind of result. A package lists these as `SUMMARIES` in its `summary.py`.

    `findings` gives a line on what was read, and then any number on what was found. `verdict` gives the last line, on
    convergence, for a kind that has one.
    """

    # It takes a Dataset, or for a stored matrix a DataArray.
    findings: Callable[[Any], list[str]]
    verdict: Callable[[xr.Dataset], str] | None


def summarise(item: xr.Dataset | xr.DataArray) -> list[str]:
    """The lines of a summary. An indented line is a detail of the line above it."""
    summary = _require_summary(item)
    read, *found = summary.findings(item)
    if summary.verdict and isinstance(item, xr.Dataset):
        found.append(summary.verdict(item))
    lines = [read, *(f"  {note}" for note in item.attrs.get("notes", ())), *found]
    # Labels come from users' files, and must not steer the terminal.
    return ["".join(char if char.isprintable() else " " for char in line) for line in lines]


def describe_convergence(fit: xr.Dataset) -> str:
    """The line of the summary that says whether the fit converged."""
    summary = _require_summary(fit)
    return summary.verdict(fit) if summary.verdict else " ".join(summary.findings(fit))


def has_summary(item: xr.Dataset | xr.DataArray) -> bool:
    """Whether this release can summarise it. A result from a later release may be of a kind that it does not know."""
    return look_up(get_kind_name(item), "summary", "SUMMARIES") is not None


def get_kind_name(item: xr.Dataset | xr.DataArray) -> str:
    """The name under which a result or a matrix is found in the packages' tables."""
    return "matrix" if isinstance(item, xr.DataArray) else item.attrs.get("kind", "")


def _require_summary(item: xr.Dataset | xr.DataArray) -> Summary:
    if not has_summary(item):
        raise InputError(f"this release has no summary for a result of the kind {get_kind_name(item)!r}")
    return look_up(get_kind_name(item), "summary", "SUMMARIES")


def describe_shape(fit: xr.Dataset) -> str:
    """The shape of the data that were fitted, as in "600 x 40 matrix"."""
    return f"{fit.sizes['row']:,} x {fit.sizes['column']:,} matrix"


def describe_furthest(fit: xr.Dataset, dim: str, flagged: np.ndarray | None) -> list[str]:
    """At most one line, which names the rows or columns with the highest outlier scores and counts any `flagged`."""
    scores = fit[f"{dim}_score"].values
    count = int((scores > 0 if flagged is None else flagged).sum())
    highest = _find_highest(scores, min(_MAX_OUTLIERS_NAMED, count))
    names = ", ".join(map(str, fit[dim][highest].to_index()))
    if flagged is None:
        return [f"The {dim}s furthest from the low-rank part: {names}."] if names else []
    leaders = f", led by {names}" if names else ""
    return [f"{count:,} {dim}s are outlying{leaders}."]


def _find_highest(scores: np.ndarray, count: int) -> np.ndarray:
    """The positions of the highest scores, highest first. Sorting them all at once would take several copies."""
    highest = np.empty(0, int)
    for start in range(0, len(scores), _SCORES_AT_ONCE):
        candidates = np.append(highest, np.arange(start, min(start + _SCORES_AT_ONCE, len(scores))))
        highest = candidates[np.argsort(-scores[candidates], kind="stable")[:count]]
    return highest
