"""The completion's optimum against an independent solver, its automatic penalty and its warm starts."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import hdscale
from hdscale.execution.blocks import split_rows
from tests.references import completed, completion_bounds, cvxpy_completion, holey, product


@pytest.mark.parametrize("method", ["factors", "proximal"])
@pytest.mark.parametrize(("weighting", "offsets"), [(0, False), (0.5, True), (1, True), (1, False)])
def test_matches_cvxpy(method, weighting, offsets):
    table = holey()
    value, expected = cvxpy_completion(table, 2.0, weighting, offsets)
    fit = hdscale.complete(table, penalty=2.0, weighting=weighting, offsets=offsets, tol=1e-7, method=method)
    assert fit.attrs["certified"]
    assert fit.attrs["objective"] == pytest.approx(value, rel=2e-7)
    np.testing.assert_allclose(completed(fit), expected, atol=1e-3)


@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(3, 300),
    columns=st.integers(3, 300),
    penalty=st.floats(1, 20),
    weighting=st.sampled_from([0, 0.5, 1]),
    offsets=st.booleans(),
    tol=st.sampled_from([1e-2, 1e-3, 1e-4]),
)
def test_stored_gap_is_the_true_one(seed, rows, columns, penalty, weighting, offsets, tol):
    table = holey(rows, columns, seen=0.4, seed=seed)
    fit = hdscale.complete(table, penalty=penalty, weighting=weighting, offsets=offsets, tol=tol)
    objective, gap = completion_bounds(table, fit)
    assert fit.attrs["certified"]
    assert fit.attrs["objective"] == pytest.approx(objective, rel=1e-5)
    assert gap - 3e-6 <= fit.attrs["gap"] <= 1.1 * gap + tol / 3
    for vectors in (fit["u"].values, fit["v"].values):
        np.testing.assert_allclose(vectors.T @ vectors, np.eye(fit.sizes["component"]), atol=1e-4)


@pytest.mark.parametrize("method", ["factors", "proximal"])
@pytest.mark.parametrize("form", ["table", "sparse"])
def test_repeated_observations_can_all_be_kept(method, form):
    random = np.random.default_rng(0)
    rows, columns = random.integers(0, [[6], [20]], (2, 400))
    values = np.sin(rows) * np.cos(columns) + 0.3 * random.standard_normal(400)
    m = cp.Variable((6, 20))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(values - m[rows, columns]) / 2 + 3 * cp.normNuc(m)))
    problem.solve(solver=cp.SCS, eps=1e-9)
    table = pd.DataFrame({"row": rows, "column": columns, "value": values})
    data = table if form == "table" else scipy.sparse.coo_array((values, (rows, columns)))
    fit = hdscale.complete(data, repeats="all", penalty=3, weighting=0, offsets=False, tol=1e-7, method=method)
    assert fit.attrs["objective"] == pytest.approx(problem.value, rel=1e-6)
    np.testing.assert_allclose(completed(fit), m.value, atol=1e-3)


def test_gap_is_not_flattered_where_singular_values_crowd():
    table = hdscale.simulate.ratings(1500, 800, 120_000).data.values.astype(float)
    table = table[:, ~np.isnan(table).all(axis=0)]
    for max_iter in (1000, 6):
        with pytest.warns(hdscale.ConvergenceWarning) if max_iter == 6 else np.errstate():
            fit = hdscale.complete(table, penalty=11, max_iter=max_iter)
        gap = completion_bounds(table, fit)[1]
        assert gap <= fit.attrs["gap"] <= 1.15 * gap + 5e-4


def test_a_binding_rank_cap_is_converged_but_not_certified():
    table = holey(60, 50, rank=8)
    fit = hdscale.complete(table, penalty=2.0, max_rank=3)
    assert (fit.sizes["component"], fit.attrs["converged"], fit.attrs["certified"]) == (3, True, False)
    assert fit.attrs["gap"] == pytest.approx(completion_bounds(table, fit)[1], rel=0.01)
    assert "rank cap of 3" in hdscale.summarise(fit)[-1]


def test_the_proximal_objective_never_rises():
    history = hdscale.complete(holey(150, 120, seen=0.3), penalty=6, weighting=1, method="proximal", tol=1e-3)[
        "history_objective"
    ].values
    assert len(history) > 10
    assert (np.diff(history) <= 1e-6 * history[0]).all()


@pytest.mark.parametrize("shape", [(200, 30), (30, 200)])
def test_the_transpose_gives_the_transposed_fit(shape):
    table = holey(*shape)
    np.testing.assert_allclose(
        completed(hdscale.complete(table, penalty=5)), completed(hdscale.complete(table.T, penalty=5)).T, atol=5e-3
    )


def test_the_automatic_penalty_is_near_the_best_and_beats_offsets():
    made = hdscale.simulate.ratings(1000, 300, 40_000, held_out=0.5)
    fit = hdscale.complete(made.data)
    others = [hdscale.complete(made.data, penalty=fit.attrs["penalty"] * factor) for factor in (0.5, 0.75, 1.4, 100)]
    rmse = [hdscale.evaluate(model, made.held_out)["rmse"].sel(pairs="all").item() for model in (fit, *others)]
    assert rmse[0] < min(rmse[1:]) + 0.003 < rmse[-1] - 0.02
    assert fit.attrs["validation_rmse"] < fit.attrs["baseline_rmse"] == fit["path_rmse"][0]
    assert fit.sizes["entry"] == fit["row_count"].sum() == 40_000


def test_the_path_extends_itself_on_clean_data():
    random = np.random.default_rng(0)
    truth = random.normal(size=(120, 3)) @ random.normal(size=(3, 100))
    fit = hdscale.complete(np.where(random.random(truth.shape) < 0.4, truth, np.nan), offsets=False)
    assert fit.sizes["path"] > 12
    assert np.linalg.norm(product(fit) - truth) < 0.01 * np.linalg.norm(truth)


def long_table(table):
    row, column = np.nonzero(~np.isnan(table))
    return pd.DataFrame(
        {"user": [f"u{at}" for at in row], "item": [f"i{at}" for at in column], "rating": table[row, column]}
    )


def test_the_latest_split_holds_out_the_latest():
    ratings = long_table(holey(60, 40)).sample(frac=1, random_state=0)
    ratings["date"] = pd.date_range("2020-01-01", periods=len(ratings))
    ratings.iloc[-100:, 2] += 50
    fit = hdscale.complete(ratings, validation="latest")
    assert fit.attrs["held_out"] == pytest.approx(len(ratings) / 10, abs=1)
    assert fit.attrs["validation_rmse"] > 35
    with pytest.raises(hdscale.InputError, match="--time"):
        hdscale.complete(ratings.drop(columns="date"), validation="latest")


def test_a_warm_start_is_aligned_by_id():
    ratings = long_table(holey(150, 80))
    yesterday = hdscale.complete(ratings[~ratings["user"].isin(["u0", "u1"]) & (ratings["item"] != "i0")], penalty=6)
    warm, cold = (hdscale.complete(ratings, penalty=6, warm_start=start) for start in (yesterday, None))
    np.testing.assert_allclose(completed(warm), completed(cold), atol=5e-3)
    assert warm["history_objective"][0] < 1.02 * cold.attrs["objective"] < cold["history_objective"][0]


def test_zeros_and_negative_ratings_are_observed():
    table = np.round(holey() - 3).clip(-2, 2)
    row, column = np.nonzero(~np.isnan(table))
    for kind in (scipy.sparse.coo_array, scipy.sparse.csr_matrix, scipy.sparse.csc_array):
        fit = hdscale.complete(kind((table[row, column], (row, column))), penalty=1.5)
        assert fit.sizes["entry"] == len(row) > np.count_nonzero(table[row, column])
        assert completion_bounds(table, fit)[1] <= 1e-4


def test_a_repeated_pair_in_a_sparse_array_is_not_summed():
    fit = hdscale.complete(scipy.sparse.coo_array(([2.0, 3.0, 5.0], ([0, 1, 0], [0, 1, 0]))), penalty=1)
    assert (fit.attrs["high"], fit.attrs["mean"]) == (5, 4)


def test_tables_that_are_not_ratings_are_refused():
    table = holey(seen=0.3)
    with pytest.raises(hdscale.InputError, match="Does 0 mean unrated"):
        hdscale.complete(np.nan_to_num(table))
    unrated = hdscale.complete(np.nan_to_num(table), absent="missing", penalty=2)
    np.testing.assert_allclose(completed(unrated), completed(hdscale.complete(table, penalty=2)))
    for clicks in (long_table(table).assign(rating=1), long_table(table).drop(columns="rating")):
        with pytest.raises(hdscale.InputError, match="not a ratings matrix"):
            hdscale.complete(clicks)


def test_row_pointers_past_two_to_the_31():
    """A matrix of 3 billion entries that are made only when read; its last rows must load and be cut evenly."""
    from hdscale.store.labels import make_axis
    from hdscale.store.matrix import SparseMatrix

    class Repeating:
        dtype = np.dtype(np.int32)

        def __getitem__(self, span):
            return (np.arange(span.start, span.stop) % 3000).astype(np.int32)

    indptr = 3000 * np.arange(10**6 + 1)
    matrix = SparseMatrix(
        rows=make_axis(10**6),
        columns=make_axis(3000),
        indptr=indptr,
        indices=Repeating(),
        data=Repeating(),
        absent="missing",
    )
    cuts = split_rows(matrix.indptr, 2**20, 1, 2, row_cost=1)
    block = matrix.sparse_loader(cuts[-1])()
    assert (matrix.entries, cuts[-1].stop) == (3 * 10**9, 10**6)
    assert 0.99 * 2**20 < block.indptr[-1] == len(block.indices) < 1.01 * 2**20
    assert block.indices[[0, -1]].tolist() == [0, 2999]
