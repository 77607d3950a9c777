"""Makes matrices of NumPy, Dask, Zarr, xarray and SciPy sparse arrays, without a copy where that is possible."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import xarray as xr

from hdscale.errors import InputError, quote_some
from hdscale.execution.runtime import Runtime
from hdscale.linalg.segments import segment_offsets
from hdscale.readers.options import ReadOptions
from hdscale.store.external_sort import BATCH_ENTRIES, EntryBatch, EntrySorter
from hdscale.store.labels import make_axis, to_attribute_name, to_plain_values
from hdscale.store.matrix import DIMS, DenseMatrix, SparseMatrix

# A SciPy sparse array or matrix, or a Dask array of them. Neither library has types.
SparseArray = Any


def check_array(shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Refuse an array that cannot be a matrix of real numbers."""
    if len(shape) < 2:
        raise InputError(f"the data must have rows and columns, but have the shape {shape}")
    if not all(size > 0 for size in shape):
        raise InputError(f"the data are empty or of unknown size: their shape is {shape}")
    if dtype.kind not in "biuf":
        raise InputError(f"the data must be real numbers, not {dtype}")
    if max(shape[0], np.prod(shape[1:], dtype=float)) >= 2**31:
        raise InputError(f"a matrix may have up to {2**31 - 1:,} rows and as many columns, not {shape}")


def make_dense_matrix(
    array: Any, dims: tuple[str, ...] | None = None, shape: tuple[int, ...] | None = None
) -> DenseMatrix:
    """Make the first dimension of an array the rows, and flatten the rest into columns. Masked cells are missing.

    `shape` is the original shape of an array that has been flattened already.
    """
    shape = shape or tuple(array.shape)
    check_array(shape, np.dtype(array.dtype))
    if isinstance(array, np.ma.MaskedArray):
        array = np.ma.filled(array.astype(np.result_type(array, np.float32)), np.nan)
    if hasattr(array, "dask") and isinstance(array._meta, np.ma.MaskedArray):
        array = array.astype(float).map_blocks(np.ma.filled, np.nan, meta=np.empty((0,) * array.ndim))
    if isinstance(array, np.ndarray):
        array = np.asarray(array).reshape(shape[0], -1)
    elif array.ndim > 2:
        import dask.array

        array = (
            dask.array.asarray(array)
            .rechunk({0: "auto"} | dict.fromkeys(range(1, array.ndim), -1), block_size_limit=2**24)
            .reshape(shape[0], -1)
        )
    dims = dims or (DIMS if len(shape) == 2 else ("row", *(f"dim_{number}" for number in range(1, len(shape)))))
    rows, columns = (make_axis(int(size)) for size in array.shape)
    return DenseMatrix(
        array=array, rows=rows, columns=columns, dims=dims, row_shape=shape[1:] if len(shape) > 2 else ()
    )


def choose_variable(data: xr.Dataset, options: ReadOptions) -> xr.DataArray:
    """The array that `value` names, or else the only one that could be a matrix."""
    is_result = "hdscale_format" in data.attrs and data.attrs.get("kind", "matrix") != "matrix"
    if is_result and not options.value:
        raise InputError(
            f"the data are a {data.attrs['kind']} result, not a matrix; give the data that it was fitted to, "
            "or one of its variables"
        )
    names = [name for name in data.data_vars if name == options.value or (not options.value and data[name].ndim > 1)]
    if len(names) != 1:
        raise InputError(f"name the array to use with --value: there are {quote_some(data.data_vars)}")
    return data[names[0]]


def read_xarray(data: xr.DataArray | xr.Dataset, options: ReadOptions) -> DenseMatrix:
    """Make a matrix of an xarray object. Its indexes become labels, and its other coordinates attributes."""
    if isinstance(data, xr.Dataset):
        data = choose_variable(data, options)
    if options.sample_dim is not None:
        by_number = {str(number): data.dims[number] for number in range(-data.ndim, data.ndim)}
        sample_dim = options.sample_dim if options.sample_dim in data.dims else by_number.get(str(options.sample_dim))
        if sample_dim is None:
            raise InputError(
                f"--sample-dim names {options.sample_dim!r}, but the dimensions are {quote_some(data.dims)}"
            )
        data = data.transpose(sample_dim, ...)
    matrix = make_dense_matrix(data.data, tuple(map(str, data.dims)))
    # Columns that were flattened from several dimensions have no labels.
    labelled_dims = data.dims if data.ndim == 2 else data.dims[:1]
    for frame, dim in zip((matrix.rows, matrix.columns), labelled_dims, strict=False):
        if dim in data.indexes:
            frame.index = make_axis(data.indexes[dim]).index
        for name, coord in data.coords.items():
            if coord.dims == (dim,) and name != dim:
                frame[to_attribute_name(name)] = to_plain_values(pd.Series(coord.values))
    return matrix


