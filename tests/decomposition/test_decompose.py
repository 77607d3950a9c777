"""The decomposition of dense matrices: its optimum, its duality gap and its automatic penalties."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import hdscale
from tests.references import corrupted, cvxpy_decomposition, product


def relative_error(fit, truth):
    return np.linalg.norm(product(fit) - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize("holes", [False, True])
@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize(
    ("sparsity", "sparse_penalty", "shape"),
    [("entries", 0.3, (24, 16)), ("entries", 0.3, (16, 24)), ("columns", 1.0, (24, 16)), ("rows", 0.9, (24, 16))],
)
def test_matches_cvxpy(sparsity, sparse_penalty, shape, bounded, holes):
    table = corrupted(*shape, noise=0.1, outliers=0.1, sparsity=sparsity)[0]
    table[np.random.default_rng(0).random(shape) < 0.15 * holes] = np.nan
    spikiness = (25 if sparsity == "entries" else 15) if bounded else None
    value, expected = cvxpy_decomposition(table, 1.4, sparse_penalty, sparsity, spikiness)
    fit = hdscale.decompose(
        table, sparsity=sparsity, penalty=1.4, sparse_penalty=sparse_penalty, spikiness=spikiness, tol=1e-6
    )
    assert fit.attrs["certified"]
    assert value * (1 - 1e-7) <= fit.attrs["objective"] <= value * (1 + 1.1e-6)
    np.testing.assert_allclose(hdscale.low_rank(fit), expected, atol=0.01)
    if bounded:
        assert value > 1.001 * cvxpy_decomposition(table, 1.4, sparse_penalty, sparsity)[0]


@pytest.mark.parametrize(
    ("sparsity", "noise", "weight"), [("entries", 0, None), ("entries", 0.1, None), ("columns", 0, 0.6)]
)
def test_exact_matches_cvxpy(sparsity, noise, weight):
    table = corrupted(noise=noise, sparsity=sparsity)[0]
    value, _ = cvxpy_decomposition(table, 1, weight or 30**-0.5, sparsity, exact=True)
    fit = hdscale.decompose(table, exact=True, sparsity=sparsity, sparse_penalty=weight or "auto")
    assert fit.attrs["certified"]
    assert fit.attrs["objective"] * (1 - fit.attrs["gap"]) <= value * (1 + 1e-7)
    assert fit.attrs["objective"] == pytest.approx(value, rel=fit.attrs["tol"])
    np.testing.assert_allclose(hdscale.low_rank(fit) + hdscale.sparse_part(fit), table, atol=100 * fit.attrs["tol"])


@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(5, 300),
    columns=st.integers(5, 300),
    sparse_penalty=st.floats(0.1, 2),
    ratio=st.floats(0.5, 2),
)
@pytest.mark.filterwarnings("ignore:the split is trivial")
def test_stored_gap_is_the_true_one(seed, rows, columns, sparse_penalty, ratio):
    table = corrupted(rows, columns, noise=0.2, seed=seed)[0]
    penalty = sparse_penalty * ratio * np.sqrt(max(rows, columns))
    fit = hdscale.decompose(table, penalty=penalty, sparse_penalty=sparse_penalty)
    low, sparse = product(fit), hdscale.sparse_part(fit).values
    residual = table - low - sparse
    np.testing.assert_allclose(residual, np.clip(table - low, -sparse_penalty, sparse_penalty), atol=1e-5)
    objective = (
        np.square(residual).sum() / 2 + penalty * np.linalg.norm(low, "nuc") + sparse_penalty * np.abs(sparse).sum()
    )
    dual = residual * min(1, penalty / np.linalg.norm(residual, 2))
    gap = 1 - ((dual * table).sum() - np.square(dual).sum() / 2) / objective
    assert fit.attrs["objective"] == pytest.approx(objective, rel=1e-5)
    assert gap - 2e-6 <= fit.attrs["gap"] <= min(1e-4, 1.1 * gap + 3e-5)
    np.testing.assert_allclose(fit["row_score"], np.linalg.norm(sparse, axis=1), atol=1e-5)
    np.testing.assert_allclose(fit["column_score"], np.linalg.norm(sparse, axis=0), atol=1e-5)


@pytest.mark.parametrize(
    ("shape", "rank", "condition"), [((1500, 300), 10, 1), ((300, 900), 8, 100), ((800, 800), 25, 1)]
)
def test_exact_recovery_without_being_told_the_rank(shape, rank, condition):
    table, truth = corrupted(*shape, rank=rank, condition=condition, outliers=0.1)
    fit = hdscale.decompose(table.astype(np.float32), exact=True)
    assert fit.sizes["component"] == rank
    assert relative_error(fit, truth) < 1e-5


@pytest.mark.parametrize(
    ("shape", "rank", "noise"), [((30, 20), 2, 0.1), ((100, 80), 10, 0.1), ((200, 500), 5, 0.5), ((300, 200), 4, 0.001)]
)
def test_automatic_penalties_find_the_rank_and_the_noise(shape, rank, noise):
    table, truth = corrupted(*shape, rank=rank, noise=noise)
    fit = hdscale.decompose(table)
    assert fit.sizes["component"] == rank
    assert 0.8 * noise < fit.attrs["noise"] < 1.4 * noise
    assert relative_error(fit, truth) < 2 * noise * np.sqrt(rank * sum(shape) / table.size)


def test_enormous_outliers_do_no_more_harm_than_small_ones():
    table, truth = corrupted(200, 150, noise=0.1, outliers=0)
    table[np.random.default_rng(0).random(table.shape) < 0.02] = 1e6
    assert relative_error(hdscale.decompose(table), truth) < 0.03


@pytest.mark.parametrize("sparsity", ["columns", "rows"])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_corrupted_groups_are_found_exactly(sparsity, noise):
    simulated = hdscale.simulate.low_rank_sparse(160, 300, outliers=0.05, size=2, noise=noise, sparsity=sparsity)
    dim = sparsity.removesuffix("s")
    assert (
        (hdscale.decompose(simulated.data, sparsity=sparsity)[f"{dim}_score"] > 0) == simulated.truth[f"{dim}_outlier"]
    ).all()


def moving_square(frames=40, height=24, width=32, size=4):
    background = np.random.default_rng(0).uniform(0.1, 0.6, (height, width))
    mask = np.zeros((frames, height, width), bool)
    for frame in range(frames):
        top = frame // 2 % (height - size)
        left = 3 * frame % (width - size)
        mask[frame, top : top + size, left : left + size] = True
    return np.where(mask, 1.0, background), mask


@pytest.mark.parametrize(("top", "dtype"), [(1, np.float64), (255, np.uint8), (65535, np.uint16)])
def test_a_moving_square_is_the_sparse_part_at_any_scale(top, dtype):
    video, mask = moving_square()
    fit = hdscale.decompose((top * video).astype(dtype))
    assert fit.sizes["component"] == 1
    assert ((np.abs(hdscale.sparse_part(fit)) > 0.01 * top) == mask).all()


def test_ragged_chunks_and_a_hole_keep_the_frames_shape(starved):
    video = moving_square(23, 7, 11, 2)[0] + np.random.default_rng(1).normal(0, 0.01, (23, 7, 11))
    video[4:9, 2:6, 3] = video[4:9, 5, 3:7] = np.nan
    expected = hdscale.low_rank(hdscale.decompose(video)).values
    starved(2**13)
    lazy = xr.DataArray(da.from_array(video, ((5, 11, 7), (3, 4), (2, 9))), dims=("time", "y", "x")).transpose(
        "y", "time", "x"
    )
    found = hdscale.low_rank(hdscale.decompose(lazy, sample_dim="time"))
    assert found.dims == ("time", "y", "x")
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_black_frame_is_data():
    video = moving_square()[0]
    video[7] = 0
    fit = hdscale.decompose(video)
    assert fit.attrs["observed"] == video.size
    assert np.abs(hdscale.low_rank(fit)[7] + hdscale.sparse_part(fit)[7]).max() < 1e-3


def test_a_trivial_split_is_flagged():
    with pytest.warns(hdscale.HdscaleWarning, match="low-rank part is zero"):
        hdscale.decompose(corrupted()[0], penalty=1e3, sparse_penalty=0.1)
    with pytest.warns(hdscale.HdscaleWarning, match="sparse part is zero"):
        hdscale.decompose(corrupted(noise=0.1)[0], penalty=0.01, sparse_penalty=100)


def test_parts_are_exported_in_the_inputs_shape(tmp_path):
    video, mask = moving_square()
    hdscale.decompose(video, out=tmp_path / "fit.zarr")
    hdscale.export(tmp_path / "fit.zarr", tmp_path / "mask.npy", part="mask")
    hdscale.export(tmp_path / "fit.zarr", tmp_path / "background.zarr")
    assert (np.load(tmp_path / "mask.npy") == mask).all()
    np.testing.assert_allclose(
        hdscale.open_matrix(tmp_path / "background.zarr")[5], np.median(video, axis=0), atol=1e-3
    )
