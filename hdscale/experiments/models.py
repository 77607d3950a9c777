"""Ising models to draw from inside a task."""

import numpy as np
import scipy.sparse

from hdscale.kernels.sampling import gibbs_sweeps
from hdscale.simulate.graphs import _pairs


def edges_of(graph: str, nodes: int, degree: int, generator: np.random.Generator) -> np.ndarray:
    return _pairs(graph, nodes, degree, generator)


def ising(generator: np.random.Generator, ends: np.ndarray, weights: np.ndarray, nodes: int, size: int) -> np.ndarray:
    upper = scipy.sparse.csr_array((weights, tuple(ends)), shape=(nodes, nodes))
    couplings = (upper + upper.T).tocsr()
    spins = 2 * generator.integers(2, size=(nodes, size), dtype=np.int8) - 1
    gibbs_sweeps(couplings.indptr, couplings.indices, couplings.data, spins, 60, int(generator.integers(2**62)))
    return np.ascontiguousarray(spins.T)
