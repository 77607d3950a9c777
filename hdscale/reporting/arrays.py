"""A lazy array written out for other programs, a chunk of rows at a time."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import xarray as xr

from hdscale.errors import InputError
from hdscale.execution.progress import report
from hdscale.reporting.files import TABLE_SUFFIXES, replacing, write_tables
from hdscale.reporting.video import VIDEO_CODECS, write_video

ARRAY_SUFFIXES = (".npy", *TABLE_SUFFIXES, *VIDEO_CODECS)


def _chunks(array: xr.DataArray) -> Iterator[xr.DataArray]:
    edges = np.cumsum((0, *array.data.chunks[0]))
    for first, stop in pairwise(edges):
        yield array[first:stop].compute(scheduler="synchronous")
        report("rows written", int(stop), len(array))


def write_array_file(array: xr.DataArray, path: Path) -> None:
    """In a video, values count by their size, and `array.attrs["white"]` is the one shown as white."""
    if path.suffix.lower() in VIDEO_CODECS:
        write_video((np.abs(chunk.values) for chunk in _chunks(array)), array.shape, array.attrs.get("white"), path)
    elif path.suffix.lower() == ".npy":
        with replacing(path) as draft, draft.open("wb") as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
            )
            for chunk in _chunks(array):
                file.write(np.ascontiguousarray(chunk.values).data)
    elif array.ndim == 2:
        names = [str(array.dims[0]), *map(str, array[array.dims[1]].values)]
        write_tables(
            (pa.table([chunk[names[0]].values, *chunk.values.T], names=names) for chunk in _chunks(array)), path
        )
    else:
        raise InputError(f"a table cannot hold an array of shape {array.shape}; write .npy or .zarr")
