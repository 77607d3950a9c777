"""A table's layout and its columns' roles are guessed rightly, or asked about."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import hdscale
from hdscale.readers.options import ANY_MATRIX, RATINGS
from tests.inputs import assert_same, csv_table, saved, table_of

ROWS = 240
RANDOM = np.random.default_rng(0)
MEASURES = pd.DataFrame(RANDOM.normal(size=(ROWS, 4)).round(2), columns=["age", "bmi", "sbp", "chol"])
PRICES = pd.DataFrame(
    RANDOM.uniform(100, 150, (9, 3)).round(2), [f"2024-01-0{day}" for day in range(1, 10)], ["AAPL", "GE", "IBM"]
)
REVIEWS = pd.DataFrame(
    {
        "review_id": range(ROWS),
        "user_id": np.arange(ROWS) // 8,
        "recipe_id": np.arange(ROWS) * 7 % 50,
        "rating": RANDOM.integers(1, 6, ROWS),
        "date": "2024-01-01",
        "review": [f"very good dish number {at}" for at in range(ROWS)],
        "useful": RANDOM.integers(0, 9, ROWS),
    }
)


@pytest.fixture
def read(tmp_path):
    return partial(csv_table, tmp_path)


@pytest.mark.parametrize("name", ["close", "value", "count"])
@pytest.mark.parametrize("prices", [PRICES, PRICES.round()], ids=["fractions", "whole"])
def test_a_date_is_an_id_where_no_other_column_can_be(read, name, prices):
    lines = prices.stack().rename_axis(["date", "ticker"]).rename(name).reset_index()
    assert_same(read(lines), prices)
    assert_same(read(lines[["ticker", "date", name]]), prices.T)


def test_a_date_stays_a_time_beside_two_ids_or_after_the_value(read):
    visits = "date,who,shop\n2024-01-01,ann,7\n2024-01-01,ann,8\n2024-01-02,bob,7\n"
    assert list(read(visits)) == ["7", "8"]
    with pytest.raises(hdscale.InputError, match="no column left for the column ids"):
        read("user,rating,date\nann,4,2024-01-01\n", layout="long")


def test_dates_that_lack_some_ids_leave_open_what_absent_means(read):
    with pytest.raises(hdscale.InputError, match="--absent"):
        read("date,shop,sales\n2024-01-01,a,1.5\n2024-01-02,b,2.5\n2024-01-03,a,1.5\n2024-01-03,c,3.5\n")


@pytest.mark.parametrize("purpose", [ANY_MATRIX, RATINGS])
@pytest.mark.parametrize("names", [slice(1, 4), slice(0, 4), slice(1, 6), slice(0, 7)], ids=str)
def test_two_columns_named_like_ids_and_a_rating_are_long(read, names, purpose):
    expected = read(REVIEWS.iloc[:, 1:4].set_axis(["user", "item", "rating"], axis=1))
    assert_same(read(REVIEWS.iloc[:, names], purpose=purpose), expected)
    assert_same(table_of(REVIEWS.iloc[:, names], purpose=purpose), expected)


def test_a_few_reviews_have_the_same_ids_as_many(read):
    assert list(read("review_id,user_id,recipe_id,rating\n1,2,3,4\n")) == ["3"]
    assert read(REVIEWS[:12]).shape == (2, 12)


@pytest.mark.parametrize("name", ["score", "rating"])
def test_a_wide_table_may_have_two_ids_and_a_rating(read, name):
    table = MEASURES.assign(subject_id=range(ROWS), site_id=np.arange(ROWS) // 20, **{name: 3})
    assert list(read(table)) == [*MEASURES, name]


def test_a_survey_with_a_question_named_like_an_item_is_wide(read):
    answers = pd.DataFrame(RANDOM.integers(1, 6, (ROWS, 4)), columns=["product", "service", "price", "rating"])
    assert_same(read(answers.rename_axis("customer").reset_index()), answers.rename(index=str).astype(float))


def test_a_qiime_table_of_two_samples_is_wide(read):
    lines = "".join(f"{4000 + at}\t{at}.0\t{2 * at}.0\tk__Bacteria; p__Firmicutes\n" for at in range(12))
    assert list(read("# Constructed from biom file\n#OTU ID\tS0\tS1\ttaxonomy\n" + lines)) == ["S0", "S1"]


@pytest.mark.parametrize(
    ("name", "newer", "older"),
    [
        ("created_at", "2024-03-02 10:00:00", "2024-03-01 10:00:00"),
        ("updated_at", "2024-03-02T10:00:00Z", "2024-03-01T10:00:00Z"),
        ("review_date", "14/03/2024", "13/03/2024"),
        ("unixReviewTime", 1709287100, 1709200000),
    ],
)
def test_a_spare_column_of_times_tells_the_latest_rating(read, name, newer, older):
    assert read(f"user,item,rating,{name}\nu,i,5,{newer}\nu,i,1,{older}\n").loc["u", "i"] == 5


def test_an_update_counts_before_a_creation(read):
    lines = "u,i,5,2024-01-01,2024-03-01\nu,i,1,2024-02-01,2024-02-01\n"
    assert read("user,item,rating,created_at,updated_at\n" + lines).loc["u", "i"] == 5


def test_a_dt_folder_gives_the_times(tmp_path):
    for source, day, rating in (("a", 2, 5), ("b", 1, 1)):
        (folder := tmp_path / source / f"dt=2024-03-0{day}").mkdir(parents=True)
        saved(folder / "r.csv", f"user,item,rating\nu,i,{rating}\n")
    assert table_of(tmp_path).loc["u", "i"] == 5


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("release_date", ("2024-03-02", "1999-01-01")),
        ("watch_time", (90, 30)),
        ("review_time", (90, 30)),
        ("created_at", ("02/03/2024", "01/03/2024")),
        ("created_at", ("today", "unknown")),
    ],
)
def test_other_times_are_not_used_and_cause_no_error(read, name, cells):
    found = read(f"user,item,rating,{name}\nu,i,5,{cells[0]}\nu,i,1,{cells[1]}\n")
    assert found.loc["u", "i"] == 1
    assert f"columns not used: {name!r}" in found.attrs["notes"]


@pytest.mark.parametrize("place", [0, 4])
@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize(
    ("name", "words"), [("case", [0, 1]), ("student", ["No", "Yes"]), ("participant", [False, True])]
)
def test_a_trait_that_is_named_like_an_id_is_a_value(read, name, words, in_order, place):
    flags = np.arange(ROWS) < 210 if in_order else np.arange(ROWS) % 3 == 0
    table = MEASURES.copy()
    table.insert(place, name, np.array(words)[flags.astype(int)])
    for found in (read(table), table_of(table)):
        np.testing.assert_array_equal(found[name], flags)


def test_zero_and_one_that_may_be_ids_are_asked_about(read):
    table = pd.DataFrame({"subject": np.arange(ROWS) // 120}).join(MEASURES)
    with pytest.raises(hdscale.InputError, match=r"'subject' is named like an id.*--row"):
        read(table)
    assert list(read(table, select=["*", "subject"])) == list(table)
    assert list(read(table.assign(subject=1))) == list(MEASURES)
    with pytest.raises(hdscale.InputError, match=r"line 222: the column 'patient' held only 0 and 1.*--row"):
        read(MEASURES.assign(patient=np.arange(ROWS) // 110))


def test_idaho_is_not_an_id(read):
    counts = pd.DataFrame(RANDOM.integers(0, 900, (30, 5)), columns=["CA", "ID", "NY", "OR", "WA"])
    assert list(read(counts)) == list(table_of(counts)) == list(counts)
    with pytest.raises(hdscale.InputError, match="'ID' is named like an id"):
        read(counts.drop(columns="CA"))


def test_a_square_table_keeps_a_column_that_is_named_like_an_id(read):
    covariances = (100 * MEASURES.rename(columns={"sbp": "student"})).cov().round()
    for found in (read(covariances.astype(int).to_csv()), table_of(covariances)):
        assert_same(found, covariances)


@pytest.mark.parametrize("first", ["12 mg,3 mg,4 mg,5 mg", "not asked,refused,skipped,no answer"])
def test_a_first_row_of_words_is_not_skipped(read, first):
    with pytest.raises(hdscale.InputError, match="line 2, column 'q1'"):
        read(f"name,q1,q2,q3,q4\nJo Ann,{first}\n" + "".join(f"p{at},1,2,3,{at}\n" for at in range(20)))


@pytest.mark.parametrize(
    "header", ["V1,Q1,Q2\nResponseID,Age,Height\n", "id,Q1,Q2\nRespondent,How old are you?,Height\n"]
)
def test_one_sign_of_qualtrics_shows_a_row_of_descriptions(read, header):
    assert read(header + "R_a,30,170\nR_b,40,180\n").shape == (2, 2)


def test_numbers_that_begin_late_are_not_dropped_as_remarks(read):
    table = MEASURES.assign(comments=np.where(np.arange(ROWS) < 220, np.nan, 7))
    with pytest.raises(hdscale.InputError, match=r"'comments'.*holds numbers.*--select"):
        read(table)
    assert read(table, select=["*", "comments"])["comments"].sum() == 140
    assert list(read(table, drop="comments")) == list(MEASURES)


@pytest.mark.parametrize("time", ["", ",2024-01-31"])
def test_a_lone_line_that_ends_in_a_number_is_data(tmp_path, time):
    saved(tmp_path / "1.csv", f"u7,m1,5{time}\n")
    assert table_of(tmp_path, absent="missing").loc["u7", "m1"] == 5
    saved(tmp_path / "2.csv", f"u1,m1,4{time}\nu1,m2,3{time}\n")
    assert table_of(tmp_path, absent="missing").count().sum() == 3


def test_a_stray_nul_byte_is_named_with_its_line(read):
    with pytest.raises(hdscale.InputError, match="line 3 has a NUL byte"):
        read("user,item,rating\nu,i,5\nv,i\0,4\n")


def test_a_late_cell_that_is_no_time_is_an_error_only_in_a_column_that_was_named(read):
    content = "user,item,rating,created_at\n" + "u,i,1,2024-03-01\n" * ROWS + "u,i,5,unknown\n"
    found = read(content)
    assert found.loc["u", "i"] == 5
    assert "lines were not read, so their order decides" in found.attrs["notes"]
    with pytest.raises(hdscale.InputError, match="'unknown' is not a time"):
        read(content, time="created_at")


def test_files_with_one_header_have_the_same_roles(tmp_path):
    saved(tmp_path / "1.csv", "date,ticker,close\n2024-01-01,GE,1.5\n")
    saved(tmp_path / "2.csv", "date,ticker,close\n2024-01-02,GE,2\n")
    assert table_of(tmp_path, absent="missing")["GE"].tolist() == [1.5, 2]


def test_an_empty_column_of_ratings_is_named_as_the_cause(read):
    with pytest.raises(hdscale.InputError, match="column of values is empty or missing on all 2 lines"):
        read("user,item,rating\nu,i,\nv,i,\n")
