"""Choosing the algorithm for a factor graph, and with it the kernel that runs.

There are four algorithms, of which the first two are exact.

- "tree" is sum-product or max-product on a graph without cycles.
- "elimination" is the same on the graph's junction tree, if that is small enough.
- "flooding" is sum-product on the parity checks of a code, in which all checks send their messages at once.
- "loopy" is for any other graph: damped sum-product for marginals, and tree-reweighted max-product for the likeliest
  states.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hdscale.errors import InputError
from hdscale.execution.budget import Budget
from hdscale.inference.elimination import build_junction_tree, find_elimination_order
from hdscale.inference.factor_graph import FactorGraph, condition_on_known_states, convert_checks_to_tables
from hdscale.inference.kernels import loopy, parity, trees
from hdscale.inference.kernels.messages import CONVERGED, ERROR, Answers, Cases, Layout
from hdscale.inference.layout import as_forest, as_sweeps, lay_out
from hdscale.inference.options import InferenceOptions
from hdscale.jit.pointers import work_array
from hdscale.jit.vectors import LANES

# The method "auto" eliminates only if the junction tree's tables have at most this many entries.
_MAX_ENTRIES = 2**25
# Over a whole batch they may have this many, or else cost no more than this many loopy sweeps would.
_MAX_BATCH_ENTRIES = 2**31
_EQUIVALENT_SWEEPS = 50
# Nor does it look for an order on more variables, or more bits of a code, than this, since the search runs in Python.
_MAX_VARIABLES = 100_000
_MAX_BITS = 256
# The memory of a table's entry, of its copy while the tables are joined, and of its share of the work array.
_BYTES_PER_ENTRY = 40
# Fewer cases than this are quicker one at a time than together in the elements of a vector.
_MIN_CASES_TO_VECTORISE = 5

# The kernel for each task and algorithm.
_KERNELS: dict[tuple[str, str], Callable[..., None]] = {
    ("marginals", "tree"): trees.tree_marginals,
    ("marginals", "elimination"): trees.tree_marginals,
    ("marginals", "flooding"): parity.propagate_parity,
    ("marginals", "loopy"): loopy.loopy_marginals,
    ("map", "tree"): trees.tree_map,
    ("map", "elimination"): trees.tree_map,
    ("map", "flooding"): parity.propagate_parity,
    ("map", "loopy"): loopy.loopy_map,
}


class _Iteration(NamedTuple):
    """What an iterative kernel reports as its error, and its defaults."""

    error_name: str
    max_iter: int
    tol: float
    damping: float


_ITERATIONS = {
    ("marginals", "flooding"): _Iteration("residual", max_iter=100, tol=1e-3, damping=0.0),
    ("marginals", "loopy"): _Iteration("residual", max_iter=1000, tol=1e-6, damping=0.3),
    ("map", "flooding"): _Iteration("broken_checks", max_iter=100, tol=0.0, damping=0.0),
    ("map", "loopy"): _Iteration("gap", max_iter=1000, tol=1e-4, damping=0.0),
}


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that a kernel needs, apart from the cases.

    Attributes
    ----------
    task, algorithm
        Together they decide the kernel.
    layout, schedule
        The factor graph in flat arrays, and the order in which the kernel visits it.
    constant
        What must be added to the kernel's log partition function or log score.
    work_size
        The length of the work array for one case.
    cases_at_once
        How many cases the kernel solves together, in the elements of a vector.
    treewidth
        The width of the elimination order, if there is one.
    """

    task: str
    algorithm: str
    layout: Layout
    schedule: trees.Forest | loopy.Sweeps
    constant: float
    work_size: int
    cases_at_once: int = 1
    treewidth: int | None = None

    @property
    def is_exact(self) -> bool:
        return isinstance(self.schedule, trees.Forest)

    @property
    def sweeps(self) -> loopy.Sweeps:
        """The schedule of a plan that is not exact, which holds its stopping rule."""
        assert isinstance(self.schedule, loopy.Sweeps)
        return self.schedule

    @property
    def error_name(self) -> str:
        """The result's name for the error of a plan that is not exact."""
        return _ITERATIONS[self.task, self.algorithm].error_name

    @property
    def answer_width(self) -> int:
        """How many numbers there are in one variable's answer."""
        if self.task == "map":
            return 1
        return int(np.diff(self.layout.belief_start[: self.layout.model_variable_count + 1]).max())

    @property
    def answer_dtype(self) -> type:
        """The type in which the kernel writes its answers."""
        if self.task == "map":
            return np.int32
        return np.float32 if self.cases_at_once > 1 else np.float64

    @property
    def work_dtype(self) -> type:
        return np.float32 if self.algorithm == "flooding" else np.float64

    @property
    def work_bytes(self) -> int:
        return self.work_size * self.cases_at_once * np.dtype(self.work_dtype).itemsize

    def make_work_array(self) -> np.ndarray:
        return work_array(self.work_size, self.cases_at_once, self.work_dtype)

    def run_kernel(self, cases: Cases, answers: np.ndarray, statistics: np.ndarray, work: np.ndarray) -> None:
        """Fill in the answers and the statistics of these cases."""
        # The kernel writes to this array of the layout, so threads must not share it.
        layout = self.layout._replace(incoming=self.layout.incoming.copy())
        kernel = _KERNELS[self.task, self.algorithm]
        kernel(layout, self.schedule, cases, Answers(answers, self.answer_width, statistics), work)

    def has_converged(self, statistics: np.ndarray) -> np.ndarray:
        """Whether each case converged, under a plan that is not exact."""
        if self.task == "marginals":
            return statistics[:, ERROR] <= self.sweeps.tol
        if self.algorithm == "flooding":
            return statistics[:, ERROR] <= 0
        # Max-product also stops when its bound stalls, so its gap may be above the tolerance.
        return statistics[:, CONVERGED] > 0


