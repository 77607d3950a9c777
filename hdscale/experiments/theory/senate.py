"""The Senate's network, with absences counted as nays as in the classic analysis, and with absences as missing."""

import re

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from hdscale.declarations.results import Variable
from hdscale.declarations.shared import Data
from hdscale.decomposition.api import partial_svd
from hdscale.errors import InputError, quote_some
from hdscale.execution.checkpoint import hash_values
from hdscale.execution.runtime import Runtime
from hdscale.experiments import charts
from hdscale.experiments.fits import weight_matrix
from hdscale.experiments.theory.experiment import Experiment
from hdscale.experiments.trials import Findings, Measurements, Trials, measure
from hdscale.graph.api import select_graph
from hdscale.readers.options import Purpose, ReadOptions
from hdscale.readers.source import as_matrix

_ABSENCES = ("nay", "missing")
# A quick run takes every third senator.
_QUICK_STRIDE = 3
# A senator who missed more than this share of the votes counts as mostly absent.
_MOSTLY_ABSENT = 0.5

_VARIABLES = {
    "edges": Variable("absence", "The number of edges."),
    "across": Variable("absence", "The number of positive edges that join the two blocs."),
    "among_absent": Variable("absence", "The number of edges between two senators who missed most votes."),
    "weight": Variable("absence senator other", "The fitted edge weights."),
    "absent": Variable("senator", "The share of the votes that the senator missed."),
    "bloc": Variable("senator", "The senator's voting bloc: 1 for the larger, and 2 for the smaller."),
}


def _read_votes(data: Data, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
    """The votes as bills by senators, with 1 for yea, -1 for nay and NaN for neither, and the senators' names."""
    options = ReadOptions(layout="wide", purpose=Purpose(optional_attributes=("missing_votes",)))
    matrix = as_matrix(data, options, runtime)
    votes = matrix.dense_loader(slice(0, matrix.shape[0]))().astype(np.float32)
    votes[votes == 0] = np.nan
    others = np.setdiff1d(votes[~np.isnan(votes)], (-1, 1))
    if len(others):
        raise InputError(f"the votes must be 1, -1 or 0, as in senate_voting_data.txt, not {quote_some(others)}")
    return votes, np.array([str(label).strip() for label in matrix.columns.index])


def _fit_graph(_: np.random.Generator, absence: str, votes: np.ndarray) -> Measurements:
    fit = select_graph(np.nan_to_num(votes, nan=-1) if absence == "nay" else votes)
    return measure([fit], weight=weight_matrix(fit))


def _find_blocs(_: np.random.Generator, __: None, votes: np.ndarray) -> Measurements:
    """The file names no parties, so the two sides of the votes' first principal component stand in for them."""
    is_cast = ~np.isnan(votes)
    bill_means = np.nansum(votes, axis=1, keepdims=True) / is_cast.sum(axis=1, keepdims=True).clip(1)
    deviations = np.where(is_cast, votes - bill_means, 0)
    svd = partial_svd(deviations - deviations.mean(axis=0), k=1)
    is_positive = svd["v"].values[:, 0] > 0
    is_majority_positive = is_positive.mean() > 0.5
    return measure([svd], bloc=np.where(is_positive == is_majority_positive, 1, 2))


def _run(trials: Trials, quick: bool, data: Data) -> Findings:
    votes, names = _read_votes(data, trials.runtime)
    if quick:
        votes = votes[:, ::_QUICK_STRIDE]
        names = names[::_QUICK_STRIDE]
    weight = trials.run_once(_fit_graph, _ABSENCES, votes)["weight"]
    (bloc,) = trials.run_once(_find_blocs, [None], votes)["bloc"]
    absent = np.isnan(votes).mean(axis=0)
    is_mostly_absent = absent > _MOSTLY_ABSENT
    is_edge = np.triu(weight != 0)
    counts = {
        "edges": is_edge.sum(axis=(1, 2)),
        "across": (is_edge & (weight > 0) & (bloc[:, None] != bloc)).sum(axis=(1, 2)),
        "among_absent": (is_edge & is_mostly_absent[:, None] & is_mostly_absent).sum(axis=(1, 2)),
    }
    summary = [
        f"{len(votes)} bills and {len(names)} senators, of whom {is_mostly_absent.sum()} missed most of the votes; "
        f"{absent.mean():.0%} of all votes are absences."
    ]
    for absence, edges, across, among_absent in zip(_ABSENCES, *counts.values(), strict=True):
        summary.append(
            f"  Absence as {absence}: {edges} edges; {across} are positive across the two blocs, and {among_absent} "
            "join two who missed most votes."
        )
    return Findings(
        variables={**counts, "weight": weight, "absent": absent, "bloc": bloc},
        axes={"absence": _ABSENCES, "senator": names},
        summary=summary,
        fingerprint=hash_values(votes)[:16],
    )


def _shorten_names(names: np.ndarray) -> list[str]:
    """Write "Biden DE" for "Joseph R. Biden Jr. (DE)", unless two senators would then have the same name."""
    short = [re.sub(r".* (?!Jr|I+V? )(\S+)( Jr\.| I+V?)? \((\w\w)\)$", r"\1 \3", name) for name in names]
    return short if len(set(short)) == len(short) else list(names)


def _draw(result: xr.Dataset) -> Figure:
    figure, (axes,) = charts.make_panels(1, 2, size=(16, 7.6))
    names = _shorten_names(result["senator"].values)
    groups = [
        f"bloc {bloc}, missed most votes" if absent > _MOSTLY_ABSENT else f"bloc {bloc}"
        for bloc, absent in zip(result["bloc"].values, result["absent"].values, strict=True)
    ]
    for ax, absence in zip(axes, _ABSENCES, strict=True):
        graph = result.sel(absence=absence)
        ax.set_title(f"Absence as {absence}: {graph['edges'].item()} edges", fontsize=15)
        ax.set_anchor("N")
        charts.plot_network(ax, graph["weight"].values, names, groups)
    return figure


EXPERIMENT: Experiment = Experiment(run=_run, draw=_draw, variables=_VARIABLES, trials=1, quick_trials=1)
