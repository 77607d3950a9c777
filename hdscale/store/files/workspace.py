"""The workspace of an output: the folder `OUT.partial`, which holds its lock, its checkpoints and its draft."""

import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

from hdscale.declarations.shared import Location
from hdscale.errors import HdscaleError, InputError, Restart
from hdscale.execution.checkpoint import Checkpoint
from hdscale.store.files.locations import (
    Place,
    copy_files,
    list_files_under,
    make_folder,
    read_file,
    remove,
    resolve_location,
    sync_entry,
    translate_storage_errors,
)
from hdscale.store.files.locks import hold_lock
from hdscale.store.files.permissions import copy_tree_permissions, restrict_folder

# The file that holds the metadata of a Zarr group or array. At the top of a store it is called the root document.
METADATA_FILE = "zarr.json"
_NEW_STORE = "hdscale-new"
_OLD_STORE = "hdscale-old"
# The workspaces that the caller has locked already, by their outputs.
_held_workspaces: ContextVar[Mapping[str, Workspace]] = ContextVar("held", default=MappingProxyType({}))


def _name_workspace(target: Place) -> Place:
    return target.with_name(f"{target.name}.partial")


def find_finished_draft(target: Place) -> Place | None:
    """Find a store's finished draft, if a writer has removed the old store and not yet put the new one in its place."""
    if not target.name or read_file(target, METADATA_FILE) is not None:
        return None
    if isinstance(target, Path) and target.exists():
        # On a disk the old store leaves in one step, so whatever is there now is someone else's.
        return None
    draft = _name_workspace(target) / _NEW_STORE
    return draft if b'"hdscale_checksum"' in (read_file(draft, METADATA_FILE) or b"") else None


@dataclass(frozen=True)
class Workspace:
    """The locked workspace `folder` of the output `target`. `check_lock` raises `Busy` if the lock has been lost."""

    target: Any
    folder: Place
    checkpoint: Checkpoint
    check_lock: Callable[[], None]

    @property
    def draft(self) -> Any:
        """Where the new store is built."""
        return self.folder / _NEW_STORE

    def commit(self) -> None:
        """Put the finished store at `draft` in the target's place. At every moment one of the two opens whole."""
        self.check_lock()
        if isinstance(self.target, Path) and isinstance(self.folder, Path):
            _replace_by_renaming(self.target, self.folder)
        else:
            _replace_by_copying(self.target, self.draft)


def _replace_by_renaming(target: Path, folder: Path) -> None:
    new = folder / _NEW_STORE
    old = folder / _OLD_STORE
    remove(old)
    if target.exists():
        copy_tree_permissions(target, new, target / METADATA_FILE)
        target.rename(old)
    new.rename(target)
    sync_entry(target.parent)
    remove(old)


def _replace_by_copying(target: Place, draft: Place) -> None:
    """Object storage cannot rename. A store counts only while it has its root, so that goes first and comes last."""
    with translate_storage_errors(target):
        remove(target / METADATA_FILE)
        remove(target)
        copy_files(draft, target, [name for name in list_files_under(draft) if name != METADATA_FILE])
        copy_files(draft, target, [METADATA_FILE])
        remove(draft / METADATA_FILE)
        remove(draft)


@contextmanager
def lock_output(out: Location) -> Iterator[Workspace]:
    """Lock an output, and yield its workspace. A caller that holds the lock already gets the same workspace.

    Checkpoints are saved if the block is interrupted, and dropped if it succeeds.
    """
    target = resolve_location(out)
    if held := _held_workspaces.get().get(str(target)):
        yield held
        return
    if not target.name:
        raise InputError(f"the output {out} needs a name of its own")
    folder = _name_workspace(target)
    with translate_storage_errors(target):
        _make_workspace(folder)
    try:
        with hold_lock(folder / "hdscale.lock", out) as check_lock:
            workspace = Workspace(target, folder, Checkpoint(folder), check_lock)
            _prepare(workspace, out)
            with _holding(workspace):
                yield workspace
            with translate_storage_errors(target):
                workspace.checkpoint.clear()
                remove(folder / _NEW_STORE)
                remove(folder / _OLD_STORE)
    finally:
        if isinstance(folder, Path):
            with suppress(OSError):
                folder.rmdir()


def _make_workspace(folder: Place) -> None:
    if not isinstance(folder, Path):
        make_folder(folder)
        return
    make_folder(folder.parent)
    # A run that is ending may remove the folder at any moment, which taking the lock finds out.
    with suppress(FileExistsError):
        folder.mkdir()
    with suppress(FileNotFoundError):
        if not stat.S_ISDIR(folder.lstat().st_mode) and not folder.is_dir():
            raise InputError(f"{folder} is needed for work in progress, but is not a folder; move it away")


def _prepare(workspace: Workspace, out: Location) -> None:
    """Finish the commit of a writer that was killed, and close the workspace to those who may not use the output."""
    target = workspace.target
    if find_finished_draft(target):
        workspace.commit()
    if isinstance(target, Path) and isinstance(workspace.folder, Path):
        if target.is_dir() and not os.access(target, os.W_OK):
            raise InputError(f"{out} is read-only; make it writable, or choose another path")
        restrict_folder(workspace.folder, like=target)


@contextmanager
def _holding(workspace: Workspace) -> Iterator[None]:
    token = _held_workspaces.set({**_held_workspaces.get(), str(workspace.target): workspace})
    try:
        yield
    except KeyboardInterrupt, SystemExit, Restart:
        # What waits to be saved may have been on a worker that is gone.
        with suppress(HdscaleError):
            workspace.checkpoint.flush()
        raise
    finally:
        _held_workspaces.reset(token)
