"""Matrix Market and NumPy files, and DataFrames of every kind."""

import gc
import gzip
import io
import zipfile
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io
import scipy.sparse

import hdscale
from hdscale.execution.runtime import Runtime
from hdscale.readers.formats import text_stream
from hdscale.readers.options import RATINGS, ReadOptions
from hdscale.readers.source import as_matrix
from tests.inputs import assert_same, matrix_of, saved, table_of

GENERAL = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("field", ["real", "integer"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
def test_matrix_market_as_scipy_writes_it(tmp_path, monkeypatch, starved, symmetry, field, form):
    starved(2**12)
    monkeypatch.setattr(text_stream, "PIECE_BYTES", 200)
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(12, 12)) * 9 * (rng.random((12, 12)) < 0.4)).astype(float if field == "real" else int)
    values = {"general": values[:, :9], "symmetric": values + values.T, "skew-symmetric": values - values.T}[symmetry]
    scipy.io.mmwrite(tmp_path / "m.mtx", form(values), "a comment", field, symmetry=symmetry)
    saved(tmp_path / "m.mtx.gz", gzip.compress((tmp_path / "m.mtx").read_bytes()))
    for name in ("m.mtx", "m.mtx.gz"):
        np.testing.assert_array_equal(table_of(tmp_path / name, absent="zero"), values)


def test_matrix_market_patterns_padding_and_stored_zeros(tmp_path):
    pattern = "%%MatrixMarket matrix coordinate pattern symmetric\r\n%\r\n\r\n 3  3\t2\r\n  2   1 \r\n\r\n3\t3"
    assert table_of(saved(tmp_path / "m.mtx", pattern)).values.tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1]]
    table = table_of(saved(tmp_path / "m.mtx", GENERAL + "2 2 4\n1 1 0\n2 2 1\n2 2 5\n1 2 nan\n"), purpose=RATINGS)
    np.testing.assert_array_equal(table, [[0, np.nan], [np.nan, 5]])
    assert "1 lines with no value were left out; 1 entries repeat" in table.attrs["notes"]
    with pytest.raises(hdscale.InputError, match="--absent"):
        table_of(tmp_path / "m.mtx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("2 2 1\n1 1 1\n", "must begin like"),
        (GENERAL.replace("real", "complex") + "1 1 1\n1 1 1 1\n", "must be real"),
        (GENERAL + "%\n2 2\n", "line 3: expected the numbers of rows, columns and entries"),
        (GENERAL + "2 2 1\n0 1 1\n", "line 3: the row '0' is not one of 1 to 2; Matrix Market counts from 1"),
        (GENERAL + "2 2 2\n1 1 1\n1 4294967297 1\n", "line 4: the column '4294967297'"),
        (GENERAL + "2 2 1\n1.5 1 1\n", "line 3: the row '1.5'"),
        (GENERAL + "2 2 1\n1 1 3,5\n", "line 3.*'3,5'"),
        (GENERAL + "2 2 1\n1 1\n", "line 3 has 2 fields"),
        (GENERAL + "2 2 1\n1 1 1\n2 2 2\n", "more than the 1 entries"),
        (GENERAL + f"2 2 {10**18}\n1 1 1\n", "has 1 of the 1,000,000,000,000,000,000 entries"),
        (GENERAL + f"{2**31} 2 1\n1 1 1\n", "up to 2,147,483,647 rows"),
        (GENERAL + f"{10**9} 2 1\n1 1 1\n", "a matrix of 1,000,000,000 x 2 needs"),
        (GENERAL.replace("general", "symmetric") + "2 3 0\n", "must be square"),
        (GENERAL.replace("general", "skew-symmetric") + "2 2 1\n1 1 1\n", "only zeros on its diagonal"),
        ("%%MatrixMarket matrix array real symmetric\n100000 100000\n1\n", "symmetric array .* needs"),
        ("%%MatrixMarket matrix array real general\n100000 100000\n1\n", "has 1 of the 10,000,000,000"),
    ],
)
def test_matrix_market_errors(tmp_path, content, message):
    runtime = Runtime()
    runtime.budget.free = 2**30
    with pytest.raises(hdscale.InputError, match=message):
        as_matrix(saved(tmp_path / "m.mtx", content), ReadOptions(absent="zero"), runtime)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("in_memory", [True, False])
