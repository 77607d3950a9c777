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
    say(result.attrs["summary"], ", ".join(filter(None, written)))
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
    from hdscale.experiments.reproduce import destinations
    from hdscale.runtime.cluster import connected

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


COMMANDS = (reproduce,)
