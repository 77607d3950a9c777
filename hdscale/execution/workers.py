"""The runtime on the workers of a `distributed` client."""

import asyncio
import concurrent.futures
import socket
import uuid
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import dask
import distributed
import numpy as np

from hdscale import __version__
from hdscale.errors import HdscaleError, InputError, Restart
from hdscale.execution import progress
from hdscale.execution.budget import Budget, free_memory, resident
from hdscale.execution.checkpoint import Checkpoint
from hdscale.execution.executor import Calls, Runtime
from hdscale.execution.threads import one_blas_thread
from hdscale.jit.vectors import LANES, in_lanes

WORKER_TIMEOUT = 600
_POLL = 1.0
_LOSSES = (concurrent.futures.CancelledError, distributed.KilledWorker, distributed.comm.CommClosedError)


@dataclass(frozen=True)
class _Handle:
    """A future, and the worker that it is tied to, if any."""

    future: Any
    home: str | None


@dataclass(frozen=True)
class _Held:
    """The key of a value on the task's own worker.

    Dask sees no dependency in it, so the scheduler forgets each pass, where it would keep the chain of them all.
    """

    key: str


class ClusterRuntime(Runtime):
    """Raises `Restart` when a worker that holds some of the work is lost."""

    def __init__(self, client: Any, memory_limit: int | str | None, checkpoint: Checkpoint | None) -> None:
        self._client, self._memory_limit, self.checkpoint = client, memory_limit, checkpoint or Checkpoint()
        wait_for_workers(client, 1)
        try:
            states = self._ask(self._run, _worker_state, homes=self._alive())
        except ImportError as error:
            raise InputError(f"the cluster's workers need hdscale {__version__} installed ({error})") from None
        if others := {state[3] for state in states.values()} - {__version__}:
            raise InputError(f"the cluster's workers have hdscale {', '.join(others)} but this is {__version__}")
        self._slots = [address for address, state in sorted(states.items()) for _ in range(state[0])]
        self.workers = len(self._slots)
        # The scheduler keeps a record for ever each time that all tasks of a name have gone, so one always stays.
        self._anchor = self._submit(int, [], None)
        # A worker starts to spill at 60% of its own limit and pauses at 80%.
        free = min(
            free_memory(memory_limit, used) if memory_limit or not limit else max(int(0.75 * limit) - used, 2**25)
            for _, limit, used, _ in states.values()
        )
        self.budget = Budget(free, max(state[0] for state in states.values()), len(states))

    def recount(self) -> None:
        self.local.recount()

    @cached_property
    def local(self) -> Runtime:
        return Runtime(self._memory_limit, self.checkpoint)

    def outgrown(self) -> bool:
        return sum(self._alive().values()) >= 1.5 * self.workers

    def share(self, value: Any) -> Any:
        # A few workers fetch it from the first sooner than the scheduler can tell them to.
        return self._scatter(value, broadcast=self.budget.processes > 4)

    def place(self, values: Sequence[Any]) -> list[Any]:
        homes = [self._slots[at % self.workers] for at in range(len(values))]
        return [
            _Handle(self._scatter(value, workers=[home], homes=[home]), home)
            for value, home in zip(values, homes, strict=True)
        ]

    def start(self, function: Callable[..., Any], calls: Calls) -> list[Any]:
        handles = []
        for call in calls:
            home = next((item.home for item in call if isinstance(item, _Handle)), None)
            arguments = [_Held(item.future.key) if isinstance(item, _Handle) else item for item in call]
            handles.append(self._submit(partial(_task, function), arguments, home))
        return handles

    def fetch(self, handles: Sequence[Any], part: Callable[[Any], Any] | None = None) -> list[Any]:
        if part:
            handles = [self._submit(part, [handle.future], handle.home) for handle in handles]
        homes = [handle.home for handle in handles if handle.home]
        return self._ask(self._client.gather, [handle.future for handle in handles], homes=homes)

    def map(self, function: Callable[..., Any], calls: Calls, *, ahead: int = 1) -> Iterator[Any]:
        # A sliding window, so that no worker waits for the slowest of a round.
        window = (ahead + 1) * self.workers
        running = deque(self.start(function, calls[:window]))
        for at in range(window, window + len(calls)):
            (result,) = self.fetch([running.popleft()])
            running.extend(self.start(function, calls[at : at + 1]))
            yield result

    def _submit(self, function: Callable[..., Any], arguments: list[Any], home: str | None) -> _Handle:
        try:
            return _Handle(self._client.submit(function, *arguments, key=_key(), workers=home and [home]), home)
        except _LOSSES:
            raise Restart("a Dask worker was lost") from None

    def _scatter(self, value: Any, **options: Any) -> Any:
        # A key from a hash would cancel running tasks when equal content is sent again.
        (future,) = self._ask(self._client.scatter, {_key(): value}, **options).values()
        return future

    def _run(self, function: Callable[..., Any], asynchronous: bool) -> Any:
        return self._client.run(function)

    def _alive(self) -> dict[str, int]:
        try:
            return self._client.nthreads()
        except (OSError, RuntimeError, AttributeError, distributed.client.ClosedClientError):
            raise HdscaleError("the connection to the Dask scheduler was lost") from None

    def _ask(self, method: Callable[..., Any], *arguments: Any, homes: Collection[str] = (), **options: Any) -> Any:
        """Call a method of the client, which would wait for ever if the workers that it needs have gone."""

        async def call() -> Any:
            return await method(*arguments, asynchronous=True, **options)

        def lost() -> bool:
            alive = self._alive()
            return not alive or any(home not in alive for home in homes)

        answer = asyncio.run_coroutine_threadsafe(call(), self._client.loop.asyncio_loop)
        try:
            while not concurrent.futures.wait([answer], _POLL).done:
                if lost():
                    raise Restart("a Dask worker was lost")
            return answer.result()
        except _LOSSES:
            raise Restart("a Dask worker was lost") from None
        except (OSError, KeyError) as error:
            if lost() or isinstance(error, ConnectionError | TimeoutError) or isinstance(error.__cause__, _LOSSES):
                raise Restart("a Dask worker was lost") from None
            raise
        finally:
            answer.cancel()


