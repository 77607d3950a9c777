"""Reading an appended store, whose parts are merged into one matrix with one entry for each pair."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hdscale.errors import StoreError
from hdscale.execution.blocks import spans
from hdscale.execution.executor import Runtime
from hdscale.execution.progress import report
from hdscale.store.arrays import StoredArray, require_room_for_labels
from hdscale.store.contents import Contents, Part, read_contents
from hdscale.store.entries import BATCH, Batch, Entries, batches
from hdscale.store.folder import Folder, attributes_of
from hdscale.store.kernels.layout import keep_latest
from hdscale.store.labels import axis
from hdscale.store.locations import resolved
from hdscale.store.matrix import Csr, Labelled, Matrix, SparseMatrix, densify
from hdscale.store.matrix_store import AXES, entry_arrays, read_axes, read_matrix
from hdscale.store.spool import Spool


@dataclass(frozen=True, kw_only=True)
class AppendedMatrix(Labelled):
    """An appended store, opened. Any rows can be read as it is; a method is given `merged`."""

    path: Any
    # In the order in which they prevail, where times do not decide: the last wins.
    parts: Sequence[Part]
    absent: str
    entries: int | None

    @property
    def value_dtype(self) -> np.dtype:
        return np.result_type(*(part.dtype for part in self.parts))

    @property
    def dtype(self) -> np.dtype:
        """The dtype of what `dense` loads."""
        return np.result_type(self.value_dtype, np.float32 if self.absent == "missing" else np.int8)

    @property
    def entries_at_most(self) -> int:
        return sum(part.entries for part in self.parts)

    def sparse(self, rows: slice) -> Callable[[], Csr]:
        """A picklable loader of these rows, which reads them from the store."""
        return partial(_read_rows, self.path, self.parts, rows, self.shape[1], self.value_dtype)

    def dense(self, rows: slice) -> Callable[[], np.ndarray]:
        return partial(densify, self.sparse(rows), self.shape[1], self.absent, self.dtype)

    def merged(self, runtime: Runtime) -> SparseMatrix:
        """All the rows at once, in memory or in scratch files."""
        first = self.parts[0]
        # The first part is mostly far the largest, and needs no sorting if its positions are those of the whole.
        leading = [self._part_as_whole(first)] if _is_in_place(Folder(self.path / first.folder), first) else []
        later = Entries(runtime)
        for part in self.parts[len(leading) :]:
            for batch in _part_batches(self.path, part):
                later.add(batch)
        if len(self.parts) > len(leading):
            leading.append(later.matrix(self.rows, self.columns, self.absent, repeats="all"))
        whole = leading[0] if len(self.parts) == 1 else _merged(leading, self.value_dtype, runtime)
        # Workers cannot be expected to see this machine's scratch files.
        return replace(whole, notes=self.notes, stored_rows=self.sparse)

    def _part_as_whole(self, part: Part) -> SparseMatrix:
        stored = read_part(self.path, part)
        indptr = np.pad(stored.indptr, (0, self.shape[0] - stored.shape[0]), "edge")
        return replace(stored, rows=self.rows, columns=self.columns, indptr=indptr)


def open_stored(path: Any, *, labels: bool = True) -> Matrix | AppendedMatrix:
    """Any stored matrix. Without `labels`, its rows and columns are numbered."""
    if "parts" not in attributes_of(path):
        return read_matrix(path, labels=labels)
    contents, place = read_contents(path), resolved(path)
    if not contents.shown:
        raise StoreError(f"{path} holds no entries, because all that were appended have been taken out again")
    return appended_matrix(place, contents, read_labels(place, contents) if labels else contents.shape)


def read_whole(path: Any, runtime: Runtime) -> Matrix:
    require_room_for_labels(label_arrays(path), runtime.budget)
    return as_one(open_stored(path), runtime)


def label_arrays(path: Any) -> list[StoredArray]:
    """The row and the column labels of any stored matrix, unread. A store that holds nothing may have neither."""
    inside = attributes_of(path).get("labels")
    arrays = Folder(resolved(path) / inside if inside else path).arrays
    return [arrays[f"{name}/_index"] for name, _ in AXES if f"{name}/_index" in arrays]


def as_one(matrix: Matrix | AppendedMatrix, runtime: Runtime) -> Matrix:
    return matrix.merged(runtime) if isinstance(matrix, AppendedMatrix) else matrix


def appended_matrix(path: Any, contents: Contents, labels: Sequence[pd.Index | int]) -> AppendedMatrix:
    rows, columns = map(axis, labels)
    return AppendedMatrix(
        rows=rows,
        columns=columns,
        notes=contents.notes,
        path=path,
        parts=_by_date(contents.shown),
        absent=contents.absent,
        entries=None if contents.hidden else contents.entries,
    )


def read_labels(path: Any, contents: Contents) -> list[pd.Index]:
    """The row and the column labels of the parts that are shown."""
    if not contents.shown:
        return [pd.RangeIndex(0)] * 2
    stored = [frame.index for frame in read_axes(Folder(path / contents.labels))]
    return labels_until(contents.shown[-1], stored)


def labels_until(part: Part, labels: Sequence[pd.Index]) -> list[pd.Index]:
    """The labels as they were once `part` was added: later ones follow them, and may have turned numbers to text."""
    return [side[:size].astype(dtype) for side, size, dtype in zip(labels, part.shape, part.label_dtypes, strict=True)]


def read_part(path: Any, part: Part) -> SparseMatrix:
    """Labelled by positions in the whole store."""
    matrix = read_matrix(path / part.folder, labels=not part.has_own_labels)
    assert isinstance(matrix, SparseMatrix)
    return matrix


def _by_date(parts: Sequence[Part]) -> list[Part]:
    """A part that came late goes before those of later dates."""
    ordered: list[Part] = []
    latest = ""
    for part in parts:
        if part.date and part.date < latest:
            ordered.insert(next(at for at, other in enumerate(ordered) if (other.date or "") > part.date), part)
        else:
            ordered.append(part)
            latest = part.date or latest
    return ordered


def _is_in_place(folder: Folder, part: Part) -> bool:
    return part.has_own_labels or (folder.attrs["row_numbered"] and folder.attrs["column_numbered"])


def _part_batches(path: Any, part: Part) -> Iterator[Batch]:
    matrix = read_part(path, part)
    rows, columns = (side.index.to_numpy(np.int32) for side in (matrix.rows, matrix.columns))
    for batch in batches(matrix):
        yield batch._replace(rows=rows[batch.rows], columns=columns[batch.columns])


def _read_rows(path: Any, parts: Sequence[Part], rows: slice, width: int, dtype: np.dtype) -> Csr:
    sizes, columns, values, *_ = _latest([_part_rows(path, part, rows) for part in parts], rows, width)
    return Csr(np.append(0, np.cumsum(sizes)), columns, values.astype(dtype, copy=False))


def _part_rows(path: Any, part: Part, rows: slice) -> Batch:
    """A part's entries in some rows of the whole. Only the chunks that hold them are read."""
    folder = Folder(path / part.folder)
    in_place, height = _is_in_place(folder, part), folder.attrs["shape"][0]
    if in_place:
        positions = np.arange(min(rows.start, height), min(rows.stop, height))
        first = min(rows.start, height)
    else:
        positions = folder.arrays["obs/_index"][:]
        first, last = np.searchsorted(positions, [rows.start, rows.stop])
        positions = positions[first:last]
    indptr = folder.arrays["X/indptr"][first : first + len(positions) + 1]
    columns, values, times = (
        None if array is None else array[indptr[0] : indptr[-1]] for array in entry_arrays(folder).values()
    )
    assert columns is not None and values is not None
    if not in_place:
        columns = folder.arrays["var/_index"][:].astype(np.int32)[columns]
    return Batch(np.repeat(positions.astype(np.int32), np.diff(indptr)), columns, values, times)


