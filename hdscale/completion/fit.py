"""From a sparse matrix to a fitted, labelled completion."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import xarray as xr

from hdscale.completion.validation import validate
from hdscale.errors import InputError
from hdscale.execution.executor import Runtime
from hdscale.jit.vectors import LANES, padded
from hdscale.linalg import krylov
from hdscale.linalg.factorization.factors import Factors
from hdscale.linalg.factorization.proximal import ProximalSolver
from hdscale.linalg.factorization.ratings import RatingBlock, Ratings, RatingSource
from hdscale.linalg.factorization.solver import Outcome, Solver
from hdscale.linalg.setup import SolverSetup, label_axes
from hdscale.store.labels import locate, require_unique
from hdscale.store.matrix import SparseMatrix
from hdscale.store.results import lazy, make_result

METHODS = ("factors", "proximal")
VALIDATIONS = ("random", "latest")
HELD_OUT_SHARE, MOST_HELD_OUT, LEAST_HELD_OUT = 0.1, 2_000_000, 3


@dataclass(frozen=True)
class Options:
    penalty: float | None
    weighting: float
    offsets: bool
    offset_penalty: float
    max_rank: int
    tol: float
    max_iter: int
    method: str
    validation: str
    seed: int


def default_max_rank(entries: int) -> int:
    return 256 if entries <= 500_000 else 64


def default_tol(entries: int) -> float:
    return 1e-4 if entries <= 20_000 else 5e-3


class Completion:
    """A matrix on the workers, with its solver ready at the penalty given or chosen.

    It begins from the `earlier` model, if any. `flipped` swaps the solver's sides, and `purpose` is whatever else
    will steer the solver.
    """

    def __init__(
        self,
        matrix: SparseMatrix,
        runtime: Runtime,
        options: Options,
        earlier: xr.Dataset | None = None,
        *,
        flipped: bool | None = None,
        purpose: Any = None,
    ) -> None:
        for name, frame in (("row", matrix.rows), ("column", matrix.columns)):
            require_unique(frame.index, name)
        if not matrix.entries:
            raise InputError("there is no observed entry to complete the matrix from")
        if flipped is None:
            # The columns' factors travel and are worked on by the driver, so the shorter side should be the columns.
            flipped = matrix.shape[1] > 2 * matrix.shape[0] and matrix.shape[1] * 100 > matrix.entries
        self.matrix = matrix
        self.options = options
        self.setup = SolverSetup(matrix, runtime, transpose=flipped)
        dtype = np.dtype(np.float32 if options.tol > 2e-5 else np.float64)
        rank = min(options.max_rank, *matrix.shape)
        spill, row_bytes = _plan_memory(self.setup, dtype.itemsize, rank, earlier)
        source = RatingSource(self.setup, weighting=options.weighting, centre=options.offsets, row_bytes=row_bytes)

        ratings = _split(source, options) if options.penalty is None else source.whole()
        if ratings.low == ratings.high == 1 and matrix.entries > 1:
            raise InputError("every value is 1, so this is a table of clicks or presences, not a ratings matrix")
        offset_penalty = options.offset_penalty if options.offsets else np.inf
        start = None if earlier is None else (earlier.attrs["fingerprint"], earlier["s"].values)
        checkpoint = ratings.checkpoint.within(options, start, purpose)
        factors = Factors(ratings, offset_penalty, dtype.type, spill)
        self.solver = Solver(factors, options.max_rank, options.seed, checkpoint)
        self._variables: dict[str, Any] = {}
        self._figures: dict[str, Any] = {"automatic": options.penalty is None}
        self.penalty = options.penalty or self._choose_penalty(source)
        if options.method == "proximal":
            factors = Factors(self.solver.factors.ratings, offset_penalty, dtype.type, spill)
            self.solver = ProximalSolver(factors, options.max_rank, options.seed, checkpoint.within("proximal"))
        self.gain = self.solver.factors.ratings.scaling.gain
        self.solver.factors.penalty = self.penalty * self.gain
        self._earlier = len(self.solver.history)
        if earlier is not None:
            self._start_from(earlier)

    def solve(self) -> Outcome:
        return self.solver.solve(self.penalty * self.gain, self.options.tol, self.options.max_iter)

    def _start_from(self, earlier: xr.Dataset) -> None:
        """Begin from an earlier model, matched by id; ids that it lacks begin at zero."""
        sides = []
        rank = min(earlier.sizes["component"], self.solver.max_rank)
        root = np.sqrt(earlier["s"].values[:rank] * self.gain).astype(self.solver.factors.dtype)
        for name, vectors, frame in (("row", "u", self.matrix.rows), ("column", "v", self.matrix.columns)):
            at = locate(earlier.indexes[name], frame.index)
            known = at >= 0
            offset = earlier[f"{name}_offset"].values[at] * (self.gain * known * self.options.offsets)
            factors = earlier[vectors].values[at, :rank]
            factors = factors.astype(np.result_type(factors, root), copy=False)
            factors *= root
            factors[~known] = 0
            sides.append((factors, offset))
        (u, row_offset), (v, column_offset) = self.setup.orient(*sides)
        self.solver.make(Factors.start_from, u, row_offset, v, column_offset)

    def result(self, outcome: Outcome) -> xr.Dataset:
        factors, matrix, gain = self.solver.factors, self.matrix, self.gain
        self.setup.runtime.local.return_freed_memory()
        ratings, (u, s, v, row_offset) = factors.ratings, factors.singular_form()
        ratings.blocks.release()
        row_offset /= gain
        u, v = self.setup.orient_factors(u, v)
        row_offset, column_offset = self.setup.orient(row_offset, factors.offset / gain)
        row_count, column_count = self.setup.orient(np.diff(self.setup.matrix.indptr), ratings.column_counts)
        for vectors, offset, counts in ((u, row_offset, row_count), (v, column_offset, column_count)):
            vectors[counts == 0] = 0
            offset *= counts > 0
        objective, stationarity, rank = np.array(self.solver.history[self._earlier :]).T
        variables = {
            "u": (("row", "component"), u),
            "s": ("component", s / gain),
            "v": (("column", "component"), v),
            "row_offset": ("row", row_offset),
            "column_offset": ("column", column_offset),
            "row_count": ("row", row_count),
            "column_count": ("column", column_count),
            "seen": ("entry", lazy(matrix.indices, self.setup.runtime.local.budget.driver // 4)),
            "history_objective": ("iteration", objective / gain**2),
            "history_residual": ("iteration", stationarity),
            "history_rank": ("iteration", rank.astype(int)),
        }
        figures = asdict(self.options) | outcome._asdict() | self._figures
        figures |= {"objective": outcome.objective / gain**2, "penalty": self.penalty}
        figures |= {"mean": ratings.scaling.mean, "low": ratings.low, "high": ratings.high}
        coords = label_axes(matrix)
        return make_result(
            "completion", variables | self._variables, coords, ratings.fingerprint, matrix.notes, figures
        )

    def _choose_penalty(self, source: RatingSource) -> float:
        """Validate on the split that the solver has, then hand it all the entries."""
        trained, curve = self.solver.factors.ratings, validate(self.solver)
        path = {"penalty": curve.penalty / trained.scaling.gain, "rmse": curve.rmse, "rank": curve.rank}
        self._variables = {f"path_{name}": ("path", values) for name, values in path.items()}
        self._figures |= {
            "validation_rmse": curve.rmse.min(),
            "baseline_rmse": curve.rmse[0],
            "held_out": trained.held_out,
            "held_out_cold": trained.blocks.sum(_cold_entries, None, trained.column_counts),
        }
        trained.blocks.release()
        self.solver.factors.move_to(source.whole())
        # The noise's spectral norm, which the penalty must match, grows with the root of the number of entries.
        return float(curve.best / trained.scaling.gain * np.sqrt(self.matrix.entries / trained.entries))


def _plan_memory(
    setup: SolverSetup[SparseMatrix], itemsize: int, rank: int, earlier: xr.Dataset | None
) -> tuple[bool, int]:
    """Reserve what a fit needs. Returns whether the rows' state must wait on disk, and a task's bytes for each row."""
    (rows, columns), factor_bytes = setup.matrix.shape, itemsize * padded(rank)
    # A row of the result has factors, an offset and a count; its label has a hash.
    per_row = itemsize * rank + 32
    if earlier is not None:
        # The earlier factors are read whole, and their labels are looked up in a hash table.
        per_row += earlier["u"].dtype.itemsize * earlier.sizes["component"] + 48
    # The largest search for singular vectors is the one that proves the gap, which watches all of the factors.
    per_column = krylov.column_bytes(rank + LANES) + 4 * factor_bytes
    # The searches are over by the time that the result is gathered.
    gathering, searching = rows * per_row + columns * 4 * factor_bytes, rows * 16 + columns * per_column
    setup.reserve_memory(
        f"a model of rank {rank} for {rows:,} x {columns:,}",
        "lower --max-rank",
        driver_bytes=max(gathering, searching),
        # A lane holds its sum so far, a block's contribution, and the sum of those.
        task_bytes=3 * factor_bytes * columns,
    )
    # A pass has each row's factors and offset, and their last moves, both as they were and as they become.
    state_bytes = 4 * (factor_bytes + 8)
    spill = not setup.runtime.budget.keep(state_bytes * rows + itemsize * setup.matrix.entries)
    return spill, state_bytes + 2 * factor_bytes


def _cold_entries(block: RatingBlock, _: None, column_counts: np.ndarray) -> int:
    """The held-out entries whose row or column has none to train on."""
    assert block.held_out is not None
    unseen_row = np.diff(block.train.indptr)[block.held_out.rows] == 0
    return int((unseen_row | (column_counts[block.held_out.indices] == 0)).sum())


def _split(source: RatingSource, options: Options) -> Ratings:
    share = min(HELD_OUT_SHARE, MOST_HELD_OUT / source.matrix.entries)
    ratings = source.latest_split(share) if options.validation == "latest" else source.random_split(share, options.seed)
    if min(ratings.held_out, ratings.entries) < LEAST_HELD_OUT:
        raise InputError(
            f"the {options.validation} split holds out {ratings.held_out} of {source.matrix.entries:,} "
            "entries, too few "
            "to choose a penalty by; give --penalty"
        )
    return ratings
