"""From a sparse matrix to a fitted, labelled completion."""

from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from hdscale.completion.options import CompletionOptions
from hdscale.completion.result import COMPLETION
from hdscale.completion.validation import count_cold_entries, follow_penalty_path, hold_out_entries
from hdscale.errors import InputError
from hdscale.execution.runtime import Runtime
from hdscale.jit.vectors import LANES, round_up_to_lanes
from hdscale.linalg import krylov
from hdscale.linalg.factorization.iterate import Iterate
from hdscale.linalg.factorization.proximal import ProximalSolver
from hdscale.linalg.factorization.ratings import RatingSource
from hdscale.linalg.factorization.solver import FactorSolver, Outcome
from hdscale.linalg.setup import SolverSetup, label_axes
from hdscale.store.datasets import build_result
from hdscale.store.labels import find_positions, require_unique
from hdscale.store.matrix import SparseMatrix
from hdscale.store.results import to_numpy_or_dask

# A duality gap this small cannot be proved in float32.
_FLOAT64_TOLERANCE = 2e-5


def fit_completion(
    matrix: SparseMatrix, runtime: Runtime, options: CompletionOptions, earlier: xr.Dataset | None = None
) -> xr.Dataset:
    """Fit the observed entries, beginning from the `earlier` model if there is one."""
    problem = CompletionProblem(matrix, runtime, options, earlier)
    return problem.build_result(problem.solve())


