"""Progress on standard error: a bar on a terminal, and a line every few seconds elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from hdscale.execution.progress import Event, listen_to_progress

_SECONDS_BETWEEN_LINES = 5.0


@contextmanager
def showing_progress() -> Iterator[None]:
    with _progress_bar() if sys.stderr.isatty() else _progress_lines() as show, listen_to_progress(show):
        yield


@contextmanager
def _progress_bar() -> Iterator[Callable[[Event], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    # Lines that are printed meanwhile go above the bar, unless they are meant for a file or a pipe.
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        stage = ""
        task = bar.add_task("starting", total=None)

        def show(event: Event) -> None:
            nonlocal stage, task
            if event.stage != stage:
                bar.remove_task(task)
                stage = event.stage
                task = bar.add_task(str(event), total=event.total)
            bar.update(task, completed=event.done, description=str(event))

        yield show


@contextmanager
def _progress_lines() -> Iterator[Callable[[Event], None]]:
    last_shown = -_SECONDS_BETWEEN_LINES

    def show(event: Event) -> None:
        nonlocal last_shown
        if time.monotonic() - last_shown >= _SECONDS_BETWEEN_LINES and time.monotonic() - started >= 1:
            last_shown = time.monotonic()
            click.echo(f"{time.strftime('%H:%M:%S')} {event}", err=True)

    started = time.monotonic()
    yield show
