"""Separating the background of a video, applying it to new frames, and reading and writing frames."""

import av
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import hdscale
from tests.decomposition.scoring import auc


def make_video(still=False, light=False, frames=200, noise=4):
    """A square crossing a textured scene; maybe with a large object for a tenth of the time, or a changing light."""
    random = np.random.default_rng(0)
    y, x = np.mgrid[:36, :48]
    scene = 100 + 50 * np.sin(x / 5) * np.cos(y / 7) + random.normal(0, 10, x.shape)
    background = scene * (1 + 0.25 * light * np.sin(np.arange(frames) / 20))[:, None, None]
    mask = np.zeros(background.shape, bool)
    for frame in range(frames):
        mask[frame, frame // 3 % 28 :, 2 * frame % 40 :][:8, :8] = True
    mask[50:70, 8:28, 15:38] |= still
    return np.rint(background + 45 * mask + random.normal(0, noise, mask.shape)).clip(0, 255).astype(np.uint8), mask


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize(("still", "light"), [(False, False), (True, False), (False, True), (True, True)])
def test_the_foreground_is_found_at_least_as_well_as_by_the_median(still, light, flat):
    video, mask = make_video(still, light)
    background = hdscale.low_rank(hdscale.decompose(video.reshape(200, -1) if flat else video)).values
    ours, median = (
        auc(mask, np.abs(video - other)) for other in (background.reshape(video.shape), np.median(video, 0))
    )
    assert ours >= median + (0.01 if light else -1e-5)


def test_a_fitted_background_splits_new_frames(tmp_path):
    video, mask = make_video(light=True)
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
    video = make_video(frames=30)[0][:, :35]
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
    video = make_video(frames=12)[0].astype(dtype) * (dtype(200) if dtype == np.uint16 else 1)
    (tmp_path / "images").mkdir()
    for number, frame in enumerate(video):
        codec = av.CodecContext.create("png", "w")
        codec.height, codec.width, codec.pix_fmt = *frame.shape, "gray" if dtype == np.uint8 else "gray16be"
        picture = av.VideoFrame.from_ndarray(frame, format="gray" if dtype == np.uint8 else "gray16le")
        (tmp_path / "images" / f"frame{number}.png").write_bytes(b"".join(map(bytes, codec.encode(picture))))
    named = xr.DataArray(video, dims=("t", "y", "x"), name="light").transpose("y", "t", "x")
    named.to_netcdf(tmp_path / "v.nc")
    named.to_zarr(tmp_path / "v.zarr", consolidated=False)
    zarr.create_array(tmp_path / "bare.zarr", data=named.values, chunks=(7, 5, 11), dimension_names=named.dims)
    np.save(tmp_path / "v.npy", np.ascontiguousarray(video.transpose(1, 2, 0)))
    for name, dim in (("images", None), ("v.nc", "t"), ("v.zarr", "t"), ("bare.zarr", "t"), ("v.npy", 2)):
        opened = hdscale.ingest(tmp_path / name, tmp_path / "m.zarr", sample_dim=dim)
        assert opened.dtype == dtype
        np.testing.assert_array_equal(opened, video)


def test_new_rows_with_an_unknown_column_are_refused_by_name():
    table = pd.DataFrame(make_video(frames=30)[0][:, 0, :4], columns=list("abcd"))
    fit = hdscale.decompose(table)
    with pytest.raises(hdscale.InputError, match="the fit has no column 'e'"):
        hdscale.apply_background(fit, table.rename(columns={"c": "e"}))
