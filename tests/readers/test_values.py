"""No value, id or line is changed or lost in silence, however late it comes; and the options that pick values."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from click.testing import CliRunner

import hdscale
from hdscale.cli import main
from hdscale.readers.formats import dialect, text_stream
from hdscale.readers.options import RATINGS
from tests.inputs import matrix_of, saved, table_of

MILLION = 1_000_000
WIDE = "name,q1,q2,age,note\nann,1,-999,30,hi\nbob,refused,2.5,41,ho\ncy,3,none,52,\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(text_stream, "PIECE_BYTES", 2**10)
    return lambda content, **options: table_of(saved(tmp_path / "t.csv", content), **options)


@pytest.fixture(scope="module")
def million():
    lines = "".join(f"{user},#,3\n" for user in range(1000))
    return "user,item,rating\n" + "".join(lines.replace("#", str(item)) for item in range(1000))


def test_odd_ids_and_values_a_million_lines_in(tmp_path, million):
    matrix = matrix_of(saved(tmp_path / "t.csv", million + "007,x,3.1\n7,1.0,16777217\n8,,2\n9,x,NA\n7,7,0\n"))
    rows, columns = matrix.rows.index, matrix.columns.index
    whole = scipy.sparse.csr_array((matrix.data[:], matrix.indices[:], matrix.indptr), matrix.shape)
    found = [whole[rows.get_loc(row), columns.get_loc(item)] for row, item in (("007", "x"), ("7", "1.0"), ("7", "7"))]
    assert (found, matrix.entries) == ([3.1, 16777217, 0], MILLION + 2)
    assert all(note in "; ".join(matrix.notes) for note in ("1 lines with no id", "1 lines with no value", "1 entries"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1,1,t", "'t', among numbers other than 0 and 1, is not a number"),
        ("1,1,3,5", "has 4 fields"),
        ("1,1,9007199254740993", "too many digits"),
    ],
)
def test_an_error_a_million_lines_in_gives_its_line(tmp_path, million, line, message):
    with pytest.raises(hdscale.InputError, match=f"line 1,000,002.*{message}"):
        matrix_of(saved(tmp_path / "t.csv", million + line))


def test_a_wide_table_changes_type_a_million_lines_in(tmp_path):
    matrix = matrix_of(saved(tmp_path / "t.csv", "a,b\n" + "1,\n" * MILLION + "-128,0.1\n"))
    np.testing.assert_array_equal(matrix.dense_loader(slice(MILLION - 1, MILLION + 1))(), [[1, np.nan], [-128, 0.1]])


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ("a;b\n1,5;2\n", "1.200;2\n", "line 1,003, column 'a': '1.200' has a point where"),
        ("a;b\n1.5;2\n", "1,200;2\n", "line 1,003, column 'a': '1,200' has a comma where"),
        ("a;b\n1.200;2\n", "1,5;2\n", "line 1,003, column 'a': '1,5' has a comma where"),
        ("a;b\nyes;2\n", "4;2\n", "line 2, column 'a': 'yes', among numbers"),
        ("a;b\n1;2\n", "1;T\n", "line 1,003, column 'b': 'T', among numbers"),
    ],
)
def test_the_parts_of_a_file_are_held_to_one_spelling(read, start, end, message):
    with pytest.raises(hdscale.InputError, match=message):
        read(start + "1;2\n" * 1000 + end)


def test_an_early_clue_settles_later_numbers_and_dates(read, tmp_path):
    assert read("a;b\n1,5;2\n" + "1;2\n" * 1000 + "1,200;2\n").values[-1, 0] == 1.2
    assert read("a;b\n1.000,5;2\n" + "1;2\n" * 1000 + "1.200;2\n").values[-1, 0] == 1200
    start, end = "user,item,rating,date\n", "1,1,5,02/03/2024\n" * 200 + "1,1,2,03/02/2024\n"
    assert read(start + "1,1,3,13/01/2024\n" + end).values == 5
    assert read(start + "1,1,3,01/13/2024\n" + end).values == 2
    assert (read(start + end, day_first=True).values, read(start + end, day_first=False).values) == (5, 2)
    with pytest.raises(hdscale.InputError, match=r"line 204, .* does not have the day first"):
        read(start + "1,1,3,13/01/2024\n" + end + "1,1,3,01/13/2024\n")
    assert read("date,a\n01/02/2024,1\n02/02/2024,2\n", day_first=True).index[0].startswith("2024-02-01")


def test_a_late_value_in_a_nameless_column_is_not_lost(read):
    with pytest.raises(hdscale.InputError, match="line 302 has a value in column 3"):
        read("a,b,\n" + "1,2,\n" * 300 + "1,2,3\n")


def test_two_stray_quotes_do_not_swallow_the_lines_between(read):
    start = "user,item,rating,review\n" + "1,1,1,ok\n" * 9
    with pytest.raises(hdscale.InputError, match="line 11 has a quote"):
        read(start + '2,1,3,"great\n3,1,4,ok\n4,1,5,"bad\n')
    assert len(read(start + '2,1,3,"two\nlines"\n3,1,4,a 5" disk\n4,1,5,' + "long " * 50_000 + "\n")) == 4


def test_separators_inside_quotes_are_text(read):
    assert list(read('user item rating\n"a  b"   1 2\n').index) == ["a  b"]
    assert list(read('user::item::rating\n"a::b"::1::2\n').index) == ["a::b"]


def test_ids_that_look_the_same_are_one_and_are_counted(read):
    table = read("user,item,rating\n1,Zoe\u0308 B,1\n2,Zoë B,2\n3,Zoë\xa0B,3\n4,zoë b,4\n")
    assert list(table) == ["Zoë B", "zoë b"]
    assert "2 ids were joined" in table.attrs["notes"]


@pytest.mark.parametrize(
    ("content", "columns", "rows"),
    [
        ("country,2019,2020\nPeru,5,6\nMali,7,8\n", ["2019", "2020"], 2),
        ("user,10.0,20.0\n1.0,4.5,3\n2.0,1,2\n", ["10", "20"], 2),
        ("1.5,2,3,4,5,6,7,8\n" + "3,1,4,1,5,9,2,6.5\n" * 2, ["1.5", *"2345678"], 2),
        (",1,1\n1,0,1\n1,1,0\n", list("012"), 3),
        ("a,i,j,n,z\n1,2,3,4,5\n2,3,4,5,6\n", list("aijnz"), 2),
        (",user,item\n0,a,x\n1,b,y\n", list("xy"), 2),
        ("id,a,b\n1,2,3\n1,4,5\n", list("ab"), 2),
    ],
)
def test_headers_and_layouts_that_could_pass_for_others(read, content, columns, rows):
    table = read(content)
    assert (list(table), len(table)) == (columns, rows)


def test_a_first_row_of_words_is_not_taken_for_the_header(read):
    with pytest.raises(hdscale.InputError, match="line 2, column 'a': 'agree'"):
        read(",a,b\nx,agree,refused\ny,1,2\n")


def test_three_columns_of_numbers_with_no_header_ask_for_the_layout(read):
    content = "".join(f"{at // 3},{at},2.5\n" for at in range(1, 13))
    with pytest.raises(hdscale.InputError, match="--layout long"):
        read(content)
    assert (read(content, purpose=RATINGS).shape, read(content, layout="wide").shape) == ((5, 12), (12, 3))


def test_select_and_missing_in_a_wide_table(read):
    table = read(WIDE, select="q*", missing=[-999, "Refused"])
    np.testing.assert_array_equal(table, [[1, np.nan], [np.nan, 2.5], [3, np.nan]])
    assert (list(table.index), list(table)) == (["ann", "bob", "cy"], ["q1", "q2"])
    assert "cells read as missing: '-999' (1), 'none' (1), 'refused' (1)" in table.attrs["notes"]
    assert list(read(WIDE, drop=["q*", "note"])) == list(read(WIDE, select=" AGE")) == ["age"]
    with pytest.raises(hdscale.InputError, match="--select names the column 'q3'"):
        read(WIDE, select=["q1", "q3"])


def test_select_and_missing_in_a_long_table(read):
    table = read("user,item,rating\n1,a,-1\n1,b,2\n2,a,3\n2,c,4\nNA,a,5\n", select=["a", "b"], missing=[-1, "NA"])
    np.testing.assert_array_equal(table, [[np.nan, 2], [3, np.nan]])
    assert "1 lines with no id were left out; 1 lines with no value" in table.attrs["notes"]


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, scipy.sparse.csr_array])
def test_select_and_missing_in_an_array(form, starved):
    options = {"absent": "missing"} if form is scipy.sparse.csr_array else {}
    starved()
    values = np.tile(np.float32([[1, -99.9, 3], [4, 5, -99.9]]), (10_000, 1))
    table = table_of(form(values), select=[1, 2], missing=-99.9, **options)
    np.testing.assert_array_equal(table, np.where(values < 0, np.nan, values)[:, 1:])
    assert list(table) == ["1", "2"]


def test_the_options_on_the_command_line(tmp_path):
    arguments = [saved(tmp_path / "t.csv", WIDE), "-o", tmp_path / "m.zarr", "--missing", "-999,refused"]
    result = CliRunner().invoke(main, ["ingest", *map(str, arguments), "--select", "q1", "--select", "q2"])
    assert result.exit_code == 0, result.output
    assert hdscale.open_matrix(tmp_path / "m.zarr").sum("row").values.tolist() == [4, 2.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item\n1,a\nuser,item\n2,b\n", "line 3 repeats the header"),
        ("user,item,rating\n1,a,2\nuser,item,rating\n2,b,3\n", "line 3, column 'rating'"),
        ("a,b\n1,2\n3\n4,5\n", "line 3 has 1 fields"),
    ],
)
def test_a_line_that_does_not_belong(read, content, message):
    with pytest.raises(hdscale.InputError, match=message):
        read(content)


def test_very_long_lines(read):
    values = np.random.default_rng(0).integers(0, 3, (5, 6000))
    content = pd.DataFrame(values, list("abcde")).add_prefix("s").to_csv(lineterminator="\r\n\r\n")
    np.testing.assert_array_equal(read(content, drop="s1"), np.delete(values, 1, axis=1))
    with pytest.raises(hdscale.InputError, match="line 13 has 3 fields"):
        read(content + "f,1,2\n")
    with pytest.raises(hdscale.InputError, match="line 13, column 's5999': 'x'"):
        read(content + "f" + ",1" * 5999 + ",x\n")


def test_a_table_of_words_asks_which_columns_are_ids(read):
    with pytest.raises(hdscale.InputError, match=r"in the columns 'b', 'c', 'd'\. .* --row and --column"):
        read("a,b,c,d,e\n" + "".join(f"k{at},u,v,w,1\n" for at in range(5)))


def test_limits_on_a_line(read, monkeypatch):
    with pytest.raises(hdscale.InputError, match="line 1 has more fields than the limit of 2,097,152"):
        read("1," * dialect.MAX_FIELDS + "\n")
    monkeypatch.setattr(text_stream, "MAX_LINE_BYTES", 2**20)
    with pytest.raises(hdscale.InputError, match="line 3 is longer than the limit of 1 MiB"):
        read("a,b\n1,2\n" + "1" * 2**22)


@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_a_comma_in_a_title_is_not_the_delimiter_of_lines_with_a_decimal_comma(read, delimiter):
    lines = "Study 4, second wave\nuser;item;rating\n1;10;4,5\n1;20;3,5\n2;10;0,5\n2;20;1,5\n"
    assert read(lines.replace(";", delimiter)).to_numpy().tolist() == [[4.5, 3.5], [0.5, 1.5]]


def test_a_total_with_two_ids_is_no_entry(read):
    lines = "user,item,rating\n1,10,4.5\n1,20,3\n2,10,0.5\n"
    with pytest.raises(hdscale.InputError, match="'Total' whose value, 8, is the sum of the others"):
        read(lines + "Total,40,8\n")
    assert list(read(lines + "Total,40,8\n", missing=["Total"]).index) == ["1", "2"]
    assert read(lines + "Total,10,2\n").loc["Total", "10"] == 2
