"""The one place where any input becomes a matrix.

A file's suffix chooses its reader from `TABLE_OPENERS`, `MATRIX_READERS` or `FRAME_SUFFIXES`, and a file with any other
suffix is delimited text. To add a format, write a module in `formats` and list it here.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

from hdscale.declarations.shared import Data
from hdscale.errors import InputError
from hdscale.execution.budget import Budget
from hdscale.execution.checkpoint import Checkpoint, hash_values
from hdscale.execution.progress import report_progress
from hdscale.execution.runtime import Runtime
from hdscale.readers.arrays import make_sparse_matrix, read_array, read_xarray
from hdscale.readers.dataframes import is_dataframe, read_dataframe
from hdscale.readers.filtering import apply_filters
from hdscale.readers.formats.compression import COMPRESSED_SUFFIXES, find_inner_name, is_binary
from hdscale.readers.formats.delimited import open_delimited
from hdscale.readers.formats.excel import open_workbook
from hdscale.readers.formats.matrix_market import read_matrix_market
from hdscale.readers.formats.netcdf import read_netcdf
from hdscale.readers.formats.numpy_files import read_npy, read_npz
from hdscale.readers.formats.parquet import open_parquet
from hdscale.readers.formats.video import FRAME_SUFFIXES, read_frames
from hdscale.readers.formats.zarr_stores import read_zarr
from hdscale.readers.layouts.choice import read_tables
from hdscale.readers.layouts.partitions import add_id_keys, read_partitioned
from hdscale.readers.layouts.rollcalls import read_ord
from hdscale.readers.options import TABLE_OPTIONS, ReadOptions
from hdscale.readers.tables.table import Table
from hdscale.store.dataarrays import get_viewed_matrix
from hdscale.store.external_sort import transpose_sparse
from hdscale.store.files.input_files import InputFile, list_sources, use_given_names_in_errors
from hdscale.store.files.locations import is_location, is_url
from hdscale.store.identity import identify_files
from hdscale.store.labels import are_distinct, make_axis
from hdscale.store.matrix import DenseMatrix, Matrix, SparseMatrix

# Files that hold a table, of which several can be read as one.
TABLE_OPENERS: dict[str, Callable[[Path, ReadOptions, Budget | None], Table]] = {
    **dict.fromkeys((".parquet", ".pq"), open_parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), open_workbook),
}
# Files that hold a whole matrix.
MATRIX_READERS: dict[str, Callable[[Path, ReadOptions, Runtime], Matrix]] = {
    ".mtx": read_matrix_market,
    ".mm": read_matrix_market,
    ".ord": read_ord,
    ".npy": read_npy,
    ".npz": read_npz,
    ".nc": read_netcdf,
    ".nc4": read_netcdf,
    ".zarr": read_zarr,
}
# These are text, which can be read from inside a compressed file.
_TEXT_MATRIX_SUFFIXES = (".mtx", ".mm", ".ord")
_ARCHIVE_SUFFIXES = (*COMPRESSED_SUFFIXES, ".tar", ".tgz", ".7z", ".rar")
_UNSUPPORTED_SUFFIXES = (
    ".h5",
    ".hdf5",
    ".h5ad",
    ".rds",
    ".rdata",
    ".mat",
    ".sav",
    ".dta",
    ".pkl",
    ".json",
    ".jsonl",
    ".feather",
)


def as_matrix(data: Data | Sequence[InputFile], options: ReadOptions, runtime: Runtime) -> Matrix:
    """Read files or data in memory as a matrix, whose notes say how they were read and what was left out.

    Reading is done in this process, even on a cluster. If the runtime has a checkpoint, tables resume from it.
    """
    files = list_files(data)
    origin = hash_values(identify_files(files), options) if files and runtime.checkpoint else None
    local = copy(runtime.local)
    local.checkpoint = runtime.checkpoint.slot_for(origin) if origin else Checkpoint()
    with use_given_names_in_errors(files):
        matrix = _read_files(files, options, local) if files else _read_in_memory(data, options, local)
    if notes := dict.fromkeys(note for file in files for note in file.notes):
        matrix = replace(matrix, notes=(*matrix.notes, *notes))
    if isinstance(matrix, SparseMatrix) and options.absent:
        matrix = replace(matrix, absent=options.absent)
    if options.transpose:
        matrix = matrix.T if isinstance(matrix, DenseMatrix) else transpose_sparse(matrix, runtime.local)
    if not are_distinct(matrix.columns.index):
        matrix = _number_repeated_columns(matrix)
    return replace(matrix, origin=origin)


def list_files(data: object) -> list[InputFile]:
    """The files of a source, or of a list of sources and `InputFile`s. Data in memory have none."""
    sources: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
    if all(is_location(source) or isinstance(source, InputFile) for source in sources):
        return list_sources(sources)
    return []


def open_table(file: InputFile | Path, options: ReadOptions, budget: Budget | None = None) -> Table:
    """Open one file as a table. With a `budget`, a file that must be held whole and would not fit is refused."""
    if isinstance(file, Path):
        return _open_as(_find_format(file), file, options, budget)
    table = _open_as(_find_format(file.fetch_local(), file.is_store), file.fetch_local(), options, budget)
    return add_id_keys(table, file.partition, options) if file.partition else table


def _open_as(suffix: str, path: Path, options: ReadOptions, budget: Budget | None) -> Table:
    if suffix in MATRIX_READERS or suffix in FRAME_SUFFIXES:
        raise InputError(f"{path} is not a table, but a {suffix} file")
    if suffix in TABLE_OPENERS:
        return TABLE_OPENERS[suffix](path, options, budget)
    try:
        return open_delimited(path, options, budget)
    except InputError:
        if not is_binary(path):
            raise
    raise InputError(
        f"{path} is a binary file in a format that is not read; save it as CSV, Parquet, .npy or Zarr, "
        "or give it its proper suffix if it is one of those or is compressed"
    )


def _find_format(path: Path, is_store: bool = False) -> str:
    """The suffix that decides how a file is read."""
    if is_store:
        return ".zarr"
    suffix = find_inner_name(path).suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(f"{suffix} files are not supported; save {path.name} as CSV, Parquet, .npy or Zarr")
    needs_seeking = suffix in (*TABLE_OPENERS, *MATRIX_READERS, *FRAME_SUFFIXES) and suffix not in _TEXT_MATRIX_SUFFIXES
    if suffix in _ARCHIVE_SUFFIXES or (needs_seeking and path.suffix.lower() in COMPRESSED_SUFFIXES):
        raise InputError(f"{path} must be unpacked first: only text is read from inside a zip or a compressed file")
    return suffix


def _read_in_memory(data: Any, options: ReadOptions, runtime: Runtime) -> Matrix:
    if is_dataframe(data):
        return read_dataframe(data, options, runtime)
    if not hasattr(data, "dtype") and not isinstance(data, xr.Dataset):
        try:
            data = np.asarray(data)
        except ValueError:
            raise InputError("the data's rows have different lengths") from None
    # Text in an array, and the options that only tables take, need the reader of wide tables.
    if isinstance(data, np.ndarray) and data.ndim == 2 and (data.dtype.kind in "OUT" or options.recode or options.drop):
        return read_dataframe(pd.DataFrame(data), replace(options, layout="wide"), runtime)
    return apply_filters(_read_any_array(data, options, runtime), options, runtime)


def _read_any_array(data: Any, options: ReadOptions, runtime: Runtime) -> Matrix:
    if isinstance(data, xr.DataArray | xr.Dataset):
        options.refuse(TABLE_OPTIONS, "an xarray object", but="value")
        if isinstance(data, xr.DataArray) and options.sample_dim is None:
            # An unchanged view of one of hdscale's stores is read from the store itself.
            stored = get_viewed_matrix(data, runtime)
            if stored:
                return stored
        matrix = read_xarray(data, options)
        return replace(matrix, missing_code=data.attrs.get("missing_code") if matrix.dtype.kind in "iu" else None)
    options.refuse(TABLE_OPTIONS, "an array")
    # A Dask array keeps an example of its chunks in `_meta`.
    if scipy.sparse.issparse(getattr(data, "_meta", data)):
        return make_sparse_matrix(data, options, runtime)
    return read_array(data, options)


def _read_files(files: list[InputFile], options: ReadOptions, runtime: Runtime) -> Matrix:
    remote = [file for file in files if is_url(file.place) and not file.is_store]
    for done, file in enumerate(remote, 1):
        file.fetch_local()
        report_progress("files downloaded", done, len(remote))
    paths = [file.fetch_local() for file in files]
    suffix = _find_format(paths[0], files[0].is_store)
    if suffix in FRAME_SUFFIXES:
        return apply_filters(read_frames(paths, options, runtime), options, runtime)
    if suffix not in MATRIX_READERS:
        suffixes = chain([suffix], (_find_format(file.fetch_local(), file.is_store) for file in files[1:]))
        tables = map(partial(_open_as, options=options, budget=runtime.budget), suffixes, paths, strict=True)
        if any(file.partition for file in files):
            return read_partitioned(tables, [file.partition for file in files], options, runtime)
        return read_tables(tables, options, runtime)
    if len(paths) > 1:
        raise InputError(f"only tables and frames can be read from several files, and {paths[0]} is neither")
    return apply_filters(MATRIX_READERS[suffix](paths[0], options, runtime), options, runtime)


def _number_repeated_columns(matrix: Matrix) -> Matrix:
    labels = matrix.columns.index
    earlier = pd.Series(labels).groupby(labels).cumcount().to_numpy()
    renamed = [f"{label}#{count + 1}" if count else str(label) for label, count in zip(labels, earlier, strict=True)]
    is_repeat = earlier > 0
    note = f"{is_repeat.sum():,} repeated column labels were numbered, as in {renamed[int(is_repeat.argmax())]!r}"
    return replace(matrix, columns=matrix.columns.set_axis(make_axis(renamed).index), notes=(*matrix.notes, note))
