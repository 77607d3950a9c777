"""Tables in key=value folders."""

import numpy as np
import pandas as pd
import pytest

import hdscale
from tests.inputs import assert_same, matrix_of, table_of
from tests.references import holey

RATINGS = pd.DataFrame(
    {
        "user": ["u", "v", "u", "v", "u"],
        "item": ["007", "7", "a/b c", "007", "007"],
        "rating": [1.0, 2.0, 3.0, 4.0, 5.0],
        "date": ["2027-01-03", "2027-01-01", "2027-01-02", "2027-01-01", "2027-01-02"],
    }
)
WIDE = pd.DataFrame({"date": ["2027-01-01", "2027-01-02", "2027-01-03"], "a": [1, 2, 3], "b": [4, 5, 6], "c": 0.5})


def partitioned(frame, keys, folder, form="parquet"):
    frame.to_parquet(folder / "t", partition_cols=keys, index=False)
    for file in list(folder.rglob("*.parquet")) if form == "csv" else ():
        pd.read_parquet(file, partitioning=None).to_csv(file.with_suffix(".csv"), index=False)
        file.unlink()
    return folder / "t"


@pytest.mark.parametrize("form", ["parquet", "csv"])
@pytest.mark.parametrize("keys", [["date"], ["item"], ["user", "item"], ["rating", "date"]], ids="-".join)
def test_a_key_is_a_column_of_a_long_table(tmp_path, keys, form):
    table, expected = table_of(partitioned(RATINGS, keys, tmp_path, form)), table_of(RATINGS)
    assert_same(table, expected)
    assert table.attrs == expected.attrs


def test_patterns_and_lists_keep_the_keys(tmp_path):
    folder = partitioned(RATINGS, ["item"], tmp_path)
    for source in (f"{folder}/item=*", f"{folder}/*/*.parquet", list(folder.iterdir()), list(folder.glob("*/*"))):
        assert_same(table_of(source), table_of(RATINGS))


def test_whole_numbers_stay_numbers_and_the_default_partition_is_missing(tmp_path):
    frame = RATINGS.assign(item=["10", "9", None, "9", "8"])
    matrix = matrix_of(partitioned(frame, ["item"], tmp_path))
    assert matrix.columns.index.tolist() == [8, 9, 10]
    assert "1 lines with no id were left out" in matrix.notes


def test_a_key_takes_no_role_by_position_nor_one_that_the_file_fills(tmp_path):
    frame = RATINGS.drop(columns="rating").assign(year=2027, ts=range(5))
    table = table_of(partitioned(frame, ["year", "date"], tmp_path))
    assert set(np.unique(table)) == {0, 1}
    assert "times from 'ts'" in table.attrs["notes"]
    assert "keys 'year', 'date' were not used" in table.attrs["notes"]


def test_options_name_keys(tmp_path):
    frame = RATINGS.rename(columns={"item": "gene"})
    assert_same(table_of(partitioned(frame, ["gene"], tmp_path), column="gene"), table_of(RATINGS))


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_date_for_each_row_of_a_wide_table_labels_it(tmp_path, form):
    assert_same(table_of(partitioned(WIDE, ["date"], tmp_path, form)), table_of(WIDE))


def test_keys_are_attributes_of_a_wide_table_and_never_its_values(tmp_path):
    frame = WIDE.assign(year=2027, date=["2027-01-01", "2027-01-01", "2027-01-02"])
    frame.insert(0, "id", [7, 8, 9])
    matrix = matrix_of(partitioned(frame, ["year", "date"], tmp_path))
    assert (matrix.columns.index.tolist(), matrix.rows.index.tolist()) == (["a", "b", "c"], [7, 8, 9])
    assert matrix.rows.to_dict("list") == frame[["year", "date"]].to_dict("list")


def test_a_key_that_the_files_hold_too_is_one_column(tmp_path):
    for at, (date, part) in enumerate(RATINGS.groupby("date")):
        (folder := tmp_path / f"date={date}").mkdir()
        (part if at else part.drop(columns="date")).to_parquet(folder / "0.parquet", index=False)
    assert_same(table_of(tmp_path), table_of(RATINGS))


@pytest.mark.parametrize("keys", [["item"], ["user", "item"]], ids="-".join)
def test_pairs_to_predict_may_be_partitioned(tmp_path, keys):
    fit = hdscale.complete(holey(20, 10), penalty=1)
    pairs = pd.DataFrame({"user": [1, 2, 3], "item": [4, 5, 6], "year": 2027})
    predicted = hdscale.predict(fit, partitioned(pairs, keys, tmp_path))
    assert not predicted["fallback"].any()
    np.testing.assert_array_equal(predicted["prediction"], hdscale.predict(fit, pairs)["prediction"])
