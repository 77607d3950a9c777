"""The declarations of `reproduce` and `power`, and of their options."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, Literal, Self

from hdscale.declarations.functions import Function
from hdscale.declarations.options import Options, option
from hdscale.declarations.shared import DATA, MEMORY_LIMIT, RESULT, RESULT_STORE, SEED
from hdscale.declarations.values import Choice, Count, Flag, Number, Output
from hdscale.errors import InputError, quote_some
from hdscale.experiments.result import EXPERIMENT
from hdscale.experiments.result import POWER as POWER_RESULT
from hdscale.graph.options import RegressionOptions
from hdscale.simulate.options import GRAPHS_WITH_EDGES, GraphOptions

type Family = Literal["ising", "gaussian"]

EXPERIMENT_NAMES = (
    "graph-recovery",
    "completion",
    "convergence",
    "decomposition",
    "robust-pca",
    "hidden-variables",
    "patterns",
    "senate",
)
# The one experiment that fits real data instead of simulating them.
SENATE = "senate"
# The smallest sample size that `power` tries.
MIN_SAMPLES = 16

_FIXED_DEGREES = {"chain": 2, "cycle": 2, "grid": 4}
_PLAN_DEFAULTS: dict[str, Any] = {"graph": "random", "family": "ising", "mixed_signs": True}
_DEFAULT_SHARE = 0.9

_NAME_MEANING = f"The experiment: {', '.join(EXPERIMENT_NAMES[:-1])} or {EXPERIMENT_NAMES[-1]}."
_FIGURE = option(Output(), "A .png, .svg or .pdf file to draw the result in.", default=None)
_OVERWRITE_FIGURE = option(Flag(), "Replace the figure if it exists.", default=False)


class ExperimentOptions(Options):
    """Which experiment to run, and at what scale."""

    name: str = option(Choice(*EXPERIMENT_NAMES), _NAME_MEANING, argument="NAME")
    quick: bool = option(Flag(), "Use small problems and few trials, which take seconds.", default=False)
    trials: int | None = option(
        Count(at_least=2), "The number of trials at each setting.", default=None, if_unset="the experiment's own"
    )
    seed: int = SEED

    def __post_init__(self) -> None:
        if self.name == SENATE and self.trials is not None:
            raise InputError(f"the experiment 'senate' fits real data once, so it cannot take {self.trials} trials")


class GraphPlan(Options):
    """A graph to take as the truth, as `hdscale.simulate` would make it. With a fitted graph, none of it is given."""

    nodes: int | None = option(Count(at_least=2), "The number of nodes of a planned graph.", default=None)
    degree: int | None = option(Count(), GraphOptions.declared["degree"].meaning, default=None)
    weight: float | None = option(
        Number(),
        "The weight of the weakest edge that matters, which every planned edge is given: an Ising coupling, or a "
        "partial correlation.",
        default=None,
    )
    graph: str | None = option(
        Choice(*GRAPHS_WITH_EDGES), "The shape of the planned graph.", default=None, if_unset="'random'"
    )
    family: Family | None = option(
        Choice("ising", "gaussian"), "Whether its nodes are binary or continuous.", default=None, if_unset="'ising'"
    )
    mixed_signs: bool | None = option(
        Flag(), "Whether its edges have random signs, or all are positive.", default=None, if_unset="they are random"
    )

    @property
    def given(self) -> dict[str, Any]:
        """The options that have a value."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def refuse_beside_fit(self) -> None:
        if self.given:
            raise InputError(f"give a fitted graph or a planned one, not both: leave out {quote_some(self.given)}")

    def fill_defaults(self) -> Self:
        """The plan with its defaults, if it describes a graph."""
        if self.nodes is None or self.weight is None:
            raise InputError("give a fitted graph, or plan one with --nodes, --degree and --weight")
        plan = replace(self, **_PLAN_DEFAULTS | self.given)
        if plan.graph in _FIXED_DEGREES:
            fixed = _FIXED_DEGREES[plan.graph]
            if plan.degree not in (None, fixed):
                raise InputError(f"a {plan.graph} has the degree {fixed}, not {plan.degree}; leave out --degree")
        elif plan.degree is None:
            raise InputError(f"give the degree of a {plan.graph} graph (--degree)")
        elif plan.degree >= self.nodes:
            raise InputError(f"degree must be under the {self.nodes} nodes, not {plan.degree}")
        return plan