def test_an_array_of_a_npz_file(tmp_path, starved, order, in_memory):
    values = np.arange(60_000, dtype=np.int32).reshape(200, 300).copy(order)
    np.savez_compressed(tmp_path / "one.npz", x=values, y=np.arange(200))
    np.savez(tmp_path / "two.npz", x=values, z=-values)
    if not in_memory:
        starved()
    matrix = matrix_of(tmp_path / "one.npz")
    gc.collect()
    assert matrix.in_memory == in_memory
    np.testing.assert_array_equal(matrix.dense_loader(slice(0, 200))(), values)
    np.testing.assert_array_equal(table_of(tmp_path / "two.npz", value="z", sample_dim=1), -values.T)
    with pytest.raises(hdscale.InputError, match=r"--value: .* has 'x', 'z'"):
        matrix_of(tmp_path / "two.npz")


def test_numpy_files_are_not_taken_at_their_word(tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive:
        archive.writestr("x.npy", buffer.getvalue())
    for path in (saved(tmp_path / "m.npy", buffer.getvalue()), tmp_path / "m.npz"):
        with pytest.raises(hdscale.InputError, match=r"declares float64 of the shape \(1000000, 1000000\)"):
            matrix_of(path)
    np.savez(tmp_path / "m.npz", x=np.array([[{}, {}]]))
    with pytest.raises(hdscale.InputError, match="real numbers, not object"):
        matrix_of(tmp_path / "m.npz")
    np.savez(tmp_path / "m.npz", format="csc", shape=(2, 2), data=[1.0], indices=[10**6], indptr=[0, 1, 1])
    with pytest.raises(hdscale.InputError, match="is not a sparse matrix"):
        matrix_of(tmp_path / "m.npz")
    scipy.sparse.save_npz(tmp_path / "m.npz", scipy.sparse.csc_array([[0, 1], [1, 1]]))
    assert table_of(tmp_path / "m.npz").values.tolist() == [[0, 1], [1, 1]]


LONG = pd.DataFrame({"user": [2**53 + 1, 2**53, 2**53, 5], "item": list("baba"), "rating": [1, 2.5, None, 0]})
WIDE = pd.DataFrame({"a": [1, None, 3], "b": [True, False, None], "c": [0.5, 2, 4]}, list("xyz"))
FRAMES = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda frame: frame.astype("category"),
    "object": lambda frame: frame.astype(object),
    "sparse": lambda frame: frame.astype({frame.columns[-1]: pd.SparseDtype(float)}),
    "decimal": lambda frame: frame.assign(**{frame.columns[-1]: frame.iloc[:, -1].map(Decimal, na_action="ignore")}),
    "arrow table": lambda frame: pa.Table.from_pandas(frame),
    "dask": lambda frame: dd.from_pandas(frame.convert_dtypes(), chunksize=2),
}


@pytest.mark.parametrize("form", FRAMES)
def test_frames_of_any_dtype(form):
    long = pd.DataFrame([[0, np.nan], [2.5, np.nan], [np.nan, 1]], ["5", str(2**53), str(2**53 + 1)], ["a", "b"])
    assert_same(table_of(FRAMES[form](LONG)), long)
    assert matrix_of(FRAMES[form](LONG)).rows.index.dtype == np.int64
    assert_same(table_of(FRAMES[form](WIDE)), WIDE.astype(float))


def test_ids_in_an_index_or_a_column_of_numbers():
    assert table_of(pd.DataFrame({"id": [7, 8], "a": [0.5, 2]})).to_dict() == {"a": {"7": 0.5, "8": 2}}
    indexed = LONG.set_index(["user", "item"])
    for form in (indexed, indexed["rating"], LONG.set_index("user"), dd.from_pandas(LONG.set_index("user"), 2)):
        assert_same(table_of(form), table_of(LONG))
    pivot = LONG.dropna().pivot(index="item", columns="user", values="rating")
    for form in (pivot, pivot.convert_dtypes()):
        assert matrix_of(form).columns.index.tolist() == [5, 2**53, 2**53 + 1]
    with pytest.raises(hdscale.InputError, match="row 1: the id 18014398509481984 is held as a float"):
        matrix_of(LONG.assign(user=LONG["user"] * 2.0))


def test_each_partition_of_a_dask_frame_is_computed_once():
    computed = []

    def partition(number):
        computed.append(number)
        return pd.DataFrame({"a": np.full(150 * (number != 0), number), "b": 0.5})

    frame = dd.from_map(partition, range(5), meta={"a": int, "b": float})
    table = table_of(frame)
    assert sorted(computed) == list(range(5))
    assert (table["a"].tolist(), table.index[-1]) == (np.repeat([1, 2, 3, 4], 150).tolist(), "599")
