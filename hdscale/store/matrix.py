"""The labelled matrices that the methods see, whether in memory, in Zarr, in Dask or in a scratch file.

A method never reads a whole matrix. It cuts the rows into spans, and gets a loader for each: a picklable function that
returns those rows, and carries no more data than it needs.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import scipy.sparse

from hdscale.execution.blocks import split_rows
from hdscale.store.kernels.layout import row_major

if TYPE_CHECKING:
    import dask.array

DIMS = ("row", "column")


class Sliceable(Protocol):
    """An array that is read by slices: one of NumPy, Dask or Zarr, a `StoredArray` or a `FileArray`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, key: Any, /) -> Any: ...


class Csr(NamedTuple):
    """Some rows of a sparse matrix, in compressed sparse row (CSR) form.

    `indptr` is int64 and starts at 0, and `indices` are int32 and sorted within each row. A pair repeats only in the
    input of a completion that keeps all its repeats.
    """

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.indptr) - 1, dtype=np.int32), np.diff(self.indptr))

    def select(self, kept: np.ndarray) -> Csr:
        """Keep the entries that a boolean mask marks."""
        positions = np.flatnonzero(kept)
        return Csr(np.searchsorted(positions, self.indptr), self.indices[positions], self.data[positions])


@dataclass(frozen=True, kw_only=True)
class LabelledMatrix:
    """What all matrices have. `rows` and `columns` are indexed by label, and hold any attributes of those.

    `notes` say how the input was read. `origin` is a hash of the files and options that it was read from, by which a
    later run can recognise it.
    """

    rows: pd.DataFrame
    columns: pd.DataFrame
    notes: tuple[str, ...] = ()
    origin: str | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)


