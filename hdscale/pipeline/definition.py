"""A pipeline file, with its parameters and dates filled in and every option checked."""

import datetime
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hdscale.declarations.functions import Function
from hdscale.declarations.shared import Location, Size
from hdscale.declarations.values import EarlierResult, Input, Output
from hdscale.errors import InputError, quote_some
from hdscale.execution.documents import Document, StrictModel, read_document
from hdscale.pipeline.dated_paths import DatedPath
from hdscale.pipeline.options import PUBLISH
from hdscale.pipeline.steps import STEPS, keys_model, keys_of
from hdscale.pipeline.substitution import Substitutions


class _PipelineFile(StrictModel):
    parameters: dict[str, Any] = {}  # noqa: RUF012
    state: str | None = None
    cluster: str | None = None
    memory_limit: str | None = None
    steps: dict[str, Any]


@dataclass(frozen=True)
class Step:
    """One call of a function. `command` is the step's `run` in the file."""

    name: str
    command: str
    options: dict[str, Any]
    # For a step that appends, its sources with their dates left open.
    sources: tuple[DatedPath, ...] = ()

    @property
    def function(self) -> Function:
        return STEPS[self.command]

    @property
    def is_append(self) -> bool:
        return bool(self.options.get("append"))

    @property
    def is_publish(self) -> bool:
        return self.function is PUBLISH

    @property
    def has_overwrite_option(self) -> bool:
        """A fit has none, since it always replaces an earlier fit. Nor has an append, which replaces nothing."""
        return "overwrite" in self.function.options and not self.is_append

    def texts(self, keys: Iterable[str] | None = None) -> list[str]:
        """The texts among the values of these options, or of all. Any of them may be a path."""
        return [text for key in (self.options if keys is None else keys) for text in texts_in(self.options.get(key))]

    @property
    def inputs(self) -> list[str]:
        """The paths that must exist before the step runs."""
        declared = keys_of(self.command)
        paths = []
        for key, value in self.options.items():
            value_type = declared[key].type
            if isinstance(value_type, Input) and (isinstance(value, str) or value_type.takes_several_paths):
                paths += texts_in(value)
        return paths

    @property
    def outputs(self) -> list[str]:
        return self.texts(self.function.names_of_type(Output))

    @property
    def earlier_results(self) -> dict[str, str]:
        """The results that speed the step up or are compared with it, by the names of their options."""
        return {key: path for key in self.function.names_of_type(EarlierResult) for path in self.texts([key])}


@dataclass(frozen=True)
class Pipeline:
    """A checked pipeline file. `state` is the folder for its lock, its records and what it has finished."""

    name: str
    date: datetime.date
    parameters: dict[str, Any]
    state: str
    cluster: str | None
    steps: list[Step]

    def steps_before(self, step: Step) -> list[Step]:
        return self.steps[: self.steps.index(step)]

    def ancestors_of(self, step: Step) -> list[Step]:
        """The earlier steps whose outputs lead to this one, in order."""
        needed = set(map(os.path.normpath, step.texts()))
        ancestors: list[Step] = []
        for earlier in reversed(self.steps_before(step)):
            if needed.intersection(map(os.path.normpath, earlier.outputs)):
                needed.update(map(os.path.normpath, earlier.texts()))
                ancestors.insert(0, earlier)
        return ancestors


def texts_in(value: object) -> list[str]:
    """The value if it is a text, or the texts in it if it is a list."""
    items = value if isinstance(value, list | tuple) else [value]
    return [item for item in items if isinstance(item, str)]


def read_pipeline(
    path: Location, overrides: Mapping[str, Any], date: datetime.date, cluster: str | None, memory_limit: Size | None
) -> Pipeline:
    """Read and check a file. `overrides`, `cluster` and `memory_limit` take the place of the file's own values."""
    document = read_document(str(path))
    file = document.validate(_PipelineFile, (), document.content)
    if unknown := set(overrides) - set(file.parameters):
        raise InputError(
            f"{path} has no parameter {quote_some(sorted(unknown))}; it has {quote_some(file.parameters, 30)}"
        )
    names = _define_parameters(document, file.parameters, overrides, date)
    undated = _define_parameters(document, file.parameters, overrides, None)
    parameters = {name: names.values[name] for name in file.parameters}
    settings = {key: names.fill((key,), getattr(file, key)) for key in ("state", "cluster", "memory_limit")}
    if not file.steps:
        document.fail(("steps",), "there are no steps")

    steps: list[Step] = []
    for name, values in file.steps.items():
        step = _read_step(document, name, names.fill(("steps", name), values), memory_limit or settings["memory_limit"])
        if shared := set(step.outputs) & {output for earlier in steps for output in earlier.outputs}:
            document.fail(("steps", name, "out"), f"an earlier step also writes {quote_some(shared)}")
        if step.is_append:
            undated.values = names.values | undated.values
            templates = texts_in(undated.fill(("steps", name, "source"), values["source"]))
            step = replace(step, sources=tuple(DatedPath(template, date) for template in templates))
        names.define(("steps", name), name, step.options.get("out"))
        names.values |= {f"{name}.{key}": value for key, value in step.options.items()}
        steps.append(step)
    stem = Path(document.name).stem
    return Pipeline(stem, date, parameters, settings["state"] or f"{stem}.state", cluster or settings["cluster"], steps)


def _define_parameters(
    document: Document, defaults: Mapping[str, Any], overrides: Mapping[str, Any], date: datetime.date | None
) -> Substitutions:
    names = Substitutions(document, date)
    for name, default in defaults.items():
        keys = ("parameters", name)
        if name not in overrides and default is None:
            document.fail(keys, f"the parameter {name} has no default; give it with --set {name}=VALUE")
        value = overrides.get(name, default)
        filled = names.fill(keys, str(value) if isinstance(value, Path) else value)
        names.define(keys, name, "" if filled is None else filled)
    return names


def _read_step(document: Document, name: str, values: Any, memory_limit: Size | None) -> Step:
    keys = ("steps", name)
    command = values.get("run") if isinstance(values, dict) else None
    if not isinstance(command, str) or command not in STEPS:
        document.fail((*keys, "run"), f"run must be one of {quote_some(STEPS, len(STEPS))}, not {command!r}")
    declared = keys_of(command)
    values = {key: value for key, value in values.items() if key != "run"}
    if "memory_limit" in declared:
        values["memory_limit"] = values.get("memory_limit") or memory_limit
    document.validate(keys_model(command), keys, values)

    options = {key: declared[key].type.parse(value) for key, value in values.items() if value is not None}
    for key, value in options.items():
        try:
            declared[key].check(key, value)
        except InputError as error:
            document.fail((*keys, key), error)
    step = Step(name, command, options)
    try:
        _check_options_together(step)
    except InputError as error:
        document.fail(keys, error)
    return step


class _StopAtInput(BaseException):
    """Stands in for an input's path, and is raised when that is first used."""

    def __fspath__(self) -> str:
        raise self


def _check_options_together(step: Step) -> None:
    """Call the step's function as far as its first use of an input, by when it has checked its options and outputs."""
    function = step.function
    first = next(iter(function.options))
    if step.is_publish or first not in function.names_of_type(Input) or not isinstance(step.options.get(first), str):
        return
    read = (*function.names_of_type(Input), *function.names_of_type(EarlierResult))
    arguments = step.options | {key: _StopAtInput() for key in read if isinstance(step.options.get(key), str)}
    if step.has_overwrite_option:
        arguments["overwrite"] = True
    with suppress(_StopAtInput):
        function.load()(**arguments)
