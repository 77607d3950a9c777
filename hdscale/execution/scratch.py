"""Temporary files that are deleted together with the object that owns them.

Each process keeps its files in one folder, which it locks. A folder whose lock is free was left by a killed process.
"""

import atexit
import hashlib
import os
import pickle
import shutil
import socket
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import dask

if TYPE_CHECKING:
    from filelock import BaseFileLock

_PREFIX = "hdscale-scratch-"
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_creation_lock = threading.Lock()


def _lock_name(parent: str) -> str:
    """Return a name for the lock file, shared only by processes that are sure to see each other's locks in `parent`.

    On a shared file system a lock may be local to a host, or to a mount. Containers on two hosts can have one host
    name, but not one boot id.
    """
    boot = _BOOT_ID.read_text() if _BOOT_ID.exists() else ""
    host = f"{socket.gethostname()} {boot} {os.stat(parent).st_dev}"
    return f"lock-{hashlib.sha256(host.encode()).hexdigest()[:16]}"


@cache
def _own_folder(parent: str, process: int) -> tuple[Path, BaseFileLock]:
    """Make and lock a private folder for this process, after removing those of this host's dead processes.

    The cache holds the lock for the life of the process. `process` is in its key so that a fork gets its own folder.
    """
    from filelock import FileLock

    name = _lock_name(parent)
    for lock in Path(parent).glob(f"{_PREFIX}*/{name}"):
        with suppress(OSError):
            # A lock this new may not have been taken yet.
            if time.time() - lock.stat().st_mtime > 5:
                with FileLock(lock, fallback_to_soft=False).acquire(blocking=False):
                    shutil.rmtree(lock.parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    own_lock = FileLock(folder / name, thread_local=False, fallback_to_soft=False)
    try:
        own_lock.acquire()
    except OSError:
        # The file system has no locks. No other process removes a folder that has no lock file.
        (folder / name).unlink(missing_ok=True)
    return folder, own_lock


def scratch_space() -> str:
    """Return the folder for scratch files: Dask's `temporary-directory`, or else the system's."""
    return os.path.abspath(dask.config.get("temporary-directory", None) or tempfile.gettempdir())


def _process_folder() -> Path:
    with _creation_lock:
        return _own_folder(scratch_space(), os.getpid())[0]


def make_scratch_file(owner: object) -> Path:
    """Make an empty private file, which is deleted when `owner` is garbage collected."""
    descriptor, name = tempfile.mkstemp(dir=_process_folder())
    os.close(descriptor)
    weakref.finalize(owner, Path(name).unlink, missing_ok=True)
    return Path(name)


def make_scratch_folder(owner: object | None = None) -> Path:
    """Make an empty private folder, which is deleted with `owner`, or with no owner when the process ends."""
    folder = Path(tempfile.mkdtemp(dir=_process_folder()))
    if owner is not None:
        weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    return folder


class ValueOnDisk[T]:
    """A value kept in a scratch file to save memory. Calling this object reads it back."""

    def __init__(self, value: T) -> None:
        self._path = make_scratch_file(self)
        with self._path.open("wb") as file:
            pickle.dump(value, file, protocol=5)

    def __call__(self) -> T:
        with self._path.open("rb") as file:
            return pickle.load(file)

    def __reduce__(self) -> tuple[type, tuple[T]]:
        # Another worker may not see this disk, so the value is pickled and not the path.
        return ValueOnDisk, (self(),)
