"""The two graphs of `compare_graphs`, and permutation tests of how they differ."""

import numpy as np
import xarray as xr

from hdscale.graph.edges import Edges, order_by_strength, union_of_pairs
from hdscale.graph.graph_job import GraphJob
from hdscale.graph.resampling import fit_resamples
from hdscale.graph.result import GRAPH_DIFFERENCE
from hdscale.graph.row_inputs import Groups
from hdscale.graph.several_graphs import fit_several_graphs
from hdscale.graph.weighting import Group

# A permuted statistic within this of the observed one is a tie, and ties count against the observed one.
_TIE = 1e-6


def compare_groups(job: GraphJob, groups: Groups, permutations: int) -> xr.Dataset:
    """Fit both groups as they are, and again after each shuffle. The job's covariate is the rows' groups."""
    n_ungrouped = (groups.of_row < 0).sum()
    if n_ungrouped:
        job.notes.append(f"{n_ungrouped:,} rows with no group were left out")
    observed = fit_several_graphs(job, [Group(0), Group(1)], "group")
    difference = observed.weights[:, 1] - observed.weights[:, 0]
    order = order_by_strength(difference)
    pairs, difference = observed.pairs[order], difference[order]
    first_strength, second_strength = np.abs(observed.weights).sum(axis=0)

    weightings = [Group(group, permutation) for permutation in range(1, permutations + 1) for group in (0, 1)]
    permuted = fit_resamples(job.fitter, weightings, job.solver_options, "permutations")[0]
    times_reached = np.zeros(len(pairs))
    largest_changes, strength_changes = [], []
    for first, second in zip(permuted.graphs[::2], permuted.graphs[1::2], strict=True):
        times_reached += _absolute_changes(first, second, pairs) >= np.abs(difference) - _TIE
        largest_changes.append(_absolute_changes(first, second, union_of_pairs([first, second])).max(initial=0))
        strength_changes.append(abs(np.abs(second.weight).sum() - np.abs(first.weight).sum()))

    edge_arrays = {
        "weight": observed.weights[order],
        "difference": difference,
        "p_value": (1 + times_reached) / (1 + permutations),
        "p_adjusted": _compute_p_values(largest_changes, np.abs(difference)),
    }
    return job.build_result(
        GRAPH_DIFFERENCE,
        job.label_pairs(pairs) | edge_arrays | observed.arrays,
        coords={"group": groups.names},
        attributes={
            "kkt": observed.kkt,
            "p_structure": _compute_p_values(largest_changes, np.abs(difference).max(initial=0)),
            "p_strength": _compute_p_values(strength_changes, np.abs(second_strength - first_strength)),
        },
        has_converged=observed.has_converged and permuted.has_converged,
    )


def _absolute_changes(first: Edges, second: Edges, pairs: np.ndarray) -> np.ndarray:
    return np.abs(second.weights_of(pairs) - first.weights_of(pairs))


def _compute_p_values(permuted: list[float], observed: np.ndarray) -> np.ndarray:
    """The share of the permutations that reach each observed value, with the true groups counted as one of them."""
    times_reached = len(permuted) - np.searchsorted(np.sort(permuted), observed - _TIE)
    return (1 + times_reached) / (1 + len(permuted))
