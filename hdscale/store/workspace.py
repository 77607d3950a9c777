"""The folder `OUT.partial`, which holds an output's lock, its checkpoints, and its draft until that is whole."""

import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

from hdscale.errors import HdscaleError, InputError, Restart
from hdscale.execution.checkpoint import Checkpoint
from hdscale.store.locations import (
    copy_files,
    files_under,
    make_folder,
    reaching,
    read_file,
    remove,
    resolved,
    sync_entry,
)
from hdscale.store.locks import locked
from hdscale.store.permissions import copy_tree_permissions, restrict_folder

ROOT = "zarr.json"
_NEW, _OLD = "hdscale-new", "hdscale-old"
_claimed: ContextVar[Mapping[str, "Workspace"]] = ContextVar("claimed", default=MappingProxyType({}))


def _beside(target: Any) -> Any:
    return target.with_name(f"{target.name}.partial")


def find_finished_draft(target: Any) -> Any:
    """The finished draft of a store, if a writer has removed the old store and not yet put the new one in its place."""
    if not target.name or read_file(target, ROOT) is not None:
        return None
    if isinstance(target, Path) and target.exists():
        # On a disk the old store leaves in one step, so whatever is there now is someone else's.
        return None
    draft = _beside(target) / _NEW
    return draft if b'"hdscale_checksum"' in (read_file(draft, ROOT) or b"") else None


@dataclass(frozen=True)
class Workspace:
    target: Any
    folder: Any
    checkpoint: Checkpoint
    check_lock: Callable[[], None]

    @property
    def draft(self) -> Any:
        return self.folder / _NEW

    def commit(self) -> None:
        """Put the finished store at `draft` in the target's place. At every moment one of the two opens whole."""
        self.check_lock()
        target, draft = self.target, self.draft
        if isinstance(target, Path):
            remove(self.folder / _OLD)
            if target.exists():
                copy_tree_permissions(target, draft, target / ROOT)
                target.rename(self.folder / _OLD)
            draft.rename(target)
            sync_entry(target.parent)
            remove(self.folder / _OLD)
            return
        # Object storage cannot rename. A store counts only while it has its root document.
        with reaching(target):
            for path in (target / ROOT, target):
                remove(path)
            for names in ([name for name in files_under(draft) if name != ROOT], [ROOT]):
                copy_files(draft, target, names)
            for path in (draft / ROOT, draft):
                remove(path)


def _make_workspace(folder: Any, target: Any) -> None:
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


@contextmanager
def claimed(out: Any) -> Iterator[Workspace]:
    """Lock an output. Its checkpoints are saved if the block is interrupted, and dropped if it succeeds.

    The workspace is no more open to other users than the output that it will replace.
    """
    target = resolved(out)
    if held := _claimed.get().get(str(target)):
        yield held
        return
    if not target.name:
        raise InputError(f"the output {out} needs a name of its own")
    folder = _beside(target)
    with reaching(target):
        _make_workspace(folder, target)
    try:
        with locked(folder / "hdscale.lock", out) as check:
            workspace = Workspace(target, folder, Checkpoint(folder), check)
            if find_finished_draft(target):
                workspace.commit()
            if isinstance(folder, Path):
                if target.is_dir() and not os.access(target, os.W_OK):
                    raise InputError(f"{out} is read-only; make it writable, or choose another path")
                restrict_folder(folder, like=target)
            token = _claimed.set({**_claimed.get(), str(target): workspace})
            try:
                yield workspace
            except (KeyboardInterrupt, SystemExit, Restart):
                # What waits to be saved may have been on a worker that is gone.
                with suppress(HdscaleError):
                    workspace.checkpoint.flush()
                raise
            finally:
                _claimed.reset(token)
            with reaching(target):
                workspace.checkpoint.clear()
                for name in (_NEW, _OLD):
                    remove(folder / name)
    finally:
        if isinstance(folder, Path):
            with suppress(OSError):
                folder.rmdir()
