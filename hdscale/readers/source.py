"""The one place where any input becomes a matrix."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError, StoreError
from hdscale.readers.arrays import dense_matrix, labelled_matrix, netcdf_matrix, npy_matrix, sparse_matrix
from hdscale.readers.long import long_roles, read_long
from hdscale.readers.options import TABLE_OPTIONS, VOTE_OPTIONS, ReadOptions
from hdscale.readers.rollcalls import is_voteview, read_ord, read_voteview
from hdscale.readers.table import Table, frame_table, parquet_table
from hdscale.readers.text import text_table
from hdscale.readers.video import IMAGE_SUFFIXES, VIDEO_SUFFIXES, read_frames
from hdscale.readers.wide import read_wide
from hdscale.runtime.executor import Runtime
from hdscale.store.entries import transposed
from hdscale.store.folder import kind_of, local_path
from hdscale.store.labels import axis
from hdscale.store.matrix import DenseMatrix, Matrix, SparseMatrix
from hdscale.store.matrix_store import read_matrix
from hdscale.store.views import matrix_behind

_MOVIELENS = ("ratings.csv", "ratings.dat", "u.data")


def as_matrix(data: Any, options: ReadOptions, runtime: Runtime) -> Matrix:
    matrix = _read(data, options, runtime.local)
    if isinstance(matrix, SparseMatrix) and options.absent:
        matrix = replace(matrix, absent=options.absent)
    if options.transpose:
        matrix = matrix.T if isinstance(matrix, DenseMatrix) else transposed(matrix, runtime.local)
    labels = matrix.columns.index
    if labels.is_unique:
        return matrix
    count = pd.Series(labels).groupby(labels).cumcount().to_numpy()
    renamed = [f"{label}#{n + 1}" if n else str(label) for label, n in zip(labels, count, strict=True)]
    note = f"{(count > 0).sum():,} repeated column labels were numbered, as in {renamed[int(np.argmax(count > 0))]!r}"
    return replace(matrix, columns=matrix.columns.set_axis(axis(renamed).index), notes=(*matrix.notes, note))


def _read(data: Any, options: ReadOptions, runtime: Runtime) -> Matrix:
    if isinstance(data, str | os.PathLike):
        return _read_paths(list_files(data), options, runtime)
    if isinstance(data, list | tuple) and data and all(isinstance(item, str | os.PathLike) for item in data):
        return _read_paths([path for item in data for path in list_files(item)], options, runtime)
    if isinstance(data, pd.DataFrame):
        return _read_frame(data, options, runtime)
    if isinstance(data, xr.DataArray | xr.Dataset):
        options.refuse([name for name in TABLE_OPTIONS if name != "value"], "an xarray object")
        if isinstance(data, xr.DataArray) and options.sample_dim is None and (behind := matrix_behind(data)):
            return behind
        matrix = labelled_matrix(data, options)
        return replace(matrix, missing_code=data.attrs.get("missing_code") if matrix.dtype.kind in "iu" else None)
    if scipy.sparse.issparse(getattr(data, "_meta", data)):
        options.refuse(TABLE_OPTIONS, "a sparse array")
        return sparse_matrix(data, options, runtime)
    if not hasattr(data, "dtype"):
        try:
            data = np.asarray(data)
        except ValueError:
            raise InputError("the data's rows have different lengths") from None
    if isinstance(data, np.ndarray) and data.ndim == 2 and (data.dtype.kind in "OUT" or options.recode or options.drop):
        return _read_frame(pd.DataFrame(data), replace(options, layout="wide"), runtime)
    options.refuse(TABLE_OPTIONS, "an array")
    if options.sample_dim is None:
        return dense_matrix(data)
    import dask.array

    names = getattr(getattr(data, "metadata", None), "dimension_names", None)
    return labelled_matrix(
        xr.DataArray(data if isinstance(data, np.ndarray) else dask.array.asarray(data), dims=names), options
    )


def list_files(source: Any) -> list[Path]:
    """A file or store, or the files of a folder or a pattern, in natural order."""
    path = local_path(source)
    if path.is_file() or _is_zarr(path):
        return [path]
    if path.is_dir() and (known := [path / name for name in _MOVIELENS if (path / name).is_file()]):
        return known[:1]
    found = path.rglob("*") if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))
    files = [file for file in found if file.is_file() and not re.match(r"[._]|readme|licen[sc]e", file.name.lower())]
    if not files:
        raise InputError(f"{source} holds no files" if path.is_dir() else f"{source} does not exist")
    return sorted(
        files,
        key=lambda file: [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", str(file)))],
    )


def _is_zarr(path: Path) -> bool:
    return path.is_dir() and (
        path.suffix == ".zarr" or any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))
    )


def _read_paths(paths: list[Path], options: ReadOptions, runtime: Runtime) -> Matrix:
    first, suffix = paths[0], paths[0].suffix.lower()
    if suffix in VIDEO_SUFFIXES + IMAGE_SUFFIXES:
        options.refuse(TABLE_OPTIONS, "video")
        return read_frames(paths, options.colour, runtime)
    if not (first.is_dir() or suffix in (".npy", ".npz", ".ord", ".nc")):
        return _read_tables((open_table(path, options) for path in paths), options, runtime)
    if len(paths) > 1:
        raise InputError(f"only tables and frames can be read from several files, and {first} is neither")
    if suffix == ".ord":
        return read_ord(first, options, runtime)
    if suffix == ".nc":
        return netcdf_matrix(first, options)
    if first.is_dir() and not kind_of(first):
        return _read_foreign_zarr(first, options, runtime)
    options.refuse(TABLE_OPTIONS, "a stored array; give it when the file is ingested")
    if first.is_dir():
        options.refuse(["repeats"], "a store, which holds one value for each pair; give the table itself")
    if suffix != ".npy":
        options.refuse(["sample_dim"], "a store; give it when the data are ingested")
    if suffix == ".npz":
        try:
            return sparse_matrix(scipy.sparse.load_npz(first), options, runtime)
        except (ValueError, OSError, KeyError) as error:
            raise InputError(f"{first} is not a sparse matrix saved by scipy.sparse.save_npz: {error}") from None
    return npy_matrix(first, options) if suffix == ".npy" else read_matrix(first)


def _read_foreign_zarr(path: Path, options: ReadOptions, runtime: Runtime) -> Matrix:
    import zarr

    try:
        node = zarr.open(path, mode="r")
        if isinstance(node, zarr.Array):
            return _read(node, options, runtime)
        if "obs" in node or not list(node.array_keys()):
            raise ValueError("it has no array, or was never marked complete")
        return labelled_matrix(xr.open_zarr(path, consolidated=False), options)
    except InputError:
        raise
    except (ValueError, OSError, KeyError, TypeError) as error:
        raise StoreError(
            f"{path} is neither a finished hdscale store nor a Zarr array or xarray store: {error}"
        ) from None


def open_table(path: Path, options: ReadOptions) -> Table:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".zip", ".h5", ".h5ad", ".mtx", ".rds", ".rdata"):
        raise InputError(f"{path.suffix} files are not supported; save {path.name} as CSV, Parquet, .npy or Zarr")
    return parquet_table(path) if path.suffix.lower() in (".parquet", ".pq") else text_table(path, options)


def _read_tables(tables: Iterator[Table], options: ReadOptions, runtime: Runtime) -> Matrix:
    first = next(tables)
    tables = chain([first], tables)
    if options.layout == "votes" or (options.layout == "auto" and not options.column and is_voteview(first)):
        return read_voteview(tables, options, runtime)
    options.refuse(VOTE_OPTIONS, "anything but roll calls")
    if long_roles(first, options):
        options.refuse(["attributes"], "a long table")
        return read_long(tables, options, runtime)
    options.refuse(["time", "column", "value"], "a wide table")
    return read_wide(tables, options, runtime)


def _read_frame(frame: pd.DataFrame, options: ReadOptions, runtime: Runtime) -> Matrix:
    if frame.empty:
        raise InputError(f"the table is empty: its shape is {frame.shape}")
    numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in set(frame.dtypes))
    table = (
        frame_table(frame)
        if frame.shape[1] < 100 or not numeric or options.layout != "auto" or options.column or options.value
        else None
    )
    plain = not (
        options.optional_attributes
        or options.recode
        or options.drop
        or options.attributes
        or options.row
        or options.layout == "votes"
    )
    if numeric and plain and not (table and (is_voteview(table) or long_roles(table, options))):
        options.refuse(TABLE_OPTIONS, "a wide table")
        values = frame.to_numpy(np.result_type(*set(frame.dtypes)))
        return replace(dense_matrix(values), rows=axis(frame.index), columns=axis(frame.columns))
    matrix = _read_tables(iter([table or frame_table(frame)]), options, runtime)
    if (
        isinstance(matrix, DenseMatrix)
        and isinstance(matrix.rows.index, pd.RangeIndex)
        and len(frame) == matrix.shape[0]
    ):
        return replace(matrix, rows=matrix.rows.set_axis(axis(frame.index).index))
    return matrix
