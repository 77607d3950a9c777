"""The kinds of result that this package returns, with their variables and attributes."""

from hdscale.declarations.results import ResultKind, Variable

_TRIAL_ATTRIBUTES = {
    "fits, uncertified": "How many fits the trials made, and how many of those were not certified optimal.",
    "summary": "The findings, as lines of text.",
}

# Each module in theory/ declares the variables of its own experiment.
EXPERIMENT = ResultKind(
    "experiment",
    "Every trial's measurements, and the figures worked out from them. The variables depend on the experiment, and "
    "each is described by its `long_name`.",
    coordinates={"NAME": "The settings that the experiment varies, such as `samples`."},
    attributes={
        "experiment, quick, trials, seed": "The experiment's name, and the options that were used.",
        "level": "Where curves are compared: the value whose crossing is measured.",
        "side, rank, noise, noise_variance, theory_constant": "The experiment's fixed settings, where they apply.",
        "floor": "For 'convergence', the distance below which rounding hides further progress.",
        "shown": "For 'robust-pca', the number of corrupted points in the example.",
        **_TRIAL_ATTRIBUTES,
    },
)
POWER = ResultKind(
    "power",
    "The chance of recovering a graph at each sample size that was tried, and the size that is needed.",
    variables={
        "chance": Variable("samples", "The share of the trials that recovered the graph."),
        "chance_low": Variable("samples", "The lower end of that chance's 95% interval."),
        "chance_high": Variable("samples", "The upper end of that chance's 95% interval."),
        "mean_recall": Variable("samples", "The mean share of the true edges that were found."),
        "mean_precision": Variable("samples", "The mean share of the edges found that are true."),
        "trial_count": Variable("samples", "The number of trials at this size."),
    },
    coordinates={"samples": "The sample sizes that were tried."},
    attributes={
        "reached": "Whether any size up to `max_samples` was enough.",
        "samples_needed": "The answer, if `reached`: the size at which the chance of a recovery is `rate`.",
        "samples_low, samples_high": "Its 95% interval. An end beyond `max_samples` is left out.",
        "family, nodes": "The true graph's family and size.",
        "graph, degree, weight, mixed_signs": "For a planned graph, the rest of the plan.",
        "edges, n_samples, missing, refit": "For a fitted graph, its number of edges and its own attributes.",
        "sweeps": "The Gibbs sweeps for each sample, for an Ising graph with cycles.",
        "recall, precision, min_weight": "What counted as a recovery.",
        "penalty, rule, gamma, theory_constant": "How each trial was fitted.",
        "rate, trials, max_samples, seed": "The options of the search.",
        **_TRIAL_ATTRIBUTES,
    },
)

KINDS = (EXPERIMENT, POWER)
