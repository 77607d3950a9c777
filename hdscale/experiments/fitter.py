"""hdscale's solvers for use inside a task, where a small fit must cost milliseconds and start no task of its own."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.completion import fit as completion
from hdscale.completion.api import complete
from hdscale.decomposition import fit as decomposition
from hdscale.decomposition.api import decompose
from hdscale.decomposition.components import centred, principal_components
from hdscale.execution.budget import Budget
from hdscale.execution.checkpoint import Checkpoint
from hdscale.execution.executor import Calls, Runtime
from hdscale.graph import latent, study
from hdscale.graph.api import latent_graph, select_graph
from hdscale.graph.edges import Edges, symmetrise
from hdscale.graph.neighborhoods import NOT_CONVERGED
from hdscale.linalg.svd import leading_triplets
from hdscale.readers.arrays import dense_matrix, sparse_matrix
from hdscale.readers.options import ReadOptions

_TOL = 1e-4


class Alone(Runtime):
    """The calling thread, with `free` bytes to itself."""

    def __init__(self, free: int) -> None:
        self.workers, self.checkpoint, self.budget = 1, Checkpoint(), Budget(free, 1)

    def start(self, function: Callable[..., Any], calls: Calls) -> list[Any]:
        return [function(*call) for call in calls]


class Fitter:
    """Each method takes its public function's options and defaults. `proofs` says of each fit if it was certified."""

    def __init__(self, free: int) -> None:
        self._free = free
        self.proofs: list[bool] = []

    def select_graph(self, samples: np.ndarray, **given: Any) -> Edges:
        options = _options(study.Options, select_graph, given)
        begun = study.Study(
            dense_matrix(samples), Alone(self._free), options, factors=None, weights=None, reweighted=False
        )
        fits = begun.tasks.fit_all_rows(begun.settings)
        self.proofs.append(not (fits.status == NOT_CONVERGED).any())
        return symmetrise(fits, options.rule)

    def latent_graph(self, samples: np.ndarray) -> xr.Dataset:
        runtime = Alone(self._free)
        options = _options(latent.Options, latent_graph, {"penalty": None, "latent_penalty": None})
        moments = latent.read_moments(dense_matrix(samples), runtime, options)
        return self._counted(latent.fit_latent(moments, runtime, options))

    def completion(self, observed: scipy.sparse.coo_array, **given: Any) -> completion.Completion:
        """The plain nuclear-norm estimator with every repeat kept, ready to solve."""
        runtime = Alone(self._free)
        matrix = sparse_matrix(observed, ReadOptions(absent="missing", repeats="all"), runtime)
        plain = {"weighting": 0.0, "offsets": False, "max_rank": min(matrix.shape), "tol": _TOL, "max_iter": 1000}
        return completion.Completion(matrix, runtime, _options(completion.Options, complete, plain | given))

    def complete(self, observed: scipy.sparse.coo_array, **given: Any) -> xr.Dataset:
        begun = self.completion(observed, **given)
        return self._counted(begun.result(begun.solve()))

    def decompose(self, observed: np.ndarray, **given: Any) -> xr.Dataset:
        """At the two penalties given, with no refit."""
        options = _options(decomposition.Options, decompose, {"refit": False, "tol": _TOL} | given)
        return self._counted(decomposition.fit_decomposition(dense_matrix(observed), Alone(self._free), options))

    def robust_pca(self, samples: np.ndarray) -> xr.Dataset:
        runtime = Alone(self._free)
        automatic = {"sparsity": "rows", "penalty": None, "sparse_penalty": None, "refit": True, "tol": _TOL}
        shifted, medians = centred(dense_matrix(samples), runtime)
        fit = decomposition.fit_decomposition(shifted, runtime, _options(decomposition.Options, decompose, automatic))
        return self._counted(principal_components(fit, medians))

    def first_component(self, samples: np.ndarray) -> np.ndarray:
        """Of ordinary PCA."""
        matrix = dense_matrix(samples - samples.mean(axis=0))
        found = leading_triplets(matrix, Alone(self._free), 1, tol=_TOL, max_iter=100, seed=0, plus=None, start=None)
        self.proofs.append(found.history[-1] <= _TOL)
        return found.v[:, 0]

    def _counted(self, fit: xr.Dataset) -> xr.Dataset:
        self.proofs.append(fit.attrs["certified"])
        return fit


def product(fit: xr.Dataset) -> np.ndarray:
    """The low-rank matrix of a completion or a decomposition."""
    return (fit["u"].values * fit["s"].values) @ fit["v"].values.T


def weight_matrix(edges: Edges, nodes: int) -> np.ndarray:
    upper = np.bincount(edges.pair, edges.weight, nodes**2).reshape(nodes, nodes).astype(float)
    return upper + upper.T


@cache
def defaults(function: Callable[..., Any]) -> dict[str, Any]:
    return {name: parameter.default for name, parameter in inspect.signature(function).parameters.items()}


def _options(kind: Any, function: Callable[..., Any], given: Mapping[str, Any]) -> Any:
    known = defaults(function)
    return kind(**{field.name: known[field.name] for field in fields(kind) if field.name in known} | dict(given))
