"""A graphical model that a trial takes as the truth, and draws its samples from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from hdscale.experiments.options import Family
from hdscale.simulate.graphs import coupling_matrix
from hdscale.simulate.options import GRAPH_SWEEPS
from hdscale.simulate.samplers import make_gaussian_sampler, make_ising_sampler


@dataclass(frozen=True)
class TrueGraph:
    """An Ising or Gaussian model.

    `ends` has a column for each edge, with the lower node first. The `weights` are Ising couplings or partial
    correlations, and only an Ising model has `fields`.
    """

    family: Family
    nodes: int
    ends: np.ndarray
    weights: np.ndarray
    fields: np.ndarray | float = 0.0

    @property
    def edge_numbers(self) -> np.ndarray:
        """The edges, numbered as `fits.edge_numbers` numbers a fit's."""
        return self.ends[0] * self.nodes + self.ends[1]

    @cached_property
    def couplings(self) -> scipy.sparse.csr_array:
        return coupling_matrix(self.ends, self.weights, self.nodes)

    @cached_property
    def eigenvalues(self) -> np.ndarray:
        """The eigenvalues of the couplings, in increasing order."""
        return np.linalg.eigvalsh(self.couplings.toarray())

    def draw_samples(self, generator: np.random.Generator, count: int, sweeps: int = GRAPH_SWEEPS) -> np.ndarray:
        """An array of samples by nodes. Only an Ising model with cycles needs Gibbs `sweeps`."""
        if self.family == "ising":
            sampler = make_ising_sampler(self.couplings, np.zeros(self.nodes) + self.fields, sweeps)
        else:
            sampler = make_gaussian_sampler(self.couplings, self.eigenvalues[0], self.eigenvalues[-1])
        return np.ascontiguousarray(sampler(generator, count).T)
