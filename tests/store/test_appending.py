"""Appending to a sparse store, and reading its parts as one matrix."""

import gzip
import os
import pickle
import shutil
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import hdscale
from tests.inputs import matrix_of, saved
from tests.kills import killed_at
from tests.store.spying import record_chunks_read

HEADER = "user,item,rating\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def append(source, store="r.zarr", **options):
    return hdscale.ingest(source, store, append=True, **options)


def ratings(store="r.zarr"):
    return hdscale.open_matrix(store).to_series().dropna().to_dict()


def file(name, lines, header=HEADER):
    return saved(Path(name), header + lines)


def test_appending_keeps_ids_in_place_and_the_latest_rating():
    append(file("monday.csv", "m,x,2,10\nn,y,3,10\n", "user,item,rating,time\n"))
    opened = append(file("tuesday.csv", "a,w,1,20\nm,x,5,20\nn,y,4,5\n", "user,item,rating,time\n"))
    assert (opened["row"].values.tolist(), opened["column"].values.tolist()) == (["m", "n", "a"], ["x", "y", "w"])
    np.testing.assert_array_equal(np.diag(opened), [5, 3, 1])
    assert "2 entries repeat a pair" in "".join(hdscale.summarise(opened))


@given(seed=st.integers(0, 10**6), timed=st.booleans())
def test_every_way_of_reading_an_appended_store_agrees_with_pandas(starved, seed, timed):
    starved(2**16)
    random, store = np.random.default_rng(seed), f"{seed}-{timed}.zarr"
    tables = [
        pd.DataFrame(random.integers(0, [10 + 9 * at, 12, 9, 4], (60, 4)), columns=["user", "item", "rating", "time"])
        for at in range(3)
    ]
    # The last needs float64.
    tables[2]["rating"] += 0.1
    for table in tables:
        opened = append(table if timed else table.drop(columns="time"), store)
    whole = pd.concat(tables).sort_values("time", kind="stable") if timed else pd.concat(tables)
    latest = whole.groupby(["user", "item"])["rating"].last()
    expected = latest.unstack().loc[opened.indexes["row"], opened.indexes["column"]].to_numpy()
    assert opened.attrs["entries"] == len(latest)
    np.testing.assert_array_equal(opened, expected)
    chunks = hdscale.open_matrix(store, sparse=True).blocks[0].compute()
    np.testing.assert_array_equal(chunks.toarray(), np.nan_to_num(expected))
    merged, rows = matrix_of(store), slice(*sorted(random.integers(0, len(expected) + 1, 2)))
    for load in (merged.dense_loader(rows), pickle.loads(pickle.dumps(merged.dense_loader(rows)))):
        np.testing.assert_array_equal(load(), expected[rows])


def test_a_worker_reads_an_appended_store_and_not_the_callers_scratch_files(starved):
    append(file("a.csv", "m,x,2\n"))
    append(file("b.csv", "m,y,3\n"))
    starved(16)
    merged = matrix_of("r.zarr")
    sent = pickle.dumps(merged.sparse_loader(slice(0, 1)))
    merged.data.path.unlink()
    assert pickle.loads(sent)().data.tolist() == [2, 3]


def test_a_file_is_appended_once_whatever_its_name_times_or_compression():
    monday = file("mon.csv", "m,x,2\n")
    hdscale.ingest("mon.csv", "r.zarr")
    append(file("tue.csv", "m,x,5\n"))
    monday.chmod(0o600)
    shutil.copy(monday, "copy.csv")
    Path("mon.csv.gz").write_bytes(gzip.compress(monday.read_bytes()))
    for name in ("./mon.csv", "copy.csv", "mon.csv.gz", "*.csv*"):
        assert "the store holds their content already" in "".join(hdscale.summarise(append(name)))
        assert ratings() == {("m", "x"): 5}
    file("wed.csv", "n,x,1\n")
    append("*.csv")
    assert ratings() == {("m", "x"): 5, ("n", "x"): 1}


