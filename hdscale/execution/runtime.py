"""The runtime, through which a job runs its tasks. This one uses local threads; `workers` has one for a cluster."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import dask
import dask.threaded
import pyarrow as pa
from dask.system import cpu_count
from threadpoolctl import ThreadpoolController

from hdscale.declarations.shared import Size
from hdscale.execution.budget import Budget, free_after_reading, free_memory, release_freed_memory, resident_bytes
from hdscale.execution.checkpoint import Checkpoint

# The arguments of each of several calls to one function.
type Calls = Sequence[tuple[Any, ...]]
# Stands for a value that stays where the tasks run. On local threads it is the value itself, so it can be of any type.
type Handle = Any
# Batch systems state a job's share of a node here, whether or not they enforce it.
_CPU_VARIABLES = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NUM_PPN")


@cache
def allotted_cpus() -> int:
    """Return how many CPUs this process may use, given its affinity, its control group and any batch system."""
    stated = (os.environ.get(name, "") for name in _CPU_VARIABLES)
    return max(1, min([cpu_count(), *(int(text) for text in stated if text.isdigit())]))


@cache
def thread_pools() -> ThreadpoolController:
    """Return the thread pools of the BLAS and OpenMP libraries. Finding them is slow, so it is done once."""
    return ThreadpoolController()


class Runtime:
    """Runs a job's tasks on local threads, and carries its memory `budget` and its `checkpoint`.

    `threads` is the number of threads that work is divided among. Code that goes through `share`, `place`, `start`,
    `fetch` and `map` runs unchanged on a cluster.
    """

    # Above this resident size, freed memory is returned to the system between the stages of a job.
    _release_above: float = math.inf

    def __init__(self, memory_limit: Size | None = None, checkpoint: Checkpoint | None = None) -> None:
        self.threads: int = dask.config.get("num_workers", None) or allotted_cpus()
        self.checkpoint = checkpoint or Checkpoint()
        self._memory_limit = memory_limit
        self._resident_at_start = resident_bytes()
        self._free_at_start = free_memory(memory_limit, self._resident_at_start)
        self._release_above = self._resident_at_start + self._free_at_start // 4
        self.budget = Budget(self._free_at_start, self.threads)

    def remeasure_memory(self) -> None:
        """Measure the process's memory again and start a new budget, or refuse the job if too little is left.

        Earlier reservations are forgotten, so call this while reading the input and not during a fit.
        """
        pa.default_memory_pool().release_unused()
        self.return_freed_memory()
        if self._memory_limit is None:
            free = free_memory(None, resident_bytes())
        else:
            free = free_after_reading(self._free_at_start, resident_bytes() - self._resident_at_start)
        self.budget = Budget(free, self.threads)

    def return_freed_memory(self) -> None:
        """Return freed memory to the system, between the stages of a job.

        It does nothing while memory is ample, because getting fresh pages from the system again is slow.
        """
        if resident_bytes() > self._release_above:
            release_freed_memory()

    def reserve_per_task(self, size: int, purpose: str, remedy: str = "") -> None:
        """Reserve `size` bytes for each running task. If they do not fit, fewer threads run at once from now on."""
        budget = self.budget
        if self is self.local:
            budget.threads = max(1, min(budget.threads, budget.reservable // max(size, 1)))
        budget.reserve(size * budget.threads, purpose, remedy)

    def make_room_for_tasks(self, size: int, purpose: str) -> None:
        """Make room for tasks that each need `size` bytes, by reserving whatever exceeds their usual share."""
        excess = size - self.budget.per_task
        if excess > 0:
            self.reserve_per_task(excess, purpose)

    @property
    def local(self) -> Runtime:
        """The runtime on the driver's own threads, for work on files or arrays that only the driver has."""
        return self

    def should_rebalance(self) -> bool:
        """Return whether so many workers have joined that the job should start again to use them."""
        return False

    def share(self, value: object) -> Handle:
        """Send a value to the workers once, and return a handle that any task can take as an argument."""
        return value

    def place(self, values: Sequence[object]) -> list[Handle]:
        """Spread values over the workers and return their handles. A task that takes one runs where its value is."""
        return list(values)

    def start(self, function: Callable[..., Any], calls: Calls) -> list[Handle]:
        """Start `function(*call)` for each call, and return handles to the results.

        A handle among the arguments arrives as its value. Its own task must have finished, and the caller must keep the
        handle until the new tasks have finished too.
        """
        if len(calls) == 1:
            return [function(*calls[0])]
        graph = {f"hdscale-{i}": (partial(function, *call),) for i, call in enumerate(calls)}
        return list(dask.threaded.get(graph, list(graph), num_workers=self.budget.threads))

    def fetch(self, handles: Sequence[Handle], part: Callable[[Any], Any] | None = None) -> list[Any]:
        """Wait for the values and bring them to the driver, or bring only `part(value)` of each."""
        return [part(handle) if part else handle for handle in handles]

    def map(self, function: Callable[..., Any], calls: Calls, *, ahead: int = 1) -> Iterator[Any]:
        """Yield `function(*call)` for each call in order, computing about `ahead` results for each worker early."""
        at_once = ahead * self.threads
        for first in range(0, len(calls), at_once):
            yield from self.fetch(self.start(function, calls[first : first + at_once]))
