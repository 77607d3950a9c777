"""What every command does around its function: the cluster, progress, warnings, the summary and the exit status."""

import signal
import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any, NoReturn

import click

from hdscale.errors import ConvergenceWarning, HdscaleError, HdscaleWarning, InputError

BAD_INPUT, NOT_CONVERGED = 2, 3


def fail(message: object, status: int) -> NoReturn:
    click.echo(f"hdscale: error: {' '.join(str(message).split())}", err=True)
    sys.exit(status)


class OneLineErrors(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            fail(error.format_message(), BAD_INPUT)
        except (InputError, FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
            fail(error, BAD_INPUT)
        except BrokenPipeError:
            raise
        except (HdscaleError, OSError, MemoryError) as error:
            fail(str(error) or type(error).__name__, 1)


def call(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call with the options that were given, so that the function's own defaults hold for the rest."""
    from hdscale.cli.progress import showing_progress

    given = {name: value for name, value in options.items() if value not in (None, (), {})}
    quiet, cluster = given.pop("quiet", False), given.pop("cluster", None)
    with ExitStack() as stack:
        # As an exception, termination removes half-written output and scratch files on its way out.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: sys.exit(1)))
        caught = stack.enter_context(warnings.catch_warnings(record=True))
        warnings.simplefilter("always", HdscaleWarning)
        if cluster:
            from hdscale.runtime.cluster import connected

            stack.enter_context(connected(cluster))
        if not quiet:
            stack.enter_context(showing_progress())
        result = function(*arguments, **given)
    for warning in caught:
        # The summary says these itself.
        if (
            str(warning.message) not in getattr(result, "attrs", {}).get("notes", ())
            or warning.category is ConvergenceWarning
        ):
            click.echo(f"hdscale: warning: {warning.message}", err=True)
    return result


def say(lines: Iterable[str], out: str | None = None) -> None:
    click.echo("\n".join([*lines, *([f"Wrote {out}"] if out else [])]))


def fit(name: str, *arguments: Any, **options: Any) -> None:
    """Run the public function `name`, print its summary, and exit with status 3 if it did not converge."""
    import hdscale

    result = call(getattr(hdscale, name), *arguments, **options)
    say(
        hdscale.summarise(result) + ([] if options.get("out") else ["Nothing was saved; give -o to keep the result."]),
        options.get("out"),
    )
    if not result.attrs.get("converged", True):
        sys.exit(NOT_CONVERGED)
