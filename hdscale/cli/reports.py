"""Commands that draw results."""

from typing import Any

import click

import hdscale
from hdscale.cli import options
from hdscale.cli.options import option
from hdscale.cli.running import call, say


@click.command()
@click.argument("result")
@option("-o --out", "PATH", "File to write: a page (.html), or one figure (.png, .svg, .pdf).", required=True)
@option("--figure", "NAME", "Which figure, such as network, edges, map, parts or convergence. [the page's first]")
@option("--colour-by --color-by colour_by", "NAME", "Attribute that colours a network or a map, or community. [chosen]")
@option("--names", "FILE", "Table of names and attributes for the nodes or columns, such as movies.csv.")
@option("--around", "NODE", "Draw only the part of a network near this node; may be repeated.", multiple=True)
@option("--at", "VALUE", "Time or group whose network to show.")
@option("--data", "PATH", "The data behind a decomposition, to show the original. The options below read them.")
@options.combine(options.overwrite, options.memory, options.quiet, options.reading)
def report(result: str, **given: Any) -> None:
    """Show a result or a stored matrix as a page or a picture."""
    call(hdscale.report, result, **given)
    say([], given["out"])


COMMANDS = (report,)