def make_plan(graph: FactorGraph, options: InferenceOptions, cases: int, budget: Budget) -> Plan:
    """Plan an exact algorithm where the options and the memory allow one, and otherwise an iterative one."""
    plan = None if options.method == "loopy" else _plan_exact(graph, options, cases, budget)
    if plan is None and options.method == "exact":
        raise InputError(
            "the model is too wide for elimination within the memory limit; use --method auto, or raise --memory-limit"
        )
    plan = plan or _plan_iterative(graph, options)
    can_vectorise = cases >= _MIN_CASES_TO_VECTORISE and LANES * plan.work_bytes <= budget.per_task
    # The flooding kernel works only on vectors.
    if can_vectorise or plan.algorithm == "flooding":
        plan = replace(plan, cases_at_once=LANES)
    graph_bytes = sum(part.nbytes for part in (*plan.layout, *plan.schedule) if isinstance(part, np.ndarray))
    budget.require(
        graph_bytes + plan.work_bytes * min(cases, budget.threads),
        f"passing messages on {graph.model_variable_count:,} variables",
    )
    return plan


def _plan_exact(graph: FactorGraph, options: InferenceOptions, cases: int, budget: Budget) -> Plan | None:
    """Plan to pass messages on the graph if it is a forest, or else on its junction tree if that is small enough."""
    must_be_exact = options.method == "exact"
    if graph.kind == "parity":
        if graph.model_variable_count > _MAX_BITS and not must_be_exact and as_forest(graph) is None:
            return None
        graph = convert_checks_to_tables(graph)
    forest = as_forest(graph)
    if forest is None:
        graph = condition_on_known_states(graph)
        forest = as_forest(graph)
    treewidth = None
    if forest is None:
        if graph.model_variable_count > _MAX_VARIABLES and not must_be_exact:
            return None
        order = find_elimination_order(graph, _max_table_entries(graph, cases, budget, must_be_exact))
        if order is None:
            return None
        treewidth = max(len(step.neighbours) for step in order)
        graph = build_junction_tree(graph, order)
        forest = as_forest(graph)
    assert forest is not None
    # Sum-product needs its upward messages again on the way down, and max-product does not.
    stored_edges = forest.upward if options.wants_marginals else forest.upward[:0]
    layout, work_size = lay_out(graph, stored_edges, cyclic=False, summing=options.wants_marginals)
    return Plan(
        task=options.task,
        algorithm="tree" if treewidth is None else "elimination",
        layout=layout,
        schedule=forest,
        constant=graph.constant,
        work_size=work_size,
        treewidth=treewidth,
    )


def _max_table_entries(graph: FactorGraph, cases: int, budget: Budget, must_be_exact: bool) -> float:
    entries_that_fit = budget.free / (_BYTES_PER_ENTRY * min(cases, budget.threads))
    if must_be_exact:
        return entries_that_fit
    entries_per_sweep = graph.factor_count * float(graph.states.max()) ** 2
    return min(entries_that_fit, _MAX_ENTRIES, max(_MAX_BATCH_ENTRIES / cases, _EQUIVALENT_SWEEPS * entries_per_sweep))


def _plan_iterative(graph: FactorGraph, options: InferenceOptions) -> Plan:
    algorithm = "flooding" if graph.kind == "parity" else "loopy"
    if algorithm == "loopy":
        graph = condition_on_known_states(graph)
    layout, work_size = lay_out(
        graph, np.arange(len(graph.edge_variable)), cyclic=True, summing=options.wants_marginals
    )
    if algorithm == "flooding":
        work_size = parity.buffer_size(graph.model_variable_count, len(graph.edge_variable), len(layout.incoming))
    defaults = _ITERATIONS[options.task, algorithm]
    damping = defaults.damping if options.damping is None else options.damping
    sweeps = as_sweeps(graph, options.max_iter or defaults.max_iter, options.tol or defaults.tol, damping)
    return Plan(
        task=options.task,
        algorithm=algorithm,
        layout=layout,
        schedule=sweeps,
        constant=graph.constant,
        work_size=work_size,
    )
