"""The declarations of this package's public functions and of their options."""

from dataclasses import asdict, replace
from numbers import Integral
from typing import Any, Self

from hdscale.declarations.functions import Function
from hdscale.declarations.options import Options, option
from hdscale.declarations.shared import DATA, MEMORY_LIMIT, RESULT, RESULT_STORE, SEED
from hdscale.declarations.values import Choice, Count, Either, Flag, Input, Number, Several, Value
from hdscale.graph.result import GRAPH, GRAPH_DIFFERENCE, GRAPH_OVER_TIME, LATENT_GRAPH, NODE_MEASURES
from hdscale.readers.options import MatrixOptions

# `LOSSES_OF_FAMILY` in kernels/losses.py gives each family's losses.
FAMILIES = ("ising", "gaussian", "mixed")
PENALTY_METHODS = ("auto", "ebic", "cv", "stars", "theory")


class _Penalties(Several):
    """One penalty or several, which become a tuple in decreasing order."""

    def __init__(self) -> None:
        super().__init__(Number(at_least=0), commas=True, at_least=1)

    def convert(self, value: Any) -> tuple[float, ...]:
        numbers = value.__array__().ravel().tolist() if hasattr(value, "__array__") else value
        return tuple(sorted(set(super().convert(numbers)), reverse=True))


class _OnePenalty(_Penalties):
    """A single penalty. It becomes a tuple too, since the solver takes it as a path of one step."""

    def __init__(self) -> None:
        super().__init__()
        self.description = "a number at least 0"
        self.metavar = "NUMBER"

    def convert(self, value: Any) -> tuple[float, ...]:
        penalties = super().convert(value)
        if len(penalties) > 1:
            raise ValueError
        return penalties


class _Bandwidth(Number):
    """A plain number, whose description tells those who give a duration what to give instead."""

    def __init__(self) -> None:
        super().__init__()
        self.description += " (of days, if the times are dates)"


class _CountOrTimes(Value):
    """How many times to fit at, or the times themselves, which are read once those of the rows are known."""

    def __init__(self) -> None:
        super().__init__("a whole number, at least 2, or a list of numbers or dates", "COUNT|TIME,...")

    def convert(self, value: Any) -> Any:
        return Count(at_least=2).convert(value) if isinstance(value, Integral) else value

    def parse(self, given: Any) -> Any:
        return Several(Number()).parse(given)

    def parse_flag(self, given: Any) -> Any:
        return int(given) if given.isdigit() else given.strip(",").split(",")


_PENALTY_MEANING = (
    "The weight of the l1 norm, or how to choose it. For each node, 'ebic' minimises the extended BIC of the lasso, "
    "'auto' that of the lasso averaged with its unpenalised refit, and 'cv' cross-validates. For all nodes together, "
    "'stars' is the least penalty at which subsamples agree, and 'theory' is `theory_constant * sqrt(log p / n)`."
)
_TRANSFORM = option(
    Choice("none", "rank"),
    "With 'rank', each column of more than two values is first replaced by the normal scores of its ranks.",
    default="none",
)
_N_SAMPLES = option(
    Count(at_least=3),
    "If the data are a correlation or covariance matrix, the number of samples behind it.",
    default=None,
)


