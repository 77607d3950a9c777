"""Dask tasks on local threads, behind the small interface that a cluster also has."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import dask
import dask.threaded
import pyarrow as pa
from dask.system import cpu_count
from threadpoolctl import ThreadpoolController

from hdscale.runtime.budget import MIB, Budget, free_memory, resident
from hdscale.runtime.checkpoint import Checkpoint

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

    def __init__(self, memory_limit: int | str | None = None, checkpoint: Checkpoint | None = None) -> None:
        self.workers: int = dask.config.get("num_workers", None) or allotted_cpus()
        self.checkpoint = checkpoint or Checkpoint()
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
        return list(dask.threaded.get(graph, list(graph), num_workers=self.workers))

    def fetch(self, handles: Sequence[Any], part: Callable[[Any], Any] | None = None) -> list[Any]:
        """The values, or just `part` of each."""
        return [part(handle) if part else handle for handle in handles]

    def map(self, function: Callable[..., Any], calls: Calls, *, ahead: int = 1) -> Iterator[Any]:
        """The results in order, with at most `ahead` for each worker waiting to be consumed."""
        wave = ahead * self.workers
        for first in range(0, len(calls), wave):
            yield from self.fetch(self.start(function, calls[first : first + wave]))
