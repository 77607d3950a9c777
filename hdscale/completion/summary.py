"""A few lines on what a completion read and found, and on its uses."""

import xarray as xr

from hdscale.completion.result import COMPLETION, EVALUATION, PREDICTIONS, RECOMMENDATIONS
from hdscale.reporting.summary import Summary, describe_furthest, describe_optimality, describe_shape

# Above this share of cold entries, the held-out error says little about the model.
_NOTABLE_COLD_SHARE = 0.2


def _describe_completion(fit: xr.Dataset) -> list[str]:
    attrs, sizes = fit.attrs, fit.sizes
    lines = [
        f"Read {sizes['entry']:,} entries of a {describe_shape(fit)}, from {attrs['low']:g} to {attrs['high']:g}.",
        f"Found rank {sizes['component']} at penalty {attrs['penalty']:.4g}, in {sizes['iteration']} iterations.",
    ]
    if "validation_rmse" in attrs:
        baseline = "offsets alone" if attrs["offsets"] else "no model"
        lines.append(
            f"On {attrs['held_out']:,} held-out entries ({attrs['validation']} split) the RMSE was "
            f"{attrs['validation_rmse']:.4g}, against {attrs['baseline_rmse']:.4g} with {baseline}; "
            "then all entries were fitted."
        )
        cold_share = attrs.get("held_out_cold", 0) / attrs["held_out"]
        if cold_share > _NOTABLE_COLD_SHARE:
            lines.append(
                f"  {cold_share:.0%} of those are in a row or column with no other entry, where no model can gain"
            )
    if "sparsity" in attrs:
        dim = "column" if attrs["sparsity"] == "columns" else "row"
        lines += describe_furthest(fit, dim, None if attrs["sparsity"] == "entries" else fit[f"{dim}_flagged"].values)
        if attrs["refitted"]:
            lines.append("The model was refitted without them.")
    return lines


def _describe_convergence(fit: xr.Dataset) -> str:
    if "trained_rows" in fit.attrs:
        return f"Before rows were folded in, the model had a duality gap {fit.attrs['gap']:.1e}."
    return describe_optimality(fit, "duality gap", "gap")


def _describe_predictions(table: xr.Dataset) -> list[str]:
    return [f"Predicted {table.attrs['pairs']:,} pairs; {table.attrs['fallbacks']:,} had an unknown row or column."]


def _describe_recommendations(table: xr.Dataset) -> list[str]:
    counts = table.attrs
    lines = [f"Made {counts['recommendations']:,} recommendations for {counts['rows']:,} rows."]
    if "blocked" in counts:
        lines.append(f"Blocked {counts['blocked']:,} columns; {counts['blocked_unknown']:,} ids were not in the model.")
    return lines


def _describe_errors(errors: xr.Dataset) -> list[str]:
    lines = []
    for group, count, rmse, mae in errors.to_dataframe()[["count", "rmse", "mae"]].itertuples():
        lines.append(f"{group}: {count:,} pairs, RMSE {rmse:.4f}, MAE {mae:.4f}" if count else f"{group}: 0 pairs")
    return lines


SUMMARIES = {
    COMPLETION: Summary(_describe_completion, _describe_convergence),
    PREDICTIONS: Summary(_describe_predictions, verdict=None),
    RECOMMENDATIONS: Summary(_describe_recommendations, verdict=None),
    EVALUATION: Summary(_describe_errors, verdict=None),
}
