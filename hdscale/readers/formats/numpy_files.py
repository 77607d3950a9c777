"""Reads `.npy` and `.npz` files. A dense array is read in pieces from its file, and nothing is ever unpickled."""

import math
import shutil
import weakref
import zipfile
from dataclasses import replace
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError, quote_some
from hdscale.execution.runtime import Runtime
from hdscale.readers.arrays import check_array, make_dense_matrix, make_sparse_matrix, read_array, read_xarray
from hdscale.readers.formats.compression import open_zip
from hdscale.readers.options import TABLE_OPTIONS, ReadOptions
from hdscale.store.matrix import DenseMatrix, Matrix
from hdscale.store.scratch_arrays import FileArray


def _read_header(stream: IO[bytes], size: int, source: str) -> tuple[tuple[int, ...], np.dtype]:
    """The shape and type of an array, if its file of `size` bytes holds all that they declare."""
    try:
        major, minor = np.lib.format.read_magic(stream)
        read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(stream)
        if major not in (1, 2, 3) or minor or min(shape, default=0) < 0:
            raise ValueError("its header is damaged")
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise InputError(f"{source} cannot be read as a NumPy array: {error}") from None
    if not dtype.hasobject and math.prod(shape) * dtype.itemsize > size - stream.tell():
        raise InputError(f"{source} declares {dtype} of the shape {shape} but has only {size:,} bytes; is it cut off?")
    return shape, dtype


def read_npy(path: Path, options: ReadOptions, _: Runtime) -> DenseMatrix:
    """Open a `.npy` file as a matrix, without reading its values."""
    options.refuse(TABLE_OPTIONS, "a .npy file")
    with path.open("rb") as stream:
        check_array(*_read_header(stream, path.stat().st_size, str(path)))
    return _open_npy(path, options)


def _open_npy(path: Path, options: ReadOptions) -> DenseMatrix:
    # The memory map gives only the layout where it can, since pages that are read through it count as resident.
    mapped = np.load(path, mmap_mode="r")
    if options.sample_dim is not None:
        if not (mapped.flags.c_contiguous and str(options.sample_dim) in ("-1", str(mapped.ndim - 1))):
            return read_xarray(xr.DataArray(mapped), options)
        # The samples are along the last dimension, so the file holds the transpose of the matrix.
        stored = FileArray((mapped[..., 0].size, mapped.shape[-1]), mapped.dtype, path, mapped.offset)
        return replace(
            make_dense_matrix(stored).T,
            dims=("row", *(f"dim_{number}" for number in range(mapped.ndim - 1))),
            row_shape=mapped.shape[:-1],
        )
    if mapped.flags.c_contiguous:
        return make_dense_matrix(
            FileArray((len(mapped), mapped[0].size), mapped.dtype, path, mapped.offset), shape=mapped.shape
        )
    if mapped.ndim == 2:
        return make_dense_matrix(FileArray(mapped.T.shape, mapped.dtype, path, mapped.offset)).T
    return make_dense_matrix(mapped)


def read_npz(path: Path, options: ReadOptions, runtime: Runtime) -> Matrix:
    """Read a sparse matrix that SciPy saved, or else one dense array of the archive."""
    options.refuse(TABLE_OPTIONS, "a .npz file", but="value")
    with open_zip(path) as archive:
        members = {member.filename[:-4]: member for member in archive.infolist() if member.filename.endswith(".npy")}
        headers = {}
        for name, member in members.items():
            with archive.open(member) as stream:
                headers[name] = _read_header(stream, member.file_size, f"{name!r} in {path}")
        if {"format", "shape", "data"} <= set(members):
            options.refuse(["value", "sample_dim"], "a sparse matrix")
            runtime.budget.require(
                2 * sum(member.file_size for member in members.values()), f"the sparse matrix in {path}"
            )
            return make_sparse_matrix(_load_sparse(path), options, runtime)
        names = [name for name in members if name == options.value or (not options.value and len(headers[name][0]) > 1)]
        if len(names) != 1:
            raise InputError(f"name the array to use with --value: {path} has {quote_some(members, 10) or 'none'}")
        check_array(*headers[names[0]])
        matrix = _read_member(archive, members[names[0]], options, runtime)
    return replace(matrix, notes=(f"the array {names[0]!r} of {path.name}",))


def _load_sparse(path: Path) -> scipy.sparse.sparray:
    try:
        array = scipy.sparse.load_npz(path)
        # SciPy's compiled routines trust these indices.
        if hasattr(array, "check_format"):
            array.check_format()
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} is not a sparse matrix saved by scipy.sparse.save_npz: {error}") from None
    return array


def _read_member(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, options: ReadOptions, runtime: Runtime
) -> DenseMatrix:
    with archive.open(member) as stream:
        if member.file_size <= runtime.budget.room_to_keep // 4:
            return read_array(np.lib.format.read_array(stream), options)
        scratch = FileArray((member.file_size,), np.uint8)
        with scratch.path.open("wb") as file:
            shutil.copyfileobj(stream, file, 2**20)
    matrix = _open_npy(scratch.path, options)
    # The file is deleted with `scratch`, so a finalizer that does nothing keeps that alive as long as the array.
    weakref.finalize(matrix.array, len, scratch)
    return matrix
