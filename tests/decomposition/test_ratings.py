"""The decomposition of sparse ratings, which finds fake raters."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import hdscale
from tests.decomposition.scoring import auc
from tests.references import completed, holey, norm_scales, sparse_ratings


@pytest.mark.parametrize("sparsity", ["rows", "columns", "entries"])
def test_robust_ratings_match_cvxpy(sparsity):
    table = holey()
    table[3] += 3 * np.sin(np.arange(18))
    table[:, 5] += 3 * np.cos(np.arange(24))
    seen = ~np.isnan(table)
    left, right = norm_scales(table, 0.5)
    axis = int(sparsity == "rows")
    m, s, row, column = cp.Variable((24, 18)), cp.Variable((24, 18)), cp.Variable((24, 1)), cp.Variable((1, 18))
    fitted = np.nanmean(table) + row @ np.ones((1, 18)) + np.ones((24, 1)) @ column + m
    sparse = cp.sum(cp.abs(s)) if sparsity == "entries" else np.sqrt(seen.sum(axis=axis)) @ cp.norm(s, axis=axis)
    objective = cp.sum_squares(cp.multiply(seen, np.nan_to_num(table) - fitted - s)) / 2 + 0.9 * sparse
    objective += 1.5 * (cp.sum_squares(row) + cp.sum_squares(column)) + 4 * cp.normNuc(
        np.diag(left) @ m @ np.diag(right)
    )
    value = cp.Problem(cp.Minimize(objective)).solve(solver=cp.SCS, eps=1e-9)
    options = {"sparsity": sparsity, "penalty": 4, "sparse_penalty": 0.9, "refit": False, "tol": 1e-7}
    fit = hdscale.decompose(sparse_ratings(table), absent="missing", **options)
    assert np.abs(s.value).max() > 0.5
    assert fit.attrs["objective"] == pytest.approx(value, rel=1e-6)
    np.testing.assert_allclose(completed(fit), fitted.value, atol=2e-3)


@pytest.mark.parametrize("seed", [0, 1])
def test_fake_raters_rank_first_and_lose_their_sway(data, seed):
    ratings = pd.read_csv(data / "ratings" / "ml-latest-small" / "ratings.csv").iloc[:, :3]
    random = np.random.default_rng(seed)
    by_item = ratings.groupby("movieId")["rating"].agg(["mean", "size"])
    pushed = random.choice(by_item.query("mean < 3 and 5 <= size <= 30").index, 5, replace=False)
    fakes = []
    for fake in range(18):
        filler = random.choice(by_item.index.difference(pushed), 100, replace=False)
        values = np.append(random.integers(1, 11, 100) / 2, [5.0] * 5)
        fakes.append(pd.DataFrame({"userId": 1000 + fake, "movieId": np.append(filler, pushed), "rating": values}))
    attacked = pd.concat([ratings, *fakes])
    robust = hdscale.decompose(attacked, sparsity="rows")
    assert auc(robust["row"].values >= 1000, robust["row_score"].values) >= 0.95
    pairs = np.repeat(np.arange(1, 611), 5), np.tile(pushed, 610)
    honest, plain, guarded = (
        hdscale.predict(fit, *pairs)["prediction"]
        for fit in (hdscale.complete(ratings), hdscale.complete(attacked), robust)
    )
    assert abs(guarded - honest).mean() <= abs(plain - honest).mean() / 3
    listed = hdscale.recommend(robust, 5, rows=[1000])
    assert not listed["fallback"].any()
    assert not set(listed["column"].values) & set(fakes[0]["movieId"])
