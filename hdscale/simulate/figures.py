"""The figures of the truth behind simulated data: its graph, or the spectrum of its factors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.reporting.figures.figure_sets import FigureSet
from hdscale.reporting.figures.network_figures import NETWORK_FIGURES
from hdscale.reporting.figures.plots import Chart
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.spectrum import chart_singular_values
from hdscale.reporting.options import FigureOptions
from hdscale.simulate.result import TRUTH

_TITLE = "Simulated truth"


def _add_nodes(truth: xr.Dataset, options: FigureOptions) -> xr.Dataset:
    """A true graph may list only its edges. Then its nodes are their ends, and any others that have a position."""
    if "node" in truth.coords:
        return truth
    nodes = pd.Index([*truth["source"].values, *truth["target"].values, *(options.positions or ())]).unique()
    return truth.assign_coords(node=nodes.to_numpy())


def _build_spectrum(request: FigureRequest) -> Chart | None:
    # The product of the factors' QR triangles is small, and has the singular values of `left @ right.T`.
    left, right = (np.asarray(np.linalg.qr(request.fit[name].values, "r")) for name in ("left", "right"))
    return chart_singular_values(np.linalg.svd(left @ right.T, compute_uv=False))


def _choose_figures(truth: xr.Dataset) -> FigureSet:
    if "source" in truth:
        return replace(NETWORK_FIGURES, title=_TITLE, prepare=_add_nodes)
    if "left" in truth:
        return FigureSet(title=_TITLE, builders={"spectrum": _build_spectrum})
    return FigureSet(title=_TITLE)


FIGURES = {TRUTH: _choose_figures}