class RegressionOptions(Options):
    """How each node is regressed on the others, and how the regressions become edges."""

    family: str = option(
        Choice("auto", *FAMILIES),
        "The loss of the regressions: logistic for 'ising', squared error for 'gaussian', and for 'mixed' logistic "
        "where a column has two values. 'auto' chooses by the columns' values.",
        default="auto",
    )
    penalty: str | tuple[float, ...] = option(
        Either(Choice(*PENALTY_METHODS), _OnePenalty()), _PENALTY_MEANING, default="auto"
    )
    rule: str = option(
        Choice("and", "or"),
        "Whether an edge needs each node to choose the other ('and'), or just one of them to ('or').",
        default="and",
    )
    gamma: float = option(
        Number(at_least=0),
        "The extended BIC's weight on the number of nodes. A larger one gives fewer edges.",
        default=0.25,
    )
    theory_constant: float = option(Number(), "The constant of the penalty 'theory'.", default=2.0)
    refit: bool = option(Flag(), "Fit each node on its chosen neighbours again, with no l1 penalty.", default=False)
    transform: str = _TRANSFORM
    tol: float = option(
        Number(at_least=5e-7),
        "The KKT residual that every regression must reach. Products are in float32, which cannot prove less "
        "than 5e-7.",
        default=1e-5,
    )
    max_iter: int = option(Count(), "The most Newton steps at each penalty.", default=100)
    seed: int = SEED

    @property
    def reweights_rows(self) -> bool:
        """Whether some fits will be on a part of the rows, or on a resample of them."""
        return self.penalty in ("cv", "stars")

    def with_last_penalty(self) -> Self:
        """The same options, with only the least of several penalties."""
        return self if isinstance(self.penalty, str) else replace(self, penalty=self.penalty[-1:])

    def as_attributes(self) -> dict[str, Any]:
        """The options as a result records them. Of several penalties it records the least, which gives the graph."""
        return asdict(self) | {"penalty": self.penalty if isinstance(self.penalty, str) else self.penalty[-1]}


class SelectGraphOptions(RegressionOptions):
    """The options of the regressions, and those that only `select_graph` has."""

    penalty: str | tuple[float, ...] = option(
        Either(Choice(*PENALTY_METHODS), _Penalties()),
        f"{_PENALTY_MEANING} Several numbers are fitted as a path, and the least of them gives the graph.",
        default="auto",
    )
    path: int | None = option(
        Count(at_least=2),
        "Also fit a path of this many penalties, from the empty graph down to `sqrt(log p / n)`.",
        default=None,
    )
    n_samples: int | None = _N_SAMPLES
    stability: int = option(
        Count(at_least=0), "Fit this many half-samples, and keep only the edges that most of them have.", default=0
    )
    stability_threshold: float = option(
        Number(above=0.5, at_most=1), "The share of the half-samples that must have an edge.", default=0.8
    )
    bootstrap: int = option(
        Count(at_least=0), "Fit this many bootstrap samples, to give each edge's weight a 95% range.", default=0
    )

    @property
    def reweights_rows(self) -> bool:
        return super().reweights_rows or self.stability > 0 or self.bootstrap > 0

    def as_attributes(self) -> dict[str, Any]:
        """The options of a kind of resampling are recorded only if it was done."""
        attributes = super().as_attributes()
        if not self.stability:
            del attributes["stability"], attributes["stability_threshold"]
        if not self.bootstrap:
            del attributes["bootstrap"]
        return attributes


class GraphOverTimeOptions(RegressionOptions):
    """The options of the regressions, and the width of the window around each time."""

    bandwidth: float | None = option(
        _Bandwidth(),
        "The standard deviation of the Gaussian kernel, in the times' units.",
        default=None,
        if_unset="it is set by Silverman's rule",
    )

    @property
    def reweights_rows(self) -> bool:
        return True


class CompareGraphsOptions(RegressionOptions):
    """The options of the regressions, and the size of the permutation test."""

    permutations: int = option(
        Count(), "How many times to shuffle the groups. No p-value can be below `1 / (permutations + 1)`.", default=200
    )

    @property
    def reweights_rows(self) -> bool:
        return True


class LatentGraphOptions(Options):
    """The penalties of the latent graph, and when its solver stops."""

    penalty: str | float = option(
        Either(Choice("auto"), Number()),
        "The weight of the edges' l1 norm. 'auto' sets it just above the sampling noise.",
        default="auto",
    )
    latent_penalty: str | float = option(
        Either(Choice("auto"), Number()),
        "The weight of the hidden part's trace. A larger one gives fewer hidden factors, and 'auto' sets it just "
        "above the sampling noise.",
        default="auto",
    )
    transform: str = _TRANSFORM
    n_samples: int | None = _N_SAMPLES
    tol: float = option(Number(), "The duality gap to reach, divided by the number of nodes.", default=1e-5)
    max_iter: int = option(Count(), "The most proximal gradient steps.", default=2000)
    seed: int = SEED


_ROW_VALUES = Value("a column's name, or a value for each row", "NAME")
_NODE_PAIRS = Input("pairs of labels, or a table or file of them", "FILE")

