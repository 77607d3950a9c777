"""Setting appended entries aside, in a folder beside their store, and taking them back."""

import os
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath
from typing import Any

from hdscale.execution.budget import Budget
from hdscale.execution.checkpoint import digest
from hdscale.store.appending import Appender
from hdscale.store.contents import Reason, SourceFile, Withdrawal
from hdscale.store.folder import kind_of
from hdscale.store.locations import copy_file, is_url, make_folder, reaching, resolved, sync
from hdscale.store.matrix_store import read_matrix, write_matrix
from hdscale.store.permissions import copy_permissions

# The entries as they were read, which are kept even if their file is no longer to be had.
ENTRIES = "entries.zarr"


def withdraw(
    store: Appender, ids: Collection[str], reason: Reason, budget: Budget, find: Callable[[SourceFile], Path | None]
) -> list[Withdrawal]:
    """Take parts out of a store. `find` gives a file that a part was read from, if it is still as it was."""
    withdrawn = []
    for part in (part for part in store.contents.parts if part.id in ids):
        # By content, so that a file which fails again is not copied again.
        mark = (part.files[0].digest if part.files else None) or part.id
        name = f"{store.path.name}.set-aside/{part.date + '-' if part.date else ''}{digest(mark)[:8]}"
        folder = store.path.parent / name
        with reaching(folder):
            make_folder(folder)
            if isinstance(folder, Path):
                copy_permissions(store.path, folder.parent)
            write_matrix(store.labelled(part), folder / ENTRIES, budget)
            for file in part.files:
                copy = folder / PurePosixPath(file.name.partition("?")[0]).name
                if (found := find(file)) and str(found) != str(copy):
                    copy_file(found, copy)
            sync(folder)
        withdrawn.append(Withdrawal(part.id, part.files, part.date, reason, name))
    if withdrawn:
        store.remove(ids)
        failures = store.contents.failures + (len(withdrawn) if reason == "gate" else 0)
        store.commit(withdrawn=(*store.contents.withdrawn, *withdrawn), failures=failures)
    return withdrawn


def restore(store: Appender, ids: Collection[str], *, pending: bool) -> list[str]:
    """Put back parts that were set aside, and say so. If one's folder is gone, its files may be taken again instead."""
    said = []
    for one in [one for one in store.contents.withdrawn if one.id in ids]:
        names, entries = _names(one, store.path), store.path.parent / one.folder / ENTRIES
        if kind_of(entries):
            store.append(read_matrix(entries), one.files, date=one.date, pending=pending, part_id=one.id)
            said.append(f"{names} was put back into {shown_beside(store.path, store.path.name)}")
        else:
            said.append(f"{shown_beside(store.path, one.folder)} is gone, so the next run takes {names} again")
    if said:
        store.commit(withdrawn=tuple(one for one in store.contents.withdrawn if one.id not in ids))
    return said


def described(withdrawal: Withdrawal, store: Any) -> str:
    """Which files were set aside, and where."""
    shown, folder = (shown_beside(store, name) for name in (resolved(store).name, withdrawal.folder))
    return f"{_names(withdrawal, store)} was taken out of {shown} and set aside in {folder}"


def _names(withdrawal: Withdrawal, store: Any) -> str:
    names = [shown_beside(store, file.name) for file in withdrawal.files[:3]]
    more = len(withdrawal.files) - len(names)
    return (", ".join(names) or "a table from memory") + (f" and {more:,} more" if more else "")


def name_beside(store: Any, place: Any) -> str:
    """A place by its path from the folder that holds the store, so that the two can be moved together."""
    return str(place) if is_url(store) or is_url(place) else os.path.relpath(place, store.parent)


def place_beside(store: Any, name: str) -> Any:
    """The inverse of `name_beside`."""
    if is_url(name) or os.path.isabs(name):
        return name
    return store.parent / name if is_url(store) else Path(os.path.normpath(store.parent / name))


def shown_beside(store: Any, name: str) -> str:
    """For a message: from the working folder if it lies below that."""
    place = place_beside(resolved(store), name)
    return str(place.relative_to(Path.cwd()) if isinstance(place, Path) and place.is_relative_to(Path.cwd()) else place)
