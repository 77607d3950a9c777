"""Adding entries to a sparse store and taking them out again, at a cost that does not grow with its other entries.

Each append is written as a part of its own, and nothing that is stored is ever changed. A change takes effect when the
store's root document, which lists the parts, is replaced in one step.
"""

import os
import uuid
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hdscale.errors import InputError
from hdscale.execution.runtime import Runtime
from hdscale.store.appended.contents import Contents, Part, SourceFile, read_contents
from hdscale.store.appended.merging import AppendedMatrix, cut_labels_after, open_label_arrays, open_part, read_labels
from hdscale.store.external_sort import EntrySorter, iter_batches
from hdscale.store.files.locations import (
    Place,
    copy_files,
    list_files_under,
    remove_files,
    sync,
    sync_entry,
    translate_storage_errors,
)
from hdscale.store.files.permissions import copy_permissions, copy_tree_permissions
from hdscale.store.files.workspace import METADATA_FILE, Workspace
from hdscale.store.format.matrix_store import open_entries, write_axes, write_matrix_arrays
from hdscale.store.format.opening import Attributes, Store, read_kind
from hdscale.store.format.ownership import PART_NAME, PARTS, SPARSE_ARRAYS, belongs_to
from hdscale.store.format.stored_arrays import require_room_for_labels
from hdscale.store.format.writing import Draft, write_empty_store, write_root
from hdscale.store.labels import concatenate_labels, find_positions, make_axis
from hdscale.store.matrix import Matrix, SparseMatrix
from hdscale.store.times import LIKELY_SECONDS

# To count the distinct pairs, an append reads at most this many stored entries, or so many for each new one.
_MOST_COUNTED = 2**21
_COUNTED_PER_NEW_ENTRY = 4
# A part takes about as long to open as this many entries take to read.
_PART_COST = 2**15
# As seconds since 1970, times below this would lie in its first days.
_TOO_SMALL_FOR_A_DATE = 1e6
_TIMES_SAMPLED = 1000


