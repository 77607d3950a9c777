"""Which files a folder, a pattern, a list or a zip covers, on disk and in object storage."""

import gzip
import os
import pickle
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import hdscale
from hdscale.store.files.locations import parse_location
from hdscale.store.identity import identify_data
from tests.inputs import matrix_of, saved, table_of

HEADER = "user,item,rating\n"


@pytest.fixture(params=["disk", "url"])
def top(request, tmp_path):
    """An empty folder, as a path or a URL."""
    return str(tmp_path) if request.param == "disk" else f"memory://bucket/{tmp_path.name}"


def write(top, files):
    for name, content in files.items():
        path = parse_location(f"{top}/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())


def wide(*numbers):
    return "a,b\n" + "".join(f"{number}.5,0.5\n" for number in numbers)


def numbers_in(source):
    return [int(value) for value in table_of(source)["a"]]


@pytest.mark.parametrize("ending", ["", "/**/*.csv", "/**"])
def test_working_folders_and_stores_below_a_source_are_not_its_data(top, ending):
    write(top, {"_in/.it/10.csv": wide(10), "_in/.it/9.csv": wide(9), "_in/.it/more/1.csv": wide(1)})
    others = [".ipynb_checkpoints/9.csv", "_temporary/0/9.csv", "s.zarr.partial/9.csv", "s/zarr.json", "s/X/c/0"]
    write(f"{top}/_in/.it", dict.fromkeys([*others, "_SUCCESS", "README.md", "LICENSE", "Thumbs.db"], wide(9)))
    assert numbers_in(f"{top}/_in/.it{ending}") == [9, 10, 1]


def test_a_hidden_name_that_a_pattern_spells_is_read(top):
    write(top, {"x/_out/1.csv": wide(1), "x/_out/_2.csv": wide(2), "y/_out/3.csv": wide(3), "_z/_other/4.csv": wide(4)})
    assert numbers_in(f"{top}/[xy]/_out/[13].csv") == [1, 3]
    assert numbers_in(f"{top}/x/_out/_*.csv") == [2]


def test_working_folders_in_a_zip_are_skipped(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("_top/t.csv", wide(1, 2))
        archive.writestr("_top/.ipynb_checkpoints/t-checkpoint.csv", wide(3))
        archive.writestr("__MACOSX/_top/._t.csv", "")
    assert numbers_in(tmp_path / "t.zip") == [1, 2]


@pytest.mark.parametrize("ending", ["", "/a[1].csv", "/*.csv"])
def test_a_path_that_exists_is_no_pattern(top, ending):
    write(top, {"run[1]/a[1].csv": wide(1, 2), "run1/a1.csv": wide(3, 4)})
    assert numbers_in(f"{top}/run[1]{ending}") == [1, 2]


def test_a_store_may_be_written_into_its_source_folder(tmp_path):
    write(tmp_path, {"1.csv": wide(1), "2.csv": wide(2)})
    before = identify_data(tmp_path)
    for _ in range(2):
        assert hdscale.ingest(tmp_path, tmp_path / "s.zarr").shape == (2, 2)
    write(tmp_path, {".ipynb_checkpoints/1.csv": wide(1)})
    assert identify_data(tmp_path) == before
    write(tmp_path, {"2.csv": wide(2, 3)})
    assert identify_data(tmp_path) != before


def test_the_identity_of_another_programs_store_covers_its_chunks(tmp_path):
    marks = set()
    for value in (1.0, 2.0):
        xr.DataArray(np.full((2, 2), value), name="x").to_zarr(tmp_path / "x.zarr", mode="a", consolidated=False)
        marks.add(identify_data(tmp_path / "x.zarr"))
    assert len(marks - {None}) == 2


def test_data_named_like_a_licence_or_a_readme_are_read(tmp_path):
    write(tmp_path, {"a.csv": wide(1), "license_plates.txt": wide(2), "readme_scores.csv": wide(3), "LICENSE.txt": "x"})
    assert numbers_in(tmp_path) == [1, 2, 3]


def test_only_a_movielens_folder_has_files_left_out_and_the_summary_names_them(tmp_path):
    write(tmp_path, {"ratings.csv": HEADER + "u,x,1\n", "tuesday.csv": HEADER + "v,x,2\n"})
    assert table_of(tmp_path)["x"].tolist() == [1, 2]
    write(tmp_path, {"movies.csv": "movieId,title\nx,X\n", "ratings_2.csv": HEADER + "w,x,3\n"})
    table = table_of(tmp_path)
    assert table["x"].tolist() == [1, 3]
    assert "were not read: 'movies.csv', 'tuesday.csv'" in table.attrs["notes"]


def test_a_file_named_twice_is_read_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"1.csv": wide(1), "2.csv": wide(2)})
    table = table_of(["1.csv", tmp_path])
    assert table["a"].tolist() == [1.5, 2.5]
    assert "named twice" in table.attrs["notes"]