class RecoveryGoal(Options):
    """What a fit must achieve to count as a recovery of the true graph."""

    recall: float | None = option(
        Number(at_most=1),
        "The share of the true edges that a recovery finds.",
        default=None,
        if_unset=f"{_DEFAULT_SHARE}",
    )
    precision: float | None = option(
        Number(at_least=0, at_most=1),
        "The share of a recovery's edges that are true.",
        default=None,
        if_unset=f"{_DEFAULT_SHARE}",
    )
    exact: bool = option(Flag(), "A recovery has every true edge and no other.", default=False)
    min_weight: float = option(Number(at_least=0), "True edges weaker than this need not be found.", default=0.0)

    def __post_init__(self) -> None:
        if self.exact and (self.recall, self.precision) != (None, None):
            raise InputError("exact sets recall and precision to 1; give either it or them")

    @property
    def min_recall(self) -> float:
        return self._or_default(self.recall)

    @property
    def min_precision(self) -> float:
        return self._or_default(self.precision)

    def as_attributes(self) -> dict[str, float]:
        return {"recall": self.min_recall, "precision": self.min_precision, "min_weight": self.min_weight}

    def _or_default(self, share: float | None) -> float:
        if self.exact:
            return 1.0
        return _DEFAULT_SHARE if share is None else share


def _as_for_select_graph(name: str) -> Any:
    declared = RegressionOptions.declared[name]
    return declared._replace(default=None, if_unset=f"the fitted graph's, or else {declared.default!r}")


class TrialFitOptions(Options):
    """The options of `select_graph` with which each trial is fitted."""

    penalty: str | tuple[float, ...] | None = _as_for_select_graph("penalty")
    rule: str | None = _as_for_select_graph("rule")
    gamma: float | None = _as_for_select_graph("gamma")
    theory_constant: float | None = _as_for_select_graph("theory_constant")

    def as_keywords(self, fit_attributes: Mapping[str, Any]) -> dict[str, Any]:
        """Each option as given, or else as a fitted graph's attributes record it, or else at its default."""
        keywords = {
            name: fit_attributes.get(name, RegressionOptions.declared[name].default) if value is None else value
            for name, value in asdict(self).items()
        }
        if isinstance(self.penalty, tuple):
            (keywords["penalty"],) = self.penalty
        return keywords


class SearchOptions(Options):
    """The chance of a recovery to search for, and how far and how carefully to search."""

    rate: float = option(Number(at_most=1), "The chance of a recovery that is wanted, up to 0.999.", default=0.8)
    trials: int | None = option(
        Count(at_least=2),
        "The number of trials at each size near the answer.",
        default=None,
        if_unset="100, or more for a rate above 0.9",
    )
    max_samples: int = option(Count(at_least=MIN_SAMPLES), "The largest sample size to try.", default=100_000)
    seed: int = SEED

    def __post_init__(self) -> None:
        if self.rate > 0.999:
            raise InputError(f"rate must be at most 0.999, not {self.rate}: no number of trials can show certainty")
        # With fewer, the 95% interval reaches below the rate even if every trial succeeds. 3.85 is about 1.96 squared.
        fewest = math.ceil(3.85 * self.rate / (1 - self.rate))
        if self.trials is not None and self.trials < fewest:
            raise InputError(f"trials must be at least {fewest} to show a rate of {self.rate}, not {self.trials}")

    @property
    def trial_count(self) -> int:
        return self.trials or max(100, round(10 / (1 - self.rate)))


REPRODUCE = Function(
    name="reproduce",
    command="reproduce",
    purpose="Run one of the theory's experiments.",
    groups=[ExperimentOptions],
    own={
        "data": option(DATA, "For the experiment 'senate', the file senate_voting_data.txt.", default=None),
        "figure": _FIGURE._replace(if_unset="a .png beside `out`, if there is one"),
        "overwrite": _OVERWRITE_FIGURE,
        "out": RESULT_STORE,
        "memory_limit": MEMORY_LIMIT,
    },
    returns=EXPERIMENT,
    uses_cluster=True,
    command_function="experiments.command.run_reproduce_command",
    command_options={
        "name": option(Choice(*EXPERIMENT_NAMES, "all"), f"{_NAME_MEANING} With all, each in turn.", argument="NAME"),
        "out": RESULT_STORE._replace(
            meaning="The Zarr store to write the result to, or for all a folder.",
            if_unset="NAME.zarr, or the folder `experiments`",
        ),
    },
)
POWER = Function(
    name="power",
    command="power",
    purpose="Find how many samples a planned or a fitted graph needs.",
    groups=[GraphPlan, RecoveryGoal, TrialFitOptions, SearchOptions],
    own={
        "fit": option(
            RESULT,
            "A result of `select_graph` to take as the truth, instead of a planned graph.",
            default=None,
            argument="FIT",
        ),
        "figure": _FIGURE,
        "overwrite": _OVERWRITE_FIGURE,
        "out": RESULT_STORE,
        "memory_limit": MEMORY_LIMIT,
    },
    returns=POWER_RESULT,
    uses_cluster=True,
)

FUNCTIONS = (REPRODUCE, POWER)
