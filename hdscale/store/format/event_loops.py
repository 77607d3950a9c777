"""Running Zarr's coroutines as ordinary blocking calls, in parallel across threads.

Zarr's blocking interface sends every call to one event loop in one thread, which then checks and copies the chunks of
all the tasks in the process. Here each thread has a loop of its own, so that reading scales with the threads.
"""

import asyncio
import selectors
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

type Job = Callable[[], Awaitable[object]]


class _Selector(selectors.PollSelector):
    """Skips the poll between two steps of a coroutine, which would hand the GIL to another thread each time."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        return [] if timeout == 0 else super().select(timeout)


class _BlockingLoop(asyncio.SelectorEventLoop):
    """An event loop that does in its own thread the work that Zarr would hand to a thread pool."""

    def run_in_executor[Answer, *Arguments](
        self, executor: object, func: Callable[[*Arguments], Answer], *args: *Arguments
    ) -> asyncio.Future[Answer]:
        future = self.create_future()
        future.set_result(func(*args))
        return future


def run_jobs(jobs: Iterable[Job], threads: int = 1) -> None:
    """Run each job to its end, up to `threads` of them at once. The first error stops the rest, and is raised."""
    waiting = deque(jobs)
    threads = min(threads, len(waiting))
    if threads == 0:
        return
    # A thread can run only one loop, and in a notebook the main thread is running one already.
    if threads == 1 and not _is_loop_running():
        _run_until_empty(waiting)
        return
    with ThreadPoolExecutor(threads) as pool:
        try:
            for worker in [pool.submit(_run_until_empty, waiting) for _ in range(threads)]:
                worker.result()
        finally:
            waiting.clear()


def _is_loop_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _run_until_empty(waiting: deque[Job]) -> None:
    with closing(_BlockingLoop(_Selector())) as loop:
        # An interrupt reaches the caller as an exception, so the tasks that it cuts short need not be logged too.
        loop.set_exception_handler(lambda _loop, _context: None)
        try:
            while job := _take_next(waiting):
                loop.run_until_complete(job())
        finally:
            waiting.clear()


def _take_next(waiting: deque[Job]) -> Job | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
