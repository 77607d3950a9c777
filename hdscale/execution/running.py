"""Choosing where a job runs, and starting it again when the cluster changes under it."""

import gc
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any

from hdscale.declarations.shared import Size
from hdscale.errors import NO_ROOM, HdscaleError, Restart, name_file_in_errors, silencing_warnings
from hdscale.execution import progress
from hdscale.execution.budget import Budget
from hdscale.execution.checkpoint import Checkpoint, SaveSchedule
from hdscale.execution.runtime import Calls, Runtime
from hdscale.execution.scratch import scratch_space
from hdscale.execution.threads import allotted_io_threads, one_blas_thread

if TYPE_CHECKING:
    from distributed import Client

# Attempts in a row that may end without having saved anything.
MOST_FRUITLESS = 5

# The bytes that a job may use, in a thread that is inside `within_task`.
_task_memory: ContextVar[int | None] = ContextVar("task_memory", default=None)


@contextmanager
def choose_runtime(memory_limit: Size | None = None, checkpoint: Checkpoint | None = None) -> Iterator[Runtime]:
    """Give a runtime on the active Dask client's workers, or else on local threads, with one BLAS thread a task."""
    free = _task_memory.get()
    if free is not None:
        yield _CallingThread(free)
        return
    # Writes to an output name their own file, so any other that runs out of room is to a scratch file.
    with allotted_io_threads, one_blas_thread(), name_file_in_errors(scratch_space(), only=NO_ROOM):
        if client := _find_active_client():
            from hdscale.execution.workers import ClusterRuntime

            yield ClusterRuntime(client, memory_limit, checkpoint)
        else:
            yield Runtime(memory_limit, checkpoint)


@contextmanager
def within_task(free: int) -> Iterator[None]:
    """Let a Dask task call public functions, which then run in the task's own thread with `free` bytes of memory.

    They start no tasks, use no cluster, show no progress and give no warnings. They also skip measuring memory and
    limiting thread pools, which the job that owns the task has done, so that a small fit takes milliseconds.
    """
    token = _task_memory.set(free)
    try:
        with progress.listen_to_progress(lambda _: None), silencing_warnings():
            yield
    finally:
        _task_memory.reset(token)


class _CallingThread(Runtime):
    """A runtime that makes each call in turn, within a fixed budget."""

    def __init__(self, free: int) -> None:
        self.threads = 1
        self.checkpoint = Checkpoint()
        self.budget = Budget(free, threads=1)

    def remeasure_memory(self) -> None:
        self.budget = Budget(self.budget.free, threads=1)

    def return_freed_memory(self) -> None:
        """Leave this to the job that owns the task."""

    def start(self, function: Callable[..., Any], calls: Calls) -> list[Any]:
        return [function(*call) for call in calls]


def _find_active_client() -> Client | None:
    # There can be no client unless `distributed` has been imported, and importing it is slow.
    if distributed := sys.modules.get("distributed"):
        try:
            return distributed.default_client()
        except ValueError:
            return None
    return None


def restart_if_cluster_changes[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Call a public function again on `Restart`, when it goes on from its checkpoint with the workers there are."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        fruitless = 0
        while True:
            saves = SaveSchedule.saves
            try:
                return function(*arguments, **options)
            except Restart as cause:
                fruitless = 0 if SaveSchedule.saves > saves else fruitless + 1
                if fruitless == MOST_FRUITLESS:
                    raise HdscaleError(
                        f"{cause}, {fruitless} times in a row with no progress; if workers run out of memory, "
                        "set --memory-limit below what each is given"
                    ) from None
                logging.getLogger("hdscale").warning("%s; beginning again from any checkpoint", cause)
            # The workers free the last attempt's blocks before the next one measures their memory.
            gc.collect()
            time.sleep(0.5)

    return call
