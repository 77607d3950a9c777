"""The labelled matrices that the methods see, whether in memory, in Zarr, in Dask or in a scratch file."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import scipy.sparse

from hdscale.execution.blocks import spans
from hdscale.store.kernels.layout import row_major

ABSENT = ("missing", "zero")
DIMS = ("row", "column")


class Sliceable(Protocol):
    """An array that is read by slices: one of NumPy, Dask or Zarr, a `StoredArray` or a `FileArray`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, key: Any, /) -> Any: ...


class Csr(NamedTuple):
    """Some rows of a sparse matrix: int64 `indptr` from 0, and int32 `indices`, sorted within a row.

    A pair repeats only in the input of a completion that keeps all its repeats.
    """

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        """The row of each entry."""
        return np.repeat(np.arange(len(self.indptr) - 1, dtype=np.int32), np.diff(self.indptr))

    def select(self, kept: np.ndarray) -> "Csr":
        positions = np.flatnonzero(kept)
        return Csr(np.searchsorted(positions, self.indptr), self.indices[positions], self.data[positions])


@dataclass(frozen=True, kw_only=True)
class Labelled:
    """`rows` and `columns` are indexed by label and hold any attributes; `notes` say how the input was read.

    `origin` marks the files and options that it was read from, so that a later run can know it again.
    """

    rows: pd.DataFrame
    columns: pd.DataFrame
    notes: tuple[str, ...] = ()
    origin: str | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)


@dataclass(frozen=True, kw_only=True)
class DenseMatrix(Labelled):
    """`array` is anything 2-D that can be sliced. NaN is missing, and so is `missing_code` if there is one.

    `dims` names the dimensions of the input, and `row_shape` is the shape of a row before it was flattened.
    """

    array: Any
    missing_code: int | None = None
    transposed: bool = False
    dims: tuple[str, ...] = DIMS
    row_shape: tuple[int, ...] = ()

    @property
    def dtype(self) -> np.dtype:
        """The dtype of what `dense` loads."""
        return np.dtype(self.array.dtype if self.missing_code is None else np.float32)

    @property
    def in_memory(self) -> bool:
        return isinstance(self.array, np.ndarray)

    @property
    def sliced_free(self) -> bool:
        """Whether a block of rows is a view that the kernels can read as it is."""
        if not self.in_memory or self.missing_code is not None:
            return False
        return bool((self.array.T if self.transposed else self.array).flags.c_contiguous)

    @property
    def T(self) -> "DenseMatrix":
        return replace(
            self, rows=self.columns, columns=self.rows, transposed=not self.transposed, dims=DIMS, row_shape=()
        )

    def raw(self) -> "DenseMatrix":
        """With the missing code left as the number it is."""
        return replace(self, missing_code=None)

    def dense(self, rows: slice) -> Callable[[], np.ndarray]:
        """A picklable loader of these rows, C-contiguous, which carries no more data than it needs."""
        key = (slice(None), rows) if self.transposed else (rows, slice(None))
        array, key = (self.array[key], (slice(None),) * 2) if self.in_memory else (self.array, key)
        return partial(_read_dense, array, key, self.missing_code, self.transposed)

    def dense_spans(self, most: int, least: int, workers: int) -> list[slice]:
        """Runs of rows with between about `least` and `most` cells, cut between chunks where those are smaller."""
        count, width = self.shape
        chunks = getattr(self.array, "chunks", (None, None))[self.transposed]
        edges = _edges(chunks, count)
        if chunks is None or np.diff(edges).max() * width > 1.3 * most:
            edges = np.append(np.arange(0, count, max(1, min(most // width, count // 4096))), count)
        return [slice(int(edges[s.start]), int(edges[s.stop])) for s in spans(edges * width, most, least, workers)]


@dataclass(frozen=True, kw_only=True)
class SparseMatrix(Labelled):
    """Compressed rows. `indices` and `data` can be sliced; `absent` says what an entry not stored means.

    `times`, if present, gives each entry's time in seconds. `stored_rows`, if present, makes loaders that read
    rows from a store, of which the arrays are only this machine's copy.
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
        """The dtype of what `dense` loads."""
        return np.result_type(self.data.dtype, np.float32 if self.absent == "missing" else np.int8)

    @property
    def in_memory(self) -> bool:
        return isinstance(self.indices, np.ndarray) and isinstance(self.data, np.ndarray)

    def sparse(self, rows: slice) -> Callable[[], Csr]:
        """A picklable loader of these rows, which carries no more data than it needs."""
        indptr = self.indptr[rows.start : rows.stop + 1]
        span = slice(int(indptr[0]), int(indptr[-1]))
        if self.in_memory:
            return partial(_read_sparse, indptr, self.indices[span], self.data[span], slice(None))
        load = partial(_read_sparse, indptr, self.indices, self.data, span)
        return _LocalCopy(load, self.stored_rows(rows)) if self.stored_rows else load

    def dense(self, rows: slice) -> Callable[[], np.ndarray]:
        return partial(densify, self.sparse(rows), self.shape[1], self.absent, self.dtype)

    def sparse_spans(self, most: int, least: int, workers: int, row_cost: int = 1) -> list[slice]:
        """Runs of rows with between about `least` and `most` entries, a row counting as `row_cost` more."""
        return spans(self.indptr, most, least, workers, row_cost)

    def dense_spans(self, most: int, least: int, workers: int) -> list[slice]:
        return spans(np.broadcast_to(0, self.indptr.shape), most, least, workers, row_cost=self.shape[1])


Matrix = DenseMatrix | SparseMatrix


class _LocalCopy:
    """A loader that reads this machine's copy, and that becomes the loader of the original when it is sent away."""

    def __init__(self, copy: Callable[[], Csr], original: Callable[[], Csr]) -> None:
        self._copy, self._original = copy, original

    def __call__(self) -> Csr:
        return self._copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (self._original,)


def as_scipy(block: Csr, width: int) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array((block.data, block.indices, block.indptr), shape=(len(block.indptr) - 1, width))


def _edges(chunks: int | tuple[int, ...] | None, count: int) -> np.ndarray:
    if isinstance(chunks, tuple):
        return np.cumsum((0, *chunks))
    return np.append(np.arange(0, count, chunks or count), count)


def _read_dense(array: Any, key: tuple[slice, slice], missing_code: int | None, transposed: bool) -> np.ndarray:
    block = array[key]
    if hasattr(block, "dask"):
        block = _compute(block)
    if missing_code is not None:
        block = np.where(block == missing_code, np.float32(np.nan), block)
    return row_major(block.T if transposed else block)


def _compute(array: Any) -> np.ndarray:
    """Compute part of a Dask array from inside a task."""
    distributed = sys.modules.get("distributed")
    if not (distributed and distributed.futures_of(array)):
        return np.asarray(array.compute(scheduler="synchronous"))
    try:
        distributed.get_worker()
    except ValueError:
        return np.asarray(array.compute())
    with distributed.worker_client() as client:
        return np.asarray(client.compute(array).result())


def _read_sparse(indptr: np.ndarray, indices: Any, data: Any, span: slice) -> Csr:
    return Csr(indptr - indptr[0], indices[span], data[span])


def densify(load: Callable[[], Csr], width: int, absent: str, dtype: np.dtype) -> np.ndarray:
    block = load()
    out = np.full((len(block.indptr) - 1, width), np.nan if absent == "missing" else 0, dtype)
    out[block.rows, block.indices] = block.data
    return out
