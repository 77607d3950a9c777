"""The fields that give the nodes of an Ising model some wanted means, when its couplings are known."""

import numpy as np
import scipy.sparse

from hdscale.inference.kernels.sampling import run_gibbs_sweeps

# The candidate fields lie these shares of the way from the Bethe fields to the intercepts.
_INTERCEPT_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)
# Each candidate is tested on about this many spins, drawn by this many Gibbs sweeps.
_SAMPLED_SPINS = 2**21
_GIBBS_SWEEPS = 40
# Means and correlations are kept just inside -1 and +1, where arctanh is finite.
_ALMOST_ONE = 1 - 1e-9


def fit_fields_to_means(couplings: scipy.sparse.csr_array, mean: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    """Find the Bethe fields, moved towards the regressions' `intercepts` wherever that matches the means better.

    In a strongly coupled cluster the fixed point of belief propagation is unstable, and the Bethe fields can have the
    wrong sign. So each connected component that has a cycle takes the candidate whose samples are nearest the means.
    """
    from scipy.sparse.csgraph import connected_components

    bethe = _solve_bethe_fields(couplings, mean)
    component_count, component = connected_components(couplings, directed=False)
    sizes = np.bincount(component)
    has_cycle = np.bincount(component, np.diff(couplings.indptr)) > 2 * (sizes - 1)
    if not has_cycle.any():
        return bethe
    samples = int(np.clip(_SAMPLED_SPINS // len(mean), 64, 2048))
    start = 2 * np.random.default_rng(0).integers(2, size=(len(mean), samples), dtype=np.int8) - 1
    errors = np.empty((len(_INTERCEPT_SHARES), component_count))
    for candidate, share in enumerate(_INTERCEPT_SHARES):
        spins = start.copy()
        fields = bethe + share * (intercepts - bethe)
        run_gibbs_sweeps(couplings.indptr, couplings.indices, couplings.data, spins, _GIBBS_SWEEPS, 0, fields)
        # The last term makes a move away from the Bethe fields gain more than the noise of the samples.
        errors[candidate] = np.bincount(component, abs(spins.mean(axis=1) - mean)) / sizes + share * samples**-0.5
    best_share = has_cycle * np.take(_INTERCEPT_SHARES, errors.argmin(axis=0))
    return bethe + best_share[component] * (intercepts - bethe)


def _solve_bethe_fields(couplings: scipy.sparse.csr_array, mean: np.ndarray) -> np.ndarray:
    """Find the fields for which belief propagation has a fixed point at these means. Without cycles they are exact."""
    edges = couplings.tocoo()
    mean = mean.clip(-_ALMOST_ONE, _ALMOST_ONE)
    # For each directed edge (i, j), t is the tanh of its coupling, and m_i and m_j are the means of its nodes.
    t = np.tanh(edges.data).clip(-_ALMOST_ONE, _ALMOST_ONE)
    m_i, m_j = mean[edges.row], mean[edges.col]
    # The cavity mean, which j would have without this edge, is the root of a quadratic.
    discriminant = (1 - t**2) ** 2 - 4 * t * (m_i - t * m_j) * (m_j - t * m_i)
    cavity_mean = (2 * (m_j - t * m_i) / (1 - t**2 + np.sqrt(np.maximum(discriminant, 0)))).clip(-1, 1)
    return np.arctanh(mean) - np.bincount(edges.row, np.arctanh(t * cavity_mean), len(mean))
