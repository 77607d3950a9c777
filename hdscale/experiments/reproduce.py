"""Running one of the theory's experiments."""

from types import ModuleType
from typing import Any

import xarray as xr

from hdscale.declarations.shared import Size
from hdscale.errors import InputError, check_choice, check_count
from hdscale.execution.running import restarting
from hdscale.experiments import (
    charts,
    completion,
    convergence,
    decomposition,
    hidden,
    patterns,
    recovery,
    robust_pca,
    senate,
)
from hdscale.experiments.trials import Trials
from hdscale.jobs import open_runtime
from hdscale.store.ownership import check_target
from hdscale.store.results import write_result

# Each has `TRIALS` (full and quick), `run`, which measures, and `draw`, which needs only the result.
EXPERIMENTS: dict[str, ModuleType] = {
    "graph-recovery": recovery,
    "completion": completion,
    "convergence": convergence,
    "decomposition": decomposition,
    "robust-pca": robust_pca,
    "hidden-variables": hidden,
    "patterns": patterns,
    "senate": senate,
}


@restarting
def reproduce(
    name: str,
    *,
    quick: bool = False,
    trials: int | None = None,
    data: Any = None,
    figure: Any = None,
    overwrite: bool = False,
    out: Any = None,
    memory_limit: Size | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Run one of the theory's experiments with hdscale's solvers, and return every trial's measurements.

    Args:
        name: "graph-recovery", "completion", "convergence", "decomposition", "robust-pca", "hidden-variables",
            "patterns" or "senate".
        quick: Small problems and few trials, which take seconds.
        trials: The number at each setting, in place of the experiment's own.
        data: For "senate", the file senate_voting_data.txt.
        figure: A .png, .svg or .pdf file to draw the result in; by default a .png beside `out`.
        overwrite: Replace the figure if it exists.
    """
    check_choice("the experiment", name, EXPERIMENTS)
    experiment, seed = EXPERIMENTS[name], check_count("seed", seed, least=0)
    _check_inputs(name, data, trials)
    count = experiment.TRIALS[bool(quick)] if trials is None else check_count("trials", trials, least=2)
    path = destinations(out, figure, overwrite, data)
    with open_runtime(out, memory_limit) as runtime:
        running = Trials(runtime, count, seed)
        found = experiment.run(running, quick, *([] if data is None else [senate.read_votes(data, runtime)]))
        result = running.result("experiment", found, {"experiment": name, "quick": bool(quick)})
        if out is not None:
            write_result(result, out)
    charts.save(experiment.draw, result, path)
    return result


def destinations(out: Any, figure: Any, overwrite: bool, data: Any) -> Any:
    """Refuse a bad place for the result or the figure before any work, and return the figure's."""
    if out is not None:
        check_target(out, matrix=False, inputs=(data,))
        figure = figure or f"{str(out).rstrip('/').removesuffix('.zarr')}.png"
    return charts.figure_path(figure, overwrite, (data, out))


def _check_inputs(name: str, data: Any, trials: int | None) -> None:
    if name != "senate" and data is not None:
        raise InputError(f"the experiment {name!r} simulates its data; --data is only for 'senate'")
    if name == "senate" and data is None:
        raise InputError(
            "the experiment 'senate' needs the votes: give --data senate_voting_data.txt, from the folder "
            "data/senateVoting of https://github.com/probml/pmtk3"
        )
    if name == "senate" and trials is not None:
        raise InputError(f"the experiment 'senate' fits real data once, so it cannot take {trials} trials")
