"""Labels keep their values, and cost what their text costs."""

import shutil
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st

import hdscale
from hdscale.store import labels
from hdscale.store.format import stored_arrays
from tests.inputs import matrix_of, saved
from tests.store.spying import record_chunks_read

COUNT = 100_000


@pytest.fixture(scope="module")
def long_ids(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ids")
    lines = (f"{user:053d}u,i{user % 7},{1 + user % 5}\n" for user in range(COUNT))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stored_arrays, "CHUNK_BYTES", 2**18)
        hdscale.ingest(saved(folder / "r.csv", "user,item,rating\n" + "".join(lines)), folder / "r.zarr")
    hdscale.complete(folder / "r.zarr", penalty=1e4, max_rank=2, out=folder / "m.zarr")
    return folder


@pytest.mark.parametrize("name", ["r.csv", "r.zarr"])
def test_ids_are_not_held_as_objects(long_ids, name):
    matrix_of(long_ids / name)
    tracemalloc.start()
    matrix = matrix_of(long_ids / name)
    held = tracemalloc.take_snapshot().traces
    tracemalloc.stop()
    assert matrix.shape == (COUNT, 7)
    assert len(held) < COUNT / 10


@pytest.mark.parametrize("name", ["r.zarr", "m.zarr"])
def test_info_reads_no_more_labels_than_it_shows(long_ids, name, monkeypatch):
    read = record_chunks_read(monkeypatch)
    described = hdscale.info(long_ids / name)
    assert "100,000 x 7" in hdscale.summarise(described)[0]
    assert all(chunk.endswith("/obs/_index/c/0") for chunk in read if "/obs/" in chunk or "/row/" in chunk)
    assert described["row"][-1].values == f"{COUNT - 1:053d}u"
    assert read


def test_what_info_opens_can_still_be_used(long_ids):
    model = hdscale.complete(hdscale.info(long_ids / "r.zarr"), penalty=1e4, max_rank=2)
    assert model.attrs["fingerprint"] == hdscale.info(long_ids / "m.zarr").attrs["fingerprint"]
    assert not hdscale.predict(hdscale.info(long_ids / "m.zarr"), [f"{5:053d}u"], ["i1"])["fallback"].item()


def test_ids_that_do_not_fit_are_refused(long_ids, monkeypatch):
    monkeypatch.setattr("hdscale.execution.runtime.free_memory", lambda *_: 2**23)
    with pytest.raises(hdscale.InputError, match=r"distinct ids read so far needs .* raise --memory-limit"):
        matrix_of(long_ids / "r.csv")


def test_many_labels_are_written_and_read_as_zarr_itself_does(tmp_path, monkeypatch):
    monkeypatch.setattr(stored_arrays, "CHUNK_BYTES", 2**18)
    names = ["", "é" * 40_000, *(f"{'ü' * (at % 3)}{at}" for at in range(70_000))]
    table = xr.DataArray(np.zeros((len(names), 1)), {"row": np.array(names, object)}, ("row", "column"))
    assert hdscale.ingest(table, tmp_path / "t.zarr")["row"].values.tolist() == names
    assert zarr.open_array(tmp_path / "t.zarr/obs/_index")[:].tolist() == names
    shutil.copy(tmp_path / "t.zarr/var/_index/c/0", tmp_path / "t.zarr/obs/_index/c/1")
    with pytest.raises(hdscale.StoreError, match="obs/_index/c/1 belongs to another array"):
        hdscale.open_matrix(tmp_path / "t.zarr")


TEXTS = st.lists(st.text("abé", max_size=3), max_size=40)


@given(known=TEXTS, wanted=TEXTS, table_bytes=st.sampled_from([50, 2**24]))
def test_labels_are_found_as_in_a_list(monkeypatch, known, wanted, table_bytes):
    monkeypatch.setattr(labels, "_TABLE_BYTES", table_bytes)
    monkeypatch.setattr(labels, "FEW_LABELS", 0)
    index = labels.as_labels(pa.array(known, pa.string()))
    assert labels.find_positions(index, wanted).tolist() == [
        known.index(text) if text in known else -1 for text in wanted
    ]
    assert labels.are_distinct(index) == (len(set(known)) == len(known))


@pytest.mark.parametrize("first", ["1066-10-14", "2500-01-01"])
def test_dates_outside_the_range_of_nanoseconds_are_kept(tmp_path, first):
    days = (np.datetime64(first) + np.arange(200)).astype("M8[s]")
    table = hdscale.simulate.gaussian(200, 4).data.to_pandas().set_axis(days)
    hdscale.ingest(table, tmp_path / "t.zarr")
    hdscale.partial_svd(tmp_path / "t.zarr", 1, out=tmp_path / "s.zarr")
    hdscale.open_result(tmp_path / "s.zarr").to_zarr(tmp_path / "copy.zarr", consolidated=False)
    decoder = xr.coders.CFDatetimeCoder(time_unit="s")
    changing = hdscale.graph_over_time(table, at=2, penalty=0.2)
    for times in (
        hdscale.open_matrix(tmp_path / "t.zarr")["row"],
        hdscale.open_result(tmp_path / "s.zarr")["row"],
        xr.open_zarr(tmp_path / "s.zarr", consolidated=False, decode_times=decoder)["row"],
        hdscale.open_result(tmp_path / "copy.zarr")["row"],
        changing["time"],
    ):
        # As text, since comparing times of two units would wrap them both alike.
        assert np.datetime_as_string(times.values[[0, -1]], "D").tolist() == [first, str(days[-1])[:10]]
    assert first in hdscale.summarise(changing)[1]


@pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_result_that_xarray_saved_opens(tmp_path, zarr_format):
    table = pd.DataFrame({"user": list("aabbcc"), "item": list("xyxzyz"), "rating": [1, 2, 3, 4, 5, 3]})
    hdscale.complete(table, penalty=0.1, out=tmp_path / "a.zarr")
    model = hdscale.open_result(tmp_path / "a.zarr")
    model.to_zarr(tmp_path / "b.zarr", zarr_format=zarr_format)
    xr.testing.assert_identical(hdscale.open_result(tmp_path / "b.zarr"), model)
    xr.testing.assert_identical(hdscale.recommend(tmp_path / "b.zarr"), hdscale.recommend(model))
