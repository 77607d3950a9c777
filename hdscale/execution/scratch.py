"""Temporary files that last as long as the object that made them."""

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
from typing import Any

import dask

_PREFIX = "hdscale-scratch-"
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_making = threading.Lock()


def _lock_name(parent: str) -> str:
    """A name shared only by processes that are sure to see each other's locks in `parent`.

    On a shared file system a lock may be local to a host, or to a mount. Containers on two hosts can have one host
    name, but not one boot id.
    """
    boot = _BOOT_ID.read_text() if _BOOT_ID.exists() else ""
    host = f"{socket.gethostname()} {boot} {os.stat(parent).st_dev}"
    return f"lock-{hashlib.sha256(host.encode()).hexdigest()[:16]}"


@cache
def _own_folder(parent: str, process: int) -> tuple[Path, Any]:
    """A private folder, locked for as long as this process lives. Those of this host's dead processes are removed."""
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
    held = FileLock(folder / name, thread_local=False, fallback_to_soft=False)
    try:
        held.acquire()
    except OSError:
        # The file system has no locks. No other process removes a folder that has no lock file.
        (folder / name).unlink(missing_ok=True)
    return folder, held


def scratch_space() -> str:
    """The folder under which scratch files go."""
    return os.path.abspath(dask.config.get("temporary-directory", None) or tempfile.gettempdir())


def _folder() -> Path:
    with _making:
        return _own_folder(scratch_space(), os.getpid())[0]


def scratch_file(owner: object) -> Path:
    """An empty private file under Dask's `temporary-directory`, removed with `owner`."""
    handle, name = tempfile.mkstemp(dir=_folder())
    os.close(handle)
    weakref.finalize(owner, Path(name).unlink, missing_ok=True)
    return Path(name)


def scratch_folder(owner: object | None = None) -> Path:
    """The same for a folder. With no owner it lasts as long as the process."""
    folder = Path(tempfile.mkdtemp(dir=_folder()))
    if owner is not None:
        weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    return folder


class Spilled:
    """A value parked on disk. Call it to read the value back."""

    def __init__(self, value: Any) -> None:
        self._path = scratch_file(self)
        with self._path.open("wb") as file:
            pickle.dump(value, file, protocol=5)

    def __call__(self) -> Any:
        with self._path.open("rb") as file:
            return pickle.load(file)

    def __reduce__(self) -> tuple[Any, ...]:
        # Another worker may not see this disk, so the value itself travels.
        return Spilled, (self(),)
