"""Commands that write data with known truth."""

from typing import Any

import click

import hdscale
from hdscale.cli import options
from hdscale.cli.options import option
from hdscale.cli.running import call, say

_output = options.combine(
    option("-o --out", "PATH", "Zarr store to write the data to.", required=True),
    option("--truth", "PATH", "Zarr store to write the truth to."),
    options.memory,
    options.seed,
    options.quiet,
)
_graph = options.combine(
    option("--samples", int, "Rows. [1000]"),
    option("--nodes", int, "Columns. [50]"),
    option(
        "--graph", ("chain", "cycle", "grid", "star", "random", "clique", "independent"), "Shape of the graph. [random]"
    ),
    option("--degree", int, "Mean degree of a random graph, or degree within each star or clique. [3]"),
    option("--weight", float, "Size of each edge's weight."),
    option("--mixed-signs/--no-mixed-signs", bool, "Give the edges random signs. [on]"),
    _output,
)
_signal = options.combine(
    option("-o --out", "PATH", "Zarr store to write the evidence to.", required=True),
    option("--truth-to", "PATH", "Zarr store to write the hidden states to, as a matrix."),
    options.memory,
    options.seed,
    options.quiet,
)
_matrix = options.combine(
    option("--rows", int, "Rows."),
    option("--columns", int, "Columns."),
    option("--rank", int, "Rank of the truth."),
    option("--noise", float, "Standard deviation of the noise."),
    _output,
)


def _run(name: str, truth: str | None = None, **given: Any) -> None:
    from hdscale.store.ownership import check_target
    from hdscale.store.results import write_result

    if truth:
        check_target(truth, matrix=False, inputs=(given["out"],))
    made = call(getattr(hdscale.simulate, name), **given)
    if truth:
        write_result(made.truth.assign_attrs(kind="truth", notes=[]), truth)
    written = (given["out"], given.get("held_out_to"), given.get("truth_to"), truth)
    say(hdscale.summarise(made.data)[:1], ", ".join(filter(None, written)))


@click.group()
def simulate() -> None:
    """Write data with known truth, at any size."""


@simulate.command()
@option("--model", "PATH", "A fitted graph or a saved Ising model to sample instead.")
@option("--sweeps", int, "Gibbs sweeps for each sample, if the graph has cycles. [60; for --model 500]")
@_graph
def ising(**given: Any) -> None:
    """Binary samples from an Ising model."""
    _run("ising", **given)


@simulate.command()
@_graph
def gaussian(**given: Any) -> None:
    """Samples from a Gaussian graphical model."""
    _run("gaussian", **given)


@simulate.command()
@option("--entries", int, "Ratings to train on. [100000]")
@option("--skew", float, "How uneven the counts are; 1 is about Netflix's. [1]")
@option("--stars/--no-stars", bool, "Round to 1 to 5. [on]")
@option("--held-out", float, "Further ratings to test on, as a share of --entries. [0.1]")
@option("--held-out-to", "PATH", "Zarr store to write those to.")
@_matrix
def ratings(**given: Any) -> None:
    """Ratings with skewed user and item counts."""
    _run("ratings", **given)


@simulate.command()
@option("--outliers", float, "Share that is corrupted. [0.1]")
@option("--size", float, "Largest outlier. [10]")
@option("--condition", float, "Largest singular value over the smallest. [1]")
@option("--sparsity", ("entries", "columns", "rows"), "What is corrupted. [entries]")
@_matrix
def low_rank_sparse(**given: Any) -> None:
    """A low-rank matrix with outliers."""
    _run("low_rank_sparse", **given)


@simulate.command()
@click.argument("model")
@option("--samples", int, "Sequences. [1000]")
@option("--length", int, "Steps in each. [100]")
@_signal
def sequences(**given: Any) -> None:
    """What a hidden Markov chain emits."""
    _run("sequences", **given)


@simulate.command()
@click.argument("model")
@option("--frames", int, "Codewords. [1000]")
@_signal
def transmission(**given: Any) -> None:
    """Random codewords of a saved code, after its channel."""
    _run("transmission", **given)


@simulate.command()
@click.argument("model")
@option("--height", int, "Rows of pixels. [128]")
@option("--width", int, "Columns of pixels. [128]")
@_signal
def picture(**given: Any) -> None:
    """Discs and boxes under the noise of a saved grid."""
    _run("picture", **given)


@simulate.command()
@option("--height", int, "Rows of pixels. [120]")
@option("--width", int, "Columns of pixels. [160]")
@option("--disparities", int, "One more than the largest shift. [16]")
@option("--noise", float, "Standard deviation of the noise, in grey levels. [8]")
@_signal
def stereo(**given: Any) -> None:
    """A left and a right view of textured shapes at several depths."""
    _run("stereo", **given)


COMMANDS = (simulate,)