def wait_for_workers(client: Any, count: int, patience: float | None = None) -> None:
    """Wait for the first worker up to the time-out, then for the rest up to `patience` seconds."""
    timeout = dask.config.get("hdscale.worker-timeout", WORKER_TIMEOUT)
    progress.report("waiting for workers", 0, count)
    try:
        client.wait_for_workers(1, timeout=timeout)
    except TimeoutError:
        raise HdscaleError(f"no Dask worker joined the cluster within {timeout} seconds") from None
    except (OSError, AttributeError):
        raise HdscaleError("the connection to the Dask scheduler was lost") from None
    if count > 1:
        with suppress(TimeoutError):
            client.wait_for_workers(count, timeout=patience)


def _key() -> str:
    return f"hdscale-{uuid.uuid4().hex}"


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    data = distributed.get_worker().data
    try:
        values = [data[item.key] if isinstance(item, _Held) else _realigned(item) for item in arguments]
    except KeyError:
        raise Restart("a Dask worker lost its blocks") from None
    try:
        with one_blas_thread():
            return function(*values)
    except FileNotFoundError as error:
        raise InputError(
            f"the worker on {socket.gethostname()} cannot see {error.filename}; ingest the input to a store that "
            "workers can read, and set Dask's temporary-directory to a shared folder"
        ) from None


def _realigned(value: Any) -> Any:
    """Rows of whole vectors that have come over the network no longer start on a cache line, and load at half speed."""
    if isinstance(value, tuple):
        parts = map(_realigned, value)
        return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
    if isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype.kind == "f" and value.shape[1] % LANES == 0:
        return in_lanes(value, value.dtype) if value.ctypes.data % 64 and value.flags.c_contiguous else value
    return value


def _worker_state(dask_worker: Any) -> tuple[int, int | None, int, str]:
    return dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit, resident(), __version__
