"""Locks that allow one writer at a time: the system's file lock on a disk, and a lease in object storage."""

import errno
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING

import dask

from hdscale.errors import Busy, InputError
from hdscale.store.files.locations import Place, read_file, remove, s3_reply, translate_storage_errors

if TYPE_CHECKING:
    import filelock
    from upath import UPath

# The holder of a lease counts as dead after this long without a renewal. It renews so many times in that period.
LEASE_SECONDS = 60.0
_RENEWALS = 12
# How a file system says that it has no locks.
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


@contextmanager
def hold_lock(path: Place, what: object) -> Iterator[Callable[[], None]]:
    """Hold the lock at `path`, or raise `Busy` with a message that names `what` it protects.

    The function that is yielded raises `Busy` if the lock has been lost. Call it just before committing a change.
    """
    busy = Busy(f"another run is writing {what}; try again when it has ended")
    lock = _hold_file_lock(path, busy) if isinstance(path, Path) else _Lease(path, busy).hold()
    with lock as check:
        yield check


@contextmanager
def _hold_file_lock(path: Path, busy: Busy) -> Iterator[Callable[[], None]]:
    """Its holder removes the file, and perhaps the folder, so another run can find either gone at any step."""
    import filelock

    with ExitStack() as stack:
        try:
            opened = stack.enter_context(path.open("ab"))
            stack.enter_context(_acquire(filelock.FileLock(path, fallback_to_soft=False), path))
            # A lock on a file that has been removed keeps nobody out.
            if not os.path.samestat(os.fstat(opened.fileno()), path.stat()):
                raise busy
        except filelock.Timeout, FileNotFoundError, FileExistsError:
            raise busy from None
        try:
            yield lambda: None
        finally:
            with suppress(OSError):
                path.unlink()


def _acquire(lock: filelock.BaseFileLock, path: Path) -> filelock.AcquireReturnProxy:
    try:
        return lock.acquire(blocking=False)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        raise InputError(
            f"{path} cannot be locked ({error.strerror}), so other writers could not be kept out; write to another "
            "file system, or have this one mounted with locks"
        ) from None


class _Lease:
    """A lock in object storage: a file that its holder keeps rewriting.

    Others watch the file for changes, so no two clocks need agree.
    """

    def __init__(self, path: UPath, busy: Busy) -> None:
        self._path = path
        self._busy = busy
        self._token = uuid.uuid4().hex.encode()
        self._pause = float(dask.config.get("hdscale.lease", LEASE_SECONDS)) / _RENEWALS

    @contextmanager
    def hold(self) -> Iterator[Callable[[], None]]:
        with translate_storage_errors(self._path.parent):
            if not self._create():
                self._take_over()
        ended = threading.Event()
        renewer = threading.Thread(target=self._renew_until, args=(ended,), daemon=True)
        renewer.start()
        try:
            yield self._check
        finally:
            ended.set()
            renewer.join()
            with suppress(Exception):
                if self._is_held():
                    remove(self._path)

    def _create(self) -> bool:
        """Write the file unless it exists, and say whether it was written."""
        try:
            self._write(mode="create")
        except OSError as error:
            # s3fs raises FileExistsError only for Amazon's own wording of the refusal.
            status = s3_reply(error).get("ResponseMetadata", {}).get("HTTPStatusCode")
            if isinstance(error, FileExistsError) or status in (HTTPStatus.PRECONDITION_FAILED, HTTPStatus.CONFLICT):
                return False
            raise
        return True

    def _take_over(self) -> None:
        """Wait out another writer's lease, and raise if that writer shows any sign of life."""
        first_seen = self._read()
        for _ in range(_RENEWALS):
            time.sleep(self._pause)
            if first_seen is None or self._read() != first_seen:
                raise self._busy
        self._write()
        # Of several that take over together, the last to write wins.
        time.sleep(self._pause)
        self._check()

    def _renew_until(self, ended: threading.Event) -> None:
        while not ended.wait(self._pause):
            # A failed renewal is tried again, and `_check` finds out if the lease lapsed meanwhile.
            with suppress(Exception):
                if self._is_held():
                    self._write()

    def _check(self) -> None:
        if not self._is_held():
            raise self._busy

    def _is_held(self) -> bool:
        return (self._read() or b"").startswith(self._token)

    def _read(self) -> bytes | None:
        return read_file(self._path.parent, self._path.name)

    def _write(self, **options: str) -> None:
        self._path.fs.pipe_file(self._path.path, self._token + f" {time.time()}".encode(), **options)