def _merged(matrices: list[SparseMatrix], dtype: np.dtype, runtime: Runtime) -> SparseMatrix:
    """Matrices of one shape as one, a run of rows at a time."""
    weights = sum(matrix.indptr for matrix in matrices)
    assert isinstance(weights, np.ndarray)
    cuts = spans(weights, min(runtime.budget.per_task // 80, BATCH), BATCH // 4, runtime.workers)
    dtypes: list[Any] = [np.int32, dtype]
    if any(matrix.times is not None for matrix in matrices):
        dtypes.append(np.float64)
    # Joining the pieces of an array holds it twice.
    fits = 2 * weights[-1] * sum(np.dtype(one).itemsize for one in dtypes) < runtime.budget.room // 2
    spools = [Spool(one, runtime.budget.room if fits else 0) for one in dtypes]
    indptr = np.zeros(len(weights), np.int64)
    for rows, (sizes, *arrays) in zip(cuts, runtime.map(_merge_rows, [(matrices, cut) for cut in cuts]), strict=True):
        indptr[rows.start + 1 : rows.stop + 1] = indptr[rows.start] + np.cumsum(sizes)
        for spool, array in zip(spools, arrays, strict=True):
            spool.append(array)
        report("rows merged", rows.stop, len(weights) - 1)
    indices, data, *times = (spool.finish() for spool in spools)
    return replace(matrices[0], indptr=indptr, indices=indices, data=data, times=times[0] if times else None)


def _merge_rows(matrices: list[SparseMatrix], rows: slice) -> list[np.ndarray]:
    runs = []
    for matrix in matrices:
        block = matrix.sparse(rows)()
        times = None if matrix.times is None else matrix.times[matrix.indptr[rows.start] : matrix.indptr[rows.stop]]
        runs.append(Batch(block.rows + np.int32(rows.start), block.indices, block.data, times))
    return _latest(runs, rows, matrices[0].shape[1])


def _latest(runs: list[Batch], rows: slice, width: int) -> list[np.ndarray]:
    """The latest entry of each pair in some sorted runs: the rows' sizes, then columns, values and any times."""
    row, *arrays = (np.concatenate([run[field] for run in runs]) for field in range(3))
    if any(run.times is not None for run in runs):
        arrays.append(
            np.concatenate([np.full(len(run.rows), np.nan) if run.times is None else run.times for run in runs])
        )
    # NumPy's stable sort finds runs that are in order already, and only merges them.
    order = np.argsort(row * np.int64(width) + arrays[0], kind="stable").astype(np.int32)
    start = np.searchsorted(row[order], np.arange(rows.start, rows.stop + 1, dtype=np.int32))
    order = order[: keep_latest(order, start, arrays[0], arrays[2] if len(arrays) > 2 else np.zeros(0))]
    return [np.diff(start), *(array.take(order) for array in arrays)]
