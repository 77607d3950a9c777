"""How many Gibbs sweeps an Ising model needs before its chains have forgotten where they began."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from hdscale.experiments.models import SWEEPS, Truth
from hdscale.inference.kernels.sampling import gibbs_sweeps

MOST_SWEEPS = 64 * SWEEPS
_CHAINS = 2000
# The chance that noise alone is taken for a lack of mixing, which costs only a doubling.
_FALSE_ALARM = 0.02


def needs_gibbs(truth: Truth) -> bool:
    """Whether it is an Ising model with a cycle."""
    trees = connected_components(truth.couplings, return_labels=False)
    return truth.family == "ising" and len(truth.weights) > truth.nodes - trees


def mixing_sweeps(truth: Truth, generator: np.random.Generator) -> int | None:
    """The first of `SWEEPS` and its doublings at which the chains agree, and did at half as many; else None.

    The chains begin at all +1, at all -1 and at random. They must agree on the energy, on each edge's product and, if
    there are fields, on each node's mean. Without fields the sign is a symmetry, which a random start respects.
    """
    couplings, fields = truth.couplings, np.zeros(truth.nodes) + truth.fields
    chains = np.ones((3, truth.nodes, _CHAINS), np.int8)
    chains[1], chains[2] = -1, 2 * generator.integers(2, size=chains[2].shape, dtype=np.int8) - 1
    done, moments = 0, []
    while done < MOST_SWEEPS:
        more = done or SWEEPS // 2
        for spins in chains:
            seed = int(generator.integers(2**62))
            gibbs_sweeps(couplings.indptr, couplings.indices, couplings.data, spins, more, seed, fields)
            moments.append(_moments(truth, spins, fields))
        done += more
        if done >= SWEEPS and _agree(np.array(moments[-6:])):
            return done
    return None


def _moments(truth: Truth, spins: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """The means and the variances of what the chains must agree on."""
    products = spins[truth.ends[0]] * spins[truth.ends[1]]
    energy = np.einsum("e,ec->c", truth.weights, products) + np.einsum("n,nc->c", fields, spins)
    means = np.append(products.mean(axis=1), spins.mean(axis=1) if fields.any() else [])
    return np.array([np.append(means, energy.mean()), np.append(1 - means**2, energy.var())])


def _agree(moments: np.ndarray) -> bool:
    means, variances = moments.transpose(1, 0, 2)
    groups, count = means.shape
    bound = -ndtri(_FALSE_ALARM / (count * groups * (groups - 1)))
    # The added term allows for a state so rare that it was seen only a few times.
    error = np.sqrt(2 * (variances.mean(axis=0) + 4 / _CHAINS) / _CHAINS)
    return bool((np.ptp(means, axis=0) <= bound * error).all())
