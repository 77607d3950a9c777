"""What each experiment provides."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import xarray as xr
from matplotlib.figure import Figure

from hdscale.declarations.results import Variable
from hdscale.experiments.trials import Findings


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """One experiment of `reproduce`.

    Attributes
    ----------
    run
        `run(trials, quick)` makes the measurements. An experiment on real data takes those as a third argument.
    draw
        This draws the figure, from nothing but the result.
    variables
        The declarations of the result's variables, and of those coordinates that are not a dimension's labels.
    trials, quick_trials
        The usual number of trials at each setting, in a full run and in a quick one.
    """

    run: Callable[..., Findings]
    draw: Callable[[xr.Dataset], Figure]
    variables: Mapping[str, Variable]
    trials: int
    quick_trials: int
