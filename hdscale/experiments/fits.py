"""The arrays that trials compare with the truth, taken from the results of fits to plain NumPy arrays."""

import numpy as np
import xarray as xr


def low_rank_matrix(fit: xr.Dataset) -> np.ndarray:
    """The low-rank matrix of a completion or a decomposition."""
    return (fit["u"].values * fit["s"].values) @ fit["v"].values.T


def edge_numbers(graph: xr.Dataset) -> np.ndarray:
    """Each edge as the one number `source * p + target`, where the p nodes are labelled 0 to p - 1."""
    return graph.variables["source"].values * graph.sizes["node"] + graph.variables["target"].values


def weight_matrix(graph: xr.Dataset) -> np.ndarray:
    """The symmetric matrix of a graph's edge weights."""
    upper = np.zeros((graph.sizes["node"],) * 2)
    upper.flat[edge_numbers(graph)] = graph["weight"].values
    return upper + upper.T