# The data and paths that every fit takes, and those that the fits by regression add.
_FIT_ARGUMENTS = {
    "data": option(
        DATA, "A table with a row for each sample and a column for each node. NaN is missing.", argument="DATA..."
    ),
    "nodes": option(
        Input("a table or its path, or a mapping from labels to names", "FILE"),
        "Attributes of the nodes, which are joined by whichever of the table's columns holds their labels.",
        default=None,
    ),
    "out": RESULT_STORE,
    "memory_limit": MEMORY_LIMIT,
}
_REGRESSION_ARGUMENTS = {
    "weights": option(_ROW_VALUES, "The weights of the samples.", default=None),
    "required": option(_NODE_PAIRS, "Pairs of nodes that must be edges.", default=None),
    "forbidden": option(_NODE_PAIRS, "Pairs of nodes that must not be edges.", default=None),
    "penalty_factors": option(
        Input("a mapping {(a, b): factor}, a square table, or a table or file of triples", "FILE"),
        "Pairs of nodes, each with a factor that multiplies its penalty.",
        default=None,
    ),
    **_FIT_ARGUMENTS,
}
_ANY_GRAPH = option(RESULT, "A result of `select_graph`, `latent_graph`, `graph_over_time` or `compare_graphs`.")

SELECT_GRAPH = Function(
    name="select_graph",
    command="graph",
    purpose="Find which columns depend on which.",
    groups=[SelectGraphOptions],
    own=_REGRESSION_ARGUMENTS,
    reading=MatrixOptions,
    returns=GRAPH,
    uses_cluster=True,
)
FIT_LATENT_GRAPH = Function(
    name="latent_graph",
    command="latent-graph",
    purpose="Fit a Gaussian graph with hidden common causes.",
    groups=[LatentGraphOptions],
    own=_FIT_ARGUMENTS,
    reading=MatrixOptions,
    returns=LATENT_GRAPH,
    uses_cluster=True,
)
FIT_GRAPH_OVER_TIME = Function(
    name="graph_over_time",
    command="graph-over-time",
    purpose="Fit a graph at each of several times.",
    groups=[GraphOverTimeOptions],
    own={
        "time": option(
            _ROW_VALUES,
            "The times of the rows, as numbers or dates.",
            default=None,
            if_unset="their attribute `date` or `time`, or their labels if those are dates, or else their positions",
        ),
        "at": option(_CountOrTimes(), "How many evenly spaced times to fit at, or the times themselves.", default=10),
        **_REGRESSION_ARGUMENTS,
    },
    reading=MatrixOptions,
    returns=GRAPH_OVER_TIME,
    uses_cluster=True,
)
COMPARE_GRAPHS = Function(
    name="compare_graphs",
    command="compare-graphs",
    purpose="Test how the graphs of two groups differ.",
    groups=[CompareGraphsOptions],
    own={
        **_REGRESSION_ARGUMENTS,
        "groups": option(_ROW_VALUES, "Which of two groups each row is in. Rows with no group are left out."),
    },
    reading=MatrixOptions,
    returns=GRAPH_DIFFERENCE,
    uses_cluster=True,
)
DESCRIBE_NODES = Function(
    name="describe_nodes",
    purpose="Find each node's degree, strength and community, and whether it is a hub.",
    own={
        "fit": _ANY_GRAPH,
        "communities": option(
            Count(), "Merge the communities until there are at most this many.", default=None, if_unset="none is merged"
        ),
        "seed": SEED,
    },
    returns="xarray.Dataset: The nodes' attributes, and these variables along `node`. "
    + " ".join(f"`{name}`: {variable.meaning}" for name, variable in NODE_MEASURES.items()),
)
TO_NETWORKX = Function(
    name="to_networkx",
    purpose="Convert a fitted graph for networkx.",
    own={"fit": _ANY_GRAPH},
    returns="networkx.Graph: Every node and edge, with their variables as attributes.",
)

FUNCTIONS = (SELECT_GRAPH, FIT_LATENT_GRAPH, FIT_GRAPH_OVER_TIME, COMPARE_GRAPHS, DESCRIBE_NODES, TO_NETWORKX)
