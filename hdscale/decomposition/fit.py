"""The steps that lead from a dense matrix to its fitted, labelled decomposition."""

from dataclasses import asdict
from typing import NamedTuple

import numpy as np
import xarray as xr

from hdscale.decomposition.automatic_penalties import choose_penalties, default_penalty_ratio
from hdscale.decomposition.continuation import Outcome, refit_without_shrinkage, solve_exact, solve_noisy
from hdscale.decomposition.final_pass import collect_arrays, describe_layout, reserve_result
from hdscale.decomposition.options import DecomposeOptions
from hdscale.decomposition.problem import Penalties, read_problem, reserve_basis, should_transpose
from hdscale.decomposition.proximal_gradient import ProximalGradient
from hdscale.decomposition.result import DECOMPOSITION
from hdscale.errors import InputError, warn
from hdscale.execution.runtime import Runtime
from hdscale.linalg.setup import SolverSetup, label_axes
from hdscale.linalg.thin_matrices import RandomVectors
from hdscale.store.datasets import build_result
from hdscale.store.matrix import DenseMatrix


class _Solution(NamedTuple):
    """How the convex fit ended, the solver's last penalties, and the result's attributes that report the penalties."""

    outcome: Outcome
    penalties: Penalties
    attributes: dict[str, float]


def fit_decomposition(matrix: DenseMatrix, runtime: Runtime, options: DecomposeOptions) -> xr.Dataset:
    """Solve the convex problem, refit if that is wanted, and read the data once more to list the sparse part."""
    rows, columns = matrix.shape
    if min(rows, columns) < 2:
        raise InputError(f"a decomposition needs at least 2 rows and 2 columns, not {rows} x {columns}")
    setup = SolverSetup(matrix, runtime, transpose=should_transpose(matrix.shape, options.sparsity))
    max_rank = reserve_basis(setup, options.max_rank)
    fits_in_memory = reserve_result(setup.matrix.shape[0], max_rank, runtime.local.budget)
    problem, first_pass = read_problem(setup, options, max_rank)
    solver = ProximalGradient(
        problem,
        RandomVectors(first_pass.column_hashes, options.seed),
        first_pass.checkpoint.slot_for(options, problem.frame_axis),
    )

    outcome, penalties, penalty_attributes = _solve(solver, options)
    # The exact objective is a sum of norms, whereas the noisy one is in squared units.
    objective_gain = problem.gain if options.exact else problem.gain**2
    history = _tabulate_history(solver, options.exact, objective_gain)
    if options.should_refit:
        refit_without_shrinkage(solver, penalties, options.max_iter)

    arrays = collect_arrays(
        setup,
        problem.blocks,
        solver.state,
        solver.factors.times(outcome.feasible_factor),
        solver.singular_values * outcome.feasible_factor,
        solver.make_loss(penalties, accuracy=options.gap_tolerance),
        keep_whole_residuals=options.exact or options.should_refit,
        fix_signs=True,
        fits_in_memory=fits_in_memory,
    )
    notes = list(matrix.notes)
    if note := _explain_trivial_split(solver.rank, len(arrays["sparse_value"]), matrix.shape):
        warn(note)
        notes.append(note)
    attributes = {
        **asdict(options),
        **penalty_attributes,
        "refit": options.should_refit,
        "tol": options.gap_tolerance,
        "max_rank": max_rank,
        "objective": outcome.bounds.primal / objective_gain,
        "gap": outcome.bounds.gap,
        "observed": problem.observed,
        "converged": outcome.has_converged,
        "certified": outcome.has_converged and outcome.bounds.gap <= options.gap_tolerance,
        "level": penalties.sparse / problem.gain,
        **describe_layout(matrix),
    }
    return build_result(
        DECOMPOSITION,
        arrays | history,
        label_axes(matrix),
        fingerprint=first_pass.fingerprint,
        notes=notes,
        attributes=attributes,
    )


def _solve(solver: ProximalGradient, options: DecomposeOptions) -> _Solution:
    if options.exact:
        return _solve_exact_problem(solver, options)
    if options.given_penalty or options.given_sparse_penalty:
        return _solve_at_given_penalties(solver, options)
    return _solve_at_automatic_penalties(solver, options)


def _solve_exact_problem(solver: ProximalGradient, options: DecomposeOptions) -> _Solution:
    """Only the ratio of the penalties matters here."""
    ratio = default_penalty_ratio(solver.problem)
    if options.given_sparse_penalty:
        ratio = options.given_sparse_penalty / (options.given_penalty or 1)
    outcome, penalties = solve_exact(solver, ratio, options.gap_tolerance, options.max_iter)
    return _Solution(outcome, penalties, {"penalty": 1.0, "sparse_penalty": ratio})


def _solve_at_given_penalties(solver: ProximalGradient, options: DecomposeOptions) -> _Solution:
    """If only one penalty is given, the other follows from it in the default ratio."""
    ratio = default_penalty_ratio(solver.problem)
    nuclear = options.given_penalty or (options.given_sparse_penalty or 0) / ratio
    sparse = options.given_sparse_penalty or nuclear * ratio
    penalties = Penalties(nuclear, sparse).times(solver.problem.gain)
    outcome = solve_noisy(solver, penalties, options.gap_tolerance, options.max_iter)
    return _Solution(outcome, penalties, _in_data_units(penalties, solver.problem.gain))


def _solve_at_automatic_penalties(solver: ProximalGradient, options: DecomposeOptions) -> _Solution:
    gain = solver.problem.gain
    penalties, noise = choose_penalties(solver, max_passes=options.max_iter - 1)
    was_cut_short = solver.step_count >= max(options.max_iter - 1, 1)
    outcome = solve_noisy(solver, penalties, options.gap_tolerance, options.max_iter)
    if was_cut_short:
        # Penalties from an unfinished estimate are not the ones that were asked for, however small their gap.
        outcome = outcome._replace(has_converged=False)
    return _Solution(outcome, penalties, {"noise": noise / gain} | _in_data_units(penalties, gain))


def _in_data_units(penalties: Penalties, gain: float) -> dict[str, float]:
    return {"penalty": penalties.nuclear / gain, "sparse_penalty": penalties.sparse / gain}


def _tabulate_history(solver: ProximalGradient, is_exact: bool, objective_gain: float) -> dict[str, np.ndarray]:
    bounds = [record.gaps.exact if is_exact else record.gaps.noisy for record in solver.history]
    return {
        "history_objective": np.array([pair.primal for pair in bounds]) / objective_gain,
        "history_gap": np.array([pair.gap for pair in bounds]),
        "history_rank": np.array([record.rank for record in solver.history]),
    }


def _explain_trivial_split(rank: int, outliers: int, shape: tuple[int, int]) -> str | None:
    if outliers and not rank:
        return "the split is trivial: the low-rank part is zero; try a lower penalty or a higher sparse_penalty"
    if rank == min(shape) and not outliers:
        return (
            "the split is trivial: the low-rank part has full rank and the sparse part is zero; try a lower "
            "sparse_penalty"
        )
    return None
