"""Opening any stored matrix. The parts of an appended store are merged, leaving one entry for each pair."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from hdscale.declarations.shared import Location
from hdscale.errors import StoreError
from hdscale.execution.blocks import split_rows
from hdscale.execution.progress import report_progress
from hdscale.execution.runtime import Runtime
from hdscale.store.appended.contents import Contents, Part
from hdscale.store.external_sort import BATCH_ENTRIES, EntryBatch, EntrySorter, iter_batches
from hdscale.store.files.locations import Place
from hdscale.store.format.matrix_store import AXES, open_entries, open_whole_matrix, read_axes
from hdscale.store.format.opening import Store, is_appended
from hdscale.store.format.stored_arrays import StoredArray, require_room_for_labels
from hdscale.store.labels import make_axis
from hdscale.store.matrix import Csr, LabelledMatrix, Matrix, SparseMatrix, choose_dense_dtype, load_as_dense
from hdscale.store.scratch_arrays import GrowingArray
from hdscale.store.sorted_runs import SortedRun, append_runs, entry_dtypes, merge_run

# The bytes that a task needs for each entry that it merges.
_MERGING_BYTES = 80


@dataclass(frozen=True, kw_only=True)
class AppendedMatrix(LabelledMatrix):
    """An appended store, opened. Any rows can be read from it directly, but a method is given the result of `merge`."""

    path: Place
    # Where the times of two entries of one pair do not decide, the entry in the later of these parts wins.
    parts: Sequence[Part]
    absent: str
    # The number of distinct pairs, if it is known.
    entries: int | None

    @classmethod
    def from_contents(cls, path: Place, contents: Contents, labels: Sequence[pd.Index | int]) -> AppendedMatrix:
        """`labels` holds those of the rows and those of the columns, or just how many there are."""
        rows, columns = map(make_axis, labels)
        return cls(
            rows=rows,
            columns=columns,
            notes=contents.notes,
            path=path,
            parts=_order_by_date(contents.visible_parts),
            absent=contents.absent,
            entries=None if contents.hidden else contents.entries,
        )

    @property
    def value_dtype(self) -> np.dtype:
        return np.result_type(*(part.dtype for part in self.parts))

    @property
    def dtype(self) -> np.dtype:
        """The dtype of a dense block."""
        return choose_dense_dtype(self.value_dtype, self.absent)

    @property
    def entries_at_most(self) -> int:
        return sum(part.entries for part in self.parts)

    def sparse_loader(self, rows: slice) -> Callable[[], Csr]:
        """A picklable loader of these rows, which reads them from the store."""
        return partial(_read_rows, self.path, self.parts, rows, self.shape[1], self.value_dtype)

    def dense_loader(self, rows: slice) -> Callable[[], np.ndarray]:
        """A picklable loader of these rows as a dense block."""
        return partial(load_as_dense, self.sparse_loader(rows), self.shape[1], self.absent, self.dtype)

    def merge(self, runtime: Runtime) -> SparseMatrix:
        """Merge all the parts, in memory or in scratch files."""
        matrices = []
        unsorted = self.parts
        # The first part is usually far the largest, and needs no sorting if its positions are those of the whole.
        first = Store(self.path / self.parts[0].folder)
        if _has_final_positions(first, self.parts[0]):
            matrices.append(self._pad_to_whole(open_part(first, self.parts[0])))
            unsorted = self.parts[1:]
        if unsorted:
            entries = EntrySorter(runtime)
            for part in unsorted:
                for batch in _read_part_batches(self.path, part):
                    entries.add(batch)
            matrices.append(entries.sort_into_matrix(self.rows, self.columns, self.absent, repeats="all"))
        whole = matrices[0] if len(self.parts) == 1 else _merge_matrices(matrices, self.value_dtype, runtime)
        # Workers cannot be expected to see this machine's scratch files.
        return replace(whole, notes=self.notes, stored_rows=self.sparse_loader)

    def _pad_to_whole(self, part: SparseMatrix) -> SparseMatrix:
        indptr = np.pad(part.indptr, (0, self.shape[0] - part.shape[0]), "edge")
        return replace(part, rows=self.rows, columns=self.columns, indptr=indptr)


def open_stored_matrix(path: Location, *, labels: bool = True) -> Matrix | AppendedMatrix:
    """Open any stored matrix. Its labels are read, and its values are left on the disk.

    Without `labels`, the rows and columns are numbered instead.
    """
    return open_any_matrix(Store(path), labels=labels)


def open_any_matrix(store: Store, *, labels: bool = True) -> Matrix | AppendedMatrix:
    """As `open_stored_matrix`, from a store that is open."""
    if not is_appended(store.attrs):
        return open_whole_matrix(store, labels=labels)
    contents = Contents.from_attributes(store.attrs)
    if not contents.visible_parts:
        raise StoreError(f"{store.location} holds no entries, because all that were appended have been taken out again")
    axes = read_labels(Store(store.path / contents.labels), contents) if labels else contents.shape
    return AppendedMatrix.from_contents(store.path, contents, axes)


def open_merged_matrix(path: Location, runtime: Runtime) -> Matrix:
    """Open any stored matrix for a method to use, with its parts merged. Labels that would not fit are refused."""
    store = Store(path)
    require_room_for_labels(open_label_arrays(store), runtime.budget)
    return merge_if_appended(open_any_matrix(store), runtime)


def merge_if_appended(matrix: Matrix | AppendedMatrix, runtime: Runtime) -> Matrix:
    """Turn any matrix that a store gives into one that a method can use."""
    return matrix.merge(runtime) if isinstance(matrix, AppendedMatrix) else matrix


def open_label_arrays(store: Store) -> list[StoredArray]:
    """The row and the column labels of any stored matrix, not yet read. A store that holds nothing may have neither."""
    if is_appended(store.attrs) and store.attrs["labels"]:
        store = Store(store.path / store.attrs["labels"])
    return [store.arrays[f"{group}/_index"] for group, _ in AXES if f"{group}/_index" in store.arrays]


def read_labels(label_store: Store, contents: Contents) -> list[pd.Index]:
    """Read the row and the column labels of the parts that are shown, of which there must be some."""
    return cut_labels_after(contents.visible_parts[-1], [frame.index for frame in read_axes(label_store)])


def cut_labels_after(part: Part, labels: Sequence[pd.Index]) -> list[pd.Index]:
    """The labels as they were once `part` was added. Later parts add theirs after, and may turn numbers into text."""
    return [side[:size].astype(dtype) for side, size, dtype in zip(labels, part.shape, part.label_dtypes, strict=True)]


def open_part(store: Store, part: Part) -> SparseMatrix:
    """Open the matrix in a part's own store, labelled by positions in the whole."""
    matrix = open_whole_matrix(store, labels=not part.has_own_labels)
    assert isinstance(matrix, SparseMatrix)
    return matrix


