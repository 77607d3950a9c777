"""Dask tasks on local threads or on the active `distributed` client, behind one small interface."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any

import dask
import dask.threaded
import pyarrow as pa
from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController

from hdscale.errors import HdscaleError
from hdscale.runtime.budget import MIB, Budget, free_memory, resident

Calls = Sequence[tuple[Any, ...]]
WORKER_TIMEOUT = 600


class Runtime:
    """Local threads. A *handle* stands for a value that stays where tasks run; here it is the value."""

    def __init__(self, memory_limit: int | str | None = None) -> None:
        self.workers: int = dask.config.get("num_workers", None) or CPU_COUNT
        self._memory_limit, self._baseline = memory_limit, resident()
        self.budget = Budget(free_memory(memory_limit, self._baseline), self.workers)

    def recount(self) -> None:
        """Take what reading the input has left in memory out of the budget."""
        pa.default_memory_pool().release_unused()
        # The margin was for loading libraries and kernels, so the first part of the growth is paid for.
        grown = max(0, resident() - self._baseline - 64 * MIB)
        self.budget = Budget(max(self.budget.free - grown, self.budget.free // 4), self.workers)

    @property
    def local(self) -> "Runtime":
        """This process's own threads, for work on files that only it can see."""
        return self

    def share(self, value: Any) -> Any:
        """A handle that every task can read."""
        return value

    def place(self, values: Sequence[Any]) -> list[Any]:
        """One handle for each value, spread over the workers."""
        return list(values)

    def start(self, function: Callable[..., Any], calls: Calls) -> list[Any]:
        """Handles to `function(*call)` for each call. Handles among the arguments arrive as their values."""
        if len(calls) == 1:
            return [function(*calls[0])]
        graph = {f"hdscale-{i}": (partial(function, *call),) for i, call in enumerate(calls)}
        return list(dask.threaded.get(graph, list(graph), num_workers=self.workers))

    def fetch(self, handles: Sequence[Any], part: Callable[[Any], Any] | None = None) -> list[Any]:
        """The values, or just `part` of each."""
        return [part(handle) if part else handle for handle in handles]

    def map(self, function: Callable[..., Any], calls: Calls, *, ahead: int = 1) -> Iterator[Any]:
        """The results in order, with at most `ahead` for each worker waiting to be consumed."""
        wave = ahead * self.workers
        for first in range(0, len(calls), wave):
            yield from self.fetch(self.start(function, calls[first : first + wave]))


class ClusterRuntime(Runtime):
    """The workers of a `distributed` client. Handles are futures."""

    def __init__(self, client: Any, memory_limit: int | str | None = None) -> None:
        self._client, self._memory_limit = client, memory_limit
        timeout = dask.config.get("hdscale.worker-timeout", WORKER_TIMEOUT)
        try:
            client.wait_for_workers(1, timeout=timeout)
        except TimeoutError:
            raise HdscaleError(f"no Dask worker joined the cluster within {timeout} seconds") from None
        states = client.run(_worker_state)
        self._slots = [address for address, (threads, _, _) in sorted(states.items()) for _ in range(threads)]
        self.workers = len(self._slots)
        # A worker starts to spill at 60% of its own limit and pauses at 80%.
        free = min(
            free_memory(memory_limit, used) if memory_limit or not limit else max(int(0.75 * limit) - used, 2**25)
            for _, limit, used in states.values()
        )
        self.budget = Budget(free, max(threads for threads, _, _ in states.values()), len(states))

    def recount(self) -> None:
        self.local.recount()

    @cached_property
    def local(self) -> Runtime:
        return Runtime(self._memory_limit)

    def share(self, value: Any) -> Any:
        # Hashing would cancel running tasks when equal content is sent again.
        return self._client.scatter([value], broadcast=True, hash=False)[0]

    def place(self, values: Sequence[Any]) -> list[Any]:
        alive = self._client.nthreads()
        slots = [address for address in self._slots if address in alive] or list(alive)
        return [
            self._client.scatter([value], workers=[slots[i % len(slots)]], hash=False)[0]
            for i, value in enumerate(values)
        ]

    def start(self, function: Callable[..., Any], calls: Calls) -> list[Any]:
        name = f"hdscale-{function.__name__.strip('_')}"
        return self._client.map(partial(_one_blas_thread, function), *zip(*calls, strict=True), key=name, pure=False)

    def fetch(self, handles: Sequence[Any], part: Callable[[Any], Any] | None = None) -> list[Any]:
        return self._client.gather(self._client.map(part, handles, pure=False) if part else list(handles))

    def map(self, function: Callable[..., Any], calls: Calls, *, ahead: int = 1) -> Iterator[Any]:
        # A sliding window, so that no worker waits for the slowest of a round.
        window = (ahead + 1) * self.workers
        running = deque(self.start(function, calls[:window]) if calls else ())
        for at in range(window, window + len(calls)):
            result = running.popleft().result()
            running.extend(self.start(function, calls[at : at + 1]) if at < len(calls) else ())
            yield result


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _one_blas_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    # Not restored: the limit belongs to the whole worker, whose other threads run tasks too.
    _thread_pools().limit(limits=1)
    return function(*arguments)


def _worker_state(dask_worker: Any) -> tuple[int, int | None, int]:
    import hdscale.kernels.simd  # noqa: F401  (so that Numba's own memory is counted)

    return dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit, resident()


def _active_client() -> Any:
    if distributed := sys.modules.get("distributed"):
        try:
            return distributed.default_client()
        except ValueError:
            return None
    return None


@contextmanager
def running(memory_limit: int | str | None = None) -> Iterator[Runtime]:
    """The active client's workers if there is a client, else local threads; BLAS uses one thread a task."""
    client = _active_client()
    with _thread_pools().limit(limits=1):
        yield ClusterRuntime(client, memory_limit) if client else Runtime(memory_limit)
