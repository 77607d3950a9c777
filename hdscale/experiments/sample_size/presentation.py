"""What a search for the sample size found: as a table, in words and as a figure."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from hdscale.experiments import charts
from hdscale.experiments.curves import wilson_interval
from hdscale.experiments.sample_size.search import SampleSize
from hdscale.experiments.theory.graph_recovery import PENALTY_CONSTANT
from hdscale.experiments.trials import Findings

_SHARE_LABELS = {"mean_recall": "share of true edges found", "mean_precision": "share of found edges true"}


def gather_findings(trials: pd.DataFrame, answer: SampleSize, settings: Mapping[str, Any]) -> Findings:
    """`trials` has a row for each trial, with its `samples`, `success`, `recall` and `precision`."""
    by_size = trials.groupby("samples")
    names = {"success": "chance", "recall": "mean_recall", "precision": "mean_precision"}
    table = by_size.mean().rename(columns=names).assign(trial_count=by_size.size())
    interval = wilson_interval(table["chance"].to_numpy(), table["trial_count"].to_numpy())
    table["chance_low"], table["chance_high"] = interval
    verdict = _describe_answer(answer, settings) if answer.needed else _describe_obstacle(table, settings)
    return Findings(
        variables=dict(table.items()),
        axes={"samples": table.index},
        attributes={
            "samples_needed": answer.needed,
            "samples_low": answer.low,
            "samples_high": answer.high,
            "reached": answer.needed is not None,
        },
        summary=[*_describe_truth(settings), _describe_goal(settings), *verdict],
        fingerprint=settings.get("fingerprint"),
    )


def _describe_truth(settings: Mapping[str, Any]) -> list[str]:
    if "graph" in settings:
        degree = f", degree {settings['degree']}" if "degree" in settings else ""
        return [
            f"The truth: {settings['family']}, {settings['graph']} graph of {settings['nodes']:,} nodes{degree}, "
            f"edges of weight {settings['weight']:g}."
        ]
    lines = [
        f"The truth: a fitted {settings['family']} graph of {settings['nodes']:,} nodes and {settings['edges']:,} "
        f"edges, from {settings['n_samples']:,} samples."
    ]
    if not settings["refit"]:
        lines.append("  the penalty shrank its weights, which tends to raise the answer; fit with --refit")
    if settings["missing"]:
        lines.append(f"  its data had {settings['missing']:,} missing values, and the simulated ones have none")
    return lines


def _describe_goal(settings: Mapping[str, Any]) -> str:
    strength = f" of weight {settings['min_weight']:g} or more" if settings["min_weight"] else ""
    return (
        f"A recovery: select_graph with penalty {settings['penalty']} finds {_percent(settings['recall'])} of the "
        f"true edges{strength}, and {_percent(settings['precision'])} of its edges are true."
    )


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def _describe_answer(answer: SampleSize, settings: Mapping[str, Any]) -> list[str]:
    high = f"{answer.high:,}" if answer.high else f"over {settings['max_samples']:,}"
    lines = [
        f"About {answer.needed:,} samples give a recovery {_percent(settings['rate'])} of the time "
        f"(95% interval {answer.low:,} to {high})."
    ]
    if fitted_samples := settings.get("n_samples"):
        if fitted_samples < answer.low:
            verdict = "are too few"
        elif answer.high and fitted_samples >= answer.high:
            verdict = "are enough"
        else:
            verdict = "may do"
        lines.append(f"For a graph like it, the fit's {fitted_samples:,} samples {verdict}.")
    return lines


def _describe_obstacle(table: pd.DataFrame, settings: Mapping[str, Any]) -> list[str]:
    """Say whether missed edges or false ones kept the chance under the rate."""
    best_size = table["chance"][::-1].idxmax()
    largest = table.iloc[-1]
    if settings["recall"] - largest["mean_recall"] >= settings["precision"] - largest["mean_precision"]:
        remedy = "Edges are missed: raise --max-samples, or ask less with --recall or --min-weight."
    else:
        if settings["penalty"] == "theory":
            stricter = "a higher --theory-constant"
        else:
            stricter = f"--penalty theory --theory-constant {PENALTY_CONSTANT}"
        remedy = f"False edges remain: try {stricter}, or ask less with --precision."
    return [
        f"No size up to {settings['max_samples']:,} gives a recovery {_percent(settings['rate'])} of the time; the "
        f"best tried was {table['chance'][best_size]:.0%}, at {best_size:,}.",
        f"At {largest.name:,} samples the mean recall is {largest['mean_recall']:.1%} and the precision "
        f"{largest['mean_precision']:.1%}. {remedy}",
    ]


def draw_power_curve(result: xr.Dataset) -> Figure:
    """The chance of a recovery against the sample size, with the answer's interval shaded."""
    figure, ((ax,),) = charts.make_panels(1, 1, size=(8.5, 3.8))
    sizes = result["samples"].values
    attrs = result.attrs
    chance, low, high = (result[name].values for name in ("chance", "chance_low", "chance_high"))
    charts.plot_intervals(ax, sizes, chance, low, high, style=0, label="chance of a recovery")
    for style, (name, label) in enumerate(_SHARE_LABELS.items(), 1):
        ax.plot(sizes, result[name], color=charts.COLOURS[style], linewidth=1, label=label)
    ax.axhline(attrs["rate"], **charts.GUIDE_LINE)
    if attrs["reached"]:
        label = f"needed: {attrs['samples_needed']:,}"
        ax.axvspan(attrs["samples_low"], attrs.get("samples_high", sizes[-1]), color="#e4e4e4", label=label, zorder=0)
    charts.set_log_scale(ax, "x")
    ax.set(xlabel="samples n", ylim=(-0.03, 1.03))
    figure.legend(frameon=False, loc="outside right center")
    return figure
