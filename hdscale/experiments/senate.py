"""The Senate's network, with absences as nays as in the classic analysis, and with absences as missing."""

import re
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hdscale.decomposition.api import partial_svd
from hdscale.errors import InputError, listing
from hdscale.execution.checkpoint import digest
from hdscale.execution.executor import Runtime
from hdscale.experiments import charts
from hdscale.experiments.fits import weight_matrix
from hdscale.experiments.trials import Trials
from hdscale.graph.api import select_graph
from hdscale.readers.options import Purpose, ReadOptions
from hdscale.readers.source import as_matrix

TRIALS = 1, 1
_ABSENCES = ("nay", "missing")
_QUICK_STRIDE, _MOST = 3, 0.5


def read_votes(data: Any, runtime: Runtime) -> xr.DataArray:
    """Bills by senators: 1 for yea, -1 for nay and NaN for neither."""
    matrix = as_matrix(
        data, ReadOptions(layout="wide", purpose=Purpose(optional_attributes=("missing_votes",))), runtime
    )
    votes = matrix.dense(slice(0, matrix.shape[0]))().astype(np.float32)
    votes[votes == 0] = np.nan
    if len(others := np.unique(votes[abs(abs(votes) - 1) > 0])):
        raise InputError(f"the votes must be 1, -1 or 0, as in senate_voting_data.txt, not {listing(others)}")
    names = [str(label).strip() for label in matrix.columns.index]
    return xr.DataArray(votes, {"senator": names}, ("bill", "senator"))


def _senate_fits(_: np.random.Generator, absence: str, votes: np.ndarray) -> dict[str, Any]:
    fit = select_graph(np.nan_to_num(votes, nan=-1) if absence == "nay" else votes)
    return {"weight": weight_matrix(fit), "certified": [fit.attrs["certified"]]}


def _blocs(_: np.random.Generator, __: None, votes: np.ndarray) -> dict[str, Any]:
    """The file names no parties. The two sides of the first principal component of the dissents stand in for them."""
    cast = ~np.isnan(votes)
    mean = np.nansum(votes, axis=1, keepdims=True) / cast.sum(axis=1, keepdims=True).clip(1)
    dissents = np.where(cast, votes - mean, 0)
    svd = partial_svd(dissents - dissents.mean(axis=0), k=1)
    side = svd["v"].values[:, 0] > 0
    return {"bloc": 1 + (side != (side.mean() > 0.5)), "certified": [svd.attrs["certified"]]}


def run(trials: Trials, quick: bool, votes: xr.DataArray) -> xr.Dataset:
    votes = votes[:, :: _QUICK_STRIDE if quick else 1]
    weight = trials.first(_senate_fits, _ABSENCES, votes.values)["weight"]
    bloc, absent = trials.first(_blocs, [None], votes.values)["bloc"][0], votes.isnull().mean("bill").values
    joined, late = np.triu(weight != 0), absent > _MOST
    counts = {
        "edges": joined,
        "across": joined & (weight > 0) & (bloc[:, None] != bloc),
        "among_absent": joined & late[:, None] & late,
    }
    variables: dict[str, Any] = {name: ("absence", pairs.sum(axis=(1, 2))) for name, pairs in counts.items()}
    variables |= {"weight": (("absence", "senator", "other"), weight)}
    variables |= {"absent": ("senator", absent), "bloc": ("senator", bloc)}
    summary = [
        f"{votes.sizes['bill']} bills and {len(absent)} senators, of whom {late.sum()} missed most of the votes; "
        f"{absent.mean():.0%} of all votes are absences."
    ]
    for absence, edges, across, among in zip(_ABSENCES, *(variables[name][1] for name in counts), strict=True):
        summary.append(
            f"  Absence as {absence}: {edges} edges; {across} are positive across the two blocs, and {among} join two "
            "who missed most votes."
        )
    coords = {"absence": list(_ABSENCES), "senator": votes["senator"].values}
    return xr.Dataset(variables, coords, {"summary": summary, "fingerprint": digest(votes.values)[:16]})


def _surnames(names: np.ndarray) -> list[str]:
    """As in "Biden DE" for "Joseph R. Biden Jr. (DE)", unless that would confuse two of them."""
    short = [re.sub(r".* (?!Jr|I+V? )(\S+)( Jr\.| I+V?)? \((\w\w)\)$", r"\1 \3", name) for name in names]
    return short if len(set(short)) == len(short) else list(names)


def draw(result: xr.Dataset) -> Figure:
    figure, (axes,) = charts.panels(1, 2, 16, 7.6)
    groups = [
        f"bloc {bloc}" + ", missed most votes" * bool(absent > _MOST)
        for bloc, absent in zip(result["bloc"].values, result["absent"].values, strict=True)
    ]
    for ax, absence in zip(axes, _ABSENCES, strict=True):
        own = result.sel(absence=absence)
        ax.set_title(f"Absence as {absence}: {own['edges'].item()} edges", fontsize=15)
        ax.set_anchor("N")
        charts.network(ax, own["weight"].values, _surnames(result["senator"].values), groups)
    return figure
