"""Dense and sparse stores keep their values, and damage to one is named."""

import json
import shutil

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

import hdscale
from hdscale.store import external_sort
from hdscale.store.format import matrix_store, stored_arrays
from hdscale.store.format.opening import Store
from hdscale.store.scratch_arrays import FileArray

TABLE = np.random.default_rng(0).normal(size=(300, 400)).astype(np.float32)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_arrays, "CHUNK_BYTES", 2**14)
    hdscale.ingest(TABLE, tmp_path / "m.zarr")
    return tmp_path / "m.zarr"


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.float32, np.float64])
def test_a_dense_store_keeps_dtype_shape_and_labels(tmp_path, dtype):
    video = xr.DataArray(
        np.abs(9 * TABLE[:5, :12]).astype(dtype).reshape(5, 3, 4),
        {"t": list("abcde"), "lit": ("t", np.arange(5.0))},
        ("t", "y", "x"),
    )
    opened = hdscale.ingest(video, tmp_path / "m.zarr")
    assert isinstance(opened.data, da.Array)
    assert opened.dtype == dtype
    xr.testing.assert_equal(opened, video)


def test_any_slice_agrees_with_zarr_itself(store):
    ours, theirs, copy = Store(store).arrays["X"], zarr.open_array(store / "X"), FileArray(TABLE.shape, np.float32)
    copy[:, :150], copy[:, 150:] = TABLE[:, :150], TABLE[:, 150:]
    assert min(np.divide(theirs.shape, theirs.chunks)) > 2

    @given(st.tuples(*[st.tuples(st.integers(0, 410), st.integers(0, 410)).map(lambda ends: slice(*sorted(ends)))] * 2))
    def check(key):
        for array in (ours, theirs, copy):
            np.testing.assert_array_equal(array[key], TABLE[key])

    check()


def test_a_sparse_store_is_csr_in_anndatas_layout(tmp_path):
    matrix = scipy.sparse.random_array((50, 30), density=0.2, rng=0, format="csc")
    opened = hdscale.ingest(matrix, tmp_path / "m.zarr", absent="missing")
    group = zarr.open_group(tmp_path / "m.zarr")["X"]
    assert (group.attrs["encoding-type"], group["indices"].dtype, group["indptr"].dtype) == (
        "csr_matrix",
        np.int32,
        np.int64,
    )
    assert (scipy.sparse.csr_array(tuple(group[name][:] for name in ("data", "indices", "indptr"))) != matrix).nnz == 0
    np.testing.assert_array_equal(opened, np.where(matrix.toarray() == 0, np.nan, matrix.toarray()))
    with pytest.raises(hdscale.InputError, match="--absent"):
        hdscale.ingest(matrix, tmp_path / "other.zarr")


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def set_format(path):
    document = json.loads(path.read_text())
    document["attributes"]["hdscale_format"] = 99
    path.write_text(json.dumps(document))


@pytest.mark.parametrize(
    ("target", "damage", "message"),
    [
        ("X/c/1/2", lambda path: path.unlink(), "chunk X/c/1/2 is missing"),
        ("X/c/1/2", flip, "chunk X/c/1/2 fails its checksum"),
        ("X/c/1/2", lambda path: path.write_bytes(b""), "chunk X/c/1/2 fails its checksum"),
        ("X/zarr.json", flip, "X/zarr.json fails its checksum"),
        ("var", shutil.rmtree, "var/_index is missing"),
        ("zarr.json", lambda path: path.write_text(path.read_text().replace("300", "301")), "fails its checksum"),
        ("zarr.json", lambda path: path.write_text('{"zarr_format": 3, "node_type": "group"}'), "never"),
        ("zarr.json", set_format, "upgrade hdscale"),
    ],
)
def test_damage_is_named(store, target, damage, message):
    damage(store / target)
    with pytest.raises(hdscale.StoreError, match=f"m.zarr.*{message}"):
        hdscale.partial_svd(store, 2)


def test_a_failed_write_leaves_the_old_store_alone(store, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(matrix_store, "report_progress", fail)
    with pytest.raises(OSError, match="No space"):
        hdscale.ingest(TABLE + 1, store, overwrite=True)
    np.testing.assert_array_equal(hdscale.open_matrix(store), TABLE)
    assert list(store.parent.iterdir()) == [store]


def test_a_store_replaced_under_a_reader_is_not_mixed_with_the_old(store):
    opened = hdscale.open_matrix(store)
    hdscale.ingest(TABLE + 1, store, overwrite=True)
    with pytest.raises(hdscale.StoreError, match="replaced"):
        opened.compute()


def test_a_changed_view_is_not_mistaken_for_its_store(store):
    opened = hdscale.open_matrix(store)
    assert hdscale.partial_svd(opened.assign_coords(row=np.arange(300) + 7), 1)["row"][0] == 7
    assert hdscale.partial_svd(opened[:20], 1).sizes["row"] == 20
    assert hdscale.partial_svd(opened.copy(data=opened.data * 0), 1)["s"] == 0


@given(seed=st.integers(0, 10**6), count=st.integers(1, 3000), timed=st.booleans())
def test_the_sort_on_disk_keeps_the_latest_of_each_pair(tmp_path, monkeypatch, starved, seed, count, timed):
    starved(2**14)
    monkeypatch.setattr(external_sort, "BATCH_ENTRIES", 64)
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.integers(0, [40, 25, 1000, 5], (count, 4)), columns=["user", "item", "rating", "time"])
    opened = hdscale.ingest(table if timed else table.drop(columns="time"), tmp_path / "m.zarr", overwrite=True)
    latest = (table.sort_values("time", kind="stable") if timed else table).groupby(["user", "item"])["rating"].last()
    np.testing.assert_array_equal(opened, latest.unstack().sort_index(axis=1))


def test_a_store_is_not_written_under_the_name_of_a_table(tmp_path):
    with pytest.raises(hdscale.InputError, match=r"name it edges\.zarr"):
        hdscale.ingest(np.ones((3, 4)), tmp_path / "edges.csv")
    assert not list(tmp_path.iterdir())