def test_a_file_that_has_lost_its_ratings_is_not_appended_as_ones():
    append(file("mon.csv", "m,x,4\n"))
    with pytest.raises(hdscale.InputError, match=r"tue\.csv has no column of values"):
        append(file("tue.csv", "m,x,1798761600\n", "user,item,time\n"))
    assert ratings() == {("m", "x"): 4}


def test_the_same_bytes_are_other_data_on_another_sheet():
    with pd.ExcelWriter("week.xlsx") as book:
        for day in ("mon", "tue"):
            pd.DataFrame({"user": day, "item": ["x", "y"], "rating": 3}).to_excel(book, sheet_name=day, index=False)
    for day in ("mon", "tue"):
        append("week.xlsx", sheet=day)
    assert len(ratings()) == 4


def test_an_append_neither_reads_nor_writes_the_entries_of_a_large_history(monkeypatch):
    users, items = np.divmod(np.arange(2_200_000), 1000)
    hdscale.ingest(pd.DataFrame({"user": users, "item": items, "rating": np.float32(3)}), "r.zarr")
    before = {path.stat().st_ino for path in Path("r.zarr/X/data").rglob("*") if path.is_file()}
    read = record_chunks_read(monkeypatch)
    for rating in (4, 5):
        opened = append(file(f"{rating}.csv", f"0,0,{rating}\n"))
    assert not [name for name in read if "/X/" in name]
    assert before <= {path.stat().st_ino for path in Path("r.zarr").rglob("*")}
    assert "at most 2,200,002 entries" in hdscale.summarise(opened)[0]
    assert (opened[0, :2].values.tolist(), matrix_of("r.zarr").entries) == ([5, 3], 2_200_000)
    assert [name for name in read if "/X/" in name]


def test_no_part_of_an_appended_store_passes_for_the_whole_and_ingest_joins_them():
    append(file("a.csv", "m,x,2\n"))
    append(file("b.csv", "m,y,3\n"))
    assert "X" not in zarr.open_group("r.zarr", mode="r")
    hdscale.ingest("r.zarr", "whole.zarr")
    assert zarr.open_array("whole.zarr/X/data")[:].tolist() == [2, 3]


def test_a_store_is_appended_to_where_files_cannot_be_linked(monkeypatch):
    def link_once(*arguments, real=os.link):
        monkeypatch.setattr(os, "link", refuse)
        real(*arguments)

    def refuse(*_):
        raise PermissionError

    append(file("a.csv", "m,x,2\n"))
    monkeypatch.setattr(os, "link", link_once)
    append(file("b.csv", "m,y,3\n"))
    assert ratings() == {("m", "x"): 2, ("m", "y"): 3}


def test_an_append_that_is_killed_anywhere_leaves_the_old_or_the_new_and_no_litter():
    Path("first").mkdir()
    append(file("a.csv", "m,x,2\n"), "first/r.zarr")
    file("b.csv", "m,x,4\nn,y,3\n")
    old, new, seen = {("m", "x"): 2}, {("m", "x"): 4, ("n", "y"): 3}, []
    for number in range(1, 500, 5):
        folder = shutil.copytree("first", Path(str(number)))
        with killed_at(number, folder) as killed:
            append("b.csv", folder / "r.zarr")
        if not killed:
            break
        seen.append([old, new].index(ratings(folder / "r.zarr")))
        append(["b.csv", file("c.csv", "n,y,3\n")], folder / "r.zarr")
        assert ratings(folder / "r.zarr") == new
        listed = zarr.open_group(folder / "r.zarr", mode="r").attrs
        assert len(list(folder.rglob("X/zarr.json"))) == len(listed["parts"])
    assert (seen == sorted(seen), set(seen)) == (True, {0, 1})


