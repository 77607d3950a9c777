"""The choice of how to pass messages on a graph, and the running of that on some cases."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hdscale.errors import InputError
from hdscale.execution.budget import Budget
from hdscale.inference.elimination import elimination_order, junction_tree
from hdscale.inference.graph import FactorGraph, conditioned, tabulated
from hdscale.inference.kernels import loopy, parity, trees
from hdscale.inference.kernels.messages import ERROR, SWEEPS, Answers, Cases, Layout
from hdscale.inference.layout import as_forest, as_sweeps, lay_out
from hdscale.jit.pointers import work_array
from hdscale.jit.vectors import LANES

TASKS, METHODS = ("marginals", "map"), ("auto", "exact", "loopy")
# Elimination is automatic up to this many table entries for one case and for the whole batch, or if it costs no more
# than some sweeps would. Finding its order takes Python's time for each variable.
_MOST_ENTRIES, _MOST_WORK, _CHEAP_SWEEPS = 2**25, 2**31, 50
_MOST_VARIABLES, _MOST_BITS = 100_000, 256
# A table's entry, its copy while the tables are joined, and its share of beliefs, messages and scratch space.
_ENTRY_BYTES = 40
# Fewer cases than this are quicker one at a time.
_LEAST_PACKED = 5
_KERNELS = {
    "marginals": {"exact": trees.tree_marginals, "loopy": loopy.loopy_marginals, "flooding": parity.flood},
    "map": {"exact": trees.tree_map, "loopy": loopy.loopy_map, "flooding": parity.flood},
}
# The most sweeps, the tolerance and the damping.
_DEFAULTS = {
    "marginals": {"loopy": (1000, 1e-6, 0.3), "flooding": (100, 1e-3, 0.0)},
    "map": {"loopy": (1000, 1e-4, 0.0), "flooding": (100, 0.0, 0.0)},
}


@dataclass(frozen=True)
class Options:
    task: str
    method: str
    max_iter: int | None
    tol: float | None
    damping: float | None
    seed: int


@dataclass(frozen=True)
class Plan:
    """`method` is "tree", "elimination", "loopy" or "flooding". The work array holds `size` values of `lanes` cases."""

    task: str
    method: str
    layout: Layout
    schedule: Any
    constant: float
    size: int
    lanes: int
    treewidth: int | None = None

    @property
    def exact(self) -> bool:
        return self.method in ("tree", "elimination")

    @property
    def width(self) -> int:
        """Numbers in one variable's answer."""
        return int(np.diff(self.layout.start[: self.layout.visible + 1]).max()) if self.task == "marginals" else 1

    @property
    def dtype(self) -> type:
        """That of the answers as the kernel writes them."""
        return np.int32 if self.task == "map" else np.float32 if self.lanes > 1 else np.float64

    @property
    def work_bytes(self) -> int:
        return self.size * self.lanes * (4 if self.method == "flooding" else 8)

    def work(self) -> np.ndarray:
        return work_array(self.size, self.lanes, np.float32 if self.method == "flooding" else np.float64)

    def run(self, cases: Cases, values: np.ndarray, figures: np.ndarray, work: np.ndarray) -> None:
        layout = self.layout._replace(source=self.layout.source.copy())
        run = _KERNELS[self.task]["exact" if self.exact else self.method]
        run(layout, self.schedule, cases, Answers(values, self.width, figures), work)

    def converged(self, figures: np.ndarray) -> np.ndarray:
        if self.exact:
            return np.ones(len(figures), bool)
        if (self.task, self.method) == ("map", "loopy"):
            return figures[:, SWEEPS] > 0
        return figures[:, ERROR] <= (self.schedule.tol if self.task == "marginals" else 0)


def make_plan(graph: FactorGraph, options: Options, cases: int, budget: Budget) -> Plan:
    plan = None if options.method == "loopy" else _exact_plan(graph, options, cases, budget)
    if plan is None and options.method == "exact":
        raise InputError(
            "the model is too wide for elimination within the memory limit; use --method auto, or raise --memory-limit"
        )
    plan = plan or _loopy_plan(graph, options)
    if plan.method == "flooding" or (cases >= _LEAST_PACKED and LANES * plan.work_bytes <= budget.per_task):
        plan = replace(plan, lanes=LANES)
    arrays = sum(part.nbytes for part in (*plan.layout, *plan.schedule) if isinstance(part, np.ndarray))
    budget.require(
        arrays + plan.work_bytes * min(cases, budget.threads), f"passing messages on {graph.visible:,} variables"
    )
    return plan


def _exact_plan(graph: FactorGraph, options: Options, cases: int, budget: Budget) -> Plan | None:
    insisting = options.method == "exact"
    if graph.kind == "parity":
        if graph.visible > _MOST_BITS and not insisting and as_forest(graph) is None:
            return None
        graph = tabulated(graph)
    treewidth, forest = None, as_forest(graph)
    if forest is None:
        graph = conditioned(graph)
        forest = as_forest(graph)
    if forest is None:
        most = budget.free / (_ENTRY_BYTES * min(cases, budget.threads))
        if not insisting:
            sweep = len(graph.table) * float(graph.states.max()) ** 2
            most = min(most, _MOST_ENTRIES, max(_MOST_WORK / cases, _CHEAP_SWEEPS * sweep))
        steps = elimination_order(graph, most) if insisting or graph.visible <= _MOST_VARIABLES else None
        if steps is None:
            return None
        treewidth, graph = max(len(neighbors) for _, neighbors in steps), junction_tree(graph, steps)
        forest = as_forest(graph)
    assert forest is not None
    summing = options.task == "marginals"
    layout, size = lay_out(graph, forest.upward[: None if summing else 0], cyclic=False, summing=summing)
    method = "tree" if treewidth is None else "elimination"
    return Plan(options.task, method, layout, forest, graph.constant, size, 1, treewidth)


def _loopy_plan(graph: FactorGraph, options: Options) -> Plan:
    method = "flooding" if graph.kind == "parity" else "loopy"
    graph = graph if graph.kind == "parity" else conditioned(graph)
    given = options.max_iter, options.tol, options.damping
    most, tol, damping = (
        own if own is not None else usual for own, usual in zip(given, _DEFAULTS[options.task][method], strict=True)
    )
    layout, size = lay_out(graph, np.arange(len(graph.variable)), cyclic=True, summing=options.task == "marginals")
    if method == "flooding":
        size = parity.buffer_size(graph.visible, len(graph.variable), len(layout.source))
    return Plan(options.task, method, layout, as_sweeps(graph, int(most), tol, damping), graph.constant, size, 1)
