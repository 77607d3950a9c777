"""Commands that decompose a matrix."""

from typing import Any

import click

from hdscale.cli import options
from hdscale.cli.options import number_or_word, option
from hdscale.cli.running import fit


@click.command()
@options.data
@option("--sparsity", ("entries", "columns", "rows"), "What the sparse part has few of. [entries]")
@option("--penalty", "VALUE", "Weight of the nuclear norm, or auto. [auto]", callback=number_or_word)
@option("--sparse-penalty", "VALUE", "Weight of the sparse part's norm, or auto. [auto]", callback=number_or_word)
@option("--spikiness", float, "Bound the low-rank part's entries by this over sqrt(rows * columns).")
@option("--exact", bool, "Require the two parts to add up to the data.")
@option("--refit/--no-refit", bool, "Undo the penalties' shrinkage afterwards. [on if they are automatic]")
@option("--max-rank", int, "Cap on the rank. [what memory allows]")
@option("--tol", float, "Relative duality gap to reach. [1e-4, or 1e-5 if exact and by entries]")
@option("--max-iter", int, "Most passes over the data. [5000]")
@options.combine(options.running, options.reading)
def decompose(data: tuple[str, ...], **given: Any) -> None:
    """Split a matrix or a video into low rank plus sparse, or find fake raters."""
    fit("decompose", options.sources(data), **given)


@click.command()
@click.argument("result")
@options.combine(options.data, options.out, options.memory, options.cluster, options.quiet, options.reading)
def apply_background(result: str, data: tuple[str, ...], **given: Any) -> None:
    """Split new frames by a decomposition that is already fitted."""
    fit("apply_background", result, options.sources(data), **given)


@click.command()
@options.data
@option("--sparsity", ("rows", "entries"), "What is corrupted. [rows]")
@option("--max-rank", int, "Cap on the number of components.")
@option("--max-iter", int, "Most passes over the data. [5000]")
@options.combine(options.running, options.reading)
def robust_pca(data: tuple[str, ...], **given: Any) -> None:
    """Find principal components that outliers cannot turn."""
    fit("robust_pca", options.sources(data), **given)


COMMANDS = (decompose, apply_background, robust_pca)
