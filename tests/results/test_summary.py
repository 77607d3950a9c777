"""The lines of a summary that several methods share."""

import numpy as np
import xarray as xr

from hdscale.reporting.summary import describe_furthest


def test_the_furthest_rows_are_those_of_a_full_stable_sort():
    scores = np.random.default_rng(0).integers(0, 60_000, 300_000).astype(float)
    fit = xr.Dataset({"row_score": ("row", scores)}, {"row": np.arange(len(scores))})
    expected = ", ".join(map(str, np.argsort(-scores, kind="stable")[:5]))
    assert describe_furthest(fit, "row", None) == [f"The rows furthest from the low-rank part: {expected}."]
