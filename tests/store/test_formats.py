"""Stores written by every format so far still open whole, hold what they held, and can be used."""

import html
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import hdscale
from hdscale.store.format.opening import FORMAT_VERSION
from tests.fixtures.make import answers, contents

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION + 1))
def old(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    with tarfile.open(FIXTURES / f"format-{request.param}" / "stores.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def expected(old):
    return json.loads((old / "expected.json").read_text())


def test_each_store_holds_what_it_held(old, expected):
    assert set(expected["stores"]) == {path.stem for path in old.glob("*.zarr")}
    for name, held in expected["stores"].items():
        opened = hdscale.info(old / f"{name}.zarr")
        found = contents(opened)
        for part in ("attrs", "variables"):
            np.testing.assert_equal({key: found[part].get(key) for key in held[part]}, held[part], name)
        assert hdscale.summarise(opened), name


def test_results_open_in_plain_xarray(old, expected):
    for name, held in expected["stores"].items():
        if "kind" in held["attrs"]:
            found = contents(xr.open_zarr(old / f"{name}.zarr", consolidated=False))
            np.testing.assert_equal(found["variables"], held["variables"], name)


def test_fits_give_the_answers_they_gave(old, expected):
    found = answers(old)
    for name, values in expected["answers"].items():
        np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=1e-4, err_msg=name)


def test_results_export(old, expected, tmp_path):
    def exported(name, **options):
        hdscale.export(old / f"{name}.zarr", tmp_path / f"{name}.parquet", **options)
        return pd.read_parquet(tmp_path / f"{name}.parquet")

    def held(name, variable):
        return expected["stores"][name]["variables"][variable]["values"]

    for name in ("graph", "stability", "over-time", "difference", "latent"):
        assert exported(name)["source"].tolist() == held(name, "source") != []
    for name in ("completion", "robust-completion", "decomposition", "pca", "svd"):
        assert exported(name, part="rows")["row"].tolist() == held(name, "row")
    assert len(exported("map")) == len(held("map", "assignment"))


@pytest.mark.parametrize("name", ["graph", "decomposition", "marginals"])
def test_results_are_reported(old, name, tmp_path):
    hdscale.report(old / f"{name}.zarr", tmp_path / "page.html")
    page = html.unescape((tmp_path / "page.html").read_text())
    assert hdscale.summarise(hdscale.info(old / f"{name}.zarr"))[0] in page


def test_matrices_are_fitted_and_a_model_is_a_warm_start(old):
    model = hdscale.open_result(old / "completion.zarr")
    again = hdscale.complete(old / "sparse.zarr", penalty=model.attrs["penalty"], warm_start=model)
    assert again.attrs["objective"] == pytest.approx(model.attrs["objective"], rel=1e-3)
    assert again.attrs["fingerprint"] == model.attrs["fingerprint"]
    graph = hdscale.select_graph(old / "votes.zarr", penalty=0.3)
    assert sorted(graph["name"].values) == list("ABCDE")
    assert graph.sizes["edge"] == 4


def test_appending_to_a_store_goes_by_its_times(old, tmp_path):
    store = shutil.copytree(old / "sparse.zarr", tmp_path / "sparse.zarr")
    before = hdscale.open_matrix(store).sel(row="007").to_series().dropna()[:2]
    news = pd.DataFrame({"user": "007", "item": before.index, "rating": 9, "timestamp": [1_600_000_000, 1_800_000_000]})
    after = hdscale.ingest(news, store, append=True).sel(row="007", column=before.index)
    assert after.values.tolist() == [before.iloc[0], 9]
