"""Writing a lazy array as a NumPy file, a table or a video, one chunk of rows at a time."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa
import xarray as xr

from hdscale.errors import InputError
from hdscale.execution.progress import report_progress
from hdscale.reporting.files import TABLE_SUFFIXES, OutputPath, replace_atomically, write_tables
from hdscale.reporting.video_files import VIDEO_CODECS, write_video

ARRAY_FILE_SUFFIXES = (".npy", *TABLE_SUFFIXES, *VIDEO_CODECS)


def write_array_file(array: xr.DataArray, path: OutputPath) -> None:
    """Write the format that the suffix names. A video shows absolute values, with `array.attrs["white"]` as white."""
    suffix = path.suffix.lower()
    if suffix in VIDEO_CODECS:
        chunks = (np.abs(chunk.values) for chunk in _compute_chunks(array))
        write_video(chunks, array.shape, array.attrs.get("white"), path)
    elif suffix == ".npy":
        _write_npy(array, path)
    else:
        _write_table(array, path)


def _write_npy(array: xr.DataArray, path: OutputPath) -> None:
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    with replace_atomically(path) as draft, draft.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for chunk in _compute_chunks(array):
            file.write(np.ascontiguousarray(chunk.values).data)


def _write_table(array: xr.DataArray, path: OutputPath) -> None:
    if array.ndim != 2:
        raise InputError(f"a table cannot hold an array of shape {array.shape}; write .npy or .zarr")
    row_dim, column_dim = array.dims
    names = [str(row_dim), *map(str, array[column_dim].values)]
    tables = (pa.table([chunk[row_dim].values, *chunk.values.T], names=names) for chunk in _compute_chunks(array))
    write_tables(tables, path)


def _compute_chunks(array: xr.DataArray) -> Iterator[xr.DataArray]:
    for start, stop in pairwise(np.cumsum((0, *array.data.chunks[0]))):
        yield array[start:stop].compute(scheduler="synchronous")
        report_progress("rows written", int(stop), len(array))
