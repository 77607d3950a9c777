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
from hdscale.execution.executor import Runtime
from hdscale.store.arrays import require_room_for_labels
from hdscale.store.contents import Contents, Part, SourceFile, read_contents
from hdscale.store.writing import Draft, write_empty_store, write_root
from hdscale.store.entries import Entries, batches
from hdscale.store.folder import Folder, kind_of
from hdscale.store.labels import axis, joined, locate
from hdscale.store.locations import copy_files, files_under, reaching, remove_files, sync, sync_entry
from hdscale.store.matrix import Matrix, SparseMatrix
from hdscale.store.matrix_store import entry_arrays, fill_axes, fill_matrix
from hdscale.store.merging import appended_matrix, label_arrays, labels_until, read_labels, read_part
from hdscale.store.ownership import PART_NAME, PARTS, SPARSE_ARRAYS, belongs_to
from hdscale.store.permissions import copy_permissions, copy_tree_permissions
from hdscale.store.times import LIKELY_SECONDS
from hdscale.store.workspace import ROOT, Workspace

# An append reads this many stored entries, or four for each new one, to count the distinct pairs. A part costs about
# as much to open as `_PART_COST` entries do to read.
_COUNTED, _PART_COST = 2**21, 2**15
# As seconds since 1970, times below this would lie in its first days.
_NOT_DATES = 1e6


