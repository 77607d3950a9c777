"""Each real file, read with the options that the manual gives, against a reading made with other libraries."""

import zipfile

import av
import numpy as np
import pandas as pd
import pytest

from hdscale.store.external_sort import iter_batches
from tests.inputs import assert_same, matrix_of, table_of


def as_text(frame):
    return frame.astype(float).set_axis([*map(str, frame.index)]).set_axis([*map(str, frame.columns)], axis=1)


def entries_of(matrix):
    rows, columns = matrix.rows.index, matrix.columns.index
    return {
        (row_id, column_id): value
        for row, column, values, _ in iter_batches(matrix)
        for row_id, column_id, value in zip(rows[row], columns[column], values, strict=True)
    }


@pytest.mark.parametrize(
    ("name", "congress"), [("S109_votes.csv", 109), ("S116_votes.csv", 116), ("sen109kh.ord", 109)]
)
def test_roll_calls(data, name, congress):
    votes = pd.read_csv(data / "votes" / f"S{congress}_votes.csv").astype({"icpsr": int}).query("icpsr < 99800")
    votes["side"] = np.select([votes["cast_code"].between(1, 3), votes["cast_code"].between(4, 6)], [1, -1], np.nan)
    expected, table = (
        as_text(votes.pivot(index="rollnumber", columns="icpsr", values="side")),
        table_of(data / "votes" / name),
    )
    assert_same(table[list(expected)], expected)
    assert table.shape == expected.shape
    assert set(matrix_of(data / "votes" / name).columns["party"]) == {"D", "I", "R"}


@pytest.mark.parametrize(
    ("name", "options", "reference"),
    [
        ("networks/stock_prices.csv.gz", {}, {}),
        ("networks/motivation_survey.csv", {}, {}),
        ("networks/sachs.2005.continuous.txt", {}, {"sep": "\t"}),
        ("networks/drosophila.csv.gz", {}, {"index_col": 0, "na_filter": False}),
        ("votes/senate_voting_data.txt", {"drop": "missing_votes"}, {"sep": "\t", "index_col": 0}),
    ],
)
def test_wide_tables(data, name, options, reference):
    expected = pd.read_csv(data / name, dtype=str, **reference)
    expected = expected.drop(columns=options.get("drop", [])).rename(columns=str.strip)
    assert_same(table_of(data / name, **options), as_text(expected))


def test_ratings_as_a_folder_and_as_a_zip(data, tmp_path):
    for folder, name, form in (
        (data / "ratings" / "ml-latest-small", "ratings.csv", {}),
        (data / "ratings" / "movietweetings", "ratings.dat", {"sep": "::", "header": None, "engine": "python"}),
    ):
        lines = pd.read_csv(folder / name, dtype=str, **form).to_numpy()
        expected = {(user, item): float(rating) for user, item, rating, _ in lines}
        with zipfile.ZipFile(tmp_path / "ratings.zip", "w") as archive:
            for file in folder.iterdir():
                archive.write(file, f"{folder.name}/{file.name}")
        for source in (folder, tmp_path / "ratings.zip"):
            assert entries_of(matrix_of(source)) == expected


def test_who_is_named_in_which_verse(data):
    path = data / "networks" / "BibleData-PersonVerse.csv"
    matrix = matrix_of(path, row="reference_id", column="person_id", absent="zero", missing="NA")
    lines = pd.read_csv(path, usecols=["reference_id", "person_id"])
    assert entries_of(matrix) == {(verse.strip(), person.strip()): 1 for verse, person in lines.dropna().to_numpy()}
    assert len(matrix.rows) == lines["reference_id"].nunique()


def test_letters(data):
    with np.load(path := data / "ocr" / "letters.npz") as arrays:
        np.testing.assert_array_equal(matrix_of(path).dense_loader(slice(None))(), arrays["pixels"])


@pytest.mark.parametrize(
    ("name", "shape"),
    [("demo.avi", (51, 48, 48)), ("escalator.avi", (198, 130, 160)), ("highway.mpg", (1700, 240, 320))],
)
def test_video(data, name, shape):
    matrix = matrix_of(data / "video" / name)
    assert (len(matrix.rows), *matrix.row_shape) == shape
    with av.open(data / "video" / name) as container:
        first = next(container.decode(video=0)).to_ndarray(format="gray")
    np.testing.assert_array_equal(matrix.dense_loader(slice(0, 1))()[0], first.ravel())
