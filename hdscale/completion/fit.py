"""From a sparse matrix to a fitted, labelled completion."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import xarray as xr

from hdscale.completion.validation import Curve, validate
from hdscale.errors import InputError
from hdscale.factorization.factors import Factors
from hdscale.factorization.proximal import ProximalSolver
from hdscale.factorization.ratings import Ratings, RatingSource
from hdscale.factorization.solver import Solver
from hdscale.kernels.simd import padded
from hdscale.linalg.bases import leading_signs
from hdscale.runtime.executor import Runtime
from hdscale.store.entries import transposed
from hdscale.store.labels import locate, require_unique
from hdscale.store.matrix import SparseMatrix
from hdscale.store.results import axis_coords, lazy, make_result

METHODS = ("factors", "proximal")
VALIDATIONS = ("random", "latest")
HELD_OUT_SHARE, MOST_HELD_OUT, LEAST_HELD_OUT = 0.1, 2_000_000, 3


@dataclass(frozen=True)
class Options:
    penalty: float | str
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


def fit_completion(matrix: SparseMatrix, runtime: Runtime, options: Options, start: xr.Dataset | None) -> xr.Dataset:
    for name, frame in (("row", matrix.rows), ("column", matrix.columns)):
        require_unique(frame.index, name)
    if not matrix.entries:
        raise InputError("there is no observed entry to complete the matrix from")
    # The columns' factors travel and are worked on by the driver, so the shorter side should be the columns.
    flipped = matrix.shape[1] > 2 * matrix.shape[0] and matrix.shape[1] * 100 > matrix.entries
    tall = transposed(matrix, runtime.local) if flipped else matrix
    dtype = np.float32 if options.tol > 2e-5 else np.float64
    row_bytes = np.dtype(dtype).itemsize * padded(min(options.max_rank, *matrix.shape))
    budget, (rows, columns) = runtime.budget, tall.shape
    budget.reserve(
        row_bytes * max(rows + 4 * columns, 28 * columns), f"a model of rank {options.max_rank}", "lower --max-rank"
    )
    spill = not budget.keep(4 * row_bytes * rows + np.dtype(dtype).itemsize * tall.entries)
    source = RatingSource(
        tall, runtime, flipped=flipped, weighting=options.weighting, centre=options.offsets, row_bytes=row_bytes
    )

    automatic = isinstance(options.penalty, str)
    ratings = _split(source, options) if automatic else source.whole()
    if ratings.low == ratings.high == 1 and matrix.entries > 1:
        raise InputError("every value is 1, so this is a table of clicks or presences, not a ratings matrix")
    factors = Factors(ratings, options.offset_penalty if options.offsets else np.inf, dtype, spill)
    solver, curve = Solver(factors, options.max_rank, options.seed), None
    if automatic:
        trained, curve = ratings, validate(solver)
        curve = curve._replace(penalty=curve.penalty / trained.scaling.gain, best=curve.best / trained.scaling.gain)
        trained.blocks.release()
        ratings = source.whole()
        factors.move_to(ratings)
        # The noise's spectral norm, which the penalty must match, grows with the root of the number of entries.
        penalty = curve.best * float(np.sqrt(ratings.entries / trained.entries))
    else:
        penalty = float(options.penalty)
    if options.method == "proximal":
        solver = ProximalSolver(Factors(ratings, factors.offset_penalty, dtype, spill), options.max_rank, options.seed)
    if start is not None:
        solver.factors.penalty = penalty * ratings.scaling.gain
        _warm_start(solver, start, matrix, flipped)
    earlier = len(solver.history)
    outcome = solver.solve(penalty * ratings.scaling.gain, options.tol, options.max_iter)

    gain = ratings.scaling.gain
    u, s, v, row_offset = solver.factors.singular_form()
    sides = [(u, row_offset / gain, np.diff(tall.indptr)), (v, solver.factors.offset / gain, ratings.column_counts)]
    (u, row_offset, row_count), (v, column_offset, column_count) = sides[::-1] if flipped else sides
    signs = leading_signs(v)
    for vectors, counts in ((u, row_count), (v, column_count)):
        vectors *= signs
        vectors[counts == 0] = 0
    objective, stationarity, rank = np.array(solver.history[earlier:]).T
    variables = {
        "u": (("row", "component"), u),
        "s": ("component", s / gain),
        "v": (("column", "component"), v),
        "row_offset": ("row", row_offset * (row_count > 0)),
        "column_offset": ("column", column_offset * (column_count > 0)),
        "row_count": ("row", row_count),
        "column_count": ("column", column_count),
        "seen": ("entry", lazy(matrix.indices, budget.driver // 4)),
        "history_objective": ("iteration", objective / gain**2),
        "history_residual": ("iteration", stationarity),
        "history_rank": ("iteration", rank.astype(int)),
    }
    figures = outcome._asdict() | {"objective": outcome.objective / gain**2, "penalty": penalty, "automatic": automatic}
    figures |= {"mean": ratings.scaling.mean, "low": ratings.low, "high": ratings.high}
    if curve:
        variables |= _curve_variables(curve)
        figures |= {"validation_rmse": curve.rmse.min(), "baseline_rmse": curve.rmse[0], "held_out": trained.held_out}
    coords = axis_coords(matrix.rows, "row") | axis_coords(matrix.columns, "column")
    return make_result("completion", variables, coords, ratings.fingerprint, matrix.notes, asdict(options) | figures)


def _split(source: RatingSource, options: Options) -> Ratings:
    share = min(HELD_OUT_SHARE, MOST_HELD_OUT / source.matrix.entries)
    ratings = source.latest_split(share) if options.validation == "latest" else source.random_split(share, options.seed)
    if min(ratings.held_out, ratings.entries) < LEAST_HELD_OUT:
        raise InputError(
            f"the {options.validation} split holds out {ratings.held_out} of {source.matrix.entries:,} entries, too few "
            "to choose a penalty by; give --penalty"
        )
    return ratings


def _curve_variables(curve: Curve) -> dict[str, Any]:
    return {f"path_{name}": ("path", getattr(curve, name)) for name in ("penalty", "rmse", "rank")}


def _warm_start(solver: Solver, start: xr.Dataset, matrix: SparseMatrix, flipped: bool) -> None:
    """Begin from an earlier model, matched by id; ids that it lacks begin at zero."""
    factors, sides = solver.factors, []
    gain, rank = factors.ratings.scaling.gain, min(start.sizes["component"], solver.max_rank)
    root = np.sqrt(start["s"].values[:rank] * gain).astype(factors.dtype)
    for name, vectors, frame in (("row", "u", matrix.rows), ("column", "v", matrix.columns)):
        at = locate(start.indexes[name], frame.index)
        known = at >= 0
        offset = start[f"{name}_offset"].values[at] * (gain * known * (factors.offset_penalty < np.inf))
        sides.append((start[vectors].values[at, :rank] * (root * known[:, None]), offset))
    left, right = sides[::-1] if flipped else sides
    factors.start_from(*left, *right)