class Appender:
    """Changes to the store of a claimed workspace, which need not exist yet. None counts until `commit`."""

    def __init__(self, workspace: Workspace, runtime: Runtime) -> None:
        self.path, self._workspace, self._runtime = workspace.target, workspace, runtime
        self.contents = replace(read_contents(self.path), hidden=0) if kind_of(self.path) else Contents("")
        self._labels: list[pd.Index] | None = None
        self._labels_changed = False

    @property
    def labels(self) -> list[pd.Index]:
        if self._labels is None:
            require_room_for_labels(label_arrays(self.path) if self.contents.parts else (), self._runtime.budget)
            self._labels = read_labels(self.path, self.contents)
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
        """Ids keep their places, and new ones go after them. `part_id` is that of a part that the store held before."""
        if not isinstance(new, SparseMatrix):
            raise InputError("only a long table or a sparse array can be appended, and only to a sparse store")
        if part_id is None:
            self._check_times(new)
        before = self.contents
        placed = self._placed(new)
        folder = _new_folder()
        if not kind_of(self.path):
            write_empty_store(self.path, Contents(new.absent).attributes())
        draft = Draft(self.path / folder)
        self._seal(draft, fill_matrix(draft, placed, self._runtime.budget))
        rows, columns = self.labels
        shape, label_dtypes = (len(rows), len(columns)), (str(rows.dtype), str(columns.dtype))
        part = Part(
            part_id or uuid.uuid4().hex, folder, tuple(files), new.entries, new.data.dtype.name, shape, label_dtypes
        )
        parts = (*before.parts, replace(part, date=date, pending=pending))
        digests = {file.digest for file in files}
        self.contents = replace(
            before,
            absent=new.absent,
            parts=parts,
            withdrawn=tuple(one for one in before.withdrawn if one.id != part_id and not _has_any(one.files, digests)),
        )
        notes = [
            f"appended {new.entries:,} entries, with {shape[0] - before.shape[0]:,} new rows and "
            f"{shape[1] - before.shape[1]:,} new columns"
        ]
        entries = self._count(4 * new.entries)
        if entries and before.entries and (repeats := before.entries + new.entries - entries):
            notes.append(f"{repeats:,} entries repeat a pair in the store; the latest of each pair is kept")
        self.contents = replace(self.contents, entries=entries, notes=(*new.notes, *notes))

    def labelled(self, part: Part) -> SparseMatrix:
        """A part's entries under their own ids."""
        matrix = read_part(self.path, part)
        rows, columns = (
            axis(labels.take(side.index))
            for labels, side in zip(self.labels, (matrix.rows, matrix.columns), strict=True)
        )
        return replace(matrix, rows=rows, columns=columns)

    def remove(self, ids: Collection[str]) -> None:
        """Take parts out, with the ids that only they had. That moves later ids, so later parts are written again."""
        parts = self.contents.parts
        first = min(at for at, part in enumerate(parts) if part.id in ids)
        later = [(part, self.labelled(part)) for part in parts[first:] if part.id not in ids]
        self._labels = labels_until(parts[first - 1], self.labels) if first else [pd.RangeIndex(0)] * 2
        self._labels_changed = True
        self.contents = replace(self.contents, parts=parts[:first], entries=None)
        for part, matrix in later:
            self.append(matrix, part.files, date=part.date, pending=part.pending, part_id=part.id)
        note = f"{sum(part.entries for part in parts if part.id in ids):,} appended entries were taken out again"
        self.contents = replace(self.contents, entries=self._count(0), notes=(note,))

    def commit(self, **changes: Any) -> None:
        """Make the changes so far, and these to the fields of `Contents`, take effect."""
        contents = replace(self.contents, **changes)
        contents = replace(
            contents, parts=tuple(part if part.folder else self._moved_in(part) for part in contents.parts)
        )
        if self._labels_changed or not contents.labels:
            draft = Draft(self.path / (folder := _new_folder()))
            self._seal(draft, fill_axes(draft, *map(axis, self.labels)) | {"kind": "labels"})
            contents = replace(contents, labels=folder)
        with reaching(self.path):
            sync_entry(self.path / PARTS)
            self._workspace.check_lock()
            write_root(self.path, contents.attributes(), {})
            # A reader may have seen the last root document and have yet to read its labels.
            self._remove_all_but({self.contents.labels, contents.labels, *(part.folder for part in contents.parts)})
        self.contents, self._labels_changed = replace(contents, hidden=0), False

    def _seal(self, draft: Draft, attributes: dict[str, Any]) -> None:
        """Finish a part or the labels, open to the same people as the rest of the store."""
        draft.seal(attributes)
        if isinstance(self.path, Path):
            copy_permissions(self.path, self.path / PARTS)
            copy_tree_permissions(self.path, draft.path, self.path / ROOT)

    def _placed(self, new: SparseMatrix) -> SparseMatrix:
        """The new entries labelled by their positions in the whole, which gains the ids that it lacked."""
        sides, ranks = [], []
        for at, frame in enumerate((new.rows, new.columns)):
            positions = locate(self.labels[at], frame.index)
            if (unknown := positions < 0).any():
                positions[unknown] = len(self.labels[at]) + np.arange(unknown.sum())
                self.labels[at] = joined(self.labels[at], frame.index[unknown])
                self._labels_changed = True
            distinct, rank = np.unique(positions, return_inverse=True)
            sides.append(axis(distinct))
            ranks.append(rank.astype(np.int32))
        if all((rank == np.arange(len(rank))).all() for rank in ranks):
            return replace(new, rows=sides[0], columns=sides[1])
        entries = Entries(self._runtime)
        for batch in batches(new):
            entries.add(batch)
        return replace(entries.matrix(sides[0], sides[1], new.absent, (ranks[0], ranks[1])), notes=new.notes)

    def _check_times(self, new: SparseMatrix) -> None:
        """Refuse times that cannot be compared with the store's, such as a spreadsheet's day numbers beside dates."""
        if new.times is None or not self.contents.parts:
            return
        stored = entry_arrays(Folder(self.path / self.contents.parts[-1].folder))["times"]
        if stored is None:
            return
        old_time, new_time = (pd.Series(times[:1000]).abs().median() for times in (stored, new.times))
        if min(old_time, new_time) < _NOT_DATES and max(old_time, new_time) > LIKELY_SECONDS[0]:
            raise InputError(
                f"the new times, such as {new_time:.10g}, cannot be compared with those in {self.path}, such as "
                f"{old_time:.10g}: only one of the two is a date or a count since 1970. Write both in the same way"
            )

    def _count(self, allowance: int) -> int | None:
        """The number of distinct pairs, if that is quick to find."""
        parts = self.contents.parts
        if len(parts) < 2:
            return sum(part.entries for part in parts)
        if sum(part.entries + _PART_COST for part in parts) > max(_COUNTED, allowance):
            return None
        return appended_matrix(self.path, self.contents, self.contents.shape).merged(self._runtime).entries

    def _moved_in(self, part: Part) -> Part:
        """The store as it was before its first append, as a part. Left at the top it would pass for the whole."""
        folder = self.path / (name := _new_folder())
        with reaching(self.path):
            _link_files(self.path, folder, [ROOT, *self._files_at_top()])
            sync(folder)
        return replace(part, folder=name)

    def _files_at_top(self) -> list[str]:
        names = (f"{top}/{name}" for top in ("X", "obs", "var") for name in files_under(self.path / top))
        return [name for name in names if belongs_to(SPARSE_ARRAYS, name)]

    def _remove_all_but(self, listed: set[str]) -> None:
        """Remove what a commit has replaced, and what a writer that was killed left."""
        for folder in (self.path / PARTS).iterdir():
            if PART_NAME.fullmatch(folder.name) and f"{PARTS}/{folder.name}" not in listed:
                remove_files(folder, [name for name in files_under(folder) if belongs_to(SPARSE_ARRAYS, name)])
        if names := self._files_at_top():
            remove_files(self.path, names)


def _new_folder() -> str:
    return f"{PARTS}/hdscale-{uuid.uuid4().hex}"


def _has_any(files: Sequence[SourceFile], digests: set[str | None]) -> bool:
    return any(file.digest in digests for file in files)


def _link_files(source: Any, target: Any, names: list[str]) -> None:
    """As hard links, which take no time; or as copies where the storage has none."""
    if isinstance(source, Path):
        try:
            for name in names:
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                os.link(source / name, target / name)
            return
        except OSError:
            # Copying over a link would empty the file that it shares.
            remove_files(target, names)
    copy_files(source, target, names)
