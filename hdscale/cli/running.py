"""What every command does around its function: the cluster, progress, warnings, the summary and the exit status."""

import logging
import signal
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import partial
from pkgutil import resolve_name
from typing import Any, NoReturn

import click

import hdscale
from hdscale.declarations.functions import Function
from hdscale.declarations.values import Output
from hdscale.errors import ConvergenceWarning, HdscaleError, HdscaleWarning, described, exit_status, redacted

BAD_INPUT, NOT_CONVERGED = 2, 3


def fail(message: object, status: int) -> NoReturn:
    click.echo(f"hdscale: error: {' '.join(redacted(message).split())}", err=True)
    sys.exit(status)


class Terminated(SystemExit):
    """As an exception, SIGTERM saves the checkpoint and closes the cluster on its way out."""


def _terminate(number: int, _: Any) -> NoReturn:
    # Batch systems may repeat the signal, which must not cut the saving short.
    signal.signal(number, signal.SIG_IGN)
    raise Terminated(128 + number)


class _Warnings(logging.Handler):
    def __init__(self, quiet: bool) -> None:
        super().__init__(logging.WARNING)
        self._quiet = quiet

    def emit(self, record: logging.LogRecord) -> None:
        if record.name != "hdscale.compiling":
            click.echo(f"hdscale: warning: {redacted(record.getMessage())}", err=True)
        elif not self._quiet:
            click.echo(f"hdscale: {record.getMessage()}", err=True)


class OneLineErrors(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            fail(error.format_message(), BAD_INPUT)
        except (KeyboardInterrupt, Terminated) as error:
            fail("stopped by a signal; the same command goes on from its checkpoint", exit_status(error))
        except BrokenPipeError:
            raise
        except (HdscaleError, OSError, MemoryError) as error:
            fail(described(error), exit_status(error))


def call(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call with the options that were given, so that the function's own defaults hold for the rest."""
    from hdscale.cli.progress import showing_progress

    given = {name: value for name, value in options.items() if value not in (None, (), {})}
    quiet, cluster = given.pop("quiet", False), given.pop("cluster", None)
    with ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _terminate))
        log, handler = logging.getLogger("hdscale"), _Warnings(quiet)
        log.addHandler(handler)
        stack.callback(log.removeHandler, handler)
        caught = stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("always", HdscaleWarning)
        if not quiet:
            stack.enter_context(showing_progress())
        if cluster:
            from hdscale.execution.clusters import connected

            stack.enter_context(connected(cluster))
        result = function(*arguments, **given)
    for warning in caught:
        # The summary says these itself.
        if (
            str(warning.message) not in getattr(result, "attrs", {}).get("notes", ())
            or warning.category is ConvergenceWarning
        ):
            click.echo(f"hdscale: warning: {redacted(warning.message)}", err=True)
    return result


def say(lines: Iterable[str], out: str | None = None) -> None:
    click.echo(redacted("\n".join([*lines, *([f"Wrote {out}"] if out else [])])))


def fit(name: str, *arguments: Any, **options: Any) -> None:
    """Run the public function `name`, print its summary, and exit with status 3 if it did not converge."""
    result = call(getattr(hdscale, name), *arguments, **options)
    say(
        hdscale.summarise(result) + ([] if options.get("out") else ["Nothing was saved; give -o to keep the result."]),
        options.get("out"),
    )
    if not result.attrs.get("converged", True):
        sys.exit(NOT_CONVERGED)


def run_command(function: Function, /, **given: Any) -> None:
    """Call the function, print what it found and wrote, and exit with status 3 if it did not converge."""
    if function.command_name:
        target = partial(resolve_name(f"hdscale.{function.command_name}"), say)
        if "cluster" in function.options:
            target = partial(target, cluster=given.pop("cluster"))
        has_converged = call(target, **given)
    else:
        result = call(function.load(), **given)
        lines = [] if result is None else (function.describe or hdscale.summarise)(result)
        if "out" in given and not given["out"]:
            lines.append("Nothing was saved; give -o to keep the result.")
        say(lines, ", ".join(given[name] for name in function.names_of_type(Output) if given.get(name)))
        has_converged = getattr(result, "attrs", {}).get("converged", True)
    if not has_converged:
        sys.exit(NOT_CONVERGED)
