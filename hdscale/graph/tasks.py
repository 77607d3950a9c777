"""Samples by blocks of nodes, as independent Dask tasks."""

from collections.abc import Iterator, Sequence

import numpy as np

from hdscale.execution import progress
from hdscale.execution.executor import Runtime
from hdscale.graph.design import Design
from hdscale.graph.neighborhoods import Regressions, Settings, fit_nodes, largest_penalty
from hdscale.graph.sample import Sample
from hdscale.graph.weighting import TASK_ROW_BYTES, Everything, Recipe, Rows

FOLDS = 10
# Beyond this many nodes the matrix product gains nothing more, unless the data must be read again for each block.
_BLOCK_NODES = 512


class Tasks:
    """Sends the design to the workers once, and fits it under any number of row weightings."""

    def __init__(self, runtime: Runtime, design: Design, rows: Rows) -> None:
        self.design, self.rows, self._runtime = design, rows, runtime
        runtime.budget.count(rows.weights, rows.covariate)
        if rows.keys is not None:
            runtime.reserve_per_task(TASK_ROW_BYTES * len(rows.keys), f"weighting {len(rows.keys):,} rows")
        self._checkpoint = runtime.checkpoint.within(design.fingerprint, design.coding, design.order, rows)
        self._shared = runtime.share(design), runtime.share(rows)
        self._allowance = runtime.budget.per_task_at_most // 2

    def fit(self, recipes: Sequence[Recipe], settings: Settings, stage: str) -> Iterator[Regressions]:
        """Every node's fit under each recipe, in order. Finished blocks are checkpointed."""
        plan, count = self._checkpoint.within(settings, recipes), self._block_count(len(recipes))
        # The budget varies a little from run to run; a resumed one keeps its blocks unless they no longer fit.
        if (saved_count := plan.load() or 0) >= 0.75 * count:
            count = saved_count
        plan.keep(count)
        blocks = np.array_split(np.arange(self.design.shape[1]), count)
        calls = [(*self._shared, recipe, block, settings, self._allowance) for recipe in recipes for block in blocks]
        # Many short tasks go out together; long ones come back one round at a time, to be saved.
        rows, width = self.design.shape
        ahead = int(np.clip(2**34 // (rows * (width + 2000) * len(blocks[0])), 1, 16))
        parts = []
        results = plan.within(count).resumed(lambda done: self._runtime.map(_fit, calls[done:], ahead=ahead))
        for done, part in enumerate(results, 1):
            parts.append(part)
            progress.report(stage, done, len(calls))
            if len(parts) == len(blocks):
                yield Regressions.join(parts)
                parts = []

    def fit_all_rows(self, settings: Settings) -> Regressions:
        return next(self.fit([Everything()], settings, "node blocks"))

    def largest_penalty(self, settings: Settings) -> float:
        """The least penalty at which the graph has no edge."""
        blocks = np.array_split(np.arange(self.design.shape[1]), self._block_count(1))
        calls = [(*self._shared, block, settings, self._allowance) for block in blocks]
        return max(*self._runtime.map(_largest, calls), 1e-6)

    def _block_count(self, recipes: int) -> int:
        rows, width = self.design.shape
        # A node holds five float32 rows of gradients, factors and bounds, and its residuals for one tile.
        most = max(1, self._allowance // (20 * width + 4 * min(rows, self.design.tile_rows)))
        if not callable(self.design.blocks[0]):
            most = min(most, _BLOCK_NODES)
        lanes = min(-(-self._runtime.workers // recipes), max(1, rows * width // 50_000), width)
        return min(width, lanes * -(-width // (lanes * most)))


def _fit(
    design: Design, rows: Rows, recipe: Recipe, block: np.ndarray, settings: Settings, allowance: int
) -> Regressions:
    folds = rows.folds(min(FOLDS, design.shape[0])) if settings.penalty == "cv" else None
    return fit_nodes(Sample(design, allowance, *recipe(rows)), block, settings, folds)


def _largest(design: Design, rows: Rows, block: np.ndarray, settings: Settings, allowance: int) -> float:
    return largest_penalty(Sample(design, allowance, rows.weights), block, settings)
