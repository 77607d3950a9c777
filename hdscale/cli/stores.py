"""Commands that make, describe and export stores."""

from typing import Any

import click

import hdscale
from hdscale.cli import options
from hdscale.cli.options import option
from hdscale.cli.running import call, say


@click.command()
@click.argument("store")
def info(store: str) -> None:
    """Describe a stored matrix or result."""
    say(hdscale.summarise(hdscale.info(store)))


@click.command()
@click.argument("result")
@option(
    "-o --out", "PATH", "File to write: .csv, .tsv, .parquet, .graphml, .npy, .zarr, .mp4, .mkv or .avi.", required=True
)
@option(
    "--part",
    "NAME",
    "What to write: edges, nodes, low-rank, sparse, mask, rows or columns. [the first that the result has]",
)
@options.combine(options.overwrite, options.quiet)
def export(result: str, **given: Any) -> None:
    """Write part of a result for another program."""
    call(hdscale.export, result, **given)
    say([], given["out"])


COMMANDS = (info, export)
