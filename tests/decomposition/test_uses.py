"""Video, robust PCA and robust ratings."""

import av
import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.stats
import xarray as xr
import zarr

import hdscale
from tests.references import completed, holey, norm_scales, sparse_ratings


def auc(mask, score):
    return scipy.stats.mannwhitneyu(score[mask], score[~mask]).statistic / mask.sum() / (~mask).sum()


def clip(still=False, light=False, frames=200, noise=4):
    """A square crossing a textured scene; maybe with a large object for a tenth of the time, or a changing light."""
    random, (y, x) = np.random.default_rng(0), np.mgrid[:36, :48]
    scene = 100 + 50 * np.sin(x / 5) * np.cos(y / 7) + random.normal(0, 10, x.shape)
    background = scene * (1 + 0.25 * light * np.sin(np.arange(frames) / 20))[:, None, None]
    mask = np.zeros(background.shape, bool)
    for at in range(frames):
        mask[at, at // 3 % 28 :, 2 * at % 40 :][:8, :8] = True
    mask[50:70, 8:28, 15:38] |= still
    return np.rint(background + 45 * mask + random.normal(0, noise, mask.shape)).clip(0, 255).astype(np.uint8), mask


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(("still", "light"), [(False, False), (True, False), (False, True), (True, True)])
def test_the_foreground_is_found_at_least_as_well_as_by_the_median(still, light, flat):
    video, mask = clip(still, light)
    background = hdscale.low_rank(hdscale.decompose(video.reshape(200, -1) if flat else video)).values
    ours, median = (
        auc(mask, np.abs(video - other)) for other in (background.reshape(video.shape), np.median(video, 0))
    )
    assert ours >= median + (0.01 if light else -1e-5)


def test_a_fitted_background_splits_new_frames(tmp_path):
    video, mask = clip(light=True)
    fit = hdscale.decompose(video[:120])
    later = hdscale.apply_background(fit, video[120:], out=tmp_path / "later.zarr")
    assert later.attrs["certified"]
    assert ((hdscale.sparse_part(tmp_path / "later.zarr").values > 25) == mask[120:]).mean() > 0.9999
    np.testing.assert_allclose(
        hdscale.low_rank(hdscale.apply_background(fit, video[:120])), hdscale.low_rank(fit), atol=0.1
    )
    assert "components given" in "".join(hdscale.summarise(later))
    with pytest.raises(hdscale.InputError, match="must have the fit's columns"):
        hdscale.apply_background(fit, video.transpose(0, 2, 1))


@pytest.mark.parametrize("colour", [False, True])
def test_video_goes_out_and_comes_back_in_its_shape(tmp_path, colour):
    video = clip(frames=30)[0][:, :35]
    video = np.stack([video, video // 2, 255 - video], axis=-1) if colour else video
    fit = hdscale.decompose(video)
    for name, part in (("back.mkv", "background"), ("front.mp4", "foreground"), ("mask.avi", "mask")):
        hdscale.export(fit, tmp_path / name, part=part)
    back, front, mask = (
        hdscale.ingest(tmp_path / name, tmp_path / f"{name}.zarr", colour=colour).values
        for name in ("back.mkv", "front.mp4", "mask.avi")
    )
    assert (back.shape, front.shape, back.dtype) == (video.shape, video.shape, np.uint8)
    np.testing.assert_allclose(back, hdscale.low_rank(fit).clip(0, 255), atol=0.501)
    assert (mask == 255 * (hdscale.sparse_part(fit) != 0)).all()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_frames_from_images_netcdf_zarr_and_npy(tmp_path, dtype):
    video = clip(frames=12)[0].astype(dtype) * (dtype(200) if dtype == np.uint16 else 1)
    (tmp_path / "images").mkdir()
    for at, frame in enumerate(video):
        codec = av.CodecContext.create("png", "w")
        codec.height, codec.width, codec.pix_fmt = *frame.shape, "gray" if dtype == np.uint8 else "gray16be"
        picture = av.VideoFrame.from_ndarray(frame, format="gray" if dtype == np.uint8 else "gray16le")
        (tmp_path / "images" / f"frame{at}.png").write_bytes(b"".join(map(bytes, codec.encode(picture))))
    named = xr.DataArray(video, dims=("t", "y", "x"), name="light").transpose("y", "t", "x")
    named.to_netcdf(tmp_path / "v.nc")
    named.to_zarr(tmp_path / "v.zarr", consolidated=False)
    zarr.create_array(tmp_path / "bare.zarr", data=named.values, chunks=(7, 5, 11), dimension_names=named.dims)
    np.save(tmp_path / "v.npy", np.ascontiguousarray(video.transpose(1, 2, 0)))
    for name, dim in (("images", None), ("v.nc", "t"), ("v.zarr", "t"), ("bare.zarr", "t"), ("v.npy", 2)):
        opened = hdscale.ingest(tmp_path / name, tmp_path / "m.zarr", sample_dim=dim)
        assert opened.dtype == dtype
        np.testing.assert_array_equal(opened, video)


@pytest.mark.parametrize("width", [3, 40])
def test_a_few_corrupted_rows_turn_plain_pca_but_not_this_one(width):
    random = np.random.default_rng(0)
    axes = np.linalg.qr(random.normal(size=(width, 2)))[0].T
    clean = 50 + random.normal(0, 5, (300, 1)) * axes[0] + random.normal(0, 0.2, (300, width))
    table = pd.DataFrame(clean).add_prefix("sample", axis=0)
    table.iloc[:8] = 50 + 60 * axes[1] + random.normal(0, 3, (8, width))
    fit = hdscale.robust_pca(table)
    assert (
        abs(np.linalg.svd(table - table.mean())[2][0] @ axes[0])
        < 0.3
        < 0.999
        < abs(fit["components"].values[0] @ axes[0])
    )
    assert fit["row"].values[fit["outlier"]].tolist() == [f"sample{at}" for at in range(8)]
    assert fit["explained_variance"][0] == pytest.approx(np.var(clean[8:] @ axes[0], ddof=1), rel=0.01)
    np.testing.assert_allclose(
        fit["mean"].values + fit["scores"].values[8:] @ fit["components"].values, clean[8:], atol=1
    )
    assert "8 rows are outlying" in "".join(hdscale.summarise(fit))


@pytest.mark.parametrize("sparsity", ["rows", "columns", "entries"])
def test_robust_ratings_match_cvxpy(sparsity):
    table = holey()
    table[3] += 3 * np.sin(np.arange(18))
    table[:, 5] += 3 * np.cos(np.arange(24))
    seen, (left, right), axis = ~np.isnan(table), norm_scales(table, 0.5), int(sparsity == "rows")
    m, s, row, column = cp.Variable((24, 18)), cp.Variable((24, 18)), cp.Variable((24, 1)), cp.Variable((1, 18))
    fitted = np.nanmean(table) + row @ np.ones((1, 18)) + np.ones((24, 1)) @ column + m
    sparse = cp.sum(cp.abs(s)) if sparsity == "entries" else np.sqrt(seen.sum(axis=axis)) @ cp.norm(s, axis=axis)
    objective = cp.sum_squares(cp.multiply(seen, np.nan_to_num(table) - fitted - s)) / 2 + 0.9 * sparse
    objective += 1.5 * (cp.sum_squares(row) + cp.sum_squares(column)) + 4 * cp.normNuc(
        np.diag(left) @ m @ np.diag(right)
    )
    value = cp.Problem(cp.Minimize(objective)).solve(solver=cp.SCS, eps=1e-9)
    options = {"sparsity": sparsity, "penalty": 4, "sparse_penalty": 0.9, "refit": False, "tol": 1e-7}
    fit = hdscale.decompose(sparse_ratings(table), absent="missing", **options)
    assert np.abs(s.value).max() > 0.5
    assert fit.attrs["objective"] == pytest.approx(value, rel=1e-6)
    np.testing.assert_allclose(completed(fit), fitted.value, atol=2e-3)


@pytest.mark.parametrize("seed", [0, 1])
def test_fake_raters_rank_first_and_lose_their_sway(data, seed):
    ratings, random = (
        pd.read_csv(data / "ratings" / "ml-latest-small" / "ratings.csv").iloc[:, :3],
        np.random.default_rng(seed),
    )
    by_item = ratings.groupby("movieId")["rating"].agg(["mean", "size"])
    pushed = random.choice(by_item.query("mean < 3 and 5 <= size <= 30").index, 5, replace=False)
    fakes = []
    for fake in range(18):
        filler = random.choice(by_item.index.difference(pushed), 100, replace=False)
        values = np.append(random.integers(1, 11, 100) / 2, [5.0] * 5)
        fakes.append(pd.DataFrame({"userId": 1000 + fake, "movieId": np.append(filler, pushed), "rating": values}))
    attacked = pd.concat([ratings, *fakes])
    robust = hdscale.decompose(attacked, sparsity="rows")
    assert auc(robust["row"].values >= 1000, robust["row_score"].values) >= 0.95
    pairs = np.repeat(np.arange(1, 611), 5), np.tile(pushed, 610)
    honest, plain, guarded = (
        hdscale.predict(fit, *pairs)["prediction"]
        for fit in (hdscale.complete(ratings), hdscale.complete(attacked), robust)
    )
    assert abs(guarded - honest).mean() <= abs(plain - honest).mean() / 3
    listed = hdscale.recommend(robust, 5, rows=[1000])
    assert not listed["fallback"].any()
    assert not set(listed["column"].values) & set(fakes[0]["movieId"])
