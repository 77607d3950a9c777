"""The graphs of `graph_over_time`, each fitted with the rows weighted by a Gaussian kernel around its time."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from hdscale.errors import InputError
from hdscale.graph.edges import order_by_strength
from hdscale.graph.graph_job import GraphJob
from hdscale.graph.result import GRAPH_OVER_TIME
from hdscale.graph.row_inputs import Times, convert_times
from hdscale.graph.several_graphs import fit_several_graphs
from hdscale.graph.weighting import KERNEL_CUTOFF, TimeWindow
from hdscale.store.format.stored_arrays import to_storable_times

_SECONDS_PER_DAY = 86_400


class Windows(NamedTuple):
    """The kernels' centres and bandwidth, in the units of `Times`. `labels` has the centres as a result shows them."""

    centers: np.ndarray
    bandwidth: float
    labels: np.ndarray


def place_windows(times: Times, at: ArrayLike, bandwidth: float | None) -> Windows:
    """Apply the options `at` and `bandwidth` to the rows' times."""
    if isinstance(at, int):
        centers = np.linspace(times.values.min(), times.values.max(), at)
    else:
        centers, are_dates = convert_times(pd.Series(np.atleast_1d(at)), "at")
        if are_dates != times.are_dates:
            raise InputError(f"at must hold {'dates' if times.are_dates else 'numbers'}, as the rows' times do")
    if bandwidth is None:
        # This is Silverman's rule of thumb.
        bandwidth = float(1.06 * times.values.std() * len(times.values) ** -0.2)
    reach = KERNEL_CUTOFF * bandwidth
    if all(_distance_to_nearest(times.values, center) >= reach for center in centers):
        raise InputError(
            f"no row lies within four bandwidths ({reach:.3g}) of the {len(centers)} times asked for; "
            "give other times with --at, or a larger --bandwidth"
        )
    labels = to_storable_times(np.rint(centers * _SECONDS_PER_DAY).astype("M8[s]")) if times.are_dates else centers
    return Windows(centers, bandwidth, labels)


def fit_over_time(job: GraphJob, windows: Windows) -> xr.Dataset:
    """Fit the graph of each window. The job's covariate is the rows' times."""
    weightings = [TimeWindow(float(center), windows.bandwidth) for center in windows.centers]
    graphs = fit_several_graphs(job, weightings, "time")
    order = order_by_strength(np.abs(graphs.weights).max(axis=1, initial=0))
    return job.build_result(
        GRAPH_OVER_TIME,
        job.label_pairs(graphs.pairs[order]) | {"weight": graphs.weights[order]} | graphs.arrays,
        coords={"time": windows.labels},
        attributes={"kkt": graphs.kkt, "bandwidth": windows.bandwidth},
        has_converged=graphs.has_converged,
    )


def _distance_to_nearest(times: np.ndarray, center: float) -> float:
    distances = times - center
    return float(np.abs(distances, out=distances).min())
