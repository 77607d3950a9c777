"""The kinds of result that this package returns, with their variables and attributes."""

from hdscale.declarations.results import ResultKind, Variable

_DATA_UNITS = "the data's units"
_STATUS = "'ok', 'not estimable', 'path limit' (its path ended at the limit on neighbours) or 'not converged'."

_EDGE_ENDS = {
    "source": Variable("edge", "The label of the edge's first node. Edges have no direction."),
    "target": Variable("edge", "The label of the edge's second node."),
}
_DEGREE = Variable("node", "The number of the node's edges.")
_STARS = {
    "stars_penalty": Variable("stars_step", "With the penalty 'stars', each penalty that was tried."),
    "stars_instability": Variable("stars_step", "The chance that two subsamples disagree on a pair, at that penalty."),
}
_NODE_COORDINATES = {
    "node": (
        "The labels of the data's columns. Their attributes are coordinates too, as `node_NAME` if the name is taken."
    )
}
_DATA_ATTRIBUTES = {
    "n_samples": "The number of samples.",
    "missing": "The number of missing values in the nodes that could be estimated.",
}
_REGRESSION_ATTRIBUTES = {
    "family": "The family that was fitted, which is never 'auto'.",
    "penalty": "The method that chose the penalties, or the least one that was given.",
    "kkt": "The largest KKT residual of any regression.",
    **_DATA_ATTRIBUTES,
}
_OTHER_OPTIONS = {"the other options": "Each one that sets how the fit is made, under its own name."}


def _regressions_along(dim: str) -> dict[str, Variable]:
    """The variables of a result that has a graph for each time or for each group."""
    return {
        "edges": Variable(dim, f"The number of edges in the graph of each {dim}."),
        "penalty": Variable(f"node {dim}", "The penalty of the node's regression."),
        "kkt": Variable(f"node {dim}", "The KKT residual of the node's regression."),
        "status": Variable(f"node {dim}", _STATUS),
        "n_samples": Variable(f"node {dim}", "The node's effective sample size, `sum(w)^2 / sum(w^2)`."),
        **_STARS,
    }


