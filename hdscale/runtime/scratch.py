"""Temporary files that last as long as the object that made them."""

import atexit
import os
import pickle
import shutil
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
_making = threading.Lock()


@cache
def _own_folder(parent: str, process: int) -> tuple[Path, Any]:
    """A private folder, locked for as long as this process lives. Those of dead processes are removed."""
    import filelock

    for lock in Path(parent).glob(f"{_PREFIX}*/lock"):
        with suppress(OSError):
            # A lock this new may not have been taken yet.
            if time.time() - lock.stat().st_mtime > 5:
                with filelock.FileLock(lock).acquire(blocking=False):
                    shutil.rmtree(lock.parent)
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    held = filelock.FileLock(folder / "lock", thread_local=False)
    held.acquire()
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder, held


def _folder() -> Path:
    parent = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
    with _making:
        return _own_folder(os.path.abspath(parent), os.getpid())[0]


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
