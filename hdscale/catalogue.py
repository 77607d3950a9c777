"""The declarations of every package, for the parts that serve them all: commands, pipelines and reports.

A package declares its `FUNCTIONS` in `options.py`, and its `KINDS` of result, if it has any, in `result.py`.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from hdscale.declarations.functions import Function
from hdscale.declarations.results import ResultKind

# Each package with its heading in `hdscale --help` and in the manual's reference.
PACKAGES = {
    "graph": "Graphs",
    "completion": "Completion",
    "decomposition": "Decomposition",
    "inference": "Inference",
    "matrices": "Stored matrices",
    "results": "Results",
    "pipeline": "Batch jobs",
    "simulate": "Simulation",
    "experiments": "Experiments",
}


def functions_of(package: str) -> Sequence[Function]:
    return _table(package, "options", "FUNCTIONS", ())


def all_functions() -> Iterator[Function]:
    for package in PACKAGES:
        yield from functions_of(package)


def kinds_of(package: str) -> Sequence[ResultKind]:
    return _table(package, "result", "KINDS", ())


def look_up(kind_name: str, module: str, table: str) -> Any:
    """A kind's entry in a table of the package that declares it, such as `SUMMARIES` in `summary.py`.

    It is None if the kind has no entry, or comes from a later release. The module is imported only now, so that a
    summary does not wait for matplotlib.
    """
    if kind_name not in _kinds_by_name():
        return None
    package, kind = _kinds_by_name()[kind_name]
    return _table(package, module, table, {}).get(kind)


def look_up_function(function: Function, module: str, table: str) -> Any:
    """Like `look_up`, in a table that is keyed by function."""
    package = next(package for package in PACKAGES if function in functions_of(package))
    return _table(package, module, table, {}).get(function)


@cache
def _kinds_by_name() -> dict[str, tuple[str, ResultKind]]:
    """Each kind, with the package that declares it."""
    return {kind.name: (package, kind) for package in PACKAGES for kind in kinds_of(package)}


def _table(package: str, module: str, table: str, if_absent: Any) -> Any:
    name = f"hdscale.{package}.{module}"
    return getattr(import_module(name), table, if_absent) if find_spec(name) else if_absent
