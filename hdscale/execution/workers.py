"""The runtime on a cluster, which runs tasks on the workers of a `distributed` client.

Each group of blocks stays on one worker, and tasks go to it. Nothing is copied for safety, so losing a worker raises
`Restart`, and the job starts again from its checkpoint.
"""

import asyncio
import concurrent.futures
import socket
import uuid
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import dask
import distributed
import numpy as np

from hdscale import __version__
from hdscale.declarations.shared import Size
from hdscale.errors import HdscaleError, InputError, Restart
from hdscale.execution import progress
from hdscale.execution.blocks import map_leaves
from hdscale.execution.budget import Budget, free_memory, resident_bytes
from hdscale.execution.checkpoint import Checkpoint
from hdscale.execution.runtime import Calls, Handle, Runtime
from hdscale.execution.threads import one_blas_thread
from hdscale.jit.vectors import ALIGNMENT, LANES, aligned_zeros

# The default number of seconds to wait for a first worker.
WORKER_TIMEOUT = 600
# The seconds between checks that the workers are still there, while the driver waits for them.
_POLL_INTERVAL = 1.0
_WORKER_LOSS_ERRORS = (concurrent.futures.CancelledError, distributed.KilledWorker, distributed.comm.CommClosedError)
_WORKER_LOST = "a Dask worker was lost"
_SCHEDULER_LOST = "the connection to the Dask scheduler was lost"


@dataclass(frozen=True)
class _Handle:
    """A future, and the address of the worker that it is pinned to, if any."""

    future: distributed.Future
    worker: str | None


@dataclass(frozen=True)
class _LocalKey:
    """An argument that names a value on the task's own worker.

    Unlike a future it is not a dependency, so the scheduler can forget each pass and need not keep a chain of them all.
    """

    key: str


class _WorkerInfo(NamedTuple):
    threads: int
    memory_limit: int | None
    resident: int
    version: str


class ClusterRuntime(Runtime):
    """Runs a job's tasks on the workers that the client has at the start. The budget is that of the tightest worker."""

    def __init__(self, client: distributed.Client, memory_limit: Size | None, checkpoint: Checkpoint | None) -> None:
        self._client = client
        self._memory_limit = memory_limit
        self.checkpoint = checkpoint or Checkpoint()
        wait_for_workers(client, 1)
        workers = self._inspect_workers()
        # A worker's address appears once for each of its threads.
        self._addresses = [address for address, info in sorted(workers.items()) for _ in range(info.threads)]
        self.threads = len(self._addresses)
        # The scheduler keeps a record for ever each time that all tasks of one name have gone, so this one stays.
        self._placeholder_task = self._submit(int, [], None)
        self.budget = Budget(
            free=min(_free_on_worker(info, memory_limit) for info in workers.values()),
            threads=max(info.threads for info in workers.values()),
            processes=len(workers),
        )

    def remeasure_memory(self) -> None:
        self.local.remeasure_memory()

    @cached_property
    def local(self) -> Runtime:
        return Runtime(self._memory_limit, self.checkpoint)

    def should_rebalance(self) -> bool:
        return sum(self._live_workers().values()) >= 1.5 * self.threads

    def share(self, value: object) -> Handle:
        # With few workers, it is quicker to let them fetch the value from the first than to have it broadcast.
        return self._scatter(value, broadcast=self.budget.processes > 4)

    def place(self, values: Sequence[object]) -> list[Handle]:
        handles = []
        for index, value in enumerate(values):
            worker = self._addresses[index % self.threads]
            handles.append(_Handle(self._scatter(value, workers=[worker], needed=[worker]), worker))
        return handles

    def start(self, function: Callable[..., Any], calls: Calls) -> list[Handle]:
        handles = []
        for call in calls:
            worker = next((item.worker for item in call if isinstance(item, _Handle)), None)
            arguments = [_LocalKey(item.future.key) if isinstance(item, _Handle) else item for item in call]
            handles.append(self._submit(partial(_run_task, function), arguments, worker))
        return handles

    def fetch(self, handles: Sequence[Handle], part: Callable[[Any], Any] | None = None) -> list[Any]:
        if part:
            handles = [self._submit(part, [handle.future], handle.worker) for handle in handles]
        needed = [handle.worker for handle in handles if handle.worker]
        return self._call_client(self._client.gather, [handle.future for handle in handles], needed=needed)

    def map(self, function: Callable[..., Any], calls: Calls, *, ahead: int = 1) -> Iterator[Any]:
        # A new task starts as each result is taken, so that no worker waits for the slowest task of a round.
        window = (ahead + 1) * self.threads
        running = deque(self.start(function, calls[:window]))
        for following in range(window, window + len(calls)):
            (result,) = self.fetch([running.popleft()])
            running.extend(self.start(function, calls[following : following + 1]))
            yield result

    def _inspect_workers(self) -> dict[str, _WorkerInfo]:
        """Ask each worker about itself, and refuse a cluster that does not have this release of hdscale."""

        def run_on_all(asynchronous: bool) -> Any:
            # `Client.run` would pass `asynchronous` on to the function.
            return self._client.run(_worker_state)

        try:
            replies = self._call_client(run_on_all, needed=self._live_workers())
        except ImportError as error:
            raise InputError(f"the cluster's workers need hdscale {__version__} installed ({error})") from None
        workers = {address: _WorkerInfo(*reply) for address, reply in replies.items()}
        other_versions = {info.version for info in workers.values()} - {__version__}
        if other_versions:
            raise InputError(
                f"the cluster's workers have hdscale {', '.join(other_versions)} but this is {__version__}; "
                "install the same release on both"
            )
        return workers

    def _submit(self, function: Callable[..., object], arguments: Sequence[object], worker: str | None) -> _Handle:
        try:
            future = self._client.submit(function, *arguments, key=_new_key(), workers=[worker] if worker else None)
        except _WORKER_LOSS_ERRORS:
            raise Restart(_WORKER_LOST) from None
        return _Handle(future, worker)

    def _scatter(self, value: object, **options: Any) -> distributed.Future:
        # Dask's own key is a hash, with which sending equal content again would cancel running tasks.
        (future,) = self._call_client(self._client.scatter, {_new_key(): value}, **options).values()
        return future

    def _live_workers(self) -> dict[str, int]:
        """Return the number of threads of each worker, by its address."""
        try:
            return self._client.nthreads()
        except OSError, RuntimeError, AttributeError, distributed.client.ClosedClientError:
            raise HdscaleError(_SCHEDULER_LOST) from None

    def _call_client(
        self, method: Callable[..., Any], *arguments: object, needed: Collection[str] = (), **options: object
    ) -> Any:
        """Call a method of the client, and raise `Restart` if all workers or any of those `needed` go meanwhile.

        On its own, the client would wait for them for ever.
        """

        async def call() -> Any:
            return await method(*arguments, asynchronous=True, **options)

        def is_worker_lost() -> bool:
            alive = self._live_workers()
            return not alive or any(worker not in alive for worker in needed)

        answer = asyncio.run_coroutine_threadsafe(call(), self._client.loop.asyncio_loop)
        try:
            while not concurrent.futures.wait([answer], _POLL_INTERVAL).done:
                if is_worker_lost():
                    raise Restart(_WORKER_LOST)
            return answer.result()
        except _WORKER_LOSS_ERRORS:
            raise Restart(_WORKER_LOST) from None
        except (OSError, KeyError) as error:
            # These can come from a lost worker, but also from the task's own code.
            if (
                is_worker_lost()
                or isinstance(error, ConnectionError | TimeoutError)
                or isinstance(error.__cause__, _WORKER_LOSS_ERRORS)
            ):
                raise Restart(_WORKER_LOST) from None
            raise
        finally:
            answer.cancel()


