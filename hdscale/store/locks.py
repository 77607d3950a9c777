"""One writer at a time: the system's file lock on a disk, and a lease in object storage."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import dask

from hdscale.errors import Busy
from hdscale.store.locations import reaching, read_file

# Seconds that a lease must go without renewal before its holder counts as dead.
LEASE = 60.0
_RENEWALS = 12


@contextmanager
def locked(path: Any, what: Any) -> Iterator[Callable[[], None]]:
    """Hold the lock at `path` or raise `Busy`. Yields a check, for before a commit, that it is still held."""
    busy = Busy(f"another run is writing {what}; try again when it has ended")
    with _file_lock(path, busy) if isinstance(path, Path) else _lease(path, busy) as check:
        yield check


@contextmanager
def _file_lock(path: Path, busy: Busy) -> Iterator[Callable[[], None]]:
    import filelock

    try:
        held = filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout:
        raise busy from None
    with held:
        try:
            yield lambda: None
        finally:
            with suppress(OSError):
                path.unlink()


@contextmanager
def _lease(path: Any, busy: Busy) -> Iterator[Callable[[], None]]:
    """Its holder keeps rewriting it. Others watch for that, so no two clocks need agree."""
    pause = float(dask.config.get("hdscale.lease", LEASE)) / _RENEWALS
    token, ended = uuid.uuid4().hex.encode(), threading.Event()

    def content() -> bytes | None:
        return read_file(path.parent, path.name)

    def mine() -> bool:
        return (content() or b"").startswith(token)

    def write(**options: str) -> None:
        path.fs.pipe_file(path.path, token + f" {time.time()}".encode(), **options)

    def check() -> None:
        if not mine():
            raise busy

    def renew() -> None:
        while not ended.wait(pause):
            # A failed renewal is tried again; `check` finds out if the lease lapsed meanwhile.
            with suppress(Exception):
                if mine():
                    write()

    with reaching(path.parent):
        try:
            write(mode="create")
        except FileExistsError:
            seen = content()
            for _ in range(_RENEWALS):
                time.sleep(pause)
                if content() != seen:
                    raise busy from None
            write()
            time.sleep(pause)
            check()
    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield check
    finally:
        ended.set()
        renewer.join()
        with suppress(Exception):
            if mine():
                path.unlink()
