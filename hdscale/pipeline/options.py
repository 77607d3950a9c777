"""The declarations of this package's public functions, and of the two steps that only pipelines have."""

from typing import Any

from hdscale.declarations.functions import Function
from hdscale.declarations.options import option
from hdscale.declarations.shared import DATA, MEMORY_LIMIT, RESULT
from hdscale.declarations.values import Count, EarlierResult, Flag, Input, Name, Number, Pairs, Value
from hdscale.readers.options import MatrixOptions


class _Bounds(Value):
    """A number for each of some metrics."""

    _NUMBER = Number(above=float("-inf"))

    def __init__(self) -> None:
        super().__init__("a mapping of metrics to numbers")

    def convert(self, value: Any) -> dict[str, float]:
        if not isinstance(value, dict):
            raise ValueError
        return {name: self._NUMBER.convert(bound) for name, bound in value.items()}

    def parse(self, given: Any) -> Any:
        return {name: self._NUMBER.parse(bound) for name, bound in given.items()} if isinstance(given, dict) else given


class _Paths(Input):
    def convert(self, value: Any) -> list[str]:
        paths = [value] if isinstance(value, str) else value
        if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
            raise ValueError
        return paths


def _stored_summary(result: Any) -> list[str]:
    return result.attrs["summary"]


RUN_PIPELINE = Function(
    name="run_pipeline",
    command="run",
    is_step=False,
    purpose="Run the steps of a YAML file, going on from where an earlier run stopped.",
    own={
        "path": option(Input("a path"), "The pipeline's YAML file.", argument="PIPELINE"),
        "parameters": option(
            Pairs("NAME=VALUE"), "Values for the file's parameters, by name.", default=None, flags=("--set",)
        ),
        "date": option(
            Value("a date, or a text such as '2027-01-31'", "YYYY-MM-DD"),
            "The date that `${date}` stands for.",
            default=None,
            if_unset="today",
        ),
        "dry_run": option(
            Flag(), "Only check the file, and give the plan with estimates of memory and scratch space.", default=False
        ),
        "force": option(Flag(), "Also run the steps that are up to date.", default=False),
        "cluster": option(
            Value("a cluster's YAML file, or a scheduler's address", "FILE|ADDRESS"),
            "The Dask cluster for the steps that can use one.",
            default=None,
            if_unset="the one that the file names, or else local threads",
        ),
        "memory_limit": MEMORY_LIMIT,
        "on_step": option(
            Value("a function"), "It is called with each step's record when that step ends.", default=None, flags=()
        ),
    },
    returns="dict: The run's record, as in `last-run.json`, with each step's `status`, `summary` and `figures` under "
    "`steps`. After a dry run each step has instead its estimated `memory` and `scratch` in bytes, and any `problems`.",
    command_function="pipeline.printing.run_and_print",
)

ROLLBACK = Function(
    name="rollback",
    command="rollback",
    is_step=False,
    purpose="Make an earlier release the current one, and take out the data appended since.",
    own={
        "folder": option(Input("a path or URL"), "The folder that a pipeline publishes to.", argument="FOLDER"),
        "to": option(
            Name("a release's number", "NUMBER"),
            "The release to go to.",
            default=None,
            if_unset="the one that was current before",
        ),
    },
    returns="str: The number of the release that is now current.",
    describe=lambda release: [f"Release {release} is now current."],
)

GATE = Function(
    name="pipeline.gates.gate",
    command="gate",
    is_command=False,
    purpose="Stop the run unless a fit converged and meets every condition.",
    own={
        "fit": option(RESULT, "The result to check."),
        "certified": option(Flag(), "Require that it is certified optimal.", default=False),
        "at_most": option(
            _Bounds(),
            "Upper bounds on metrics. A metric is a numeric attribute of the fit, or the length of a dimension.",
            default=None,
        ),
        "at_least": option(_Bounds(), "Lower bounds on metrics.", default=None),
        "no_worse_than": option(EarlierResult(), "An earlier result to compare the fit with.", default=None),
        "compare": option(
            Name("a metric's name"),
            "The metric to compare, of which less is better.",
            default=None,
            if_unset="`rmse` if there are held-out data, and else `validation_rmse`",
        ),
        "tolerance": option(
            Number(at_least=0), "The share by which that metric may exceed the earlier result's.", default=0.01
        ),
        "data": option(
            DATA,
            "Held-out ratings, which add the metrics `rmse` and `mae`. Neither model should have been fitted to them.",
            default=None,
        ),
    },
    reading=MatrixOptions,
    describe=_stored_summary,
)

PUBLISH = Function(
    name="pipeline.publishing.publish",
    command="publish",
    is_command=False,
    purpose="Copy files and stores into a new release, and make it the current one.",
    own={
        "outputs": option(_Paths("a path or a list of paths", takes_several_paths=True), "What to publish."),
        "to": option(Name("a path or URL"), "The folder that holds the releases and the link `current`."),
        "keep": option(Count(), "The number of releases to keep.", default=3),
    },
    describe=_stored_summary,
)

FUNCTIONS = (RUN_PIPELINE, ROLLBACK, GATE, PUBLISH)
