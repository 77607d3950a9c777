"""A few lines on what a completion read and found."""

import xarray as xr

from hdscale.completion.result import COMPLETION
from hdscale.reporting.summary import Summary, describe_furthest, describe_shape


def _completion(fit: xr.Dataset) -> list[str]:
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
        if (cold := attrs.get("held_out_cold", 0) / attrs["held_out"]) > 0.2:
            lines.append(f"  {cold:.0%} of those are in a row or column with no other entry, where no model can gain")
    if "sparsity" in attrs:
        dim = "column" if attrs["sparsity"] == "columns" else "row"
        lines += describe_furthest(fit, dim, None if attrs["sparsity"] == "entries" else fit[f"{dim}_flagged"].values)
        lines += ["The model was refitted without them."] * attrs["refitted"]
    return lines


SUMMARIES = {COMPLETION: Summary(_completion)}