@dataclass(frozen=True, kw_only=True)
class DenseMatrix(LabelledMatrix):
    """A matrix with a value in every cell. NaN means missing, and so does `missing_code` if there is one.

    If the matrix is `transposed`, its rows are the columns of `array`. `dims` names the dimensions of the input, and
    `row_shape` is the shape of a row before it was flattened.
    """

    array: Any
    missing_code: int | None = None
    transposed: bool = False
    dims: tuple[str, ...] = DIMS
    row_shape: tuple[int, ...] = ()

    @property
    def dtype(self) -> np.dtype:
        """The dtype of a dense block."""
        return np.dtype(self.array.dtype if self.missing_code is None else np.float32)

    @property
    def in_memory(self) -> bool:
        return isinstance(self.array, np.ndarray)

    @property
    def has_contiguous_rows(self) -> bool:
        """Whether a block of rows is a view that the kernels can read as it is."""
        if not isinstance(self.array, np.ndarray) or self.missing_code is not None:
            return False
        return bool((self.array.T if self.transposed else self.array).flags.c_contiguous)

    @property
    def T(self) -> DenseMatrix:
        """The transpose, which shares the array."""
        return replace(
            self, rows=self.columns, columns=self.rows, transposed=not self.transposed, dims=DIMS, row_shape=()
        )

    def keep_missing_code(self) -> DenseMatrix:
        """The same matrix, loaded with its missing code left as a number and not turned into NaN."""
        return replace(self, missing_code=None)

    def dense_loader(self, rows: slice) -> Callable[[], np.ndarray]:
        """A loader of these rows as a C-contiguous array."""
        key = (slice(None), rows) if self.transposed else (rows, slice(None))
        if self.in_memory:
            return partial(_read_dense, self.array[key], (slice(None), slice(None)), self.missing_code, self.transposed)
        return partial(_read_dense, self.array, key, self.missing_code, self.transposed)

    def dense_spans(self, most: int, least: int, workers: int) -> list[slice]:
        """Cut the rows into spans of about `least` to `most` cells, and between chunks unless those are too large."""
        height, width = self.shape
        chunks = getattr(self.array, "chunks", (None, None))[1 if self.transposed else 0]
        edges = _find_chunk_edges(chunks, height)
        if chunks is None or np.diff(edges).max() * width > 1.3 * most:
            # Any row will do for a cut, and a few thousand are enough to choose from.
            edges = _find_chunk_edges(max(1, min(most // width, height // 4096)), height)
        between_edges = split_rows(edges * width, most, least, workers)
        return [slice(int(edges[span.start]), int(edges[span.stop])) for span in between_edges]


@dataclass(frozen=True, kw_only=True)
class SparseMatrix(LabelledMatrix):
    """A matrix in CSR form, of which only `indptr` need be in memory.

    `absent` says what an entry that is not stored means: "missing" or "zero". `times` holds each entry's time in
    seconds. If the arrays are only this machine's copy of a store, `stored_rows` makes the loaders for workers.
    """

    indptr: np.ndarray
    indices: Any
    data: Any
    absent: str
    times: Any = None
    stored_rows: Callable[[slice], Callable[[], Csr]] | None = None

    @property
    def entries(self) -> int:
        return int(self.indptr[-1])

    @property
    def dtype(self) -> np.dtype:
        """The dtype of a dense block."""
        return choose_dense_dtype(self.data.dtype, self.absent)

    @property
    def in_memory(self) -> bool:
        return isinstance(self.indices, np.ndarray) and isinstance(self.data, np.ndarray)

    def sparse_loader(self, rows: slice) -> Callable[[], Csr]:
        """A loader of these rows in CSR form."""
        indptr = self.indptr[rows.start : rows.stop + 1]
        span = slice(int(indptr[0]), int(indptr[-1]))
        if self.in_memory:
            return partial(_read_sparse, indptr, self.indices[span], self.data[span], slice(None))
        load = partial(_read_sparse, indptr, self.indices, self.data, span)
        return _LocalCopy(load, self.stored_rows(rows)) if self.stored_rows else load

    def dense_loader(self, rows: slice) -> Callable[[], np.ndarray]:
        """A loader of these rows as a dense array."""
        return partial(load_as_dense, self.sparse_loader(rows), self.shape[1], self.absent, self.dtype)

    def dense_spans(self, most: int, least: int, workers: int) -> list[slice]:
        """Cut the rows into spans of about `least` to `most` cells."""
        return split_rows(np.broadcast_to(0, self.indptr.shape), most, least, workers, row_cost=self.shape[1])


type Matrix = DenseMatrix | SparseMatrix


class _LocalCopy:
    """A loader that reads this machine's copy, and that becomes the loader of the original when it is sent away."""

    def __init__(self, copy: Callable[[], Csr], original: Callable[[], Csr]) -> None:
        self._copy, self._original = copy, original

    def __call__(self) -> Csr:
        return self._copy()

    def __reduce__(self) -> tuple[object, ...]:
        return partial, (self._original,)


def as_scipy(block: Csr, width: int) -> scipy.sparse.csr_array:
    """Give SciPy a block of a matrix that has `width` columns."""
    return scipy.sparse.csr_array((block.data, block.indices, block.indptr), shape=(len(block.indptr) - 1, width))


def _find_chunk_edges(chunks: int | tuple[int, ...] | None, height: int) -> np.ndarray:
    """`chunks` is one length for all, as Zarr gives it, or each chunk's length, as Dask does."""
    if isinstance(chunks, tuple):
        return np.cumsum((0, *chunks))
    return np.append(np.arange(0, height, chunks or height), height)


def _read_dense(array: Sliceable, key: tuple[slice, slice], missing_code: int | None, transposed: bool) -> np.ndarray:
    block = array[key]
    if hasattr(block, "dask"):
        block = _compute_in_task(block)
    if missing_code is not None:
        block = np.where(block == missing_code, np.float32(np.nan), block)
    return row_major(block.T if transposed else block)


def _compute_in_task(array: dask.array.Array) -> np.ndarray:
    """Compute part of a Dask array from inside a task, on the cluster only if its chunks are held there."""
    distributed = sys.modules.get("distributed")
    if not (distributed and distributed.futures_of(array)):
        return np.asarray(array.compute(scheduler="synchronous"))
    try:
        distributed.get_worker()
    except ValueError:
        return np.asarray(array.compute())
    with distributed.worker_client() as client:
        return np.asarray(client.compute(array).result())


def _read_sparse(indptr: np.ndarray, indices: Sliceable, data: Sliceable, span: slice) -> Csr:
    return Csr(indptr - indptr[0], indices[span], data[span])


def choose_dense_dtype(value_dtype: np.dtype, absent: str) -> np.dtype:
    """The smallest dtype that holds both a sparse matrix's values and its absent entries, which are NaN or zero."""
    return np.result_type(value_dtype, np.float32 if absent == "missing" else np.int8)


def load_as_dense(load: Callable[[], Csr], width: int, absent: str, dtype: np.dtype) -> np.ndarray:
    """Call a loader of sparse rows, and fill in the absent entries."""
    block = load()
    out = np.full((len(block.indptr) - 1, width), np.nan if absent == "missing" else 0, dtype)
    out[block.rows, block.indices] = block.data
    return out
