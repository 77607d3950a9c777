"""The one place where any input becomes a matrix. A file format is a reader, and a line in one of the tables here."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError
from hdscale.execution.budget import Budget
from hdscale.execution.checkpoint import Checkpoint, digest
from hdscale.execution.executor import Runtime
from hdscale.execution.progress import report
from hdscale.readers.arrays import array_matrix, labelled_matrix, sparse_matrix
from hdscale.readers.edits import edited
from hdscale.readers.excel import excel_table
from hdscale.readers.files import PACKED, inner_name, is_binary
from hdscale.readers.frames import frame_matrix, is_frame
from hdscale.readers.layouts import read_tables
from hdscale.readers.matrix_market import read_matrix_market
from hdscale.readers.netcdf import read_netcdf
from hdscale.readers.numpy_files import read_npy, read_npz
from hdscale.readers.options import TABLE_OPTIONS, ReadOptions
from hdscale.readers.parquet import parquet_table
from hdscale.readers.partitions import read_partitioned, with_id_keys
from hdscale.readers.rollcalls import read_ord
from hdscale.readers.stores import read_zarr
from hdscale.readers.table import Table
from hdscale.readers.text import text_table
from hdscale.readers.video import FRAME_SUFFIXES, read_frames
from hdscale.store.entries import transposed
from hdscale.store.identity import files_identity
from hdscale.store.labels import all_distinct, axis
from hdscale.store.listing import InputFile, is_zarr, listed_files, named_as_given
from hdscale.store.locations import is_place, is_url
from hdscale.store.matrix import DenseMatrix, Matrix, SparseMatrix
from hdscale.store.views import matrix_behind

# Files that hold a table, of which several can be read as one. A suffix that is listed nowhere is delimited text.
TABLES: dict[str, Callable[[Path, ReadOptions, Budget | None], Table]] = {
    **dict.fromkeys((".parquet", ".pq"), parquet_table),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), excel_table),
}
# Files that hold a whole matrix.
MATRICES: dict[str, Callable[[Path, ReadOptions, Runtime], Matrix]] = {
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
_STREAMED = (".mtx", ".mm", ".ord")
_ARCHIVES = (*PACKED, ".tar", ".tgz", ".7z", ".rar")
_FOREIGN = (".h5", ".hdf5", ".h5ad", ".rds", ".rdata", ".mat", ".sav", ".dta", ".pkl", ".json", ".jsonl", ".feather")


def as_matrix(data: Any, options: ReadOptions, runtime: Runtime) -> Matrix:
    files, reader = list_files(data), copy(runtime.local)
    origin = digest(files_identity(files), options) if files and runtime.checkpoint else None
    reader.checkpoint = runtime.checkpoint.within(origin) if origin else Checkpoint()
    with named_as_given(files):
        matrix = _read_files(files, options, reader) if files else _read_object(data, options, reader)
    if notes := dict.fromkeys(note for file in files for note in file.notes):
        matrix = replace(matrix, notes=(*matrix.notes, *notes))
    if isinstance(matrix, SparseMatrix) and options.absent:
        matrix = replace(matrix, absent=options.absent)
    if options.transpose:
        matrix = matrix.T if isinstance(matrix, DenseMatrix) else transposed(matrix, runtime.local)
    return replace(matrix if all_distinct(matrix.columns.index) else _numbered_apart(matrix), origin=origin)


def list_files(data: Any) -> list[InputFile]:
    """The files of a source, or of a list of sources and `InputFile`s. Data in memory have none."""
    sources = data if isinstance(data, list | tuple) else [data]
    if all(is_place(source) or isinstance(source, InputFile) for source in sources):
        return listed_files(sources)
    return []


def open_table(file: InputFile | Path, options: ReadOptions, budget: Budget | None = None) -> Table:
    """With a `budget`, a file that must be held whole and would not fit is refused."""
    if isinstance(file, InputFile):
        table = open_table(file.local(), options, budget)
        return with_id_keys(table, file.partition, options) if file.partition else table
    suffix = _format(file)
    if suffix in MATRICES or suffix in FRAME_SUFFIXES:
        raise InputError(f"{file} is not a table, but a {suffix} file")
    if suffix in TABLES:
        return TABLES[suffix](file, options, budget)
    try:
        return text_table(file, options, budget)
    except InputError:
        if not is_binary(file):
            raise
    raise InputError(
        f"{file} is a binary file in a format that is not read; save it as CSV, Parquet, .npy or Zarr, "
        "or give it its proper suffix if it is one of those or is compressed"
    )


def _format(path: Path) -> str:
    """The suffix that decides how a file is read."""
    if is_zarr(path):
        return ".zarr"
    suffix = inner_name(path).suffix.lower()
    if suffix in _FOREIGN:
        raise InputError(f"{suffix} files are not supported; save {path.name} as CSV, Parquet, .npy or Zarr")
    needs_seeking = suffix in (*TABLES, *MATRICES, *FRAME_SUFFIXES) and suffix not in _STREAMED
    if suffix in _ARCHIVES or (needs_seeking and path.suffix.lower() in PACKED):
        raise InputError(f"{path} must be unpacked first: only text is read from inside a zip or a compressed file")
    return suffix


def _read_object(data: Any, options: ReadOptions, runtime: Runtime) -> Matrix:
    if is_frame(data):
        return frame_matrix(data, options, runtime)
    if not hasattr(data, "dtype") and not isinstance(data, xr.Dataset):
        try:
            data = np.asarray(data)
        except ValueError:
            raise InputError("the data's rows have different lengths") from None
    if isinstance(data, np.ndarray) and data.ndim == 2 and (data.dtype.kind in "OUT" or options.recode or options.drop):
        return frame_matrix(pd.DataFrame(data), replace(options, layout="wide"), runtime)
    return edited(_read_array(data, options, runtime), options, runtime)


def _read_array(data: Any, options: ReadOptions, runtime: Runtime) -> Matrix:
    if isinstance(data, xr.DataArray | xr.Dataset):
        options.refuse(TABLE_OPTIONS, "an xarray object", but="value")
        if isinstance(data, xr.DataArray) and options.sample_dim is None and (behind := matrix_behind(data, runtime)):
            return behind
        matrix = labelled_matrix(data, options)
        return replace(matrix, missing_code=data.attrs.get("missing_code") if matrix.dtype.kind in "iu" else None)
    options.refuse(TABLE_OPTIONS, "an array")
    if scipy.sparse.issparse(getattr(data, "_meta", data)):
        return sparse_matrix(data, options, runtime)
    return array_matrix(data, options)


def _read_files(files: list[InputFile], options: ReadOptions, runtime: Runtime) -> Matrix:
    remote = [file for file in files if is_url(file.place) and not file.is_store]
    for done, file in enumerate(remote, 1):
        file.local()
        report("files downloaded", done, len(remote))
    paths = [file.local() for file in files]
    suffix = _format(paths[0])
    if suffix in FRAME_SUFFIXES:
        return edited(read_frames(paths, options, runtime), options, runtime)
    if suffix not in MATRICES:
        tables: Iterable[Table] = (open_table(path, options, runtime.budget) for path in paths)
        if any(file.partition for file in files):
            return read_partitioned(tables, [file.partition for file in files], options, runtime)
        return read_tables(tables, options, runtime)
    if len(paths) > 1:
        raise InputError(f"only tables and frames can be read from several files, and {paths[0]} is neither")
    return edited(MATRICES[suffix](paths[0], options, runtime), options, runtime)


def _numbered_apart(matrix: Matrix) -> Matrix:
    labels = matrix.columns.index
    count = pd.Series(labels).groupby(labels).cumcount().to_numpy()
    renamed = [f"{label}#{n + 1}" if n else str(label) for label, n in zip(labels, count, strict=True)]
    note = f"{(count > 0).sum():,} repeated column labels were numbered, as in {renamed[int(np.argmax(count > 0))]!r}"
    return replace(matrix, columns=matrix.columns.set_axis(axis(renamed).index), notes=(*matrix.notes, note))
