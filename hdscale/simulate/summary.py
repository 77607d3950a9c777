"""A line on the truth behind simulated data."""

import xarray as xr

from hdscale.reporting.summary import Summary
from hdscale.simulate.result import TRUTH


def _describe_truth(truth: xr.Dataset) -> list[str]:
    return [f"The truth behind simulated data: {', '.join(map(str, truth.data_vars))}."]


SUMMARIES = {TRUTH: Summary(_describe_truth, verdict=None)}
