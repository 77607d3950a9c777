"""Ids, remarks and extra header rows are never values, and an answer is never a gap or a label."""

import csv
import json
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import hdscale
from hdscale.readers.formats import text_stream
from hdscale.readers.options import ANY_MATRIX, RATINGS
from tests.inputs import assert_same, csv_table, matrix_of, saved, table_of

ROWS = 40
RANDOM = np.random.default_rng(0)
ANSWERS = pd.DataFrame(RANDOM.integers(1, 6, (ROWS, 4)), columns=["q1", "q2", "q3", "q4"])
SEVERITY = RANDOM.choice(["None", "Mild", "Moderate"], ROWS)
PROSE = [f"it took {minutes} minutes, or so" for minutes in range(ROWS)]


@pytest.fixture
def read(tmp_path):
    return partial(csv_table, tmp_path)


def assert_answers(table):
    assert list(table) == list(ANSWERS)
    np.testing.assert_array_equal(table, ANSWERS)


@pytest.mark.parametrize("samples", [["S1", "S2", "S3"], ["11", "7", "30"], ["A", "B"]])
@pytest.mark.parametrize(("transpose", "separator"), [(False, "\t"), (True, "\t"), (False, ",")])
def test_a_qiime_table_has_labels_and_their_taxonomy(tmp_path, samples, transpose, separator):
    counts = ANSWERS.to_numpy()[:, : len(samples)]
    ids = [str(4479944 - 7 * at) for at in range(ROWS)]
    lineages = [f"k__Bacteria; p__{('Firmicutes', 'Bacteroidetes')[at % 2]}; c__" for at in range(ROWS)]
    table = pd.DataFrame(counts * 1.0, pd.Index(ids, name="#OTU ID"), samples).assign(taxonomy=lineages)
    path = saved(tmp_path / "otu.tsv", "# Constructed from biom file\n" + table.to_csv(sep=separator))
    matrix = matrix_of(path, transpose=transpose)
    taxa = matrix.columns if transpose else matrix.rows
    assert (list(taxa.index), list(taxa["taxonomy"])) == (ids, lineages)
    np.testing.assert_array_equal(matrix.dense_loader(slice(None))(), counts.T if transpose else counts)


@pytest.mark.parametrize(
    ("content", "rows", "columns"),
    [
        ('"","0.5","1.5"\n"0.1",1,2\n"0.2",3,4\n', ["0.1", "0.2"], ["0.5", "1.5"]),
        ('"7","2"\n1,2\n3,4\n', ["0", "1"], ["7", "2"]),
        ('"1" "2"\n"1" 1 2\n"2" 3 4\n', ["1", "2"], ["1", "2"]),
    ],
)
def test_r_quotes_a_header_of_numbers(read, content, rows, columns):
    assert_same(read(content), pd.DataFrame([[1, 2], [3, 4]], rows, columns, float))


def test_quotes_around_every_field_or_around_decimal_commas_show_no_header(read):
    assert read('"7","2"\n"1","2"\n"3","4"\n').shape == (3, 2)
    assert read('"7,5","2,5"\n1,"2,5"\n3,4\n').shape == (3, 2)


QUALTRICS = {
    "StartDate": ("Start Date", "2024-03-01 10:00:00"),
    "EndDate": ("End Date", "2024-03-01 10:05:00"),
    "Status": ("Response Type", "IP Address"),
    "Progress": ("Progress", 100),
    "Duration (in seconds)": ("Duration (in seconds)", np.arange(ROWS) + 60),
    "ResponseId": ("Response ID", [f"R_{at}x" for at in range(ROWS)]),
    "RecipientEmail": ("Recipient Email", ""),
    "UserLanguage": ("User Language", "EN"),
}


@pytest.mark.parametrize("extra_rows", [1, 2])
@pytest.mark.parametrize("fields", [list(QUALTRICS), ["ResponseId"], []])
def test_qualtrics_has_rows_of_descriptions_and_fields_of_its_own(read, extra_rows, fields):
    table = pd.DataFrame({name: QUALTRICS[name][1] for name in fields}, ANSWERS.index).join(ANSWERS)
    questions = [QUALTRICS[name][0] for name in fields] + [f"How often,\nif ever, do you {name}?" for name in ANSWERS]
    described = [questions, [json.dumps({"ImportId": name}) for name in table]][:extra_rows]
    found = read(pd.concat([pd.DataFrame(described, columns=table.columns), table]))
    assert_answers(found)
    assert found.index[1] == ("R_1x" if fields else "1")
    assert f"{extra_rows} line(s) of descriptions" in found.attrs["notes"]
    assert ("Qualtrics's own fields: 'StartDate'" in found.attrs["notes"]) == (len(fields) > 1)


