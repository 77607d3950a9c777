"""What every command does around its function: the cluster, progress, warnings, the summary and the exit status."""

import logging
import signal
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pkgutil import resolve_name
from types import FrameType
from typing import Any, NoReturn

import click

import hdscale
from hdscale.declarations.functions import Function
from hdscale.declarations.values import Output
from hdscale.errors import ConvergenceWarning, HdscaleError, HdscaleWarning, describe_error, exit_status, redact_urls

_BAD_INPUT = 2
_NOT_CONVERGED = 3


class OneLineErrors(click.Group):
    """A group whose commands end an expected failure with one line and an exit status, and no traceback."""

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except click.exceptions.NoArgsIsHelpError, BrokenPipeError:
            raise
        except click.UsageError as error:
            _fail(error.format_message(), _BAD_INPUT)
        except (KeyboardInterrupt, _Terminated) as error:
            _fail("stopped by a signal; the same command goes on from its checkpoint", exit_status(error))
        except (HdscaleError, OSError, MemoryError) as error:
            _fail(describe_error(error), exit_status(error))


def run_command(function: Function, /, **values: Any) -> None:
    """Call the function, print what it found and wrote, and exit with status 3 if it did not converge."""
    options = {name: value for name, value in values.items() if value is not None}
    is_quiet = options.pop("quiet", False)
    cluster = options.pop("cluster", None) if function.uses_cluster else None
    result = None
    with _running(is_quiet, cluster) as caught:
        if function.command_function:
            has_converged = resolve_name(f"hdscale.{function.command_function}")(_print_lines, **options)
        else:
            result = function.load()(**options)
            has_converged = getattr(result, "attrs", {}).get("converged", True)
    lines = [] if result is None else (function.describe or hdscale.summarise)(result)
    _print_warnings(caught, summary=lines)
    if not function.command_function:
        _print_lines([*lines, *_describe_outputs(function, options)])
    if not has_converged:
        sys.exit(_NOT_CONVERGED)


@contextmanager
def _running(is_quiet: bool, cluster: str | None) -> Iterator[list[warnings.WarningMessage]]:
    """Handle SIGTERM, show the log and the progress, and start any cluster. Gives the list that warnings go to."""
    from hdscale.cli.progress import showing_progress

    with ExitStack() as stack:
        previous_handler = signal.signal(signal.SIGTERM, _raise_terminated)
        stack.callback(signal.signal, signal.SIGTERM, previous_handler)
        log = logging.getLogger("hdscale")
        printer = _LogPrinter(is_quiet)
        log.addHandler(printer)
        stack.callback(log.removeHandler, printer)
        caught = stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("always", HdscaleWarning)
        if not is_quiet:
            stack.enter_context(showing_progress())
        if cluster:
            from hdscale.execution.clusters import connect_to_cluster

            stack.enter_context(connect_to_cluster(cluster))
        yield caught


def _describe_outputs(function: Function, options: dict[str, Any]) -> list[str]:
    lines = []
    if "out" in function.options and "out" not in options:
        lines.append("Nothing was saved; give -o to keep the result.")
    if written := [options[name] for name in function.names_of_type(Output) if name in options]:
        lines.append(f"Wrote {', '.join(written)}")
    return lines


def _print_lines(lines: Iterable[str]) -> None:
    click.echo(redact_urls("\n".join(lines)))


def _print_warnings(caught: list[warnings.WarningMessage], summary: list[str]) -> None:
    """A warning that the summary repeats is left out, unless it is the reason for the exit status."""
    repeated = {line.strip() for line in summary}
    for warning in caught:
        if warning.category is ConvergenceWarning or str(warning.message) not in repeated:
            click.echo(f"hdscale: warning: {redact_urls(warning.message)}", err=True)


def _fail(message: str, status: int) -> NoReturn:
    click.echo(f"hdscale: error: {' '.join(redact_urls(message).split())}", err=True)
    sys.exit(status)


class _Terminated(SystemExit):
    """As an exception, SIGTERM saves the checkpoint and closes the cluster on its way out."""


def _raise_terminated(number: int, _: FrameType | None) -> NoReturn:
    # Batch systems may repeat the signal, which must not cut the saving short.
    signal.signal(number, signal.SIG_IGN)
    raise _Terminated(128 + number)


class _LogPrinter(logging.Handler):
    """Prints the library's logged warnings. One that only explains a wait counts as progress."""

    def __init__(self, is_quiet: bool) -> None:
        super().__init__(logging.WARNING)
        self._is_quiet = is_quiet

    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, "is_progress", False):
            click.echo(f"hdscale: warning: {redact_urls(record.getMessage())}", err=True)
        elif not self._is_quiet:
            click.echo(f"hdscale: {record.getMessage()}", err=True)
