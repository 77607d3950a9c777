"""A vote table, a ratings table and a wide table, rewritten as people and programs save them."""

import csv
import gzip
import io
import lzma
import zipfile
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest

import hdscale
from hdscale.readers.formats import text_stream
from tests.inputs import assert_same, saved, table_of

NAN = np.nan
RATINGS = [
    ["user", "item", "rating", "date"],
    [1, "Amélie", 4.5, date(2020, 1, 13)],
    [1, "七人の侍", 3, date(2020, 1, 2)],
    [2, "Amélie", 0, date(2020, 2, 1)],
    [2, "Сталкер", None, date(2020, 2, 3)],
    [14226, "Сталкер", 2.5, date(2020, 3, 4)],
    [1, "Amélie", 1.5, date(2019, 12, 11)],
    [2, "Amélie", 1, date(2020, 1, 2)],
]
WIDE = [
    ["id", "größe", "体重", "c"],
    [7, 1.5, 2, None],
    [14226, 0.25, None, 3],
    [3, -1, 4, 1500.5],
    [90, 2, 1, 0],
]
VOTES = [["congress", "chamber", "rollnumber", "icpsr", "cast_code", "prob"]] + [
    [109, "Senate", roll, member, code, None if code == 9 else 97.5]
    for roll, codes in ((1, (1, 1, 6, 9)), (2, (1, 1, 1, 1)), (10, (6, 6, None, 1)))
    for member, code in zip((99910, 7, 8, 14226), codes, strict=True)
]
TABLES = {"ratings": RATINGS, "wide": WIDE, "votes": VOTES}
CLEAN = {
    "ratings": pd.DataFrame(
        [[4.5, NAN, 3], [0, NAN, NAN], [NAN, 2.5, NAN]], ["1", "2", "14226"], ["Amélie", "Сталкер", "七人の侍"]
    ),
    "wide": pd.DataFrame([row[1:] for row in WIDE[1:]], ["7", "14226", "3", "90"], WIDE[0][1:], dtype=float),
    "votes": pd.DataFrame([[1, -1, NAN], [1, 1, 1], [-1, NAN, 1]], ["1", "2", "10"], ["7", "8", "14226"], dtype=float),
}


def written(rows, mark=",", absent="", number=str, whole=str, dates="%Y-%m-%d", quote="", end="\n"):
    spell = {float: number, int: whole, str: str, date: lambda day: day.strftime(dates), type(None): lambda _: absent}
    return "".join(mark.join(quote + spell[type(cell)](cell) + quote for cell in row) + end for row in rows)


def comma(number):
    return str(number).replace(".", ",")


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def blank(rows):
    return [None] * len(rows[0])


