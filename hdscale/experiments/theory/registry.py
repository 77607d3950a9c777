"""The experiments by name, and the running of one."""

from dataclasses import replace

import xarray as xr

from hdscale.declarations.shared import Data
from hdscale.errors import InputError
from hdscale.execution.runtime import Runtime
from hdscale.experiments.options import SENATE, ExperimentOptions
from hdscale.experiments.result import EXPERIMENT
from hdscale.experiments.theory import (
    graph_recovery,
    hidden_variables,
    linear_convergence,
    noisy_completion,
    noisy_decomposition,
    patterns,
    robust_pca,
    senate,
)
from hdscale.experiments.trials import Trials

EXPERIMENTS = {
    "graph-recovery": graph_recovery.EXPERIMENT,
    "completion": noisy_completion.EXPERIMENT,
    "convergence": linear_convergence.EXPERIMENT,
    "decomposition": noisy_decomposition.EXPERIMENT,
    "robust-pca": robust_pca.EXPERIMENT,
    "hidden-variables": hidden_variables.EXPERIMENT,
    "patterns": patterns.EXPERIMENT,
    SENATE: senate.EXPERIMENT,
}


def check_data(name: str, data: Data | None) -> None:
    """Refuse data for an experiment that simulates its own, and a lack of them for the one that does not."""
    if name != SENATE and data is not None:
        raise InputError(f"the experiment {name!r} simulates its data; --data is only for 'senate'")
    if name == SENATE and data is None:
        raise InputError(
            "the experiment 'senate' needs the votes: give --data senate_voting_data.txt, from the folder "
            "data/senateVoting of https://github.com/probml/pmtk3"
        )


def run_experiment(options: ExperimentOptions, data: Data | None, runtime: Runtime) -> xr.Dataset:
    """Run an experiment's trials, and label what they found with its own declarations."""
    experiment = EXPERIMENTS[options.name]
    usual_count = experiment.quick_trials if options.quick else experiment.trials
    trials = Trials(runtime, options.trials or usual_count, options.seed, stage=f"{options.name} trials")
    inputs = () if data is None else (data,)
    findings = experiment.run(trials, options.quick, *inputs)
    kind = replace(EXPERIMENT, variables=experiment.variables)
    return trials.build_result(kind, findings, {"experiment": options.name, "quick": options.quick})
