"""Progress as events. The library only logs them; the command line listens and draws."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Event(NamedTuple):
    stage: str
    done: int
    total: int | None
    detail: str

    def __str__(self) -> str:
        count = f"{self.done:,}" + (f"/{self.total:,}" if self.total else "")
        return f"{self.stage}: {count} {self.detail}".rstrip()


_log = logging.getLogger("hdscale")
_listener: ContextVar[Callable[[Event], None] | None] = ContextVar("listener", default=None)


def report(stage: str, done: int, total: int | None = None, detail: str = "") -> None:
    event = Event(stage, done, total, detail)
    _log.info("%s", event)
    if listener := _listener.get():
        listener(event)


@contextmanager
def listening(listener: Callable[[Event], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