class CompletionProblem:
    """A matrix loaded in blocks, with a solver that is ready at the `penalty` that was given or has been chosen.

    The solver works on the data times `gain`, which gives them unit spread. `transpose` overrides the choice of which
    side is the solver's rows. `checkpoint_key` is anything else that steers the solver, and so names its checkpoint.
    """

    def __init__(
        self,
        matrix: SparseMatrix,
        runtime: Runtime,
        options: CompletionOptions,
        earlier: xr.Dataset | None = None,
        *,
        transpose: bool | None = None,
        checkpoint_key: object = None,
    ) -> None:
        require_unique(matrix.rows.index, "row")
        require_unique(matrix.columns.index, "column")
        if not matrix.entries:
            raise InputError("there is no observed entry to complete the matrix from")
        self.matrix = matrix
        self.options = options
        self._max_rank = options.rank_cap(matrix.entries)
        self._tol = options.tolerance(matrix.entries)
        # What the choice of the penalty adds to the result.
        self._path: dict[str, np.ndarray] = {}
        self._validation_attributes: dict[str, Any] = {}

        self.setup = SolverSetup(matrix, runtime, transpose=_is_too_wide(matrix) if transpose is None else transpose)
        dtype = np.float32 if self._tol > _FLOAT64_TOLERANCE else np.float64
        rank = min(self._max_rank, *matrix.shape)
        must_spill, row_bytes = _plan_memory(self.setup, np.dtype(dtype).itemsize, rank, earlier)
        source = RatingSource(self.setup, weighting=options.weighting, centre=options.offsets, row_bytes=row_bytes)
        ratings = hold_out_entries(source, options) if options.penalty == "auto" else source.load_all()
        if ratings.low == ratings.high == 1 and matrix.entries > 1:
            raise InputError("every value is 1, so this is a table of clicks or presences, not a ratings matrix")

        # An infinite penalty holds the offsets at zero.
        offset_penalty = options.offset_penalty if options.offsets else np.inf
        start_key = None if earlier is None else (earlier.attrs["fingerprint"], earlier["s"].values)
        checkpoint = ratings.checkpoint.slot_for(options, start_key, checkpoint_key)
        iterate = Iterate(ratings, offset_penalty, dtype, must_spill)
        self.solver = FactorSolver(iterate, self._max_rank, options.seed, checkpoint)
        self.penalty = self._choose_penalty(source) if options.penalty == "auto" else options.penalty
        if options.method == "proximal":
            iterate = Iterate(iterate.ratings, offset_penalty, dtype, must_spill)
            self.solver = ProximalSolver(iterate, self._max_rank, options.seed, checkpoint.slot_for("proximal"))
        self.gain = iterate.ratings.scaling.gain
        iterate.penalty = self.penalty * self.gain
        self._validation_sweeps = len(self.solver.history)
        if earlier is not None:
            self._start_from(earlier)

    def solve(self) -> Outcome:
        return self.solver.solve(self.penalty * self.gain, self._tol, self.options.iteration_cap)

    def build_result(self, outcome: Outcome) -> xr.Dataset:
        """Gather the factors in the data's units and orientation. The blocks are released, so this ends the fit."""
        iterate, setup, gain = self.solver.iterate, self.setup, self.gain
        ratings = iterate.ratings
        setup.runtime.local.return_freed_memory()
        u, s, v, row_offset = iterate.gather_svd()
        ratings.blocks.release()
        row_offset /= gain
        u, v = setup.orient_factors(u, v)
        row_offset, column_offset = setup.orient(row_offset, iterate.column_offset / gain)
        row_count, column_count = setup.orient(np.diff(setup.matrix.indptr), ratings.column_counts)
        # The solver leaves rounding errors where there were no entries.
        for vectors, offset, counts in ((u, row_offset, row_count), (v, column_offset, column_count)):
            vectors[counts == 0] = 0
            offset *= counts > 0

        objective, stationarity, rank = np.array(self.solver.history[self._validation_sweeps :]).T
        arrays = {
            "u": u,
            "s": s / gain,
            "v": v,
            "row_offset": row_offset,
            "column_offset": column_offset,
            "row_count": row_count,
            "column_count": column_count,
            "seen": to_numpy_or_dask(self.matrix.indices, setup.runtime.local.budget.driver // 4),
            "history_objective": objective / gain**2,
            "history_residual": stationarity,
            "history_rank": rank.astype(int),
            **self._path,
        }
        attributes = {
            **asdict(self.options),
            "penalty": self.penalty,
            "max_rank": self._max_rank,
            "tol": self._tol,
            "max_iter": self.options.iteration_cap,
            **outcome._asdict(),
            "objective": outcome.objective / gain**2,
            "automatic": self.options.penalty == "auto",
            **self._validation_attributes,
            "mean": ratings.scaling.mean,
            "low": ratings.low,
            "high": ratings.high,
        }
        return build_result(
            COMPLETION,
            arrays,
            label_axes(self.matrix),
            fingerprint=ratings.fingerprint,
            notes=self.matrix.notes,
            attributes=attributes,
        )

    def _choose_penalty(self, source: RatingSource) -> float:
        """Validate on the split that the solver has, and then hand it all the entries."""
        split = self.solver.iterate.ratings
        curve = follow_penalty_path(self.solver)
        self._path = {
            "path_penalty": curve.penalty / split.scaling.gain,
            "path_rmse": curve.rmse,
            "path_rank": curve.rank,
        }
        self._validation_attributes = {
            "validation_rmse": curve.rmse.min(),
            "baseline_rmse": curve.rmse[0],
            "held_out": split.n_held_out,
            "held_out_cold": count_cold_entries(split),
        }
        split.blocks.release()
        self.solver.iterate.replace_ratings(source.load_all())
        # The noise's spectral norm, which the penalty must match, grows with the root of the number of entries.
        return float(curve.best_penalty / split.scaling.gain * np.sqrt(self.matrix.entries / split.n_train))

    def _start_from(self, earlier: xr.Dataset) -> None:
        """Begin from an earlier model, matched by id. Ids that it lacks begin at zero."""
        rank = min(earlier.sizes["component"], self._max_rank)
        root_s = np.sqrt(earlier["s"].values[:rank] * self.gain).astype(self.solver.iterate.dtype)
        sides = []
        for dim, vectors, frame in (("row", "u", self.matrix.rows), ("column", "v", self.matrix.columns)):
            positions = find_positions(earlier.indexes[dim], frame.index)
            is_known = positions >= 0
            has_offset = is_known & self.options.offsets
            offset = np.where(has_offset, earlier[f"{dim}_offset"].values[positions] * self.gain, 0.0)
            factors = earlier[vectors].values[positions, :rank]
            factors = factors.astype(np.result_type(factors, root_s), copy=False)
            factors *= root_s
            factors[~is_known] = 0
            sides.append((factors, offset))
        (u, row_offset), (v, column_offset) = self.setup.orient(*sides)
        self.solver.apply(Iterate.start_from, u, row_offset, v, column_offset)


def _is_too_wide(matrix: SparseMatrix) -> bool:
    """Whether the work on the columns' factors would outweigh that on the entries, so that transposing pays."""
    rows, columns = matrix.shape
    return columns > 2 * rows and matrix.entries < 100 * columns


def _plan_memory(
    setup: SolverSetup[SparseMatrix], itemsize: int, rank: int, earlier: xr.Dataset | None
) -> tuple[bool, int]:
    """Reserve what a fit needs. Returns whether the rows' state must wait on disk, and a task's bytes for each row."""
    rows, columns = setup.matrix.shape
    factor_bytes = itemsize * round_up_to_lanes(rank)
    # A row of the result has factors, an offset and a count, and its label has a hash.
    result_bytes_per_row = itemsize * rank + 32
    if earlier is not None:
        # The earlier factors are read whole, and their labels are looked up in a hash table.
        result_bytes_per_row += earlier["u"].dtype.itemsize * earlier.sizes["component"] + 48
    gathering_bytes = rows * result_bytes_per_row + columns * 4 * factor_bytes
    # The largest SVD of the residuals is the one that proves the gap, since it starts from all of the factors.
    solving_bytes = rows * 16 + columns * (krylov.search_bytes_per_column(rank + LANES) + 4 * factor_bytes)
    setup.reserve_memory(
        f"a model of rank {rank} for {rows:,} x {columns:,}",
        "lower --max-rank",
        driver_bytes=max(gathering_bytes, solving_bytes),
        # A task holds its sum so far, one block's contribution, and the sum of those two.
        task_bytes=3 * factor_bytes * columns,
    )
    # A pass has each row's factors and offset, and their last steps, both as they were and as they become.
    state_bytes = 4 * (factor_bytes + 8)
    must_spill = not setup.runtime.budget.keep(state_bytes * rows + itemsize * setup.matrix.entries)
    return must_spill, state_bytes + 2 * factor_bytes
