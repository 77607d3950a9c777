"""Sets of OME-TIFF files, and TIFF files whose samples are not brightness."""

import numpy as np
import pytest
import tifffile
from PIL import Image

import hdscale
from hdscale.store.files.locations import parse_location
from tests.inputs import matrix_of

RNG = np.random.default_rng(0)
STACK = RNG.integers(0, 256, (3, 12, 16)).astype(np.uint8)


def ome_set(folder):
    """One frame a file, and in each file the description of them all."""
    planes = "".join(
        f'<TiffData FirstT="{at}" IFD="0" PlaneCount="1"><UUID FileName="t{at}.ome.tif">urn:uuid:{at}</UUID></TiffData>'
        for at in range(3)
    )
    for at, frame in enumerate(STACK):
        description = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{at}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="uint8" SizeX="16" SizeY="12" '
            f'SizeC="1" SizeZ="1" SizeT="3"><Channel ID="Channel:0:0" SamplesPerPixel="1"/>{planes}</Pixels></Image>'
            "</OME>"
        )
        tifffile.imwrite(folder / f"t{at}.ome.tif", frame, description=description, metadata=None)


def test_a_set_of_files_is_read_once(tmp_path):
    ome_set(tmp_path)
    url = f"memory://bucket/{tmp_path.name}"
    for file in tmp_path.iterdir():
        parse_location(f"{url}/{file.name}").write_bytes(file.read_bytes())
    for source in (tmp_path, tmp_path / "t1.ome.tif", url):
        np.testing.assert_array_equal(matrix_of(source).array, STACK.reshape(3, -1))
    (tmp_path / "t2.ome.tif").unlink()
    with pytest.raises(hdscale.InputError, match=r"describes frames that it does not hold|failed to read 't2"):
        matrix_of(tmp_path)


def assert_same_picture(folder):
    for colour in (False, True):
        tiff, png = (matrix_of(folder / name, colour=colour).array for name in ("p.tif", "p.png"))
        assert tiff.dtype == png.dtype
        # The two libraries round a colour's brightness differently.
        np.testing.assert_allclose(tiff.astype(int), png, atol=0 if colour else 1)


@pytest.mark.parametrize("mode", ["P", "CMYK"])
def test_a_palette_or_inks_give_the_picture(tmp_path, mode):
    picture = Image.fromarray(np.moveaxis(STACK, 0, -1)).convert(mode)
    picture.save(tmp_path / "p.tif")
    (picture if mode == "P" else picture.convert("RGB")).save(tmp_path / "p.png")
    assert_same_picture(tmp_path)


@pytest.mark.parametrize("picture", [STACK[0], STACK[0] * np.uint16(257), STACK[0] > 99], ids=["8", "16", "1"])
def test_white_is_zero_gives_the_picture(tmp_path, picture):
    tifffile.imwrite(tmp_path / "p.tif", ~picture, photometric="miniswhite")
    Image.fromarray(picture).save(tmp_path / "p.png")
    assert_same_picture(tmp_path)
