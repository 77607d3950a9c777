"""Choosing the runtime, and beginning again when the cluster changes under a job."""

import gc
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from hdscale.errors import NO_ROOM, HdscaleError, Restart, naming
from hdscale.execution.checkpoint import Checkpoint, Pace
from hdscale.execution.executor import Runtime
from hdscale.execution.scratch import scratch_space
from hdscale.execution.threads import allotted_io_threads, one_blas_thread

P = ParamSpec("P")
T = TypeVar("T")
# Attempts in a row that may end without having saved anything.
MOST_FRUITLESS = 5


def _active_client() -> Any:
    if distributed := sys.modules.get("distributed"):
        try:
            return distributed.default_client()
        except ValueError:
            return None
    return None


@contextmanager
def running(memory_limit: int | str | None = None, checkpoint: Checkpoint | None = None) -> Iterator[Runtime]:
    """The active client's workers if there is a client, else local threads; BLAS uses one thread a task."""
    # Writes to an output name their own file, so any other that runs out of room is to a scratch file.
    with allotted_io_threads, one_blas_thread(), naming(scratch_space(), only=NO_ROOM):
        if client := _active_client():
            from hdscale.execution.workers import ClusterRuntime

            yield ClusterRuntime(client, memory_limit, checkpoint)
        else:
            yield Runtime(memory_limit, checkpoint)


def restarting(function: Callable[P, T]) -> Callable[P, T]:
    """Call a public function again on `Restart`, when it goes on from its checkpoint with the workers there are."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        fruitless = 0
        while True:
            saves = Pace.saves
            try:
                return function(*arguments, **options)
            except Restart as cause:
                fruitless = 0 if Pace.saves > saves else fruitless + 1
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