def read_array(data: Any, options: ReadOptions) -> DenseMatrix:
    """Make a matrix of a NumPy, Dask or Zarr array, with `sample_dim` as its rows."""
    if options.sample_dim is None:
        return make_dense_matrix(data)
    import dask.array

    names = getattr(getattr(data, "metadata", None), "dimension_names", None)
    return read_xarray(
        xr.DataArray(data if isinstance(data, np.ndarray) else dask.array.asarray(data), dims=names), options
    )


def make_numbered_axes(shape: tuple[int, ...], runtime: Runtime) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The axes of a matrix whose shape is only declared so far, if there is room to sort its entries."""
    check_array(shape, np.dtype(float))
    if len(shape) > 2:
        raise InputError(f"a sparse array must have two dimensions, not the shape {shape}")
    runtime.budget.require(13 * int(shape[0]) + 16 * int(shape[1]), f"a matrix of {shape[0]:,} x {shape[1]:,}")
    return make_axis(int(shape[0])), make_axis(int(shape[1]))


def resolve_absent(options: ReadOptions, all_ones: bool) -> str:
    """What an entry that a sparse array lacks means. If nobody says, it is clear only for an array of ones."""
    absent = options.absent or options.purpose.absent_in_arrays
    if absent is None and not all_ones:
        raise InputError(
            "what does an entry that the sparse array lacks mean? Say absent='missing' or absent='zero' (--absent)"
        )
    return absent or "zero"


def _has_only_ones(array: SparseArray) -> bool:
    if not scipy.sparse.issparse(array):
        return False
    values = array.data if array.format == "csr" else array.tocoo().data
    return bool((values == 1).all())


def make_sparse_matrix(array: SparseArray, options: ReadOptions, runtime: Runtime) -> SparseMatrix:
    """Make a matrix whose entries are those that a sparse array stores, zeros included."""
    check_array(array.shape, array.dtype)
    rows, columns = make_numbered_axes(array.shape, runtime)
    absent = resolve_absent(options, all_ones=not options.absent and _has_only_ones(array))
    is_sorted_csr = getattr(array, "format", None) == "csr" and array.has_canonical_format
    if is_sorted_csr and array.dtype.kind == "f" and array.dtype.itemsize in (4, 8):
        if array.nnz and not 0 <= array.indices.min() <= array.indices.max() < array.shape[1]:
            raise InputError("the sparse array has column indices outside its shape")
        # Its buffers serve as they are, unless there are NaNs to leave out.
        if absent == "zero" or not np.isnan(array.data.max(initial=0)):
            return SparseMatrix(
                rows=rows,
                columns=columns,
                indptr=array.indptr.astype(np.int64),
                indices=array.indices.astype(np.int32, copy=False),
                data=array.data,
                absent=absent,
            )
    entries = EntrySorter(runtime)
    for batch in _iterate_entries(array, absent):
        entries.add(batch)
    return entries.sort_into_matrix(rows, columns, absent, repeats=options.repeats)


def _iterate_entries(array: SparseArray, absent: str) -> Iterator[EntryBatch]:
    """Where absent means zero, repeated entries add up, as in SciPy. Otherwise a NaN is no entry."""
    is_dask = hasattr(array, "dask")
    row_starts, column_starts = (segment_offsets(sizes)[:-1] for sizes in (array.chunks if is_dask else ([0], [0])))
    for i, j in np.ndindex(len(row_starts), len(column_starts)):
        block = (array.blocks[i, j].compute() if is_dask else array).tocoo(copy=absent == "zero")
        if absent == "zero":
            block = block.astype(np.result_type(block.dtype, np.float32))
            block.sum_duplicates()
        for start in range(0, block.nnz, BATCH_ENTRIES):
            run = slice(start, start + BATCH_ENTRIES)
            kept = ~np.isnan(block.data[run]) | (absent == "zero")
            rows = (block.row[run][kept] + row_starts[i]).astype(np.int32)
            columns = (block.col[run][kept] + column_starts[j]).astype(np.int32)
            yield EntryBatch(rows, columns, block.data[run][kept])
