"""Graphs to take as the truth, and samples from them that a task can draw alone."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError, check_choice, check_count, check_number
from hdscale.inference.fitted import as_joint
from hdscale.simulate.graphs import GRAPHS, edges_of
from hdscale.simulate.spins import sampler

FAMILIES = ("ising", "gaussian")
SWEEPS = 60
# No Gaussian has partial correlations whose largest eigenvalue is 1, and those near it are all but singular.
_RADIUS, _REDRAWS = 0.99, 50


@dataclass(frozen=True)
class Truth:
    """`ends` has a column for each edge, the lower node first. The weights are couplings or partial correlations.

    An Ising sample is exact if the graph has no cycle, and else ends a Gibbs chain of its own, of `sweeps`.
    """

    family: str
    nodes: int
    ends: np.ndarray
    weights: np.ndarray
    fields: np.ndarray | float = 0.0
    sweeps: int = SWEEPS

    @property
    def pairs(self) -> np.ndarray:
        """The edges, numbered as a fit's are."""
        return self.ends[0] * self.nodes + self.ends[1]

    @property
    def couplings(self) -> scipy.sparse.csr_array:
        upper = scipy.sparse.csr_array((self.weights, tuple(self.ends)), shape=(self.nodes, self.nodes))
        return (upper + upper.T).tocsr()

    def draw(self, generator: np.random.Generator, size: int) -> np.ndarray:
        """Samples by nodes."""
        if self.family == "ising":
            draw = sampler(self.couplings, np.zeros(self.nodes) + self.fields, self.sweeps)
            return np.ascontiguousarray(draw(generator, size).T)
        root = scipy.linalg.cholesky(np.eye(self.nodes) - self.couplings.toarray()).astype(np.float32)
        return scipy.linalg.solve_triangular(root, generator.standard_normal((size, self.nodes), np.float32).T).T


@dataclass(frozen=True)
class Planned:
    """A graph as `hdscale.simulate` would make it, with new signs, and new edges if it is random, in each trial."""

    nodes: int
    weight: float
    degree: int | None = None
    graph: str = "random"
    family: str = "ising"
    mixed_signs: bool = True
    sweeps: int = SWEEPS

    def __post_init__(self) -> None:
        check_choice("graph", self.graph, [graph for graph in GRAPHS if graph != "independent"])
        check_choice("family", self.family, FAMILIES)
        check_count("nodes", self.nodes, least=2)
        check_number("weight", self.weight)
        if own := {"chain": 2, "cycle": 2, "grid": 4}.get(self.graph):
            if self.degree not in (None, own):
                raise InputError(f"a {self.graph} has the degree {own}, not {self.degree}; leave out --degree")
        elif check_count(f"the degree of a {self.graph} graph (--degree)", self.degree) >= self.nodes:
            raise InputError(f"degree must be under the {self.nodes} nodes, not {self.degree}")

    def truth(self, generator: np.random.Generator) -> Truth:
        """A graph is drawn again if it has no edge, or if no Gaussian has it."""
        for _ in range(_REDRAWS):
            ends = edges_of(self.graph, self.nodes, self.degree or 1, generator)
            signs = generator.choice([-1.0, 1.0] if self.mixed_signs else [1.0], ends.shape[1])
            truth = Truth(self.family, self.nodes, ends, self.weight * signs, sweeps=self.sweeps)
            radius = np.linalg.eigvalsh(truth.couplings.toarray())[-1] if self.family == "gaussian" else 0.0
            if len(signs) and radius < _RADIUS:
                return truth
        raise InputError(
            f"no Gaussian has partial correlations of {self.weight} on this graph; keep weight under about "
            f"{_RADIUS * self.weight / max(radius, _RADIUS):.2g}"
        )

    def swept(self, sweeps: int) -> "Planned":
        return replace(self, sweeps=sweeps)

    def described(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None and name != "sweeps"}


@dataclass(frozen=True)
class Fitted:
    """A fitted graph as one joint distribution, the same in every trial. `facts` are about the fit."""

    own: Truth
    facts: dict[str, Any]

    @staticmethod
    def of(fit: xr.Dataset) -> "Fitted":
        model = as_joint(fit)
        facts = {name: fit.attrs[name] for name in ("n_samples", "missing", "refit", "fingerprint")}
        ends = np.sort([model["source"].values, model["target"].values], axis=0).astype(np.int64)
        fields = model["field"].values if "field" in model else 0.0
        return Fitted(Truth(fit.attrs["family"], fit.sizes["node"], ends, model["weight"].values, fields), facts)

    def truth(self, _: np.random.Generator) -> Truth:
        return self.own

    def swept(self, sweeps: int) -> "Fitted":
        return replace(self, own=replace(self.own, sweeps=sweeps))

    def described(self) -> dict[str, Any]:
        return {"family": self.own.family, "nodes": self.own.nodes, "edges": len(self.own.weights)} | self.facts