def _order_by_date(parts: Sequence[Part]) -> list[Part]:
    """Keep the order of arrival, except that a part which came late goes before those of later dates."""
    ordered: list[Part] = []
    latest = ""
    for part in parts:
        if part.date and part.date < latest:
            position = next(index for index, other in enumerate(ordered) if (other.date or "") > part.date)
            ordered.insert(position, part)
        else:
            ordered.append(part)
            latest = part.date or latest
    return ordered


def _has_final_positions(store: Store, part: Part) -> bool:
    """Whether a part's rows and columns are the first of the whole matrix, in the same order."""
    return part.has_own_labels or (store.attrs["row_numbered"] and store.attrs["column_numbered"])


def _read_part_batches(path: Place, part: Part) -> Iterator[EntryBatch]:
    matrix = open_part(Store(path / part.folder), part)
    rows = matrix.rows.index.to_numpy(np.int32)
    columns = matrix.columns.index.to_numpy(np.int32)
    for batch in iter_batches(matrix):
        yield batch._replace(rows=rows[batch.rows], columns=columns[batch.columns])


def _read_rows(path: Place, parts: Sequence[Part], rows: slice, width: int, dtype: np.dtype) -> Csr:
    run = _merge_batches([_read_part_rows(path, part, rows) for part in parts], rows, width)
    columns, values, *_ = run.arrays
    return Csr(np.append(0, np.cumsum(run.row_sizes)), columns, values.astype(dtype, copy=False))


