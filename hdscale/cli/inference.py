"""Commands that compute with a graphical model."""

from pathlib import Path
from typing import Any

import click

from hdscale.cli import options
from hdscale.cli.options import number_or_word, option
from hdscale.cli.running import fit

_saved = option("-o --out", "PATH", "Zarr store to write the model to.", required=True)
_channel = options.combine(
    option("--noise", float, "Evidence has Gaussian noise of this standard deviation."),
    option("--flip", float, "Evidence is the states, each changed with this chance."),
)
_on_data = options.combine(options.memory, options.cluster, options.quiet, options.reading)


def _evidence(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    """A mapping if the text is pairs of a name and a number, and else a path."""
    pairs = [part.rpartition("=") for part in (text or "").split(",")]
    try:
        return {name.strip(): float(value) for name, _, value in pairs} if all(name for name, _, _ in pairs) else text
    except ValueError:
        if not text or set(text) & set("./") or Path(text).exists():
            return text
        raise click.BadParameter(f"{text!r} is no file, and a state is a number from 0, as in rain=1") from None


@click.command()
@click.argument("model")
@option(
    "--evidence",
    "FILE_OR_PAIRS",
    "VARIABLE=STATE,..., a UAI evidence file, or a matrix with a case in each row.",
    callback=_evidence,
)
@option("--costs", "FILE", "Minus the log likelihood of each state, or a code's log likelihood ratios.")
@option("--task", ("marginals", "map"), "Each variable's probabilities, or the most probable joint state. [marginals]")
@option("--method", ("auto", "exact", "loopy"), "Eliminate if it is cheap, if it fits in memory, or never. [auto]")
@option("--max-iter", int, "Most sweeps round a graph with cycles. [1000; for a code 100]")
@option("--tol", float, "Change in a log message, or relative duality gap, to reach. [1e-6; for map 1e-4]")
@option("--damping", float, "Share of its old value that a sum-product message keeps. [0.3; for a code 0]")
@option("--truth", "FILE", "True states, to count the errors against.")
@options.combine(options.running, options.reading, options.votes)
def infer(model: str, **given: Any) -> None:
    """Find marginals or the most probable states of a UAI or alist file, a saved model or a fitted graph."""
    fit("infer", model, **given)


@click.command()
@click.argument("path")
@option("--evidence", "FILE_OR_PAIRS", "VARIABLE=STATE,... or a UAI evidence file to keep with it.", callback=_evidence)
@_saved
def read_model(path: str, **given: Any) -> None:
    """Check a UAI or alist file, and save it as a model."""
    fit("read_model", path, **given)


@click.command()
@click.argument("transition")
@option("--start", "FILE_OR_NUMBERS", "Chances of the first state. [equal]", callback=number_or_word)
@option("--emission", "FILE", "Chance of each symbol, with a row for each state.")
@option("--probabilities", "FILE", "Chance of a 1 in each binary feature, with a row for each state.")
@option("--means", "FILE_OR_NUMBERS", "Means of Gaussian features, with a row for each state.", callback=number_or_word)
@option("--variances", "FILE_OR_NUMBERS", "Their variances.", callback=number_or_word)
@option("--length", int, "Steps. [each sequence's own]")
@_saved
def chain_model(transition: str, **given: Any) -> None:
    """Save a hidden Markov chain, given the file of its transition matrix."""
    fit("chain_model", transition, **given)


@click.command()
@click.argument("data")
@click.argument("states")
@option("--emission", ("auto", "symbols", "binary", "gaussian"), "What the data hold. [auto]")
@option("--smoothing", float, "Added to every count. [1]")
@options.combine(_saved, _on_data)
def learn_chain(data: str, states: str, **given: Any) -> None:
    """Fit a hidden Markov chain to sequences whose states are known."""
    fit("learn_chain", data, states, **given)


@click.command()
@option("--states", int, "States of a pixel. [those of --pairwise or --levels, or 2]")
@option("--smoothness", float, "Cost of each step between the states of two neighbours. [1]")
@option("--truncation", float, "Steps beyond this many are free; 1 is the Potts model. [1]")
@option("--pairwise", "FILE", "Any matrix of costs for two neighbours instead.")
@_channel
@option("--levels", "FILE_OR_NUMBERS", "What the states look like under --noise. [0,1,...]", callback=number_or_word)
@option("--shape", int, "Height and width. [those of the evidence]", nargs=2)
@_saved
def grid_model(**given: Any) -> None:
    """Save an Ising or Potts grid, for images."""
    fit("grid_model", **given)


@click.command()
@click.argument("checks")
@options.combine(_channel, _saved)
def code_model(checks: str, **given: Any) -> None:
    """Save a parity-check code, from an alist file or a matrix, with its channel."""
    fit("code_model", checks, **given)


@click.command()
@click.argument("couplings")
@option("--fields", "FILE_OR_NUMBERS", "Each node's field. [0]", callback=number_or_word)
@_saved
def ising_model(couplings: str, **given: Any) -> None:
    """Save an Ising model, given the file of its symmetric couplings."""
    fit("ising_model", couplings, **given)


@click.command()
@click.argument("graph")
@click.argument("data", nargs=-1)
@options.combine(_saved, _on_data, options.votes)
def joint_model(graph: str, data: tuple[str, ...], **given: Any) -> None:
    """Save a fitted graph as a joint distribution, with its fields fitted again: to DATA, if given."""
    fit("joint_model", graph, options.sources(data) or None, **given)


@click.command()
@click.argument("model")
@options.combine(options.data, options.out, _on_data, options.votes)
def pseudo_likelihood(model: str, data: tuple[str, ...], **given: Any) -> None:
    """Score how well a graph predicts each value of new data from the rest of its row."""
    fit("pseudo_likelihood", model, options.sources(data), **given)


@click.command()
@options.data
@option("--disparities", int, "Shifts to try, from 0. [16]")
@option("--cap", float, "Largest difference in grey levels that counts. [20]")
@option("-o --out", "PATH", "Zarr store to write the costs to.", required=True)
@options.combine(options.memory, options.quiet, options.reading)
def stereo_costs(data: tuple[str, ...], **given: Any) -> None:
    """Write the cost of each disparity at each pixel, from a left and a right view."""
    fit("stereo_costs", options.sources(data), **given)


COMMANDS = (
    infer,
    read_model,
    chain_model,
    learn_chain,
    grid_model,
    stereo_costs,
    code_model,
    ising_model,
    joint_model,
    pseudo_likelihood,
)
