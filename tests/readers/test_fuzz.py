"""Whatever the bytes, hdscale's own parsers give a matrix or an error that names the file."""

import io
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hdscale
from hdscale.readers.formats import text_stream
from tests.inputs import saved, table_of

fuzz = settings(max_examples=int(os.environ.get("HDSCALE_FUZZ", 60)))


def packed(save):
    save(buffer := io.BytesIO())
    return buffer.getvalue()


def zip_one(buffer):
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("t.csv"), "a,b\n1,2\n", zipfile.ZIP_DEFLATED)


SAMPLES = {
    "long.csv": b"user,item,rating,date\n1,a,4.5,13/01/2020\n2,b,3,14/01/2020\n2,a,NA,15/01/2020\n",
    "wide.csv": b'Title\nname;a;b\n"x y";1,5;yes\nz;2;no\nw;;NA\n',
    "bare.txt": b"1  2 3\n4 5  6\n7 8 9\n",
    "votes.csv": b"congress,chamber,rollnumber,icpsr,cast_code\n109,Senate,1,7,1\n109,Senate,1,8,6\n109,Senate,2,7,9\n",
    "netflix.txt": b"1:\n14,3,2005-09-06\n82,5,2005-05-13\n2:\n14,4,2005-10-19\n",
    "s.ord": b"1094970041 0ALABAMA 20001SESSIONS   6119\n1099465941 0ALABAMA 20001SHELBY     9116\n",
    "sparse.mtx": b"%%MatrixMarket matrix coordinate real symmetric\n%\n3 3 2\n2 1 0.5\n3 3 1\n",
    "dense.mtx": b"%%MatrixMarket matrix array integer skew-symmetric\n3 3\n1\n2\n3\n",
    "m.npy": packed(lambda buffer: np.save(buffer, np.eye(2, dtype=np.int8))),
    "m.npz": packed(lambda buffer: np.savez(buffer, x=np.eye(2, dtype=np.int8))),
    "t.zip": packed(zip_one),
}
TOKENS = [*'019,;|\t \n\r".:-e#%é²٣\0', "::", "\r\n", '""', "NA", "inf", "1e999", "1,234", "yes", "9" * 20, "31/12/99"]
EDITS = st.tuples(
    st.integers(0, 255), st.integers(0, 12), st.sampled_from([b"", *map(str.encode, TOKENS)]) | st.binary(max_size=2)
)


def check(path, **options):
    try:
        table = table_of(path, **options)
    except hdscale.InputError as error:
        assert path.name in str(error) or any(word in str(error) for word in ("the data", "a matrix", "--absent"))
    else:
        assert table.size


@pytest.mark.parametrize("name", SAMPLES)
@fuzz
@given(edits=st.lists(EDITS, min_size=1, max_size=4), part_bytes=st.sampled_from([24, 2**20]))
def test_damaged_files(tmp_path, monkeypatch, name, edits, part_bytes):
    monkeypatch.setattr(text_stream, "PIECE_BYTES", part_bytes)
    content = bytearray(SAMPLES[name])
    for at, length, token in edits:
        at %= len(content) + 1
        content[at : at + (length if length < 4 else len(token))] = token
    check(saved(tmp_path / name, bytes(content)), **({"absent": "zero"} if name.endswith("mtx") else {}))


@fuzz
@given(st.lists(st.sampled_from(TOKENS), max_size=40), st.sampled_from(["auto", "long", "wide"]))
def test_any_text(tmp_path, tokens, layout):
    check(saved(tmp_path / "t.csv", "".join(tokens)), layout=layout)


@fuzz
@given(
    st.lists(st.tuples(*[st.floats(allow_infinity=False) | st.integers(-200, 200).map(float)] * 3), min_size=1),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), ("|", "."), (" ", ".")]),
)
def test_any_numbers_come_back_exactly_or_are_refused_as_unclear(tmp_path, monkeypatch, rows, marks):
    monkeypatch.setattr(text_stream, "PIECE_BYTES", 64)
    pd.DataFrame(rows, columns=list("abc")).to_csv(
        tmp_path / "t.csv", sep=marks[0], decimal=marks[1], na_rep="NA", index=False
    )
    try:
        table = table_of(tmp_path / "t.csv")
    except hdscale.InputError as error:
        assert "decimal comma or a thousands separator" in str(error)
        table = table_of(tmp_path / "t.csv", decimal=marks[1])
    np.testing.assert_array_equal(table, rows)
