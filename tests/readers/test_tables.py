"""Long tables, wide tables and roll calls in text files, and the errors that name a bad line."""

import gzip

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import hdscale
from hdscale.readers.formats import text_stream

LONG = (
    "user,item,rating,date\n1,10,4.5,2020-01-13\n1,20,3,2020-01-14\n2,10,0,2020-02-15\n3,30,2.5,2020-03-16\n"
    "1,10,1.5,2019-12-17\n"
)
WIDE = "name,a,b,c\nann,1.5,2,NA\nbob,0.25,,3\ncy,-1,4,5\ndi,2,1,0\n"
VOTES = "congress,chamber,rollnumber,icpsr,cast_code\n" + "".join(
    f"109,Senate,{roll},{member},{code}\n"
    for roll, codes in ((1, "1169"), (2, "1111"), (10, "6691"))
    for member, code in zip((99910, 7, 8, 40), codes, strict=True)
)
CLEAN = {
    LONG: xr.DataArray(
        [[4.5, 3, np.nan], [0, np.nan, np.nan], [np.nan, np.nan, 2.5]],
        {"row": ["1", "2", "3"], "column": ["10", "20", "30"]},
    ),
    WIDE: xr.DataArray(
        [[1.5, 2, np.nan], [0.25, np.nan, 3], [-1, 4, 5], [2, 1, 0]],
        {"row": ["ann", "bob", "cy", "di"], "column": list("abc")},
    ),
    VOTES: xr.DataArray([[1, -1, 0], [1, 1, 1], [-1, 0, 1]], {"row": [1, 2, 10], "column": ["7", "8", "40"]}),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return hdscale.ingest(tmp_path / name, tmp_path / "m.zarr", overwrite=True, **options).compute()

    return read


@pytest.mark.parametrize("content", CLEAN, ids=["long", "wide", "votes"])
def test_each_layout_through_a_store(read, content):
    xr.testing.assert_equal(read(content), CLEAN[content])


@pytest.mark.parametrize(
    "content",
    [
        LONG.replace("user,item,rating,date", " User ID ,MOVIE_ID,Rating,Date"),
        LONG.split("\n", 1)[1],
        LONG.replace("\n1,", "\n1.0,"),
        pd.read_csv(pd.io.common.StringIO(LONG)).iloc[:, ::-1].to_csv(),
        *(
            pd.read_csv(pd.io.common.StringIO(LONG), parse_dates=["date"]).to_csv(index=False, date_format=spelling)
            for spelling in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%b %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%Y%m%d")
        ),
    ],
)
def test_headers_ids_and_dates_in_other_spellings(read, content):
    xr.testing.assert_equal(read(content), CLEAN[LONG])


def test_compressed_parquet_and_other_encodings(read):
    xr.testing.assert_equal(read(gzip.compress(LONG.encode()), "r.csv.gz"), CLEAN[LONG])
    xr.testing.assert_equal(
        read(pd.read_csv(pd.io.common.StringIO(WIDE), index_col=0).to_parquet(), "w.parquet"), CLEAN[WIDE]
    )
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(hdscale.InputError, match="--encoding"):
            read(WIDE.replace("ann", "zoë").encode(encoding))
        assert read(WIDE.replace("ann", "zoë").encode(encoding), encoding=encoding)["row"][0] == "zoë"


def test_ids_stay_distinct_and_unchanged(read):
    odd = ["0042", "42", "NA", "1e3", str(2**53), str(2**53 + 1), "late-alphabetic-id"]
    opened = read(
        "user,item,rating\n"
        + "".join(f"{at + 100},1,3\n" for at in range(100_000))
        + "".join(f"{id},1,{at}\n" for at, id in enumerate(odd))
    )
    assert opened.sizes["row"] == 100_007
    assert opened.sel(row=odd).values.ravel().tolist() == list(range(7))


@given(st.lists(st.text('ab0é, "\n', min_size=1, max_size=12).map(str.strip).filter(bool), min_size=1, max_size=60))
def test_any_text_is_an_id(tmp_path, monkeypatch, ids):
    monkeypatch.setattr(text_stream, "PIECE_BYTES", 64)
    table = pd.DataFrame({"user": ids, "item": "x", "rating": range(len(ids))})
    table.to_csv(tmp_path / "r.csv", index=False)
    opened = hdscale.ingest(tmp_path / "r.csv", tmp_path / "m.zarr", delimiter=",", header=True, overwrite=True)
    assert dict(zip(opened["row"].values, opened.values.ravel(), strict=True)) == dict(
        zip(ids, table["rating"], strict=True)
    )


def test_a_late_decimal_is_not_rounded(read, monkeypatch):
    monkeypatch.setattr(text_stream, "PIECE_BYTES", 2**10)
    opened = read("a,b\n" + "1,\n" * 2000 + "300,2\n" * 500 + "0.1,3\n")
    np.testing.assert_array_equal(opened[[0, 2000, -1]], [[1, np.nan], [300, 2], [0.1, 3]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (LONG + "\n4,10,five,2020-01-01\n", "line 8, column 'rating': 'five' is not a number"),
        (LONG + "4,10\n", "line 7 has 2 fields where the table has 4"),
        (LONG + "4,10,inf,2020-01-01\n", "line 7: the value is infinite"),
        (LONG + '4,10,3,"2020\n5,10,3,2020-01-01\n', "line 7 has a quote that is never closed"),
        (LONG + "4,10,3,someday\n", "line 7, column 'date': 'someday' is not a time"),
        ("user,item,rating,date\n1,2,3,01/02/2024\n", "day or month first"),
        ("user;item;rating\n1;2;1,234\n", "decimal comma or a thousands separator"),
        (WIDE + "ed,1,x,2\n", "line 6, column 'b': 'x' is not a number"),
        ("row,column,value\n1,2,3\n", "--absent"),
        ("user,item,rating\n", "no entries"),
        ("a,b\n", "no rows"),
        ("0,1,2\n1,0,2\n2,1,5\n", "--header or --no-header"),
        ("", "is empty"),
        ("x\n1\n2\n", "only one column"),
        (VOTES + "109,Senate,3,7,12\n", "cast_code 12"),
        (VOTES + "109,Senate.,3,7,1\n", "line 14, column 'chamber': 'Senate.' is not House or Senate"),
    ],
)
def test_errors_name_the_cause_and_the_line(read, tmp_path, content, message):
    with pytest.raises(hdscale.InputError, match=message):
        read(content)
    assert [path.name for path in tmp_path.iterdir()] == ["table.csv"]


def test_lines_left_out_are_counted(read):
    notes = " ".join(read(LONG + ",10,3,2020-01-01\n4,10,NA,2020-01-01\n").attrs["notes"])
    assert all(note in notes for note in ("1 lines with no id", "1 lines with no value", "1 entries repeat a pair"))


def test_wide_tables_without_a_header_or_with_rs_row_names(read):
    assert read("1,0,1\n0,1,1\n1,1,0\n").shape == (3, 3)
    assert read("yes,no\nno,no\n").values.tolist() == [[1, 0], [0, 0]]
    assert read("2019,2020,2021\n1.5,2.5,3.5\n0.5,1.5,2.5\n")["column"].values.tolist() == ["2019", "2020", "2021"]
    xr.testing.assert_equal(read(WIDE.removeprefix("name,")), CLEAN[WIDE])


def test_a_lone_word_in_the_first_line_is_an_id_and_not_a_header(read):
    for first in ("abc,12,4.5", "7,abc,4.5"):
        assert read(f"{first}\n1,2,3\n2,2,1\n", layout="long", absent="missing").attrs["entries"] == 3


def test_totals_grouped_digits_and_labels_in_a_later_column(read):
    xr.testing.assert_equal(read(WIDE + "Total,2.75,7,8\n"), CLEAN[WIDE])
    xr.testing.assert_equal(read(LONG + "Total,,11.5,\n"), CLEAN[LONG])
    for content in ('a,name,b\n1.5,x,"1,200.5"\n2,y,3\n', "a;name;b\n1,5;x;1.200,5\n2;y;3\n"):
        assert read(content).sel(row="x").values.tolist() == [1.5, 1200.5]


def test_options_drop_keep_recode_and_transpose(read):
    opened = read(
        "id,group,q1,q2,note\n7,x,agree,9,hi\n8,y,Disagree,1,ho\n",
        drop="note",
        attributes=["group"],
        recode={"agree": 1, "disagree": 0, 9: None},
        transpose=True,
    )
    np.testing.assert_array_equal(opened, [[1, 0], [np.nan, 1]])
    assert (opened["column"].values.tolist(), opened["group"].values.tolist()) == (["7", "8"], ["x", "y"])
    with pytest.raises(hdscale.InputError, match="'min_votes' does not apply"):
        read(WIDE, min_votes=3)


@pytest.mark.parametrize("part_bytes", [16, 2**20])
def test_the_netflix_layout_in_one_file_or_many(read, tmp_path, monkeypatch, part_bytes):
    monkeypatch.setattr(text_stream, "PIECE_BYTES", part_bytes)
    movies = [
        "10:\n1,4.5,2020-01-13\n2,0,2020-02-15\n1,1.5,2019-12-17\n",
        "20:\r\n1,3,2020-01-14\r\n",
        "30:\n3,2.5,2020-03-16\n",
    ]
    xr.testing.assert_equal(read("".join(movies), "combined_data_1.txt"), CLEAN[LONG])
    (tmp_path / "training").mkdir()
    for at, movie in enumerate(movies):
        (tmp_path / "training" / f"mv_{at}.txt").write_text(movie)
    for source in (tmp_path / "training", str(tmp_path / "training" / "mv_*")):
        xr.testing.assert_equal(hdscale.ingest(source, tmp_path / "m.zarr"), CLEAN[LONG])


def test_movielens_u_data_and_a_later_file_wins(read, tmp_path):
    assert read("196\t242\t3\t881250949\n186\t302\t4\t891717742\n", "u.data").attrs["absent"] == "missing"
    for day, rating in ((9, 2), (10, 5)):
        (tmp_path / f"day{day}.csv").write_text(f"user,item,rating\n1,1,{rating}\n")
    assert hdscale.ingest(str(tmp_path / "day*.csv"), tmp_path / "days.zarr").values.tolist() == [[5]]


def test_roll_call_options(read):
    assert read(VOTES, absence="nay").values.tolist() == [[1, -1, -1], [1, 1, 1], [-1, -1, 1]]
    assert read(VOTES, min_minority=0.1)["row"].values.tolist() == [1, 10]
    assert read(VOTES, min_votes=3)["column"].values.tolist() == ["7"]
    assert read(VOTES + "110,Senate,1,7,1\n")["row"].values.tolist()[2:] == ["109/Senate/10", "110/Senate/1"]


def test_a_file_of_names_with_no_header_keeps_its_first_line(tmp_path):
    (tmp_path / "movies.dat").write_text("".join(f"{at}::Film {at} (199{at})::Drama\n" for at in range(4)))
    fit = hdscale.select_graph(np.random.default_rng(0).random((50, 4)), nodes=tmp_path / "movies.dat")
    assert list(fit["name"].values) == [f"Film {at} (199{at})" for at in range(4)]
