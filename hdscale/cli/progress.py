"""Progress on standard error: a bar on a terminal, and a line every few seconds elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from hdscale.execution.progress import Event, listening

LOG_INTERVAL = 5.0


@contextmanager
def showing_progress() -> Iterator[None]:
    with _bar() if sys.stderr.isatty() else _lines() as show, listening(show):
        yield


@contextmanager
def _bar() -> Iterator[Any]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        stage, task = "", bar.add_task("starting", total=None)

        def show(event: Event) -> None:
            nonlocal stage, task
            if event.stage != stage:
                bar.remove_task(task)
                stage, task = event.stage, bar.add_task(str(event), total=event.total)
            bar.update(task, completed=event.done, description=str(event))

        yield show


@contextmanager
def _lines() -> Iterator[Any]:
    shown = -LOG_INTERVAL

    def show(event: Event) -> None:
        nonlocal shown
        if time.monotonic() - shown >= LOG_INTERVAL and time.monotonic() - started >= 1:
            shown = time.monotonic()
            click.echo(f"{time.strftime('%H:%M:%S')} {event}", err=True)

    started = time.monotonic()
    yield show
