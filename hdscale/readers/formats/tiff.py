"""Reads the pages of TIFF files as frames, as microscopes write their time series.

In tifffile's terms, a *series* is a run of pages of one shape, and its *keyframe* is the page that describes them all.
"""

import logging
import os
import struct
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hdscale.errors import InputError, import_optional
from hdscale.store.scratch_arrays import FileArray

if TYPE_CHECKING:
    from tifffile import TiffPage, TiffPageSeries

TIFF_SUFFIXES = (".tif", ".tiff")
_MAX_PAGE_BYTES = 2**31
# The shares of red, green and blue in grey, by ITU-R BT.601.
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])


def read_tiff_frames(path: Path, colour: bool, done: set[str]) -> Iterator[np.ndarray]:
    """Yield each frame in the file's own dtype.

    One file of an OME-TIFF set gives the frames of them all. `done` holds the real paths of the files whose frames
    were already given, and gains those that are read now.
    """
    if os.path.realpath(path) in done:
        return
    tifffile = import_optional("tifffile", "video", "reading TIFF files")
    tifffile.logger().addFilter(_raise_errors)
    try:
        with tifffile.TiffFile(path) as file:
            files_read = set()
            for series in file.series:
                _check_series(series, path)
                for real_path, page in _read_pages(series, path, file.byteorder, done):
                    files_read.add(real_path)
                    yield _to_grey_or_rgb(_to_brightness(page, series), colour)
            if len(files_read) > 1 or file.is_ome:
                done.update(files_read)
    except InputError:
        raise
    except (ValueError, RuntimeError, OSError, LookupError, AttributeError, TypeError, struct.error) as error:
        raise InputError(f"{path} cannot be read as TIFF: {error}") from None
    finally:
        tifffile.logger().removeFilter(_raise_errors)


def _raise_errors(record: logging.LogRecord) -> bool:
    """The library only logs that a file is cut off, and goes on with the pages that it has."""
    if record.levelno >= logging.ERROR:
        raise ValueError(record.getMessage())
    return True


def _check_series(series: TiffPageSeries, path: Path) -> None:
    # The axis S holds the samples of a pixel, such as its red, green and blue.
    sizes = dict(zip(series.axes, series.shape, strict=True))
    if len(series.shape) > 3 + ("S" in sizes) or sizes.get("S", 3) not in (3, 4) or series.dtype.kind not in "biuf":
        raise InputError(
            f"{path} holds {series.dtype} with the axes {series.axes} and the shape {series.shape}, which is no "
            "sequence of frames; save one channel or plane, or convert it to .npy"
        )
    if not series.is_truncated and series.kind in ("ome", "mmstack") and any(page is None for page in series):
        raise InputError(
            f"{path} describes frames that it does not hold; if it is one of a set of files, keep them all in one "
            "folder under their own names, and give that folder"
        )
    keyframe = series.keyframe
    model = _find_colour_model(keyframe)
    if model in ("YCBCR", "CIELAB", "ICCLAB", "ITULAB"):
        raise InputError(f"{path} has its colours as {model}; save it as RGB or grey")
    if keyframe.nbytes > _MAX_PAGE_BYTES:
        raise InputError(f"{path} declares a page of {keyframe.nbytes:,} bytes; the limit is 2 GiB")


def _find_colour_model(keyframe: TiffPage) -> str:
    """What the samples mean once the library has decoded them. With no tag to say, 0 is black."""
    model = getattr(keyframe.tags.valueof("PhotometricInterpretation"), "name", "MINISBLACK")
    return "RGB" if model == "YCBCR" and "JPEG" in getattr(keyframe.compression, "name", "") else model


def _read_pages(series: Any, path: Path, byteorder: str, done: set[str]) -> Iterator[tuple[str, np.ndarray]]:
    """Each page with the real path of the file that holds it, less the pages of files that are `done`."""
    if not series.is_truncated:
        for page in series:
            handle = page.parent.filehandle
            if handle.path not in done:
                # The library closes the other files of a set once it has indexed them.
                with handle if handle.closed else nullcontext():
                    handle.open()
                    yield handle.path, page.asarray()
        return
    # ImageJ describes only the first page of a large stack, and the rest follow it.
    shape = series.keyframe.shape
    dtype = series.dtype.newbyteorder(byteorder)
    stack = FileArray((series.shape[0], int(np.prod(shape))), dtype, path, series.dataoffset)
    for index in range(len(stack)):
        yield series.parent.filehandle.path, stack[index : index + 1].reshape(shape).astype(series.dtype)


def _to_brightness(page: np.ndarray, series: Any) -> np.ndarray:
    """The stored samples as brightness, with any colour channels last."""
    keyframe = series.keyframe
    model = _find_colour_model(keyframe)
    page = np.moveaxis(page, 0, -1) if series.axes.endswith("SYX") else page
    if model == "PALETTE":
        # The format keeps a palette in 16 bits, though some writers use only the low 8.
        palette = keyframe.colormap.T
        return (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8).take(page, axis=0)
    if model == "MINISWHITE":
        return _invert(page, keyframe.bitspersample)
    if model == "SEPARATED" and page.shape[2:] == (4,) and page.dtype.kind == "u":
        # Cyan, magenta, yellow and black inks each take away a share of the light.
        light = _invert(page, keyframe.bitspersample)
        return np.rint(light[..., :3] * (light[..., 3:] / np.iinfo(page.dtype).max)).astype(page.dtype)
    return page


def _invert(page: np.ndarray, bits: int) -> np.ndarray:
    if page.dtype.kind in "fi":
        return 1 - page if page.dtype.kind == "f" else ~page
    white = 2**bits - 1
    # Fewer than 8 bits are spread over 0 to 255, as PNG's are.
    return white - page if white >= 255 else (white - page.astype(np.uint8)) * np.uint8(255 // white)


def _to_grey_or_rgb(page: np.ndarray, colour: bool) -> np.ndarray:
    if page.ndim == 2:
        return np.stack([page] * 3, axis=-1) if colour else page
    if colour:
        return page[..., :3]
    grey = page[..., :3] @ _LUMA_WEIGHTS
    return (grey if page.dtype.kind == "f" else np.rint(grey)).astype(page.dtype)