def test_links_are_followed_and_lead_to_no_file_twice(tmp_path):
    write(tmp_path, {"in/1.csv": wide(1), "elsewhere/2.csv": wide(2), "blob": wide(3)})
    links = {"latest.csv": "1.csv", "more": "../elsewhere", "z.csv": "../blob", "loop": "."}
    for name, target in links.items():
        os.symlink(target, tmp_path / "in" / name)
    assert numbers_in(tmp_path / "in") == [1, 2, 3]
    (tmp_path / "blob").unlink()
    with pytest.raises(hdscale.InputError, match=r"z\.csv is a link to a file that does not exist"):
        matrix_of(tmp_path / "in")


def test_listed_files_are_data_and_are_downloaded_once(top):
    from hdscale.store.files.input_files import list_source

    write(top, {"day=1/a.csv": wide(1), "day=2/a.csv": wide(2, 3)})
    first, second = list_source(top)
    assert (first.partition, first.size) == ((("day", "1"),), len(wide(1)))
    assert (second.fetch_local(), second.fetch_local().name) == (second.fetch_local(), "a.csv")
    assert numbers_in([second]) == [2, 3]
    assert list_source(f"{top}/absent") == list_source(f"{top}/absent/*.csv") == []


def test_errors_name_a_file_as_it_was_given(top, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    write(top, {"in/1.csv": wide(1), "in/2.csv": wide(1, 2, 3) + "1,2,3\n"})
    given = f"{top}/in".removeprefix(f"{tmp_path}/")
    with pytest.raises(hdscale.InputError) as caught:
        matrix_of(given)
    assert str(caught.value).startswith(f"{given}/2.csv, line 5")


@pytest.mark.parametrize("name", ["m.npy", "m.nc", "m.zarr"])
def test_a_relative_path_is_read_from_the_callers_folder(tmp_path, monkeypatch, starved, name):
    starved(2**8)
    for folder, value in (("worker", 2.0), ("caller", 1.0)):
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        values = xr.DataArray(np.full((40, 30), value), name="x")
        np.save("m.npy", values)
        values.to_netcdf("m.nc")
        values.to_zarr("m.zarr", consolidated=False)
    task = pickle.dumps(matrix_of(name).dense_loader(slice(0, 40)))
    monkeypatch.chdir(tmp_path / "worker")
    assert (np.asarray(pickle.loads(task)()) == 1).all()


R_DATA = b"RDX3\nX\n\0\0\0\3\0\4\3\1\0\3\5\0\0\0\0\5UTF-8" + np.arange(300, dtype=">f8").tobytes()


@pytest.mark.parametrize("content", [R_DATA, gzip.compress(R_DATA), gzip.compress(R_DATA[:60], mtime=0)], ids=len)
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_a_binary_file_is_not_taken_for_text_in_another_encoding(tmp_path, content, encoding):
    with pytest.raises(hdscale.InputError, match=r"t\.rda is a binary file in a format that is not read"):
        matrix_of(saved(tmp_path / "t.rda", content), encoding=encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-32"])
def test_text_in_another_encoding_is_not_taken_for_binary(tmp_path, encoding):
    with pytest.raises(hdscale.InputError, match="name its encoding"):
        matrix_of(saved(tmp_path / "t.csv", ("é,ü\n" + "1,2\n" * 2000).encode(encoding)))


def test_a_zip_with_ratings_and_more_ratings_is_not_read_in_part(tmp_path):
    write(tmp_path, {"in/ratings.csv": HEADER + "u,x,1\n", "in/tuesday.csv": HEADER + "v,x,2\n"})
    with pytest.raises(hdscale.InputError, match="holds 2 data files"):
        matrix_of(shutil.make_archive(tmp_path / "t", "zip", tmp_path / "in"))


def test_the_index_that_dask_saves_is_no_column_of_values(tmp_path):
    import dask.dataframe

    dask.dataframe.from_pandas(pd.DataFrame({"a": [0.5, 1, 2], "b": 1.5}), 2).to_parquet(tmp_path / "t")
    assert list(table_of(tmp_path / "t")) == ["a", "b"]