def test_the_legacy_export_of_qualtrics_names_its_fields_in_the_second_row(read):
    header = "V1,V2,V3,V4,Q1,Q2\nResponseID,StartDate,EndDate,Finished,How old?,How tall?\n"
    found = read(header + "R_a,2014-01-01,2014-01-01,1,30,170\nR_b,2014-01-02,2014-01-02,0,40,180\n")
    assert_same(found, pd.DataFrame([[30, 170], [40, 180]], ["R_a", "R_b"], ["Q1", "Q2"], float))


def test_a_first_respondent_who_answers_in_words_is_no_description(read):
    with pytest.raises(hdscale.InputError, match="line 2, column 'a': 'not sure'"):
        read("a,b\nnot sure,not sure\n1,2\n3,4\n")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("anything else?", PROSE),
        ("q9", [cell if at % 9 == 8 else "" for at, cell in enumerate(PROSE)]),
        ("Remarks", ["ok", "", "came late", "ok"] * (ROWS // 4)),
    ],
)
def test_free_text_is_left_out_and_named(read, name, cells):
    for found in (read(ANSWERS.assign(**{name: cells})), table_of(ANSWERS.assign(**{name: cells}))):
        assert_answers(found)
        assert f"left out as free text: {name!r}" in found.attrs["notes"]


