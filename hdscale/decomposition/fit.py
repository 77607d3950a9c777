"""From a dense matrix to a fitted, labelled decomposition."""

from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from hdscale.decomposition import noise
from hdscale.decomposition.iterate import Iterate, Problem
from hdscale.decomposition.kernels import huber
from hdscale.decomposition.noise import Penalties
from hdscale.decomposition.options import DecomposeOptions
from hdscale.decomposition.schedule import Outcome, solve_exact, solve_noisy
from hdscale.decomposition.splitting import Form, plan_result, split
from hdscale.errors import InputError, warn
from hdscale.execution.executor import Runtime
from hdscale.jit.vectors import LANES, padded
from hdscale.linalg.bases import RandomVectors
from hdscale.linalg.krylov import column_bytes
from hdscale.linalg.setup import SolverSetup, label_axes
from hdscale.store.blocks import Block
from hdscale.store.matrix import DenseMatrix
from hdscale.store.results import make_result

Options = DecomposeOptions


def fit_decomposition(matrix: DenseMatrix, runtime: Runtime, options: Options) -> xr.Dataset:
    rows, columns = matrix.shape
    if min(rows, columns) < 2:
        raise InputError(f"a decomposition needs at least 2 rows and 2 columns, not {rows} x {columns}")
    # Blocks run along the longer axis, unless groups must lie whole within them.
    flipped = options.sparsity == "columns" or (options.sparsity == "entries" and columns > rows)
    setup = SolverSetup(matrix, runtime, transpose=flipped)
    framed = bool(matrix.row_shape) or columns > rows
    max_rank = _reserve_basis(setup, options.max_rank)
    in_memory = plan_result(setup.matrix.shape[0], max_rank, runtime.local.budget)
    iterate, fingerprint = _prepare(setup, options, max_rank, framed)
    gain = iterate.problem.gain
    penalties, outcome, figures = _solve(iterate, options, int(flipped) if framed else None)
    history = [(rank, gaps.exact if options.exact else gaps.noisy) for rank, gaps in iterate.history]
    if options.should_refit:
        noise.refit(iterate, penalties, len(iterate.history) + options.max_iter)
    factor = 1.0 if options.should_refit else outcome.factor
    point = iterate.point._replace(transform=iterate.point.transform * factor)
    loss = iterate.loss(*penalties, options.gap_tolerance)
    whole = options.exact or options.should_refit
    form = Form(whole=whole, signed=True, in_memory=in_memory)
    variables = split(iterate.problem.blocks, iterate.state, setup, point, iterate.values * factor, loss, form)
    units = gain if options.exact else gain**2
    variables |= {
        "history_objective": ("iteration", np.array([bounds.primal for _, bounds in history]) / units),
        "history_gap": ("iteration", [bounds.gap for _, bounds in history]),
        "history_rank": ("iteration", [rank for rank, _ in history]),
    }
    gap = outcome.bounds.gap
    figures |= {"objective": outcome.bounds.primal / units, "gap": gap, "observed": iterate.problem.observed}
    figures |= {
        "converged": outcome.converged,
        "certified": outcome.converged and gap <= options.gap_tolerance,
        "max_rank": iterate.problem.max_rank,
    }
    figures |= {
        "level": penalties.level / gain,
        "refit": options.should_refit,
        "tol": options.gap_tolerance,
        "dtype": str(matrix.dtype),
        "dims": matrix.dims,
        "row_shape": matrix.row_shape or (columns,),
    }
    notes = [*matrix.notes, *_trivial(iterate.rank, len(variables["sparse_value"][1]), iterate.problem)]
    coords = label_axes(matrix)
    return make_result("decomposition", variables, coords, fingerprint, notes, asdict(options) | figures)


def _reserve_basis(setup: SolverSetup[DenseMatrix], max_rank: int | None) -> int:
    """Reserve the arrays along the columns, and return the rank cap that they are for."""
    rows, columns = setup.matrix.shape
    # The driver holds the left factors once, and about twenty arrays as wide as the basis along the columns.
    affordable = setup.runtime.budget.driver // (8 * (rows + 20 * columns))
    max_rank = min(max_rank or max(affordable, 16), rows, columns)
    setup.reserve_memory(
        f"a low-rank part of rank {max_rank} over {columns:,} values",
        "lower --max-rank",
        # However low the rank, the basis is a whole vector wide, and so is the search that proves the gap.
        driver_bytes=columns * max(8 * 20 * max_rank, column_bytes(LANES)),
        # A task has copies of that basis in both precisions, and a lane adds up products as wide.
        task_bytes=48 * LANES * columns,
    )
    return max_rank


def _prepare(setup: SolverSetup[DenseMatrix], options: Options, max_rank: int, framed: bool) -> tuple[Iterate, str]:
    rows, columns = setup.matrix.shape
    width = padded(min(max_rank, 64) + 8)
    spill = not setup.runtime.budget.keep(40 * rows * width)
    first_pass = setup.read_blocks(_describe, row_bytes=48 * width)
    observed, zeros, squares = first_pass.totals
    if not observed:
        raise InputError("every value is missing")
    if not np.isfinite(squares):
        raise InputError("the data hold infinite values; use NaN for missing")
    gain, grouped = np.sqrt(observed / squares) if squares else 1.0, options.sparsity != "entries"
    bound = options.spikiness and gain * options.spikiness / np.sqrt(rows if grouped else rows * columns)
    problem = Problem(first_pass.blocks, (rows, columns), observed, zeros, gain, grouped, bound, max_rank, spill)
    random = RandomVectors(first_pass.column_hashes, options.seed)
    return Iterate(problem, random, first_pass.checkpoint.within(options, framed)), first_pass.fingerprint


def _describe(block: Block) -> tuple[int, int, float]:
    return huber.describe(block.values.reshape(-1))


def _solve(iterate: Iterate, options: Options, frames: int | None) -> tuple[Penalties, Outcome, dict[str, Any]]:
    """The solver's final penalties, how it ended, and the penalties in the data's units."""
    problem, penalty, level = iterate.problem, options.given_penalty, options.given_sparse_penalty
    ratio, figures = noise.default_ratio(problem.shape, problem.grouped), {}
    if options.exact:
        weight = level / (penalty or 1) if level else ratio
        outcome, last = solve_exact(iterate, weight, options.gap_tolerance, options.max_iter)
        return Penalties(last, weight * last), outcome, {"penalty": 1.0, "sparse_penalty": weight}
    if penalty or level:
        penalty = penalty or (level or 0) / ratio
        penalties = Penalties(problem.gain * penalty, problem.gain * (level or penalty * ratio))
    else:
        penalties, spread = noise.automatic_penalties(iterate, frames, options.max_iter - 1)
        figures = {"noise": spread / problem.gain}
    figures |= {"penalty": penalties.penalty / problem.gain, "sparse_penalty": penalties.level / problem.gain}
    # Penalties from an estimate that was cut short are not the ones asked for, however small their gap.
    cut_short = len(iterate.history) >= max(options.max_iter - 1, 1)
    outcome = solve_noisy(iterate, *penalties, options.gap_tolerance, options.max_iter)
    return penalties, outcome._replace(converged=outcome.converged and not cut_short), figures


def _trivial(rank: int, outliers: int, problem: Problem) -> list[str]:
    if not rank and outliers:
        note = "the split is trivial: the low-rank part is zero; try a lower penalty or a higher sparse_penalty"
    elif rank == min(problem.shape) and not outliers:
        note = (
            "the split is trivial: the low-rank part has full rank and the sparse part is zero; try a lower "
            "sparse_penalty"
        )
    else:
        return []
    warn(note)
    return [note]
