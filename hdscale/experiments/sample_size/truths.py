"""Where each trial's true graph comes from: a plan, or a fitted graph."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from hdscale.errors import InputError
from hdscale.experiments.options import GraphPlan
from hdscale.experiments.true_graphs import TrueGraph
from hdscale.inference.fitted_graphs import as_model
from hdscale.inference.gaussian import MAX_PARTIAL_CORRELATION_EIGENVALUE
from hdscale.simulate.graphs import make_edges

_MAX_DRAWS = 50


@dataclass(frozen=True)
class PlannedTruth:
    """A planned graph, which has new signs in each trial, and new edges too if it is random."""

    plan: GraphPlan

    def as_attributes(self) -> dict[str, Any]:
        return self.plan.given

    def draw_graph(self, generator: np.random.Generator) -> TrueGraph:
        """Draw graphs until one has an edge and, for a Gaussian, a precision matrix that is not nearly singular."""
        plan = self.plan
        assert plan.graph and plan.family and plan.nodes and plan.weight
        for _ in range(_MAX_DRAWS):
            ends = make_edges(plan.graph, plan.nodes, plan.degree or 1, generator)
            signs = generator.choice([-1.0, 1.0] if plan.mixed_signs else [1.0], size=len(ends[0]))
            graph = TrueGraph(plan.family, plan.nodes, ends, plan.weight * signs)
            largest = graph.eigenvalues[-1] if plan.family == "gaussian" else 0.0
            if len(signs) and largest < MAX_PARTIAL_CORRELATION_EIGENVALUE:
                return graph
        raise InputError(
            f"no Gaussian has partial correlations of {plan.weight} on this graph; keep weight under about "
            f"{MAX_PARTIAL_CORRELATION_EIGENVALUE * plan.weight / max(largest, MAX_PARTIAL_CORRELATION_EIGENVALUE):.2g}"
        )


@dataclass(frozen=True)
class FittedTruth:
    """A fitted graph as one joint distribution, which is the same in every trial."""

    graph: TrueGraph
    fit_attributes: dict[str, Any]

    @classmethod
    def from_fit(cls, fit: xr.Dataset) -> Self:
        model = as_model(fit)
        ends = np.sort([model["source"].values, model["target"].values], axis=0).astype(np.int64)
        fields = model["field"].values if "field" in model else 0.0
        graph = TrueGraph(fit.attrs["family"], fit.sizes["node"], ends, model["weight"].values, fields)
        return cls(graph, {name: fit.attrs[name] for name in ("n_samples", "missing", "refit", "fingerprint")})

    def as_attributes(self) -> dict[str, Any]:
        graph = self.graph
        return {"family": graph.family, "nodes": graph.nodes, "edges": len(graph.weights)} | self.fit_attributes

    def draw_graph(self, _: np.random.Generator) -> TrueGraph:
        # A copy, because what a graph caches would change this object's hash, under which trials are checkpointed.
        return replace(self.graph)


type Truth = PlannedTruth | FittedTruth


def choose_truth(fit: xr.Dataset | None, plan: GraphPlan) -> Truth:
    """The fitted graph if there is one, and otherwise the plan."""
    if fit is None:
        return PlannedTruth(plan.fill_defaults())
    plan.refuse_beside_fit()
    return FittedTruth.from_fit(fit)
