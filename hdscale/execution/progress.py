"""Progress events. The library only logs them, and the command line listens to them to draw its progress bars."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Event(NamedTuple):
    """Says that `done` units of a stage of work are finished, out of `total` if that is known."""

    stage: str
    done: int
    total: int | None
    detail: str

    def __str__(self) -> str:
        count = f"{self.done:,}/{self.total:,}" if self.total else f"{self.done:,}"
        return f"{self.stage}: {count} {self.detail}".rstrip()


_log = logging.getLogger("hdscale")
_listener: ContextVar[Callable[[Event], None] | None] = ContextVar("listener", default=None)


def report_progress(stage: str, done: int, total: int | None = None, detail: str = "") -> None:
    """Log a progress event, and pass it to the listener if there is one."""
    event = Event(stage, done, total, detail)
    _log.info("%s", event)
    if listener := _listener.get():
        listener(event)


@contextmanager
def listen_to_progress(listener: Callable[[Event], None]) -> Iterator[None]:
    """Send this thread's progress events to `listener` inside the block, in place of any outer listener."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
