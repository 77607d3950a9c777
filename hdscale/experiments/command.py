"""What the command `hdscale reproduce` adds to its function: a default output, and a way to run every experiment."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import hdscale
from hdscale.errors import InputError
from hdscale.experiments.destinations import check_experiment_destinations
from hdscale.experiments.options import EXPERIMENT_NAMES, SENATE


class _Run(NamedTuple):
    """The arguments of `reproduce` that differ from one experiment to the next."""

    name: str
    out: str
    data: str | None = None
    trials: int | None = None
    figure: str | None = None


def run_reproduce_command(
    print_lines: Callable[[Iterable[str]], None],
    *,
    name: str,
    out: str | None = None,
    data: str | None = None,
    trials: int | None = None,
    figure: str | None = None,
    overwrite: bool = False,
    **shared: Any,
) -> bool:
    """Run one experiment or "all", print each summary, and return whether every fit converged."""
    if name != "all":
        runs = [_Run(name, out or f"{name}.zarr", data, trials, figure)]
    elif figure:
        raise InputError("all writes a figure for each experiment into the folder -o; leave out --figure")
    else:
        runs = _list_all_runs((out or "experiments").rstrip("/"), data, trials)
    figure_paths = [check_experiment_destinations(run.out, run.figure, overwrite, run.data) for run in runs]
    has_converged = True
    for run, figure_path in zip(runs, figure_paths, strict=True):
        result = hdscale.reproduce(**run._asdict(), overwrite=overwrite, **shared)
        print_lines([*hdscale.summarise(result), f"Wrote {run.out}, {figure_path}"])
        has_converged &= result.attrs["converged"]
    if name == "all" and not data:
        print_lines(["Left out senate, which needs --data."])
    return has_converged


def _list_all_runs(folder: str, data: str | None, trials: int | None) -> list[_Run]:
    runs = [_Run(name, f"{folder}/{name}.zarr", trials=trials) for name in EXPERIMENT_NAMES if name != SENATE]
    # The Senate comes first, so that a bad file is refused at once.
    return [_Run(SENATE, f"{folder}/{SENATE}.zarr", data=data), *runs] if data else runs
