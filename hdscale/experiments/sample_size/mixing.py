"""How many Gibbs sweeps an Ising model needs before its chains have forgotten where they began."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from hdscale.errors import InputError
from hdscale.experiments.true_graphs import TrueGraph
from hdscale.inference.kernels.sampling import run_gibbs_sweeps
from hdscale.simulate.options import GRAPH_SWEEPS

MAX_SWEEPS = 64 * GRAPH_SWEEPS
_CHAINS_PER_START = 2000
# The chance that noise alone is taken for a lack of mixing, which costs only a doubling of the sweeps.
_FALSE_ALARM = 0.02


def needs_gibbs(graph: TrueGraph) -> bool:
    """Whether it is an Ising model with a cycle, which cannot be sampled exactly."""
    components = connected_components(graph.couplings, return_labels=False)
    return graph.family == "ising" and len(graph.weights) > graph.nodes - components


def find_mixing_sweeps(graph: TrueGraph, generator: np.random.Generator) -> int:
    """Double the usual number of sweeps until chains from different starts agree, both then and at half as many.

    The chains begin at all +1, at all -1 and at random. They must agree on the energy, on each edge's product and, if
    there are fields, on each node's mean. Without fields the sign is a symmetry, which a random start respects.
    """
    couplings = graph.couplings
    fields = np.zeros(graph.nodes) + graph.fields
    starts = np.ones((3, graph.nodes, _CHAINS_PER_START), np.int8)
    starts[1] = -1
    starts[2] = 2 * generator.integers(2, size=starts[2].shape, dtype=np.int8) - 1
    sweeps = 0
    moments = []
    while sweeps < MAX_SWEEPS:
        more = sweeps or GRAPH_SWEEPS // 2
        for spins in starts:
            seed = int(generator.integers(2**62))
            run_gibbs_sweeps(couplings.indptr, couplings.indices, couplings.data, spins, more, seed, fields)
            moments.append(_measure_moments(graph, spins, fields))
        sweeps += more
        if sweeps >= GRAPH_SWEEPS and _is_agreement(np.array(moments[-2 * len(starts) :])):
            return sweeps
    raise InputError(
        f"this graph cannot be sampled faithfully: its edges, of weights up to {abs(graph.weights).max():.2g}, "
        f"are so strong that Gibbs chains have not mixed after {MAX_SWEEPS:,} sweeps; plan for a lower weight or "
        "degree, or fit with a higher penalty"
    )


def _measure_moments(graph: TrueGraph, spins: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """The means and the variances, over the chains, of the statistics that they must agree on."""
    products = spins[graph.ends[0]] * spins[graph.ends[1]]
    energy = np.einsum("e,ec->c", graph.weights, products) + np.einsum("n,nc->c", fields, spins)
    means = np.append(products.mean(axis=1), spins.mean(axis=1) if fields.any() else [])
    return np.array([np.append(means, energy.mean()), np.append(1 - means**2, energy.var())])


def _is_agreement(moments: np.ndarray) -> bool:
    """Whether no two groups of chains differ in any statistic, by z-tests with Bonferroni's correction."""
    means, variances = moments.transpose(1, 0, 2)
    groups, statistics = means.shape
    critical_z = -ndtri(_FALSE_ALARM / (statistics * groups * (groups - 1)))
    # The added term allows for a state so rare that it was seen only a few times.
    standard_error = np.sqrt(2 * (variances.mean(axis=0) + 4 / _CHAINS_PER_START) / _CHAINS_PER_START)
    return bool((np.ptp(means, axis=0) <= critical_z * standard_error).all())
