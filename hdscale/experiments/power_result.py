"""What a search for the sample size found: as a Dataset, in words and as a figure."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from hdscale.experiments import charts
from hdscale.experiments.curves import wilson
from hdscale.experiments.recovery import PENALTY_CONSTANT
from hdscale.experiments.search import Answer

_STRICT = f"--penalty theory --theory-constant {PENALTY_CONSTANT}"
_SHARES = {"mean_recall": "share of true edges found", "mean_precision": "share of found edges true"}


def assemble(
    measured: Sequence[tuple[int, Mapping[str, np.ndarray]]], answer: Answer, settings: Mapping[str, Any]
) -> xr.Dataset:
    """`measured` holds batches of trials, each with its sample size."""
    trials = pd.concat([pd.DataFrame(dict(own)).assign(samples=size) for size, own in measured]).groupby("samples")
    names = {"success": "chance", "recall": "mean_recall", "precision": "mean_precision"}
    table = trials.mean().rename(columns=names).assign(trial_count=trials.size())
    table["chance_low"], table["chance_high"] = wilson(table["chance"].to_numpy(), table["trial_count"].to_numpy())
    verdict = _reached(answer, settings) if answer.samples else _not_reached(table, settings)
    attributes = dict(zip(("samples_needed", "samples_low", "samples_high"), answer, strict=True))
    attributes |= {"reached": answer.samples is not None}
    summary = [*_subject(settings), _goal(settings), *verdict]
    return xr.Dataset.from_dataframe(table).assign_attrs(attributes, summary=summary)


def _subject(settings: Mapping[str, Any]) -> list[str]:
    if "edges" in settings:
        return [
            f"The truth: a fitted {settings['family']} graph of {settings['nodes']:,} nodes and {settings['edges']:,} "
            f"edges, from {settings['n_samples']:,} samples.",
            *["  the penalty shrank its weights, which tends to raise the answer; fit with --refit"]
            * (not settings["refit"]),
            *[f"  its data had {settings['missing']:,} missing values, and the simulated ones have none"]
            * bool(settings["missing"]),
        ]
    degree = f", degree {settings['degree']}" if "degree" in settings else ""
    return [
        f"The truth: {settings['family']}, {settings['graph']} graph of {settings['nodes']:,} nodes{degree}, "
        f"edges of weight {settings['weight']:g}."
    ]


def _goal(settings: Mapping[str, Any]) -> str:
    heavy = f" of weight {settings['min_weight']:g} or more" if settings["min_weight"] else ""
    return (
        f"A recovery: select_graph with penalty {settings['penalty']} finds {_percent(settings['recall'])} of the "
        f"true edges{heavy}, and {_percent(settings['precision'])} of its edges are true."
    )


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _reached(answer: Answer, settings: Mapping[str, Any]) -> list[str]:
    high = f"{answer.high:,}" if answer.high else f"over {settings['max_samples']:,}"
    lines = [
        f"About {answer.samples:,} samples give a recovery {_percent(settings['rate'])} of the time "
        f"(95% interval {answer.low:,} to {high})."
    ]
    if have := settings.get("n_samples"):
        enough = "are too few" if have < answer.low else "are enough" if have >= (answer.high or np.inf) else "may do"
        lines.append(f"For a graph like it, the fit's {have:,} samples {enough}.")
    return lines


def _not_reached(table: pd.DataFrame, settings: Mapping[str, Any]) -> list[str]:
    best, last = table["chance"][::-1].idxmax(), table.iloc[-1]
    if settings["recall"] - last["mean_recall"] >= settings["precision"] - last["mean_precision"]:
        remedy = "Edges are missed: raise --max-samples, or ask less with --recall or --min-weight."
    else:
        stricter = "a higher --theory-constant" if settings["penalty"] == "theory" else _STRICT
        remedy = f"False edges remain: try {stricter}, or ask less with --precision."
    return [
        f"No size up to {settings['max_samples']:,} gives a recovery {_percent(settings['rate'])} of the time; the "
        f"best tried was {table['chance'][best]:.0%}, at {best:,}.",
        f"At {last.name:,} samples the mean recall is {last['mean_recall']:.1%} and the precision "
        f"{last['mean_precision']:.1%}. {remedy}",
    ]


def draw(result: xr.Dataset) -> Figure:
    figure, ((ax,),) = charts.panels(1, 1, 8.5, 3.8)
    sizes, attrs = result["samples"].values, result.attrs
    mean, low, high = (result[f"chance{part}"].values for part in ("", "_low", "_high"))
    charts.bars(ax, sizes, mean, low, high, 0, "chance of a recovery")
    for at, (name, label) in enumerate(_SHARES.items(), 1):
        ax.plot(sizes, result[name], color=charts.COLOURS[at], linewidth=1, label=label)
    ax.axhline(attrs["rate"], **charts.GUIDE)
    if attrs["reached"]:
        label = f"needed: {attrs['samples_needed']:,}"
        ax.axvspan(attrs["samples_low"], attrs.get("samples_high", sizes[-1]), color="#e4e4e4", label=label, zorder=0)
    charts.logarithmic(ax, "x")
    ax.set(xlabel="samples n", ylim=(-0.03, 1.03))
    figure.legend(frameon=False, loc="outside right center")
    return figure
