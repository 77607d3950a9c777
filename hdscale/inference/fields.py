"""The fields of an Ising model, from its couplings and its nodes' means."""

import numpy as np
import scipy.sparse

from hdscale.inference.kernels.sampling import gibbs_sweeps

# Each candidate is judged on up to this many values, drawn by this many Gibbs sweeps.
_DRAWN_VALUES, _SWEEPS = 2**21, 40
_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)


def bethe_fields(couplings: scipy.sparse.csr_array, mean: np.ndarray) -> np.ndarray:
    """Those for which belief propagation has a fixed point at these means. Without cycles, that is exact."""
    edges, mean = couplings.tocoo(), mean.clip(-1 + 1e-9, 1 - 1e-9)
    pull, own, other = np.tanh(edges.data).clip(-1 + 1e-9, 1 - 1e-9), mean[edges.row], mean[edges.col]
    root = np.sqrt(np.maximum((1 - pull**2) ** 2 - 4 * pull * (own - pull * other) * (other - pull * own), 0))
    # The mean that the other end would have without this edge.
    cavity = (2 * (other - pull * own) / (1 - pull**2 + root)).clip(-1, 1)
    return np.arctanh(mean) - np.bincount(edges.row, np.arctanh(pull * cavity), len(mean))


def matching_fields(couplings: scipy.sparse.csr_array, mean: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """Bethe's fields, moved towards the `rough` ones in any component whose samples then come nearer to the means.

    In a tight cluster the fixed point is unstable, and Bethe's fields can have the wrong sign.
    """
    from scipy.sparse.csgraph import connected_components

    bethe, (count, component) = bethe_fields(couplings, mean), connected_components(couplings, directed=False)
    sizes = np.bincount(component)
    cyclic = np.bincount(component, np.diff(couplings.indptr)) > 2 * (sizes - 1)
    if not cyclic.any():
        return bethe
    samples, errors = int(np.clip(_DRAWN_VALUES // len(mean), 64, 2048)), np.empty((len(_SHARES), count))
    start = 2 * np.random.default_rng(0).integers(2, size=(len(mean), samples), dtype=np.int8) - 1
    for error, share in zip(errors, _SHARES, strict=True):
        spins = start.copy()
        gibbs_sweeps(
            couplings.indptr, couplings.indices, couplings.data, spins, _SWEEPS, 0, bethe + share * (rough - bethe)
        )
        # A move must gain more than the noise of the samples.
        error[:] = np.bincount(component, abs(spins.mean(axis=1) - mean)) / sizes + share * samples**-0.5
    return bethe + (cyclic * np.take(_SHARES, errors.argmin(axis=0)))[component] * (rough - bethe)
