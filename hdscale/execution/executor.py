"""Dask tasks on local threads, behind the small interface that a cluster also has."""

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

from hdscale.execution.budget import Budget, free_memory, left_after_reading, release_freed_memory, resident
from hdscale.execution.checkpoint import Checkpoint

Calls = Sequence[tuple[Any, ...]]
# Batch systems state a job's share of a node here, whether or not they enforce it.
_ALLOTMENTS = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NCPUS", "PBS_NUM_PPN")


@cache
def allotted_cpus() -> int:
    stated = (os.environ.get(name, "") for name in _ALLOTMENTS)
    return max(1, min([cpu_count(), *(int(text) for text in stated if text.isdigit())]))


@cache
def thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


class Runtime:
    """Local threads. A *handle* stands for a value that stays where tasks run; here it is the value."""

    # The resident size from which memory is scarce enough that what has been freed must go back to the system.
    _scarce_from: float = math.inf

    def __init__(self, memory_limit: int | str | None = None, checkpoint: Checkpoint | None = None) -> None:
        self.workers: int = dask.config.get("num_workers", None) or allotted_cpus()
        self.checkpoint = checkpoint or Checkpoint()
        self._memory_limit, self._baseline = memory_limit, resident()
        self._free_at_start = free_memory(memory_limit, self._baseline)
        self._scarce_from = self._baseline + self._free_at_start // 4
        self.budget = Budget(self._free_at_start, self.workers)

    def recount(self) -> None:
        """Draw up the budget again from what the process now holds, and refuse the job if too little is left.

        Earlier reservations are forgotten, so this belongs to the reading of the input and not to a fit.
        """
        pa.default_memory_pool().release_unused()
        self.return_freed_memory()
        if self._memory_limit is None:
            free = free_memory(None, resident())
        else:
            free = left_after_reading(self._free_at_start, resident() - self._baseline)
        self.budget = Budget(free, self.workers)

    def return_freed_memory(self) -> None:
        """Call this between stages of a job. It does nothing while memory is ample, since fresh pages are slow."""
        if resident() > self._scarce_from:
            release_freed_memory()

    def reserve_per_task(self, size: int, purpose: str, remedy: str = "") -> None:
        """Reserve `size` bytes for each running task. If they do not fit, fewer threads run at once from now on."""
        budget = self.budget
        if self is self.local:
            budget.threads = max(1, min(budget.threads, budget.reservable // max(size, 1)))
        budget.reserve(size * budget.threads, purpose, remedy)

    def fit_tasks(self, size: int, purpose: str) -> None:
        """Make sure that there is room for tasks that need `size` bytes in all and cannot be cut smaller."""
        if (excess := size - self.budget.per_task) > 0:
            self.reserve_per_task(excess, purpose)

    @property
    def local(self) -> "Runtime":
        """This process's own threads, for work on files that only it can see."""
        return self

    def outgrown(self) -> bool:
        """Whether so many workers have come since the blocks were dealt that dealing them again would pay."""
        return False

    def share(self, value: Any) -> Any:
        """A handle that every task can read."""
        return value

    def place(self, values: Sequence[Any]) -> list[Any]:
        """One handle for each value, spread over the workers. A task that takes one runs where it is."""
        return list(values)

    def start(self, function: Callable[..., Any], calls: Calls) -> list[Any]:
        """Handles to `function(*call)` for each call. Handles among the arguments arrive as their values.

        Those must be finished, and be kept until the new ones are.
        """
        if len(calls) == 1:
            return [function(*calls[0])]
        graph = {f"hdscale-{i}": (partial(function, *call),) for i, call in enumerate(calls)}
        return list(dask.threaded.get(graph, list(graph), num_workers=self.budget.threads))

    def fetch(self, handles: Sequence[Any], part: Callable[[Any], Any] | None = None) -> list[Any]:
        """The values, or just `part` of each."""
        return [part(handle) if part else handle for handle in handles]

    def map(self, function: Callable[..., Any], calls: Calls, *, ahead: int = 1) -> Iterator[Any]:
        """The results in order, with at most `ahead` for each worker waiting to be consumed."""
        wave = ahead * self.workers
        for first in range(0, len(calls), wave):
            yield from self.fetch(self.start(function, calls[first : first + wave]))
