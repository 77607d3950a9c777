"""A few plain lines on a matrix or a result: what was read, what was found, and whether it converged."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from hdscale.catalogue import look_up
from hdscale.errors import InputError

_OPTIMALITY_MEASURES = {"gap": "duality gap", "kkt": "KKT residual", "residual": "relative residual"}


def describe_optimality(fit: xr.Dataset) -> str:
    """Whether an optimisation converged, and whether its answer is proved optimal."""
    attrs = fit.attrs
    figure = next(f"{name} {attrs[key]:.1e}" for key, name in _OPTIMALITY_MEASURES.items() if key in attrs)
    if "trained_rows" in attrs:
        return f"Before rows were folded in, the model had a {figure}."
    if attrs["certified"]:
        refitted = " Then refitted without shrinkage." if attrs.get("refit") and "gap" in attrs else ""
        return f"Converged and certified optimal: {figure}, tolerance {attrs['tol']:g}.{refitted}"
    if attrs["converged"]:
        capped = f"Converged at the rank cap of {attrs['max_rank']}, so not certified optimal"
        return f"{capped}: {figure}. A higher --max-rank would close it."
    return f"Did not converge: {figure}, tolerance {attrs['tol']:g}. Raise --max-iter or --tol."


class Summary(NamedTuple):
    """How to describe one kind of result. A package lists these as `SUMMARIES` in its `summary.py`.

    `findings` gives a line on what was read, and then any number on what was found. `verdict` gives the last line, on
    convergence, for a kind that has one.
    """

    findings: Callable[[Any], list[str]]
    verdict: Callable[[xr.Dataset], str] | None = describe_optimality


def summarise(item: xr.Dataset | xr.DataArray) -> list[str]:
    summary = _summary_of(item)
    read, *found = summary.findings(item)
    if summary.verdict and isinstance(item, xr.Dataset):
        found.append(summary.verdict(item))
    lines = [read, *(f"  {note}" for note in item.attrs.get("notes", ())), *found]
    # Labels come from users' files, and must not steer the terminal.
    return ["".join(char if char.isprintable() else " " for char in line) for line in lines]


def verdict(fit: xr.Dataset) -> str:
    """The line of the summary that says whether the fit converged."""
    summary = _summary_of(fit)
    return summary.verdict(fit) if summary.verdict else " ".join(summary.findings(fit))


def _summary_of(item: xr.Dataset | xr.DataArray) -> Summary:
    kind = "matrix" if isinstance(item, xr.DataArray) else item.attrs.get("kind", "")
    if (summary := look_up(kind, "summary", "SUMMARIES")) is None:
        raise InputError(f"this release has no summary for a result of the kind {kind!r}")
    return summary


def describe_shape(fit: xr.Dataset) -> str:
    return f"{fit.sizes['row']:,} x {fit.sizes['column']:,} matrix"


def describe_furthest(fit: xr.Dataset, dim: str, flagged: np.ndarray | None) -> list[str]:
    score = fit[f"{dim}_score"].values
    worst = np.argsort(-score, kind="stable")[: min(5, (score > 0 if flagged is None else flagged).sum())]
    names = ", ".join(map(str, fit[dim][worst].to_index()))
    if flagged is None:
        return [f"The {dim}s furthest from the low-rank part: {names}."] * bool(names)
    return [f"{flagged.sum():,} {dim}s are outlying" + f", led by {names}" * bool(names) + "."]
