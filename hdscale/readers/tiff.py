"""The pages of a TIFF file, as microscopes write their time series."""

import logging
import os
import struct
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from hdscale.errors import InputError, optional
from hdscale.store.spool import FileArray

TIFF_SUFFIXES = (".tif", ".tiff")
MOST_PAGE_BYTES = 2**31
_LUMA = np.array([0.299, 0.587, 0.114])


def tiff_frames(path: Path, colour: bool, done: set[str]) -> Iterator[np.ndarray]:
    """In the file's own dtype.

    One file of an OME-TIFF set gives the frames of them all. `done` holds the real paths of the files whose frames
    were already given, and gains those that are read now.
    """
    if os.path.realpath(path) in done:
        return
    tifffile = optional("tifffile", "video", "reading TIFF files")
    tifffile.logger().addFilter(_raise_errors)
    try:
        with tifffile.TiffFile(path) as file:
            owners = set()
            for series in file.series:
                _check(series, path)
                for owner, page in _pages(series, path, file.byteorder, done):
                    owners.add(owner)
                    yield _shown(_picture(page, series), colour)
            if len(owners) > 1 or file.is_ome:
                done.update(owners)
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


def _check(series: Any, path: Path) -> None:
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
    if (model := _colour_model(keyframe)) in ("YCBCR", "CIELAB", "ICCLAB", "ITULAB"):
        raise InputError(f"{path} has its colours as {model}; save it as RGB or grey")
    if keyframe.nbytes > MOST_PAGE_BYTES:
        raise InputError(f"{path} declares a page of {keyframe.nbytes:,} bytes; the limit is 2 GiB")


def _colour_model(keyframe: Any) -> str:
    """What the samples mean once the library has decoded them. With no tag to say, 0 is black."""
    model = getattr(keyframe.tags.valueof("PhotometricInterpretation"), "name", "MINISBLACK")
    return "RGB" if model == "YCBCR" and "JPEG" in getattr(keyframe.compression, "name", "") else model


def _pages(series: Any, path: Path, byteorder: str, done: set[str]) -> Iterator[tuple[str, np.ndarray]]:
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
    shape, dtype = series.keyframe.shape, series.dtype.newbyteorder(byteorder)
    stack = FileArray((series.shape[0], int(np.prod(shape))), dtype, path, series.dataoffset)
    for at in range(len(stack)):
        yield series.parent.filehandle.path, stack[at : at + 1].reshape(shape).astype(series.dtype)


def _picture(page: np.ndarray, series: Any) -> np.ndarray:
    """The stored samples as brightness, with any colour channels last."""
    keyframe, model = series.keyframe, _colour_model(series.keyframe)
    page = np.moveaxis(page, 0, -1) if series.axes.endswith("SYX") else page
    if model == "PALETTE":
        # The format keeps a palette in 16 bits, though some writers use only the low 8.
        palette = keyframe.colormap.T
        return (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8).take(page, axis=0)
    if model == "MINISWHITE":
        return _inverted(page, keyframe.bitspersample)
    if model == "SEPARATED" and page.shape[2:] == (4,) and page.dtype.kind == "u":
        # Cyan, magenta, yellow and black inks each take away a share of the light.
        light = _inverted(page, keyframe.bitspersample)
        return np.rint(light[..., :3] * (light[..., 3:] / np.iinfo(page.dtype).max)).astype(page.dtype)
    return page


def _inverted(page: np.ndarray, bits: int) -> np.ndarray:
    if page.dtype.kind in "fi":
        return 1 - page if page.dtype.kind == "f" else ~page
    white = 2**bits - 1
    # Fewer than 8 bits are spread over 0 to 255, as PNG's are.
    return white - page if white >= 255 else (white - page.astype(np.uint8)) * np.uint8(255 // white)


def _shown(page: np.ndarray, colour: bool) -> np.ndarray:
    if page.ndim == 2:
        return np.stack([page] * 3, axis=-1) if colour else page
    if colour:
        return page[..., :3]
    grey = page[..., :3] @ _LUMA
    return (grey if page.dtype.kind == "f" else np.rint(grey)).astype(page.dtype)
