"""The regressions as independent tasks: one for each block of nodes under each weighting of the rows."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hdscale.execution import progress
from hdscale.execution.runtime import Runtime
from hdscale.graph.neighborhoods import BlockFitter, NodeFits
from hdscale.graph.options import RegressionOptions
from hdscale.graph.penalty_factors import PenaltyFactors
from hdscale.graph.standardised_data import StandardisedData
from hdscale.graph.weighted_data import WeightedData
from hdscale.graph.weighting import WEIGHTING_BYTES_PER_ROW, AllRows, RowMetadata, Weighting

_FOLDS = 10
# Beyond this many nodes the matrix product gains nothing more, unless the data must be read again for each block.
_MOST_BLOCK_NODES = 512
# A table is shared among several workers only if it has this many values for each.
_LEAST_VALUES_PER_WORKER = 50_000


class _Task(NamedTuple):
    """The arguments of a task that are small enough to send with it."""

    block: np.ndarray
    weighting: Weighting
    options: RegressionOptions
    penalty_factors: PenaltyFactors
    max_bytes: int


class ParallelFitter:
    """Sends the data to the workers once, and then fits them under any number of weightings and options."""

    def __init__(
        self, runtime: Runtime, data: StandardisedData, rows: RowMetadata, penalty_factors: PenaltyFactors
    ) -> None:
        self.data = data
        self._runtime = runtime
        self._penalty_factors = penalty_factors
        runtime.budget.charge_arrays(rows.weights, rows.covariate)
        if rows.keys is not None:
            runtime.reserve_per_task(WEIGHTING_BYTES_PER_ROW * len(rows.keys), f"weighting {len(rows.keys):,} rows")
        self._checkpoint = runtime.checkpoint.slot_for(
            data.fingerprint, data.coding, data.order_hash, rows, penalty_factors
        )
        self._shared = (runtime.share(data), runtime.share(rows))
        self._max_bytes = runtime.budget.per_task_at_most // 2

    def fit_all_rows(self, options: RegressionOptions) -> NodeFits:
        """Fit every node, with no weights but the user's."""
        return next(self.fit_each([AllRows()], options, "node blocks"))

    def fit_each(self, weightings: Sequence[Weighting], options: RegressionOptions, stage: str) -> Iterator[NodeFits]:
        """Fit every node under each weighting in turn, saving finished blocks. `stage` labels the progress."""
        checkpoint = self._checkpoint.slot_for(options, weightings)
        n_blocks = self._count_blocks(len(weightings))
        # The budget varies a little from run to run. A resumed run keeps its blocks unless they are far too large.
        saved_n_blocks = checkpoint.load() or 0
        if saved_n_blocks >= 0.75 * n_blocks:
            n_blocks = saved_n_blocks
        checkpoint.offer_value(n_blocks)
        calls = self._list_calls(weightings, options, n_blocks)

        # Many short tasks go out together. Long ones come back a round at a time, so that they can be saved.
        rows, width = self.data.shape
        operations_per_task = rows * (width + 2000) * math.ceil(width / n_blocks)
        ahead = int(np.clip(2**34 // operations_per_task, 1, 16))
        results = checkpoint.slot_for(n_blocks).resume_sequence(
            lambda n_saved: self._runtime.map(_fit_block, calls[n_saved:], ahead=ahead)
        )
        blocks = []
        for n_done, fits in enumerate(results, 1):
            blocks.append(fits)
            progress.report_progress(stage, n_done, len(calls))
            if len(blocks) == n_blocks:
                yield NodeFits.concatenate(blocks)
                blocks = []

    def find_largest_penalty(self, options: RegressionOptions) -> float:
        """The least penalty at which the graph has no edge."""
        calls = self._list_calls([AllRows()], options, self._count_blocks(1))
        return max(*self._runtime.map(_find_largest_penalty, calls), 1e-6)

    def _list_calls(
        self, weightings: Sequence[Weighting], options: RegressionOptions, n_blocks: int
    ) -> list[tuple[object, ...]]:
        blocks = np.array_split(np.arange(self.data.shape[1]), n_blocks)
        return [
            (*self._shared, _Task(block, weighting, options, self._penalty_factors, self._max_bytes))
            for weighting in weightings
            for block in blocks
        ]

    def _count_blocks(self, n_weightings: int) -> int:
        """The fewest blocks that fit in memory, rounded up to a multiple of the workers that share a weighting."""
        rows, width = self.data.shape
        # A node holds five float32 rows of gradients, penalty factors and bounds, and its residuals for one tile.
        most_nodes = max(1, self._max_bytes // (20 * width + 4 * min(rows, self.data.tile_rows)))
        if self.data.held_tiles:
            most_nodes = min(most_nodes, _MOST_BLOCK_NODES)
        workers = math.ceil(self._runtime.threads / n_weightings)
        workers = min(workers, max(1, rows * width // _LEAST_VALUES_PER_WORKER), width)
        return min(width, workers * math.ceil(width / (workers * most_nodes)))


def _fit_block(data: StandardisedData, rows: RowMetadata, task: _Task) -> NodeFits:
    folds = rows.assign_folds(min(_FOLDS, data.shape[0])) if task.options.penalty == "cv" else None
    return _make_fitter(data, rows, task).fit(task.block, folds)


def _find_largest_penalty(data: StandardisedData, rows: RowMetadata, task: _Task) -> float:
    return _make_fitter(data, rows, task).find_largest_penalty(task.block)


def _make_fitter(data: StandardisedData, rows: RowMetadata, task: _Task) -> BlockFitter:
    weights, repeats = task.weighting(rows)
    return BlockFitter(WeightedData(data, task.max_bytes, weights, repeats), task.options, task.penalty_factors)