def test_remarks_in_the_first_column_are_no_labels(read):
    assert_answers(read(pd.DataFrame({"notes": ["ok", "", "came late", "ok"] * (ROWS // 4)}).join(ANSWERS)))


def test_remarks_may_begin_after_the_first_rows_or_in_a_later_file(tmp_path):
    first = saved(tmp_path / "1.csv", "a,b,comments\n" + "1,2,\n" * 300 + "1,2,late\n")
    assert table_of([first, saved(tmp_path / "2.csv", "a,b,comments\n3,4,10\n")]).shape == (302, 2)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("q5", ["3"] * (ROWS - 1) + ["3 or so"]),
        ("notes", ["3"] * (ROWS - 1) + ["3o"]),
        ("q5", ["not at all", "a little", "very much", "a little"] * (ROWS // 4)),
        ("dose", [f"{at} mg" for at in range(ROWS)]),
        ("q5", SEVERITY),
    ],
)
@pytest.mark.parametrize("place", [1, 4])
def test_a_slip_or_a_few_answers_are_not_free_text(read, name, cells, place):
    table = ANSWERS.copy()
    table.insert(place, name, cells)
    with pytest.raises(hdscale.InputError, match=f"column {name!r}.*--recode"):
        read(table)


def test_a_first_column_of_answers_is_not_taken_for_labels(read):
    table = pd.DataFrame({"pain": SEVERITY}).join(ANSWERS)
    with pytest.raises(hdscale.InputError, match=r"'pain' repeats a few words.*--recode.*--row"):
        read(table)
    assert_answers(read(table, row="pain"))
    assert_answers(read(table.assign(pain=np.repeat(list("abcd"), ROWS // 4))))


@pytest.mark.parametrize("purpose", [ANY_MATRIX, RATINGS])
@pytest.mark.parametrize("first", ["id", "age"])
def test_four_columns_with_words_in_the_second_are_wide(read, purpose, first):
    ids = np.arange(ROWS) if first == "id" else np.arange(ROWS) // 2
    table = pd.DataFrame({first: ids, "sex": ["male", "female"] * (ROWS // 2), "bmi": 20, "score": ANSWERS["q1"]})
    with pytest.raises(hdscale.InputError, match=r"column 'sex': 'male' .*--recode"):
        read(table, purpose=purpose)
    assert list(read(table, purpose=purpose, recode={"male": 0, "female": 1}))[-3:] == ["sex", "bmi", "score"]


def test_three_columns_with_an_id_and_a_few_answers_are_wide(read):
    with pytest.raises(hdscale.InputError, match=r"column 'pain'.*--recode"):
        read(pd.DataFrame({"subject": range(ROWS), "pain": SEVERITY, "score": 1}), purpose=RATINGS)


def test_four_columns_with_names_in_the_second_are_wide_and_lists_of_entries_stay_long(read):
    names = [f"n{at}" for at in range(ROWS)]
    found = read(pd.DataFrame({"id": range(ROWS), "name": names, "score": 1, "age": 2}))
    assert (list(found.index), list(found)) == (names, ["score", "age"])
    entries = pd.DataFrame({"who": np.arange(ROWS) // 4, "film": names, "rating": 3})
    assert read(entries.assign(date="2024-01-31")).shape == (ROWS // 4, ROWS)
    assert read(entries.assign(film=list("abcd") * (ROWS // 4), price=1)).shape == (ROWS // 4, 4)
    assert "columns not used: 'helpful'" in read(entries.assign(helpful=1)).attrs["notes"]


@pytest.mark.parametrize("name", ["ID", "subject", " Subj. No ", "participant_id", "WorkerId", "Patient", "id_child"])
@pytest.mark.parametrize("ids", [np.arange(ROWS) + 100, np.arange(ROWS) // 8], ids=["distinct", "repeated"])
@pytest.mark.parametrize("place", [0, 2, 4])
def test_an_id_column_anywhere_labels_the_rows(read, name, ids, place):
    table = ANSWERS.copy()
    table.insert(place, name, ids)
    for found in (read(table), table_of(table)):
        assert_answers(found)
        assert list(found.index) == list(map(str, ids))


def test_further_ids_are_attributes(tmp_path):
    table = ANSWERS.assign(subject=np.arange(ROWS) // 4, ID=np.arange(ROWS) + 100)
    assert list(matrix_of(table).rows) == ["subject"]
    named = table.set_axis([f"r{at}" for at in range(ROWS)])
    for data in (named, saved(tmp_path / "t.csv", named.to_csv())):
        matrix = matrix_of(data)
        assert (list(matrix.rows.index), list(matrix.rows)) == (list(named.index), ["subject", "ID"])
        assert "attributes and not as values: 'subject', 'ID'" in "; ".join(matrix.notes)


def test_a_variable_that_is_named_like_an_id(read):
    table = ANSWERS.assign(party_id=ANSWERS["q1"])
    with pytest.raises(hdscale.InputError, match=r"'party_id' is named like an id.*--select"):
        read(table)
    assert list(read(table, select=["*", "party_id"])) == list(table)
    others = ANSWERS.assign(**{"ID": np.linspace(0, 1, ROWS), "Larry Craig (ID)": 1, "lipid": 2, "COVID": 3, "ID2": 4})
    assert list(read(others)) == list(table_of(others)) == list(others)


def test_none_among_answers_needs_a_meaning(read, monkeypatch):
    monkeypatch.setattr(text_stream, "PIECE_BYTES", 64)
    table, meanings = ANSWERS.assign(pain=np.sort(SEVERITY), age=["None", 30] * 20), {"mild": 1, "moderate": 2}
    with pytest.raises(hdscale.InputError, match=r"column 'pain': 'None' could be an answer.*none=0.*--missing none"):
        read(table, recode=meanings)
    nones = (SEVERITY == "None").sum()
    assert (read(table, recode=meanings | {"none": 0})["pain"] == 0).sum() == nones
    assert read(table, recode=meanings, missing="none")["pain"].isna().sum() == nones
    assert read(table.assign(pain="Mild"), recode=meanings)["age"].isna().sum() == 20


def test_none_as_a_rating_needs_a_meaning_and_as_an_id_is_kept(read):
    content = "user,item,rating\nNone,a,None\nNA,a,Mild\n"
    with pytest.raises(hdscale.InputError, match="line 2, column 'rating': 'None' could be an answer"):
        read(content, recode={"mild": 1})
    assert read(content, recode={"mild": 1, "none": 0})["a"].to_dict() == {"NA": 1, "None": 0}
    assert list(read("who,film,rating\n1,None,2\n1,NA,3\n2,Up,4\n")) == ["NA", "None", "Up"]


@pytest.mark.parametrize("lazy", [False, True])
def test_polars_frames(lazy):
    def as_polars(frame):
        converted = pl.from_arrow(pa.table(frame))
        return converted.lazy() if lazy else converted

    wide = ANSWERS.assign(q4=[np.nan, 1.5] * (ROWS // 2), name=[f"n{at}" for at in range(ROWS)])
    long = pd.DataFrame({"user": [1, 1, 2], "item": pd.Categorical(list("aba")), "rating": [3.0, 4, 5]})
    for frame in (wide, long, ANSWERS):
        assert_same(table_of(as_polars(frame)), table_of(frame))
    with pytest.raises(hdscale.InputError, match="empty"):
        table_of(as_polars(ANSWERS[:0]))
    topics = pd.DataFrame({"item": list(ANSWERS), "topic": list("xxyy")})
    assert list(hdscale.select_graph(as_polars(ANSWERS), nodes=as_polars(topics))["topic"].values) == list("xxyy")


def test_the_limit_of_the_csv_module_is_left_alone(read):
    program = "import csv; limit = csv.field_size_limit(); import hdscale.readers.formats.dialect; "
    subprocess.run([sys.executable, "-c", program + "assert csv.field_size_limit() == limit"], check=True)
    before = csv.field_size_limit(1000)
    try:
        assert read(f'name,a,b\n"{"x" * 5000}\ny",1,2\nz,3,4\n').shape == (2, 2)
        assert csv.field_size_limit() == 1000
    finally:
        csv.field_size_limit(before)
