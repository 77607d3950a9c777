"""What hdscale and the zarr package write is the same to both, and using a store leaves the host program alone."""

import asyncio
import pickle
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
import xarray as xr
import zarr

import hdscale
from hdscale.store.format import stored_arrays
from hdscale.store.format.opening import Store
from hdscale.store.format.writing import build_store

VALUES = np.arange(6000).reshape(20, 300) % 7


def write(path, **named_arrays):
    with build_store(path, {"kind": "test", "objective": float("inf")}) as draft:
        for name, array in named_arrays.items():
            draft.write_array(name, array, ("a", "b")[: array.ndim])
    return Store(path)


@pytest.fixture(params=[2**9, 2**21], ids=["many chunks", "one chunk"])
def any_chunks(request, monkeypatch):
    monkeypatch.setattr(stored_arrays, "CHUNK_BYTES", request.param)


@pytest.mark.parametrize("dtype", [bool, "i1", "f2", ">f4", "f8", str])
def test_zarr_reads_what_is_written_and_no_chunk_is_left_out(tmp_path, any_chunks, dtype):
    expected = {"wide": VALUES.astype(dtype), "long": VALUES.ravel().astype(dtype), "zeros": np.zeros(5000, dtype)}
    store = write(tmp_path / "s.zarr", **expected)
    assert store.attrs["objective"] == float("inf")
    for name, values in expected.items():
        assert store.arrays[name][:].tolist() == values.tolist()
        assert zarr.open_array(tmp_path / "s.zarr" / name)[:].tolist() == values.tolist()


@pytest.mark.parametrize(
    ("content", "message"), [(None, "is missing"), (b"", "fails"), (bytes(4), "fails"), (b"damaged", "fails")]
)
def test_a_bad_chunk_is_named(tmp_path, any_chunks, content, message):
    store = write(tmp_path / "s.zarr", x=VALUES.ravel())
    chunk = tmp_path / "s.zarr/x/c/0"
    chunk.unlink()
    if content is not None:
        chunk.write_bytes(content)
    with pytest.raises(hdscale.StoreError, match=f"chunk x/c/0 {message}"):
        store.arrays["x"][:]


def test_a_shorter_chunk_of_another_array_is_noticed(tmp_path, any_chunks):
    store = write(tmp_path / "s.zarr", x=VALUES.ravel(), y=np.arange(3))
    shutil.copy(tmp_path / "s.zarr/y/c/0", tmp_path / "s.zarr/x/c/0")
    with pytest.raises(hdscale.StoreError, match="chunk x/c/0 belongs to another array"):
        store.arrays["x"][:]


def test_an_array_that_has_been_read_can_be_pickled(tmp_path, any_chunks):
    array = write(tmp_path / "s.zarr", x=VALUES).arrays["x"]
    np.testing.assert_array_equal(array[:], pickle.loads(pickle.dumps(array))[:])


def test_stores_work_inside_a_running_event_loop_as_in_a_notebook(tmp_path):
    async def cell():
        return hdscale.ingest(VALUES, tmp_path / "m.zarr").compute(scheduler="synchronous")

    np.testing.assert_array_equal(asyncio.run(cell()), VALUES)


def test_the_hosts_settings_for_zarr_neither_matter_nor_change(tmp_path, any_chunks):
    threads = set(threading.enumerate())
    with zarr.config.set({"default_zarr_format": 2, "array.order": "F", "array.write_empty_chunks": False}):
        settings = zarr.config.to_dict()
        store = write(tmp_path / "s.zarr", x=VALUES, zeros=np.zeros(9))
        np.testing.assert_array_equal(store.arrays["x"][:], VALUES)
        assert not store.arrays["zeros"][:].any()
        assert zarr.config.to_dict() == settings
    assert set(threading.enumerate()) <= threads
    np.testing.assert_array_equal(
        xr.open_zarr(tmp_path / "s.zarr", consolidated=False, drop_variables="zeros")["x"], VALUES
    )


def test_a_fit_in_memory_does_not_import_zarr():
    script = "import sys, numpy, hdscale; hdscale.partial_svd(numpy.eye(5), 1); sys.exit('zarr' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
