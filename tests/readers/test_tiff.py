"""Stacks of TIFF pages as frames."""

import numpy as np
import pytest
import tifffile

import hdscale

RNG = np.random.default_rng(0)
STACK = RNG.integers(0, 60_000, (7, 12, 9)).astype(np.uint16)


def read(path, **options):
    return hdscale.ingest(path, path.with_name("out.zarr"), **options).values


@pytest.mark.parametrize(
    "saving", [{}, {"compression": "lzw"}, {"imagej": True}, {"imagej": True, "truncate": True, "byteorder": ">"}]
)
@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_every_page_of_a_stack_is_a_frame(tmp_path, saving, dtype):
    tifffile.imwrite(tmp_path / "stack.tif", STACK.astype(dtype), **saving)
    np.testing.assert_array_equal(read(tmp_path / "stack.tif"), STACK.astype(dtype), strict=True)


def test_a_folder_of_stacks_and_pages_written_one_by_one_are_read_in_order(tmp_path):
    (folder := tmp_path / "stacks").mkdir()
    tifffile.imwrite(folder / "9.tif", STACK[:5])
    for page in STACK[5:]:
        tifffile.imwrite(folder / "10.tif", page, append=True)
    np.testing.assert_array_equal(read(folder), STACK)


@pytest.mark.parametrize("planar", [False, True])
def test_colour_keeps_its_depth(tmp_path, planar):
    frames = np.stack([STACK, STACK // 2, STACK // 3], axis=-1)
    saved = np.moveaxis(frames, -1, 1) if planar else frames
    tifffile.imwrite(tmp_path / "c.tif", saved, photometric="rgb", planarconfig="separate" if planar else "contig")
    np.testing.assert_array_equal(read(tmp_path / "c.tif", colour=True), frames)
    np.testing.assert_allclose(read(tmp_path / "c.tif"), STACK * (0.299 + 0.587 / 2 + 0.114 / 3), atol=1.5)


def test_channels_are_not_taken_for_frames_and_damage_is_named(tmp_path):
    tifffile.imwrite(path := tmp_path / "h.tif", np.stack([STACK, STACK], 1), imagej=True, metadata={"axes": "TCYX"})
    with pytest.raises(hdscale.InputError, match="axes TCYX"):
        read(path)
    path.unlink()
    for page in STACK:
        tifffile.imwrite(path, page, append=True)
    with tifffile.TiffFile(path) as file:
        fifth = file.pages[4].offset
    for size in (fifth, 700, 5):
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(hdscale.InputError, match="cannot be read as TIFF"):
            read(path)
