"""Setting appended parts aside, in a folder beside their store, and putting them back."""

import os
from collections.abc import Callable, Collection
from pathlib import Path, PurePosixPath
from typing import Any

from hdscale.declarations.shared import Location
from hdscale.execution.budget import Budget
from hdscale.execution.checkpoint import hash_values
from hdscale.store.appended.appending import Appender
from hdscale.store.appended.contents import Part, Reason, SourceFile, Withdrawal
from hdscale.store.files.locations import (
    copy_file,
    is_url,
    make_folder,
    parse_location,
    resolve_location,
    sync,
    translate_storage_errors,
)
from hdscale.store.files.permissions import copy_permissions
from hdscale.store.format.matrix_store import read_matrix, write_matrix
from hdscale.store.format.opening import read_kind

# The store that keeps a part's entries as they were read, in case its files are gone by the time it is put back.
ENTRIES_STORE = "entries.zarr"
_FILES_NAMED = 3

# Gives the path of a file that a part was read from, or None if that has since changed or gone.
type FileFinder = Callable[[SourceFile], Path | None]


def withdraw(
    store: Appender, ids: Collection[str], reason: Reason, budget: Budget, find: FileFinder
) -> list[Withdrawal]:
    """Take the parts with these ids out of a store, and set their entries and files aside."""
    withdrawn = [
        Withdrawal(part.id, part.files, part.date, reason, folder=_copy_aside(store, part, budget, find))
        for part in store.contents.parts
        if part.id in ids
    ]
    if withdrawn:
        store.remove(ids)
        failures = store.contents.failures + (len(withdrawn) if reason == "gate" else 0)
        store.commit(withdrawn=(*store.contents.withdrawn, *withdrawn), failures=failures)
    return withdrawn


def _copy_aside(store: Appender, part: Part, budget: Budget, find: FileFinder) -> str:
    """Return the folder of the copy, as a path from beside the store."""
    # The folder is named by content, so that a file which fails again is not copied again.
    content = part.files[0].digest if part.files else None
    date = f"{part.date}-" if part.date else ""
    name = f"{store.path.name}.set-aside/{date}{hash_values(content or part.id)[:8]}"
    folder = store.path.parent / name
    with translate_storage_errors(folder):
        make_folder(folder)
        if isinstance(store.path, Path) and isinstance(folder, Path):
            copy_permissions(store.path, folder.parent)
        write_matrix(store.open_with_ids(part), folder / ENTRIES_STORE, budget)
        for file in part.files:
            original = find(file)
            copy = folder / PurePosixPath(file.name.partition("?")[0]).name
            if original and str(original) != str(copy):
                copy_file(original, copy)
        sync(folder)
    return name


def restore(store: Appender, ids: Collection[str], *, pending: bool) -> list[str]:
    """Put back parts that were set aside, and return a message about each.

    A part whose folder is gone is only forgotten, so that a pipeline will read its files again.
    """
    messages = []
    for part in [part for part in store.contents.withdrawn if part.id in ids]:
        files = _name_files(part, store.path)
        entries = store.path.parent / part.folder / ENTRIES_STORE
        if read_kind(entries):
            store.append(read_matrix(entries), part.files, date=part.date, pending=pending, part_id=part.id)
            messages.append(f"{files} was put back into {display_relative_name(store.path, store.path.name)}")
        else:
            messages.append(
                f"{display_relative_name(store.path, part.folder)} is gone, so the next run takes {files} again"
            )
    if messages:
        store.commit(withdrawn=tuple(part for part in store.contents.withdrawn if part.id not in ids))
    return messages


def describe_withdrawal(withdrawal: Withdrawal, store: Location) -> str:
    """Say which files were set aside, and where."""
    store_name = display_relative_name(store, resolve_location(store).name)
    folder = display_relative_name(store, withdrawal.folder)
    return f"{_name_files(withdrawal, store)} was taken out of {store_name} and set aside in {folder}"


def _name_files(withdrawal: Withdrawal, store: Location) -> str:
    if not withdrawal.files:
        return "a table from memory"
    names = ", ".join(display_relative_name(store, file.name) for file in withdrawal.files[:_FILES_NAMED])
    more = len(withdrawal.files) - _FILES_NAMED
    return f"{names} and {more:,} more" if more > 0 else names


def to_relative_name(store: Location, place: Location) -> str:
    """Name a place by its path from the folder that holds the store, so that the two can be moved together."""
    if is_url(store) or is_url(place):
        return str(place)
    return os.path.relpath(str(place), parse_location(store).parent)


def from_relative_name(store: Location, name: str) -> Any:
    """Find the place that has this path from the folder that holds the store. A URL or an absolute path is kept."""
    if is_url(name) or os.path.isabs(name):
        return name
    place = parse_location(store).parent / name
    return Path(os.path.normpath(place)) if isinstance(place, Path) else place


def display_relative_name(store: Location, name: str) -> str:
    """Show such a place in a message, by its path from the working folder if it lies below that."""
    place = from_relative_name(resolve_location(store), name)
    if isinstance(place, Path) and place.is_relative_to(Path.cwd()):
        return str(place.relative_to(Path.cwd()))
    return str(place)
