"""Predictions, lists, errors and new rows from a fitted completion."""

import numpy as np
import pandas as pd
import pytest

import hdscale
from tests.references import completed, holey

TABLE = holey(60, 40).clip(0, 6)
TABLE[1], TABLE[2] = 3, np.append([np.nan] * 2, np.full(38, 4.0))


@pytest.fixture(scope="module")
def fit():
    return hdscale.complete(TABLE, penalty=2.0, tol=1e-6)


def test_predictions_follow_the_formula_within_the_scale(fit):
    row, column = np.indices(TABLE.shape).reshape(2, -1)
    np.testing.assert_allclose(
        hdscale.predict(fit, row, column, clip=False)["prediction"], completed(fit).ravel(), atol=1e-9
    )
    assert completed(fit).max() > 6 == hdscale.predict(fit, row, column)["prediction"].max()


def test_unknown_ids_fall_back_to_the_known_offsets(fit):
    asked = hdscale.predict(fit, [3, "new", 3, "new"], [5, 5, "new", "new"])
    mean, row, column = fit.attrs["mean"], fit["row_offset"].values[3], fit["column_offset"].values[5]
    np.testing.assert_allclose(asked["prediction"][1:], [mean + column, mean + row, mean])
    assert asked["fallback"].values.tolist() == [False, True, True, True]
    with pytest.raises(hdscale.InputError, match="nearly all row ids are unknown"):
        hdscale.predict(fit, np.arange(100, 140), np.arange(40))
    with pytest.raises(hdscale.InputError, match="equal length"):
        hdscale.predict(fit, [1, 2], [1])


def test_ids_from_a_file_match_integers_and_files(tmp_path, fit):
    row, column = np.nonzero(~np.isnan(TABLE))
    pd.DataFrame({"user": row, "item": column, "rating": TABLE[row, column]}).to_csv(tmp_path / "r.csv", index=False)
    from_file = hdscale.complete(tmp_path / "r.csv", penalty=2.0, tol=1e-6)
    expected = hdscale.predict(fit, row, column)["prediction"]
    for asked in (
        hdscale.predict(from_file, row.tolist(), column.astype(float)),
        hdscale.predict(fit, tmp_path / "r.csv"),
    ):
        assert not asked["fallback"].any()
        np.testing.assert_allclose(asked["prediction"], expected, atol=1e-3)
    assert hdscale.predict(fit, tmp_path / "r.csv", out=tmp_path / "p.parquet").attrs["pairs"] == len(row)
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "p.parquet")["prediction"], expected)


@pytest.mark.parametrize("stream", [False, True])
def test_recommendations_equal_brute_force(fit, tmp_path, starved, stream):
    starved(2**14)
    listed = hdscale.recommend(fit, 5, blocked=[7, "unknown"], out=tmp_path / "top.parquet" if stream else None)
    listed = pd.read_parquet(tmp_path / "top.parquet") if stream else listed.to_dataframe()
    scores = np.where(np.isnan(TABLE) & (np.arange(40) != 7), completed(fit), -np.inf)
    expected = [(i, j) for i in range(60) for j in np.argsort(-scores[i])[:5] if scores[i, j] > -np.inf]
    assert list(zip(listed["row"], listed["column"], strict=True)) == expected
    np.testing.assert_allclose(listed["prediction"], scores[listed["row"], listed["column"]].clip(0, 6), atol=1e-5)
    assert ((listed["row"] == 1).sum(), listed.loc[listed["row"] == 2, "rank"].tolist()) == (0, [1, 2])


def test_an_unknown_row_is_recommended_the_best_offsets(fit):
    listed = hdscale.recommend(fit, 3, rows=["new", 2])
    assert listed["column"].values[:3].tolist() == np.argsort(-fit["column_offset"].values)[:3].tolist()
    assert listed["fallback"].values.tolist() == [True] * 3 + [False] * 2


def test_evaluate_keeps_warm_and_cold_apart(fit):
    truth = pd.DataFrame({"user": ["3", "4", "new"], "item": ["5", "6", "5"], "rating": [1.0, 5.0, 2.0]})
    error = hdscale.predict(fit, truth["user"], truth["item"])["prediction"].values - truth["rating"].values
    found = hdscale.evaluate(fit, truth)
    assert found["count"].values.tolist() == [3, 2, 1]
    np.testing.assert_allclose(found["rmse"], [np.sqrt(np.mean(part**2)) for part in (error, error[:2], error[2:])])
    np.testing.assert_allclose(found["mae"], [np.abs(part).mean() for part in (error, error[:2], error[2:])])


def test_a_folded_in_copy_of_a_row_gets_that_rows_fit(fit, tmp_path):
    copies = pd.DataFrame(TABLE[[5, 9]], index=["five", "nine"])
    hdscale.fold_in(fit, copies, out=tmp_path / "more.zarr")
    folded = hdscale.open_result(tmp_path / "more.zarr")
    np.testing.assert_allclose(completed(folded), completed(fit)[[*range(60), 5, 9]], atol=1e-3)
    ours, theirs = (hdscale.recommend(folded, 4, rows=[row])["column"].values.tolist() for row in ("nine", 9))
    assert ours == theirs
    with pytest.raises(hdscale.InputError, match="in the model already"):
        hdscale.fold_in(folded, copies)


def test_fill_keeps_what_was_observed(fit, tmp_path):
    expected = np.where(np.isnan(TABLE), completed(fit).clip(0, 6), TABLE)
    np.testing.assert_allclose(hdscale.fill(fit, TABLE, out=tmp_path / "full.csv"), expected)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "full.csv", index_col=0), expected)


def test_one_id_may_stand_for_a_list_and_a_block_list_must_block_something():
    fit = hdscale.complete(hdscale.simulate.ratings(60, 40, 900).data, penalty=3)
    listed = hdscale.recommend(fit, 3, rows=[7])
    for one in (7, "7"):
        np.testing.assert_array_equal(hdscale.recommend(fit, 3, rows=one)["column"], listed["column"])
    with pytest.raises(hdscale.InputError, match="neither a file of ids nor an id"):
        hdscale.recommend(fit, rows="users.txt")
    with pytest.raises(hdscale.InputError, match="nearly all column ids are unknown"):
        hdscale.recommend(fit, blocked=[f"tt{at:04}" for at in range(10)])
    assert hdscale.recommend(fit, blocked=[7, 4000]).attrs["blocked_unknown"] == 1