GRAPH = ResultKind(
    "graph",
    "The edges, strongest first, and each node's regression. Variables of a path or of resamples are there only if "
    "those were fitted.",
    variables={
        **_EDGE_ENDS,
        "weight": Variable(
            "edge", "The coupling of two binary nodes, or the partial correlation of two Gaussian ones."
        ),
        "sign_conflict": Variable("edge", "Whether the edge's two regressions give it opposite signs."),
        "weight_low": Variable("edge", "The 2.5% quantile of the weight over the bootstrap samples."),
        "weight_high": Variable("edge", "The 97.5% quantile of the weight over the bootstrap samples."),
        "frequency": Variable("edge", "The share of the half-samples, or else of the bootstrap samples, that have it."),
        "resamples": Variable("edge", "The number of those samples in which both nodes could be estimated."),
        "coef_node": Variable("term", "The response of the regression that a coefficient belongs to."),
        "coef_neighbor": Variable("term", "The predictor that the coefficient multiplies."),
        "coef": Variable("term", "Each coefficient that is not zero, for columns that are standardised or -1 and +1."),
        "intercept": Variable("node", "The intercept of the node's regression."),
        "penalty": Variable("node", "The penalty of the node's regression."),
        "kkt": Variable("node", "The KKT residual of the node's regression."),
        "status": Variable("node", _STATUS),
        "n_samples": Variable("node", "The number of samples in which the node is observed."),
        "degree": _DEGREE,
        "binary": Variable("node", "Whether the node was fitted as one with two values."),
        "positive_level": Variable("node", "The value that is coded +1, or 0 for a continuous node.", _DATA_UNITS),
        "negative_level": Variable("node", "The value that is coded -1, or 0 for a continuous node.", _DATA_UNITS),
        "mean": Variable("node", "The mean of a continuous node, or of a binary one's codes -1 and +1."),
        "scale": Variable("node", "The standard deviation of a continuous node, or 1 for a binary one."),
        "residual_variance": Variable("node", "The standardised node's residual variance, or 1 for a binary one."),
        "candidate_source": Variable("candidate", "The first node of each pair that is an edge in some resample."),
        "candidate_target": Variable("candidate", "The second node of that pair."),
        "candidate_frequency": Variable("candidate", "The share of the resamples that have that pair as an edge."),
        "path_penalty": Variable("step", "The penalty at each step of the path, largest first."),
        "path_edges": Variable("step", "The number of edges at each step."),
        "path_kkt": Variable("step", "The largest KKT residual at each step."),
        "path_intercept": Variable("node step", "The node's intercept at each step."),
        "path_step": Variable("path_edge", "The step whose graph has this edge."),
        "path_source": Variable("path_edge", "The first node of an edge on the path."),
        "path_target": Variable("path_edge", "The second node of an edge on the path."),
        "path_weight": Variable("path_edge", "The weight of an edge on the path."),
        "path_coef_step": Variable("path_term", "The step whose regression has this coefficient."),
        "path_coef_node": Variable("path_term", "The response of that regression."),
        "path_coef_neighbor": Variable("path_term", "The predictor that the coefficient multiplies."),
        "path_coef": Variable("path_term", "Each coefficient on the path that is not zero."),
        **_STARS,
    },
    coordinates=_NODE_COORDINATES,
    attributes={
        **_REGRESSION_ATTRIBUTES,
        "false_edge_bound": "With `stability`, a bound on the expected number of false edges.",
        **_OTHER_OPTIONS,
    },
    is_fit=True,
)
GRAPH_OVER_TIME = ResultKind(
    "graph over time",
    "Every pair that is an edge at some time, strongest first. `isel(time=0)` gives the graph of one time.",
    variables={
        **_EDGE_ENDS,
        "weight": Variable("edge time", "The edge's weight at each time, or zero where it is absent."),
        **_regressions_along("time"),
    },
    coordinates={**_NODE_COORDINATES, "time": "The times that were fitted."},
    attributes={**_REGRESSION_ATTRIBUTES, "bandwidth": "The bandwidth that was used.", **_OTHER_OPTIONS},
    is_fit=True,
)
GRAPH_DIFFERENCE = ResultKind(
    "graph difference",
    "Every pair that is an edge in either group, with the largest difference first.",
    variables={
        **_EDGE_ENDS,
        "weight": Variable("edge group", "The edge's weight in each group, or zero where it is absent."),
        "difference": Variable("edge", "The weight in the second group minus that in the first."),
        "p_value": Variable("edge", "The permutation p-value of this edge's difference alone."),
        "p_adjusted": Variable("edge", "The p-value against the largest difference, for family-wise error control."),
        **_regressions_along("group"),
    },
    coordinates={**_NODE_COORDINATES, "group": "The two groups, in sorted order."},
    attributes={
        **_REGRESSION_ATTRIBUTES,
        "p_structure": "The p-value of the largest difference of any edge.",
        "p_strength": "The p-value of the difference in the sum of the absolute weights.",
        **_OTHER_OPTIONS,
    },
    is_fit=True,
)
LATENT_GRAPH = ResultKind(
    "latent graph",
    "The precision matrix `S - L` of the standardised data. The edges are those of S, strongest first.",
    variables={
        **_EDGE_ENDS,
        "weight": Variable("edge", "The partial correlation, given the other nodes and the hidden factors."),
        "precision": Variable("edge", "The edge's entry of S."),
        "weak_source": Variable("weak", "The first node of an entry of S that the factors' shrinkage can explain."),
        "weak_target": Variable("weak", "The second node of such an entry. There are none with a given `penalty`."),
        "weak_weight": Variable("weak", "The partial correlation of such an entry."),
        "weak_precision": Variable("weak", "The entry of S itself."),
        "diagonal": Variable("node", "The diagonal of S."),
        "loadings": Variable("node factor", "The effects of the hidden factors, with `L = loadings @ loadings.T`."),
        "mean": Variable("node", "The node's mean.", _DATA_UNITS),
        "scale": Variable("node", "The node's standard deviation.", _DATA_UNITS),
        "status": Variable("node", "'ok', or 'not estimable' for a node that is constant or nearly so."),
        "degree": _DEGREE,
        "history_objective": Variable(
            "iteration", "The objective after each step, including those of trial penalties."
        ),
    },
    coordinates=_NODE_COORDINATES,
    attributes={
        "penalty, latent_penalty": "The penalties that were used, as numbers.",
        "objective": "The objective at the answer.",
        "gap": "The duality gap, divided by the number of nodes.",
        "family": "It is always 'gaussian'.",
        **_DATA_ATTRIBUTES,
        **_OTHER_OPTIONS,
    },
    is_fit=True,
)

# The variables that `describe_nodes` returns.
NODE_MEASURES = {
    "degree": _DEGREE,
    "strength": Variable("node", "The sum of the absolute weights of the node's edges."),
    "hub": Variable("node", "Whether the node's degree is more than two standard deviations above the mean."),
    "community": Variable("node", "The node's community, numbered from the largest, or -1 with no positive edge."),
}

KINDS = (GRAPH, GRAPH_OVER_TIME, GRAPH_DIFFERENCE, LATENT_GRAPH)