def wait_for_workers(client: distributed.Client, count: int, patience: float | None = None) -> None:
    """Wait for a first worker or fail at the time-out, then wait up to `patience` seconds for `count` of them."""
    timeout = dask.config.get("hdscale.worker-timeout", WORKER_TIMEOUT)
    progress.report_progress("waiting for workers", 0, count)
    try:
        client.wait_for_workers(1, timeout=timeout)
    except TimeoutError:
        raise HdscaleError(f"no Dask worker joined the cluster within {timeout} seconds") from None
    except OSError, AttributeError:
        raise HdscaleError(_SCHEDULER_LOST) from None
    if count > 1:
        with suppress(TimeoutError):
            client.wait_for_workers(count, timeout=patience)


def _free_on_worker(info: _WorkerInfo, memory_limit: Size | None) -> int:
    if memory_limit or not info.memory_limit:
        return free_memory(memory_limit, info.resident)
    # A Dask worker pauses at 80% of its own limit.
    return max(int(0.75 * info.memory_limit) - info.resident, 2**25)


def _new_key() -> str:
    return f"hdscale-{uuid.uuid4().hex}"


def _run_task(function: Callable[..., object], *arguments: object) -> object:
    """Run on a worker, where this looks up the values that the arguments name and calls `function` with them."""
    data = distributed.get_worker().data
    try:
        values = [data[item.key] if isinstance(item, _LocalKey) else map_leaves(_realign, item) for item in arguments]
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


def _realign(value: object) -> object:
    """Copy an array whose rows are whole vectors if the network left it unaligned, when it would load at half speed."""
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f" or not value.flags.c_contiguous:
        return value
    if value.ndim < 2 or value.shape[-1] % LANES != 0 or value.ctypes.data % ALIGNMENT == 0:
        return value
    aligned = aligned_zeros(value.shape, value.dtype)
    aligned[...] = value
    return aligned


def _worker_state(dask_worker: distributed.Worker) -> tuple[int, int | None, int, str]:
    """Return the fields of `_WorkerInfo`. Every release has this function, so a worker can report another version."""
    return dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit, resident_bytes(), __version__
