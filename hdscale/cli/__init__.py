"""The command line, which is built from the functions' declarations: parse, call, print."""

import atexit
import gc
from importlib import import_module

import click

from hdscale import __version__
from hdscale.catalogue import PACKAGES, all_functions, functions_of
from hdscale.cli.commands import DeclaredCommand
from hdscale.cli.running import OneLineErrors


class _CommandsInSections(OneLineErrors):
    def format_commands(self, _: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(len(function.command) for function in all_functions())
        for package, title in PACKAGES.items():
            functions = [function for function in functions_of(package) if function.command and function.is_command]
            with formatter.section(title):
                formatter.write_dl([(function.command.ljust(width), function.purpose) for function in functions])


@click.group(
    cls=_CommandsInSections, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(__version__, prog_name="hdscale")
def main() -> None:
    """Find structure in data too large for memory: graphs, missing entries, and low rank plus sparse.

    Exit status: 0 done, 2 bad input or usage, 3 not converged or a gate failed, 4 another run holds the lock,
    143 or 130 stopped by a signal with its work saved, 1 anything else.
    """


def _add_commands() -> None:
    """A command whose name has two words, such as `simulate ising`, goes in the group of its package, `simulate`."""
    groups: dict[str, click.Group] = {"": main}
    for function in all_functions():
        if function.command and function.is_command:
            name = function.command.rpartition(" ")[0]
            if name not in groups:
                groups[name] = click.Group(name, help=import_module(f"hdscale.{name}").__doc__)
                main.add_command(groups[name])
            groups[name].add_command(DeclaredCommand(function))


_add_commands()


def launch() -> None:
    """Run `main` as a process of its own."""
    # Garbage collections over the libraries' millions of objects cost half a second, while they load and again at exit.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    main(prog_name="hdscale")
