"""What must hold for every fit, whatever form its input takes and wherever it runs."""

import warnings
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client, LocalCluster

import hdscale
from tests.references import coefficients, completed, corrupted, normals, product, spins


class Method(NamedTuple):
    fit: Any
    table: np.ndarray
    answer: Any
    atol: float


def small_integers(**options):
    return np.round(8 * corrupted(90, 40, noise=0.2, **options)[0]).clip(-100, 100) + 100


METHODS = {
    "ising": Method(hdscale.select_graph, (spins(300, 30) > 0).astype(float), coefficients, 3e-4),
    "gaussian": Method(hdscale.select_graph, np.round(8 * normals(200, 30, weight=0.25)) + 60, coefficients, 3e-4),
    "complete": Method(hdscale.complete, small_integers(outliers=0) // 2, completed, 0.05),
    "decompose": Method(hdscale.decompose, small_integers() // 2, product, 0.05),
    "svd": Method(
        lambda data, **options: hdscale.partial_svd(data, 2, **options), small_integers() // 2, product, 0.01
    ),
}


@pytest.fixture(params=METHODS)
def method(request):
    return METHODS[request.param]


def assert_same(method, fit, expected):
    assert fit.attrs["certified"]
    assert method.answer(expected).any()
    np.testing.assert_allclose(method.answer(fit), method.answer(expected), atol=method.atol)


def test_dtype_and_container_do_not_matter(method, tmp_path):
    table, expected = method.table, method.fit(method.table)
    pd.DataFrame(table).to_csv(tmp_path / "t.csv")
    np.save(tmp_path / "t.npy", np.asfortranarray(table))
    forms = [table.astype(dtype) for dtype in (np.int8, np.uint16, np.float32, ">f8", *[bool] * int(table.max() == 1))]
    forms += [
        np.asfortranarray(table),
        pd.DataFrame(table),
        xr.DataArray(table),
        tmp_path / "t.csv",
        tmp_path / "t.npy",
        table.tolist(),
    ]
    forms += [
        da.from_array(table, ((7, len(table) - 7), (11, 3, table.shape[1] - 14))),
        hdscale.ingest(table, tmp_path / "t.zarr"),
        tmp_path / "t.zarr",
    ]
    for form in forms:
        fit = method.fit(form)
        assert_same(method, fit, expected)
        assert fit.attrs["fingerprint"] == expected.attrs["fingerprint"]
    assert method.fit(table[::-1]).attrs["fingerprint"] != expected.attrs["fingerprint"]


@pytest.mark.parametrize("threads", [1, 4])
def test_blocks_and_threads_do_not_matter(method, threads, starved, tmp_path):
    # An automatic graph makes thousands of passes, and Zarr is slow over chunks as tiny as these. So that fit reads a
    # file under the same budget, and the store is read at a given penalty.
    options = {"penalty": 0.1} if method.fit is hdscale.select_graph else {}
    expected = method.fit(method.table)
    expected_from_store = method.fit(method.table, **options) if options else expected
    np.save(tmp_path / "t.npy", method.table)
    starved(2**15)
    with dask.config.set(num_workers=threads):
        assert_same(method, method.fit(tmp_path / "t.npy"), expected)
        hdscale.ingest(method.table, tmp_path / "t.zarr")
        assert_same(method, method.fit(tmp_path / "t.zarr", **options), expected_from_store)


def test_two_processes_give_the_threads_answer(tmp_path, monkeypatch):
    from hdscale.store import blocks

    expected = {name: method.fit(method.table) for name, method in METHODS.items()}
    ratings = hdscale.simulate.ratings(500, 100, 10_000, out=tmp_path / "ratings.zarr").data
    model = hdscale.complete(ratings, penalty=5)
    top = hdscale.recommend(model, 3)
    monkeypatch.setattr(blocks, "_LEAST_CELLS", 64)
    monkeypatch.setattr(blocks, "_LEAST_ENTRIES", 64)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        for name, method in METHODS.items():
            hdscale.ingest(method.table, tmp_path / "t.zarr", overwrite=True)
            assert_same(
                method,
                method.fit(tmp_path / "t.zarr" if name != "svd" else da.from_array(method.table, 20).persist()),
                expected[name],
            )
        np.testing.assert_allclose(completed(hdscale.complete(ratings, penalty=5)), completed(model), atol=2e-3)
        xr.testing.assert_allclose(hdscale.recommend(model, 3), top)
        assert min(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 50


def test_order_does_not_matter_and_a_seed_repeats(method):
    frame = pd.DataFrame(method.table).add_prefix("c").add_prefix("r", axis=0)
    expected, shuffled = (
        method.fit(frame),
        method.fit(frame.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=1)),
    )
    xr.testing.assert_identical(method.fit(frame), expected)
    assert_same(method, shuffled.sel({dim: expected[dim] for dim in expected.indexes}), expected)
    assert shuffled.attrs["fingerprint"] == expected.attrs["fingerprint"]


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_the_answer_scales_with_the_data(method, scale):
    units = 1 if method.answer is coefficients else scale
    np.testing.assert_allclose(
        method.answer(method.fit(method.table * scale)) / units,
        method.answer(method.fit(method.table)),
        atol=method.atol,
    )


DEGENERATE = {
    "empty": np.zeros((0, 4)),
    "one row": np.arange(6.0)[None],
    "one column": np.arange(6.0)[:, None],
    "missing": np.full((30, 6), np.nan),
    "zero": np.zeros((30, 6)),
    "constant": np.full((30, 6), 2.5),
    "infinite": np.where(np.eye(30, 6), np.inf, np.arange(180).reshape(30, 6)),
    "text": np.full((30, 6), "x"),
    "flat": np.arange(6.0),
}


@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_input_gets_an_exact_answer_or_a_named_cause(method, case):
    table = DEGENERATE[case]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", hdscale.HdscaleWarning)
        try:
            fit = method.fit(table)
        except hdscale.InputError as error:
            causes = (
                "empty",
                "at least 2",
                "at most",
                "too few",
                "missing",
                "no observed",
                "finite",
                "unrated",
                "has text",
                "rows and columns",
            )
            assert any(cause in str(error) for cause in causes)
            return
    assert case in ("zero", "constant")
    assert fit.attrs["converged"]
    assert not any(fit[name].isnull().any() for name in fit.data_vars)
    np.testing.assert_allclose(method.answer(fit), 0 if method.answer is coefficients else table, atol=1e-4)


@pytest.mark.parametrize("name", ["ising", "complete", "decompose", "svd"])
def test_an_iteration_cap_is_reported(name):
    table = np.random.default_rng(0).normal(size=(300, 200)) if name == "svd" else METHODS[name].table
    with pytest.warns(hdscale.ConvergenceWarning, match="Did not converge"):
        fit = METHODS[name].fit(table, max_iter=2)
    assert not fit.attrs["converged"]
    assert not fit.attrs["certified"]


def test_a_result_reopens_whole_also_in_plain_xarray(method, tmp_path):
    frame = pd.DataFrame(method.table, pd.date_range("2020", periods=len(method.table), unit="ns")).add_prefix("é")
    fit = method.fit(frame, out=tmp_path / "fit.zarr", seed=3)
    xr.testing.assert_identical(hdscale.open_result(tmp_path / "fit.zarr"), fit)
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "fit.zarr", consolidated=False), fit)
    assert (fit.attrs["seed"], fit.attrs["hdscale_format"]) == (3, 1)


def test_only_an_earlier_result_is_replaced(method, tmp_path):
    hdscale.ingest(method.table, tmp_path / "in.zarr")
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder" / "thesis.txt").write_text("years of work")
    for _ in range(2):
        method.fit(method.table, out=tmp_path / "fit.zarr")
    (tmp_path / "fit.zarr" / "notes.txt").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    for out in ("in.zarr", "in.zarr/X/inside", "folder", "folder/thesis.txt", "fit.zarr", "."):
        with pytest.raises(hdscale.InputError, match="choose another path"):
            method.fit(tmp_path / "in.zarr", out=tmp_path / out)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("option", "value"),
    [("tol", 0), ("max_iter", 0), ("seed", -1), ("memory_limit", "lots"), ("memory_limit", "1MiB"), ("colour_of", 1)],
)
def test_bad_options_are_named(method, option, value):
    with pytest.raises(hdscale.InputError, match=option.replace("_", ".")):
        method.fit(method.table, **{option: value})