class Appender:
    """Changes the sparse store of a locked workspace, or creates it. No change takes effect until `commit`."""

    def __init__(self, workspace: Workspace, runtime: Runtime) -> None:
        self.path = workspace.target
        self.contents = replace(read_contents(self.path), hidden=0) if read_kind(self.path) else Contents("")
        self._workspace = workspace
        self._runtime = runtime
        self._labels: list[pd.Index] | None = None
        self._have_labels_changed = False

    @property
    def labels(self) -> list[pd.Index]:
        """The row and the column labels of the whole matrix, with the changes so far."""
        if self._labels is None:
            self._labels = self._read_labels()
        return self._labels

    def append(
        self,
        new: Matrix,
        files: Sequence[SourceFile],
        *,
        date: str | None = None,
        pending: bool = True,
        part_id: str | None = None,
    ) -> None:
        """Write new entries as a part. Known ids keep their positions, and new ones go after them.

        `part_id` is given only for a part that the store has held before.
        """
        if not isinstance(new, SparseMatrix):
            raise InputError("only a long table or a sparse array can be appended, and only to a sparse store")
        if part_id is None:
            self._check_times_compare(new)
        before = self.contents
        folder = self._write_part(new)
        rows, columns = self.labels
        part = Part(
            id=part_id or uuid.uuid4().hex,
            folder=folder,
            files=tuple(files),
            entries=new.entries,
            dtype=new.data.dtype.name,
            shape=(len(rows), len(columns)),
            label_dtypes=(str(rows.dtype), str(columns.dtype)),
            date=date,
            pending=pending,
        )
        digests = {file.digest for file in files}
        still_withdrawn = tuple(
            withdrawal
            for withdrawal in before.withdrawn
            if withdrawal.id != part_id and digests.isdisjoint(file.digest for file in withdrawal.files)
        )
        self.contents = replace(before, absent=new.absent, parts=(*before.parts, part), withdrawn=still_withdrawn)
        entries = self._count_pairs(new.entries)
        notes = (*new.notes, *_describe_append(before, part, entries))
        self.contents = replace(self.contents, entries=entries, notes=notes)

    def open_matrix(self) -> AppendedMatrix:
        """The matrix as it was just committed, with the labels that are in memory already."""
        labels = cut_labels_after(self.contents.visible_parts[-1], self.labels)
        return AppendedMatrix.from_contents(self.path, self.contents, labels)

    def open_with_ids(self, part: Part) -> SparseMatrix:
        """Open a part's entries labelled by their own ids, and not by their positions."""
        matrix = open_part(Store(self.path / part.folder), part)
        rows, columns = self.labels
        return replace(
            matrix, rows=make_axis(rows.take(matrix.rows.index)), columns=make_axis(columns.take(matrix.columns.index))
        )

    def remove(self, ids: Collection[str]) -> None:
        """Take parts out, with the ids that only they had. That moves later ids, so later parts are written again."""
        parts = self.contents.parts
        first = min(index for index, part in enumerate(parts) if part.id in ids)
        later = [(part, self.open_with_ids(part)) for part in parts[first:] if part.id not in ids]
        self._labels = cut_labels_after(parts[first - 1], self.labels) if first else _no_labels()
        self._have_labels_changed = True
        self.contents = replace(self.contents, parts=parts[:first], entries=None)
        for part, matrix in later:
            self.append(matrix, part.files, date=part.date, pending=part.pending, part_id=part.id)
        note = f"{sum(part.entries for part in parts if part.id in ids):,} appended entries were taken out again"
        self.contents = replace(self.contents, entries=self._count_pairs(0), notes=(note,))

    def commit(self, **changes: Any) -> None:
        """Make the changes so far take effect, together with these changes to the fields of the manifest."""
        contents = replace(self.contents, **changes)
        parts = tuple(part if part.folder else self._move_into_part(part) for part in contents.parts)
        contents = replace(contents, parts=parts)
        if self._have_labels_changed or not contents.labels:
            contents = replace(contents, labels=self._write_labels())
        with translate_storage_errors(self.path):
            sync_entry(self.path / PARTS)
            self._workspace.check_lock()
            write_root(self.path, contents.to_attributes(), {})
            # The previous labels stay, since a reader may have seen the previous root and have yet to read them.
            self._remove_all_but({self.contents.labels, contents.labels, *(part.folder for part in parts)})
        self.contents = replace(contents, hidden=0)
        self._have_labels_changed = False

    def _read_labels(self) -> list[pd.Index]:
        if not self.contents.parts:
            return _no_labels()
        store = Store(self.path / self.contents.labels)
        require_room_for_labels(open_label_arrays(store), self._runtime.budget)
        return read_labels(store, self.contents)

    def _write_part(self, new: SparseMatrix) -> str:
        """Return the part's folder within the store."""
        positioned = self._label_by_position(new)
        if not read_kind(self.path):
            write_empty_store(self.path, Contents(new.absent).to_attributes())
        folder = _name_new_folder()
        draft = Draft(self.path / folder)
        self._seal(draft, write_matrix_arrays(draft, positioned, self._runtime.budget))
        return folder

    def _write_labels(self) -> str:
        """Return the labels' folder within the store."""
        folder = _name_new_folder()
        draft = Draft(self.path / folder)
        rows, columns = self.labels
        self._seal(draft, write_axes(draft, make_axis(rows), make_axis(columns)) | {"kind": "labels"})
        return folder

    def _seal(self, draft: Draft, attributes: Attributes) -> None:
        """Finish a part or the labels, open to the same people as the rest of the store."""
        draft.seal(attributes)
        if isinstance(self.path, Path) and isinstance(draft.path, Path):
            copy_permissions(self.path, self.path / PARTS)
            copy_tree_permissions(self.path, draft.path, self.path / METADATA_FILE)

    def _label_by_position(self, new: SparseMatrix) -> SparseMatrix:
        """Label the new entries by their positions in the whole matrix, with rows and columns in that order."""
        row_positions, row_ranks = self._place_ids(0, new.rows.index)
        column_positions, column_ranks = self._place_ids(1, new.columns.index)
        rows = make_axis(row_positions)
        columns = make_axis(column_positions)
        if all((ranks == np.arange(len(ranks))).all() for ranks in (row_ranks, column_ranks)):
            return replace(new, rows=rows, columns=columns)
        entries = EntrySorter(self._runtime)
        for batch in iter_batches(new):
            entries.add(batch)
        return replace(entries.sort_into_matrix(rows, columns, new.absent, (row_ranks, column_ranks)), notes=new.notes)

    def _place_ids(self, side: int, ids: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """Add unknown ids to one axis. Return the sorted positions of all the ids, and each id's rank among those."""
        positions = find_positions(self.labels[side], ids)
        is_new = positions < 0
        if is_new.any():
            positions[is_new] = len(self.labels[side]) + np.arange(is_new.sum())
            self.labels[side] = concatenate_labels(self.labels[side], ids[is_new])
            self._have_labels_changed = True
        distinct, ranks = np.unique(positions, return_inverse=True)
        return distinct, ranks.astype(np.int32)

    def _check_times_compare(self, new: SparseMatrix) -> None:
        """Refuse times that cannot be compared with the store's, such as a spreadsheet's day numbers beside dates."""
        if new.times is None or not self.contents.parts:
            return
        stored = open_entries(Store(self.path / self.contents.parts[-1].folder)).times
        if stored is None:
            return
        old_time, new_time = (pd.Series(times[:_TIMES_SAMPLED]).abs().median() for times in (stored, new.times))
        if min(old_time, new_time) < _TOO_SMALL_FOR_A_DATE and max(old_time, new_time) > LIKELY_SECONDS[0]:
            raise InputError(
                f"the new times, such as {new_time:.10g}, cannot be compared with those in {self.path}, such as "
                f"{old_time:.10g}: only one of the two is a date or a count since 1970. Write both in the same way"
            )

    def _count_pairs(self, new_entries: int) -> int | None:
        """The number of distinct pairs, or None if it would be slow to find."""
        parts = self.contents.parts
        if len(parts) < 2:
            return sum(part.entries for part in parts)
        cost = sum(part.entries + _PART_COST for part in parts)
        if cost > max(_MOST_COUNTED, _COUNTED_PER_NEW_ENTRY * new_entries):
            return None
        return AppendedMatrix.from_contents(self.path, self.contents, self.contents.shape).merge(self._runtime).entries

    def _move_into_part(self, part: Part) -> Part:
        """Move what the store held before its first append into a folder. At the top it would pass for the whole."""
        folder = _name_new_folder()
        with translate_storage_errors(self.path):
            _link_files(self.path, self.path / folder, [METADATA_FILE, *self._list_top_arrays()])
            sync(self.path / folder)
        return replace(part, folder=folder)

    def _list_top_arrays(self) -> list[str]:
        """The files of the arrays that the store held before its first append."""
        names = (f"{group}/{name}" for group in ("X", "obs", "var") for name in list_files_under(self.path / group))
        return [name for name in names if belongs_to(SPARSE_ARRAYS, name)]

    def _remove_all_but(self, folders: set[str]) -> None:
        """Remove what a commit has replaced, and what a writer that was killed has left."""
        for folder in (self.path / PARTS).iterdir():
            if PART_NAME.fullmatch(folder.name) and f"{PARTS}/{folder.name}" not in folders:
                remove_files(folder, [name for name in list_files_under(folder) if belongs_to(SPARSE_ARRAYS, name)])
        if names := self._list_top_arrays():
            remove_files(self.path, names)


def _describe_append(before: Contents, part: Part, entries: int | None) -> list[str]:
    """`entries` is the number of distinct pairs after the append, if that is known."""
    notes = [
        f"appended {part.entries:,} entries, with {part.shape[0] - before.shape[0]:,} new rows and "
        f"{part.shape[1] - before.shape[1]:,} new columns"
    ]
    repeats = before.entries + part.entries - entries if entries and before.entries else 0
    if repeats:
        notes.append(f"{repeats:,} entries repeat a pair in the store; the latest of each pair is kept")
    return notes


def _no_labels() -> list[pd.Index]:
    return [pd.RangeIndex(0), pd.RangeIndex(0)]


def _name_new_folder() -> str:
    return f"{PARTS}/hdscale-{uuid.uuid4().hex}"


def _link_files(source: Place, target: Place, names: list[str]) -> None:
    """Make hard links, which take no time, or copies where the storage has no links."""
    if isinstance(source, Path) and isinstance(target, Path):
        try:
            for name in names:
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                os.link(source / name, target / name)
            return
        except OSError:
            # Copying over a link would empty the file that it shares.
            remove_files(target, names)
    copy_files(source, target, names)