def _read_part_rows(path: Place, part: Part, rows: slice) -> EntryBatch:
    """Read a part's entries in some rows of the whole matrix, from only the chunks that hold them."""
    store = Store(path / part.folder)
    has_final_positions = _has_final_positions(store, part)
    if has_final_positions:
        height = store.attrs["shape"][0]
        first = min(rows.start, height)
        positions = np.arange(first, min(rows.stop, height))
    else:
        positions = store.arrays["obs/_index"][:]
        first, last = np.searchsorted(positions, [rows.start, rows.stop])
        positions = positions[first:last]
    indptr = store.arrays["X/indptr"][first : first + len(positions) + 1]
    span = slice(indptr[0], indptr[-1])
    stored = open_entries(store)
    columns = stored.indices[span]
    if not has_final_positions:
        columns = store.arrays["var/_index"][:].astype(np.int32)[columns]
    times = None if stored.times is None else stored.times[span]
    return EntryBatch(np.repeat(positions.astype(np.int32), np.diff(indptr)), columns, stored.data[span], times)


def _merge_matrices(matrices: list[SparseMatrix], dtype: np.dtype, runtime: Runtime) -> SparseMatrix:
    """Merge matrices of one shape, a run of rows at a time."""
    budget = runtime.budget
    height = matrices[0].shape[0]
    # These would be the row pointers if no pair repeated.
    pointers = np.asarray(sum(matrix.indptr for matrix in matrices))
    runs = split_rows(
        pointers, min(budget.per_task // _MERGING_BYTES, BATCH_ENTRIES), BATCH_ENTRIES // 4, runtime.threads
    )
    dtypes = entry_dtypes(dtype, has_times=any(matrix.times is not None for matrix in matrices))
    # Joining the pieces of an array holds it twice.
    fits_in_memory = 2 * pointers[-1] * sum(dtype.itemsize for dtype in dtypes) < budget.room_to_keep // 2
    spools = [GrowingArray(dtype, budget.room_to_keep if fits_in_memory else 0) for dtype in dtypes]
    indptr = np.zeros(height + 1, np.int64)
    for span, run in zip(runs, runtime.map(_merge_rows, [(matrices, span) for span in runs]), strict=True):
        append_runs([span], [run], indptr, spools)
        report_progress("rows merged", span.stop, height)
    indices, data, *times = (spool.finish() for spool in spools)
    return replace(matrices[0], indptr=indptr, indices=indices, data=data, times=times[0] if times else None)


def _merge_rows(matrices: list[SparseMatrix], rows: slice) -> SortedRun:
    sorted_batches = []
    for matrix in matrices:
        block = matrix.sparse_loader(rows)()
        times = None if matrix.times is None else matrix.times[matrix.indptr[rows.start] : matrix.indptr[rows.stop]]
        sorted_batches.append(EntryBatch(block.rows + np.int32(rows.start), block.indices, block.data, times))
    return _merge_batches(sorted_batches, rows, matrices[0].shape[1])


def _merge_batches(sorted_batches: list[EntryBatch], span: slice, width: int) -> SortedRun:
    rows = np.concatenate([batch.rows for batch in sorted_batches])
    arrays = [
        np.concatenate([batch.columns for batch in sorted_batches]),
        np.concatenate([batch.values for batch in sorted_batches]),
    ]
    if any(batch.times is not None for batch in sorted_batches):
        arrays.append(np.concatenate([batch.times_or_nan() for batch in sorted_batches]))
    return merge_run(span, width, rows, arrays)
