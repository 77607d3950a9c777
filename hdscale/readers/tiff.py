"""The pages of a TIFF file, as microscopes write their time series."""

import logging
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hdscale.errors import InputError, optional
from hdscale.store.spool import FileArray

TIFF_SUFFIXES = (".tif", ".tiff")
MOST_PAGE_BYTES = 2**31
_LUMA = np.array([0.299, 0.587, 0.114])


def tiff_frames(path: Path, colour: bool) -> Iterator[np.ndarray]:
    """In the file's own dtype."""
    tifffile = optional("tifffile", "video", "reading TIFF files")
    tifffile.logger().addFilter(_raise_errors)
    try:
        with tifffile.TiffFile(path) as file:
            for series in file.series:
                _check(series, path)
                for page in _pages(series, path, file.byteorder):
                    yield _shown(np.moveaxis(page, 0, -1) if series.axes.endswith("SYX") else page, colour)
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
    if series.keyframe.nbytes > MOST_PAGE_BYTES:
        raise InputError(f"{path} declares a page of {series.keyframe.nbytes:,} bytes; the limit is 2 GiB")


def _pages(series: Any, path: Path, byteorder: str) -> Iterator[np.ndarray]:
    if not series.is_truncated:
        yield from (page.asarray() for page in series)
        return
    # ImageJ describes only the first page of a large stack, and the rest follow it.
    shape, dtype = series.keyframe.shape, series.dtype.newbyteorder(byteorder)
    stack = FileArray((series.shape[0], int(np.prod(shape))), dtype, path, series.dataoffset)
    yield from (stack[at : at + 1].reshape(shape).astype(series.dtype) for at in range(len(stack)))


def _shown(page: np.ndarray, colour: bool) -> np.ndarray:
    if page.ndim == 2:
        return np.stack([page] * 3, axis=-1) if colour else page
    if colour:
        return page[..., :3]
    grey = page[..., :3] @ _LUMA
    return (grey if page.dtype.kind == "f" else np.rint(grey)).astype(page.dtype)