SPELLINGS = {
    "seconds": lambda at: at.value // 10**9,
    "milliseconds": lambda at: at.value // 10**6,
    "microseconds": lambda at: at.value // 10**3,
    "nanoseconds": lambda at: at.value,
    "date": lambda at: at.date(),
    "digits": lambda at: f"{at:%Y%m%d}",
    "digits with the time": lambda at: f"{at:%Y%m%d%H%M%S}",
    "with a zone": lambda at: f"{at:%Y-%m-%dT%H:%M:%S}+01:00",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_compare_however_they_are_written(spelling):
    early, middle, late = pd.to_datetime(["2026-12-30", "2027-01-02", "2027-01-05"])
    header, in_ms, other = "user,item,rating,time\n", SPELLINGS["milliseconds"], SPELLINGS[spelling]
    append(file("a.csv", f"m,x,1,{in_ms(middle)}\nm,y,1,{in_ms(middle)}\n", header))
    append(file("b.csv", f"m,x,2,{other(late)}\nm,y,2,{other(early)}\n", header))
    assert ratings() == {("m", "x"): 2, ("m", "y"): 1}
    hdscale.ingest(["b.csv", "b.csv"], "b.zarr")
    assert zarr.open_array("b.zarr/X/times")[0] == pytest.approx(late.timestamp(), abs=3600)


@pytest.mark.parametrize(
    ("later", "earlier"),
    [
        ("2024-03-02 10:00:00.000900", "2024-03-02 10:00:00.000100"),
        (20240302, 1709200000),
        (1709400000, 20240302),
        (1709287100000, 80000000000),
        (80000000000, -315619200000),
        (30_000_000, 20240302),
    ],
)
def test_the_later_of_two_times_in_one_column_prevails(later, earlier):
    append(file("a.csv", f"m,x,5,{later}\nm,x,1,{earlier}\n", "user,item,rating,time\n"))
    assert ratings() == {("m", "x"): 5}


def test_times_whose_unit_is_unclear_are_refused():
    header = "user,item,rating,time\n"
    append(file("a.csv", "m,x,1,1798761600\n", header))
    with pytest.raises(hdscale.InputError, match="46400, cannot be compared"):
        append(file("b.csv", "m,x,2,46400\n", header))
    with pytest.raises(hdscale.InputError, match=r"line 3.*unit is unclear"):
        append(file("c.csv", "m,x,2,8000000000\nm,x,3,20000000000\n", header))
    assert ratings() == {("m", "x"): 1}


def test_a_store_of_the_first_release_with_times_in_milliseconds_takes_a_correction_in_seconds():
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / "format-1" / "milliseconds.tar.xz") as archive:
        archive.extractall(filter="data")
    assert ratings() == {("m", "x"): 1, ("m", "y"): 1}
    append(file("b.csv", "m,x,2,1799000000\nm,y,2,1797000000\n", "user,item,rating,time\n"))
    assert ratings() == {("m", "x"): 2, ("m", "y"): 1}


def test_appends_at_once_are_each_kept_or_told_that_the_store_is_busy():
    def until_kept(user):
        table = pd.DataFrame({"user": [user], "item": "x", "rating": 3})
        while True:
            with suppress(hdscale.Busy):
                return append(table)
            time.sleep(0.005)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(until_kept, range(12)))
    assert sorted(ratings()) == [(user, "x") for user in range(12)]


@pytest.mark.parametrize("users", [["ann", "bo", "cy"], [7, 3, 9], [7, 3, "cy"]])
def test_an_append_returns_what_opening_the_store_gives(tmp_path, users):
    store = tmp_path / "r.zarr"
    for night, user in enumerate(users):
        ratings = pd.DataFrame({"user": [user, users[0]], "item": [night, 5], "rating": [1.0, night + 2.0]})
        returned = hdscale.ingest(ratings, store, append=True)
        opened = hdscale.open_matrix(store).assign_attrs(notes=returned.attrs["notes"])
        assert returned.identical(opened)
        assert returned["row"].dtype == opened["row"].dtype