TEXT = {
    "clean": written,
    "semicolons and decimal commas": lambda rows: written(rows, ";", number=comma),
    "quoted decimal commas": lambda rows: written(rows, number=comma, quote='"'),
    "tabs": lambda rows: written(rows, "\t"),
    "pipes": lambda rows: written(rows, "|"),
    "colons": lambda rows: written(rows, "::"),
    "blanks": lambda rows: written(rows, "  \t ", "NA", end=" \n  "),
    "quoted between blanks": lambda rows: written(rows, "  ", quote='"'),
    "quoted after a blank": lambda rows: written(rows, ", ", quote='"'),
    "padding": lambda rows: written(rows, " , "),
    "byte-order mark": lambda rows: "\ufeff" + written(rows),
    "CRLF": lambda rows: written(rows, end="\r\n"),
    "CR": lambda rows: written(rows, end="\r"),
    "mixed line ends": lambda rows: written(rows[:2], end="\r\n") + written(rows[2:4], end="\r") + written(rows[4:]),
    "no final newline": lambda rows: written(rows).rstrip(),
    "titles": lambda rows: "Export of 3 March, 2024\n\nConfidential\n" + written(rows),
    "padded title": lambda rows: written([["Report", *blank(rows)[1:]], *rows]),
    "names of groups": lambda rows: written([["Who", *blank(rows)[2:], "What"], *rows]),
    "export details": lambda rows: written([*([key, 12, *blank(rows)[2:]] for key in ("Site", "Wave")), *rows]),
    "separator line": lambda rows: "sep=;\n" + written(rows, ";"),
    "empty rows": lambda rows: written(rows, end="\n\n" + "," * (len(rows[0]) - 1) + "\n  \n"),
    "empty columns": lambda rows: written([[None, *row, None] for row in rows]),
    "quoted": lambda rows: written(rows, quote='"'),
    "NA": lambda rows: written(rows, absent="NA"),
    "#N/A": lambda rows: written(rows, absent="#N/A"),
    "14226.0": lambda rows: written(rows, whole="{:.1f}".format),
    "exponents": lambda rows: written(rows, number="{:E}".format),
    "spaced thousands": lambda rows: written(rows, ";", number=lambda x: comma(f"{x:_}").replace("_", "\xa0")),
    "header case": lambda rows: written(
        [[f" {n.upper()} " if len(n) > 1 and n.isascii() else n for n in rows[0]], *rows[1:]]
    ),
    "everything": lambda rows: "\ufeffReport\r\n\r\n" + written(rows, ";", "NA", comma, dates="%d.%m.%Y", end="\r\n"),
}
FILES = {
    "t.csv.gz": lambda rows: gzip.compress(written(rows).encode()),
    "T.TSV.GZ": lambda rows: gzip.compress(written(rows, "\t").encode()),
    "t.csv.xz": lambda rows: lzma.compress(written(rows).encode()),
    "t.zip": lambda rows: zipped({"README.md": "Hello", "t/t.csv": written(rows), "__MACOSX/t/t.csv": "\0"}),
    "t.parquet": lambda rows: pd.DataFrame(rows[1:], columns=rows[0]).to_parquet(),
    "t.xlsx": lambda rows: workbook(data=rows),
    "titled.xlsx": lambda rows: workbook(
        notes=[["About"], ["this file"]], data=[[], [None, "Report"], [], *([None, *row] for row in rows)], empty=[]
    ),
    "spaced.xlsx": lambda rows: workbook(data=[*rows[:3], [], *rows[3:]]),
    "as text.xlsx": lambda rows: workbook(data=csv.reader(written(rows, absent="NA").splitlines())),
}


@pytest.fixture(params=[16, 2**20], ids=["many parts", "one part"])
def parts(request, monkeypatch):
    monkeypatch.setattr(text_stream, "PIECE_BYTES", request.param)


@pytest.mark.parametrize("form", TEXT)
@pytest.mark.parametrize("kind", TABLES)
def test_text_as_people_save_it(tmp_path, parts, kind, form):
    assert_same(table_of(saved(tmp_path / "t.csv", TEXT[form](TABLES[kind]))), CLEAN[kind])


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("kind", TABLES)
def test_other_kinds_of_file(tmp_path, kind, name):
    assert_same(table_of(saved(tmp_path / name, FILES[name](TABLES[kind]))), CLEAN[kind])


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize(("name", "save"), [("t.csv", written), ("t.xlsx", lambda rows: workbook(data=rows))])
def test_no_header(tmp_path, kind, name, save):
    options = {"row": 0} if kind == "wide" else {}
    expected = CLEAN[kind].set_axis(list("012"), axis=1) if kind == "wide" else CLEAN[kind]
    assert_same(table_of(saved(tmp_path / name, save(TABLES[kind][1:])), **options), expected)


@pytest.mark.parametrize(
    "dates",
    ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%m-%Y %H:%M", "%Y/%m/%d", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ", "%Y%m%d"],
)
def test_dates_in_common_spellings_decide_the_latest_rating(tmp_path, parts, dates):
    assert_same(table_of(saved(tmp_path / "t.csv", written(RATINGS, dates=dates))), CLEAN["ratings"])


@pytest.mark.parametrize("kind", TABLES)
def test_text_in_another_encoding_names_the_option(tmp_path, kind):
    path = saved(tmp_path / "t.csv", written(TABLES[kind]).encode("utf-16"))
    with pytest.raises(hdscale.InputError, match="--encoding"):
        table_of(path)
    assert_same(table_of(path, encoding="utf-16"), CLEAN[kind])


