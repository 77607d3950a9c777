"""Limits on the thread pools of libraries, which last only while hdscale is at work in the process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache

import numcodecs.blosc
import pyarrow as pa
from threadpoolctl import ThreadpoolController

from hdscale.execution.runtime import allotted_cpus, thread_pools


class _SharedSetting:
    """A context for a process-wide setting, applied by the first thread to enter and undone by the last to leave."""

    def __init__(self, setting: Callable[[], AbstractContextManager[None]]) -> None:
        self._setting = setting
        self._lock = threading.Lock()
        self._undo = ExitStack()
        self._users = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._setting())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


@cache
def _select_pools(*, per_thread: bool) -> ThreadpoolController:
    """Return the pools whose limit holds only for the thread that sets it, or those whose limit is process-wide."""
    paths = [
        pool["filepath"]
        for pool in thread_pools().info()
        if per_thread == (pool["internal_api"] in ("openmp", "mkl") or pool.get("threading_layer") == "openmp")
    ]
    return thread_pools().select(filepath=paths)


def _release_control() -> None:
    """Let other threads set limits on OpenBLAS again.

    threadpoolctl ignores their limits until the thread that set the last one has left a `with` block.
    """
    with _select_pools(per_thread=False).limit():
        pass


@contextmanager
def _limit_process_pools() -> Iterator[None]:
    limit = _select_pools(per_thread=False).limit(limits=1)
    _release_control()
    try:
        yield
    finally:
        limit.restore_original_limits()
        _release_control()


@contextmanager
def _limit_io_pools() -> Iterator[None]:
    with ExitStack() as undo:
        for count, set_count in (
            (pa.cpu_count(), pa.set_cpu_count),
            (numcodecs.blosc.get_nthreads(), numcodecs.blosc.set_nthreads),
        ):
            if count > allotted_cpus():
                set_count(allotted_cpus())
                undo.callback(set_count, count)
        yield


_process_limit = _SharedSetting(_limit_process_pools)
# A context in which Arrow and Blosc use no more threads than there are CPUs allotted.
allotted_io_threads = _SharedSetting(_limit_io_pools)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread inside the block, since the tasks already use every CPU.

    Several threads may be inside at once.
    """
    with _process_limit, _select_pools(per_thread=True).limit(limits=1):
        yield
