"""The command line: parse, call, print."""

import atexit
import gc
from collections.abc import Sequence

import click

from hdscale import __version__
from hdscale.cli import (
    completion,
    decomposition,
    experiments,
    graphs,
    inference,
    pipelines,
    reports,
    simulation,
    stores,
)
from hdscale.cli.running import OneLineErrors

SECTIONS: dict[str, Sequence[click.Command]] = {
    "Graphs": graphs.COMMANDS,
    "Completion": completion.COMMANDS,
    "Decomposition": decomposition.COMMANDS,
    "Stores and results": (*stores.COMMANDS, *reports.COMMANDS),
    "Batch jobs": pipelines.COMMANDS,
    "Inference": inference.COMMANDS,
    "Simulation and theory": (*simulation.COMMANDS, *experiments.COMMANDS),
}


class _InSections(OneLineErrors):
    def format_commands(self, _: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{one.name:17}", one.get_short_help_str(200)) for one in commands])


@click.group(cls=_InSections, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="hdscale")
def main() -> None:
    """Find structure in data too large for memory: graphs, missing entries, and low rank plus sparse.

    Exit status: 0 done, 2 bad input or usage, 3 not converged or a gate failed, 4 another run holds the lock,
    143 or 130 stopped by a signal with its work saved, 1 anything else.
    """


for _commands in SECTIONS.values():
    for _command in _commands:
        main.add_command(_command)


def launch() -> None:
    """`main` as a process of its own."""
    # Collections over the libraries' millions of objects cost half a second, while they load and again at exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    main(prog_name="hdscale")