def test_a_movielens_zip_gives_its_ratings(tmp_path):
    for name, mark, rows in (
        ("ratings.csv", ",", RATINGS),
        ("ratings.dat", "::", RATINGS[1:]),
        ("u.data", "\t", RATINGS[1:]),
    ):
        files = {
            "ml/": "",
            "ml/movies.csv": "a,b\n1,2\n",
            f"ml/{name}": written(rows, mark),
            f"__MACOSX/ml/{name}": "\0",
        }
        table = table_of(saved(tmp_path / "ml.zip", zipped(files)))
        assert_same(table, CLEAN["ratings"])
        assert f"read ml/{name} in ml.zip" in table.attrs["notes"]


def declaring(size):
    content = bytearray(zipped({"t.csv": written(WIDE)}))
    at = content.rindex(b"PK\x01\x02") + 24
    content[at : at + 4] = size.to_bytes(4, "little")
    return bytes(content)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.zip", zipped({"a.csv": "", "b.csv": ""}), r"2 data files \('a.csv', 'b.csv'\)"),
        ("t.zip", zipped({"README": ""}), "holds no data file"),
        ("t.zip", zipped({"t.zip": zipped({"t.csv": ""})}), "must be unpacked"),
        ("t.zip", zipped({"t.parquet": ""}), "must be unpacked"),
        ("t.zip", zipped({"t.csv": written(WIDE)})[:-30], "is damaged"),
        ("t.zip", declaring(2**31), "declares 2,147,483,648 bytes"),
        ("t.zip", declaring(30), "is damaged"),
        ("t.csv.gz", gzip.compress(written(WIDE).encode())[:-12], "cannot be read"),
        ("t.xlsx", b"", "is damaged, or is not a .xlsx file"),
        ("t.xls", b"a,b\n1,2\n", "cannot be read as a workbook"),
        ("t.xlsx", workbook(a=WIDE, b=RATINGS), "one of 'a', 'b' with --sheet"),
        ("t.xlsx", workbook(a=[["Note"]]), "no sheet with a table"),
        ("t.xlsx", workbook(a=[[], ["Title"], *WIDE, [5, 1, "#DIV/0!", 2]]), "'a', row 8, column '体重': '#DIV/0!'"),
        ("t.xlsx", workbook(a=[*RATINGS, [2.0**60, "x", 1]]), "row 9: the id 1152921504606846976 is held as a float"),
        ("t.parquet", b"PAR1", "cannot be read as Parquet"),
        ("t.h5ad", b"", "not supported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_cannot_be_read(tmp_path, name, content, message):
    with pytest.raises(hdscale.InputError, match=message):
        table_of(saved(tmp_path / name, content))


def test_a_sheet_by_name_or_number(tmp_path):
    path = saved(tmp_path / "t.xlsx", workbook(Scores=WIDE, Films=RATINGS))
    for sheet, kind in (("Scores", "wide"), ("films", "ratings"), (1, "wide"), ("2", "ratings")):
        assert_same(table_of(path, sheet=sheet), CLEAN[kind])
    with pytest.raises(hdscale.InputError, match="has 'Scores', 'Films'"):
        table_of(path, sheet=0)
    with pytest.raises(hdscale.InputError, match="'sheet' does not apply"):
        table_of(saved(tmp_path / "t.csv", written(WIDE)), sheet=1)


def test_a_sheets_numbers_keep_their_value_beside_text_with_decimal_commas(tmp_path):
    path = saved(tmp_path / "t.xlsx", workbook(a=[["a", "b"], [1.234, 0.5], ["1.234,5", 1.234]]))
    assert table_of(path, decimal=",").values.tolist() == [[1.234, 0.5], [1234.5, 1.234]]
    with pytest.raises(hdscale.InputError, match="--decimal"):
        table_of(path)
    with pytest.raises(hdscale.InputError, match="--decimal"):
        table_of(saved(path, workbook(a=[["a", "b"], [1.234, 1], ["1.234,5", 2]])))
