"""Commands that run the theory's experiments, and that say how many samples a graph needs."""

import sys
from contextlib import ExitStack
from typing import Any

import click

import hdscale
from hdscale.cli import options
from hdscale.cli.options import option
from hdscale.cli.running import NOT_CONVERGED, call, say

NAMES = (
    "graph-recovery",
    "completion",
    "convergence",
    "decomposition",
    "robust-pca",
    "hidden-variables",
    "patterns",
    "senate",
)
_replace = option("--overwrite", bool, "Replace the figure if it exists.")


def _show(result: Any, *written: str | None) -> bool:
    say(hdscale.summarise(result), ", ".join(filter(None, written)))
    return bool(result.attrs["converged"])


def _every(out: str, data: str | None, figure: str | None, trials: int | None) -> dict[str, dict[str, Any]]:
    """The options that differ between the experiments of a whole set."""
    if figure:
        raise click.UsageError("all writes a figure for each experiment into the folder -o; leave out --figure")
    own: dict[str, dict[str, Any]] = {name: {"out": f"{out.rstrip('/')}/{name}.zarr"} for name in NAMES}
    senate = own.pop("senate") | {"data": data}
    # First, so that a bad file is refused at once.
    return ({"senate": senate} if data else {}) | {name: own[name] | {"trials": trials} for name in own}


@click.command()
@click.argument("name", type=click.Choice((*NAMES, "all")), metavar="NAME")
@option("--quick", bool, "Small problems and few trials, which take seconds.")
@option("--trials", int, "Trials at each setting. [the experiment's own]")
@option("--data", "FILE", "The votes for senate: senate_voting_data.txt.")
@option("-o --out", "PATH", "Zarr store to write the result to; for all, a folder. [NAME.zarr, or experiments]")
@option("--figure", "FILE", "A .png, .svg or .pdf to draw the result in. [a .png beside the result]")
@_replace
@options.combine(options.memory, options.cluster, options.seed, options.quiet)
def reproduce(name: str, out: str | None, cluster: str | None, **given: Any) -> None:
    """Run one of the theory's experiments, or all of them.

    \b
    NAME is graph-recovery, completion, convergence, decomposition, robust-pca,
    hidden-variables, patterns, senate or all.
    """
    from hdscale.execution.clusters import connected
    from hdscale.experiments.reproduce import destinations

    own = {key: given.pop(key) for key in ("data", "figure", "trials")}
    runs = _every(out or "experiments", **own) if name == "all" else {name: own | {"out": out or f"{name}.zarr"}}
    figures = [
        destinations(run["out"], run.get("figure"), bool(given["overwrite"]), run.get("data")) for run in runs.values()
    ]
    converged = True
    with ExitStack() as stack:
        if cluster:
            stack.enter_context(connected(cluster))
        for (each, run), figure in zip(runs.items(), figures, strict=True):
            converged &= _show(call(hdscale.reproduce, each, **run, **given), run["out"], str(figure))
    if name == "all" and not own["data"]:
        say(["Left out senate, which needs --data."])
    sys.exit(0 if converged else NOT_CONVERGED)


@click.command()
@click.argument("fit", required=False)
@option("--nodes", int, "Nodes of a planned graph.")
@option("--degree", int, "Its mean degree if random, or the degree within each star or clique.")
@option("--weight", float, "Weight of its weakest edge: an Ising coupling, or a partial correlation.")
@option("--graph", ("chain", "cycle", "grid", "star", "random", "clique"), "Its shape. [random]")
@option("--family", ("ising", "gaussian"), "Binary or continuous nodes. [ising]")
@option("--mixed-signs/--no-mixed-signs", bool, "Give its edges random signs. [on]")
@option("--rate", float, "Wanted chance of a recovery. [0.8]")
@option("--recall", float, "Share of the true edges that a recovery finds. [0.9]")
@option("--precision", float, "Share of a recovery's edges that are true. [0.9]")
@option("--exact", bool, "A recovery has every true edge and no other.")
@option("--min-weight", float, "True edges weaker than this need not be found. [0]")
@option("--penalty", "NUMBER_OR_RULE", "As for graph. [the fit's, or auto]", callback=options.number_or_word)
@option("--rule", ("and", "or"), "As for graph. [the fit's, or and]")
@option("--gamma", float, "As for graph. [the fit's, or 0.25]")
@option("--theory-constant", float, "As for graph. [the fit's, or 2]")
@option("--trials", int, "Trials at each size near the answer. [100, or more for a rate above 0.9]")
@option("--max-samples", int, "Largest size to try. [100000]")
@option("--figure", "FILE", "A .png, .svg or .pdf to draw the curve in.")
@_replace
@options.running
def power(**given: Any) -> None:
    """Find how many samples a planned graph needs, or the fitted graph FIT."""
    if not _show(call(hdscale.power, **given), given["out"], given["figure"]):
        sys.exit(NOT_CONVERGED)


COMMANDS = (reproduce, power)
