"""One writer at a time: the system's file lock on a disk, and a lease in object storage."""

import errno
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

import dask

from hdscale.errors import Busy, InputError
from hdscale.store.locations import reaching, read_file, remove, s3_reply

# Seconds that a lease must go without renewal before its holder counts as dead.
LEASE = 60.0
_RENEWALS = 12
# How a file system says that it has no locks.
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


@contextmanager
def locked(path: Any, what: Any) -> Iterator[Callable[[], None]]:
    """Hold the lock at `path` or raise `Busy`. Yields a check, for before a commit, that it is still held."""
    busy = Busy(f"another run is writing {what}; try again when it has ended")
    with _file_lock(path, busy) if isinstance(path, Path) else _lease(path, busy) as check:
        yield check


@contextmanager
def _file_lock(path: Path, busy: Busy) -> Iterator[Callable[[], None]]:
    """Its holder removes the file, and perhaps the folder, so another run can find either gone at any step."""
    import filelock

    with ExitStack() as stack:
        try:
            opened = stack.enter_context(path.open("ab"))
            stack.enter_context(_acquired(filelock.FileLock(path, fallback_to_soft=False), path))
            # A lock on a file that has been removed keeps nobody out.
            if not os.path.samestat(os.fstat(opened.fileno()), path.stat()):
                raise busy
        except (filelock.Timeout, FileNotFoundError, FileExistsError):
            raise busy from None
        try:
            yield lambda: None
        finally:
            with suppress(OSError):
                path.unlink()


def _acquired(lock: Any, path: Path) -> Any:
    try:
        return lock.acquire(blocking=False)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        raise InputError(
            f"{path} cannot be locked ({error.strerror}), so other writers could not be kept out; write to another "
            "file system, or have this one mounted with locks"
        ) from None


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

    def create() -> bool:
        try:
            write(mode="create")
        except OSError as error:
            # s3fs raises FileExistsError only for Amazon's own wording of the refusal.
            status = s3_reply(error).get("ResponseMetadata", {}).get("HTTPStatusCode")
            if isinstance(error, FileExistsError) or status in (HTTPStatus.PRECONDITION_FAILED, HTTPStatus.CONFLICT):
                return False
            raise
        return True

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
        if not create():
            seen = content()
            for _ in range(_RENEWALS):
                time.sleep(pause)
                if seen is None or content() != seen:
                    raise busy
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
                remove(path)
