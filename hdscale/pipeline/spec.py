"""A pipeline file, with its parameters and dates filled in and every option checked."""

import datetime
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hdscale.errors import InputError, listing
from hdscale.execution.documents import Document, Keys, Strict, read_document
from hdscale.pipeline.dates import DatedPath, date_marker
from hdscale.pipeline.steps import INPUTS, KINDS, PRECEDENTS, options_model

_REFERENCE = re.compile(r"\$\$|\$\{([^{}]*)\}|\$\{")
_DATE = re.compile(r"date([-+]\d{1,5})?(?::(.+))?")
_PADDED = re.compile(r"(.+):0([1-9])")
_NAME = re.compile(r"[A-Za-z_][\w-]*")
_LONGEST = 2**16


class _File(Strict):
    parameters: dict[str, Any] = {}  # noqa: RUF012
    state: str | None = None
    cluster: str | None = None
    memory_limit: str | None = None
    steps: dict[str, Any]


@dataclass(frozen=True)
class Step:
    name: str
    kind: str
    options: dict[str, Any]
    # For a step that appends, its sources with their dates left open.
    sources: tuple[DatedPath, ...] = ()

    @property
    def appends(self) -> bool:
        return bool(self.options.get("append"))

    def paths(self, keys: tuple[str, ...]) -> list[str]:
        return [text for key in keys for text in texts(self.options.get(key))]

    @property
    def inputs(self) -> list[str]:
        return self.paths(INPUTS)

    @property
    def outputs(self) -> list[str]:
        return self.paths(KINDS[self.kind].outputs)

    @property
    def asks_to_overwrite(self) -> bool:
        """As against a fit, which replaces an earlier one, and an append, which replaces nothing."""
        return "overwrite" in options_model(self.kind).model_fields and not self.appends


@dataclass(frozen=True)
class Pipeline:
    name: str
    date: datetime.date
    parameters: dict[str, Any]
    state: str
    cluster: str | None
    steps: list[Step]

    def sources_of(self, step: Step) -> list[Step]:
        """The earlier steps whose outputs lead to this one, in order."""
        needed, found = set(step.paths(tuple(step.options))), list[Step]()
        for earlier in reversed(self.steps[: self.steps.index(step)]):
            if {os.path.normpath(path) for path in needed} & set(map(os.path.normpath, earlier.outputs)):
                needed.update(earlier.paths(tuple(earlier.options)))
                found.insert(0, earlier)
        return found


def texts(value: Any) -> Iterator[str]:
    yield from (item for item in (value if isinstance(value, list | tuple) else [value]) if isinstance(item, str))


class _Names:
    """What `${...}` can stand for: the date, the file's folder, parameters, and the outputs of earlier steps.

    With no `date`, dates are left open, as in the template of a `DatedPath`.
    """

    def __init__(self, document: Document, date: datetime.date | None) -> None:
        self._document, self._date = document, date
        self.values: dict[str, Any] = {"here": str(Path(document.name).parent)}

    def define(self, keys: Keys, name: str, value: Any) -> None:
        if name in self.values or _DATE.fullmatch(name) or not _NAME.fullmatch(name):
            self._document.fail(keys, f"{name!r} is taken, or is not a name of letters, digits, - and _")
        self.values[name] = value

    def filled(self, keys: Keys, value: Any) -> Any:
        """An empty text becomes None, so that an empty parameter leaves its option out."""
        if isinstance(value, dict):
            return {key: self.filled((*keys, key), item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.filled((*keys, at), item) for at, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        if (whole := _REFERENCE.fullmatch(value)) and whole[1] in self.values:
            value = self._value(keys, whole[1])
        else:
            value = _REFERENCE.sub(lambda match: "$" if match[0] == "$$" else self._text(keys, match[1]), value)
        if len(str(value)) > _LONGEST:
            self._document.fail(keys, f"a value may be up to {_LONGEST:,} characters long")
        return None if isinstance(value, str) and not value else value

    def _text(self, keys: Keys, name: str | None) -> str:
        if name is None:
            self._document.fail(keys, "a ${ is never closed; write $$ for a plain $")
        if dated := _DATE.fullmatch(name):
            shift, pattern = int(dated[1] or 0), dated[2] or "%Y-%m-%d"
            return (
                (self._date + datetime.timedelta(shift)).strftime(pattern)
                if self._date
                else date_marker(shift, pattern)
            )
        if padded := _PADDED.fullmatch(name):
            return self._text(keys, padded[1]).zfill(int(padded[2]))
        if isinstance(value := self._value(keys, name), list | dict):
            self._document.fail(keys, f"{name} holds several values, so it cannot be part of a text")
        return str(value)

    def _value(self, keys: Keys, name: str) -> Any:
        if name not in self.values:
            known = listing(["date", *(key for key in self.values if "." not in key)], 30)
            self._document.fail(keys, f"${{{name}}} is neither a parameter nor an earlier step; there are {known}")
        if self.values[name] is None:
            self._document.fail(keys, f"the step {name} has no out")
        return self.values[name]


def read_pipeline(
    path: Any, given: Mapping[str, Any], date: datetime.date, cluster: str | None, memory_limit: Any
) -> Pipeline:
    document = read_document(path)
    file, names = document.typed(_File, (), document.content), _Names(document, date)
    undated = _Names(document, None)
    if unknown := set(given) - set(file.parameters):
        raise InputError(f"{path} has no parameter {listing(sorted(unknown))}; it has {listing(file.parameters, 30)}")
    for name, default in file.parameters.items():
        keys = ("parameters", name)
        if name not in given and default is None:
            document.fail(keys, f"the parameter {name} has no default; give it with --set {name}=VALUE")
        value = given.get(name, default)
        for table in (names, undated):
            filled = table.filled(keys, str(value) if isinstance(value, Path) else value)
            table.define(keys, name, "" if filled is None else filled)
    parameters = {name: names.values[name] for name in file.parameters}
    state, own_cluster, own_limit = (
        names.filled((key,), getattr(file, key)) for key in ("state", "cluster", "memory_limit")
    )
    if not file.steps:
        document.fail(("steps",), "there are no steps")
    steps: list[Step] = []
    for name, values in file.steps.items():
        step = _step(document, name, names.filled(("steps", name), values), memory_limit or own_limit)
        if shared := set(step.outputs) & {output for earlier in steps for output in earlier.outputs}:
            document.fail(("steps", name, "out"), f"an earlier step also writes {listing(shared)}")
        if step.appends:
            undated.values = names.values | undated.values
            templates = texts(undated.filled(("steps", name, "source"), values["source"]))
            step = replace(step, sources=tuple(DatedPath(template, date) for template in templates))
        names.define(("steps", name), name, step.options.get("out"))
        names.values |= {f"{name}.{key}": value for key, value in step.options.items()}
        steps.append(step)
    stem = Path(path).stem
    return Pipeline(stem, date, parameters, state or f"{stem}.state", cluster or own_cluster, steps)


def _step(document: Document, name: str, values: Any, memory_limit: Any) -> Step:
    keys = ("steps", name)
    kind = values.get("run") if isinstance(values, dict) else None
    if not isinstance(kind, str) or kind not in KINDS:
        document.fail((*keys, "run"), f"run must be one of {listing(KINDS, len(KINDS))}, not {kind!r}")
    model = options_model(kind)
    values = {key: value for key, value in values.items() if key != "run"}
    if "memory_limit" in model.model_fields:
        values["memory_limit"] = values.get("memory_limit") or memory_limit
    typed = document.typed(model, keys, values)
    step = Step(name, kind, {key: getattr(typed, key) for key in values if key in typed.model_fields_set})
    for key in KINDS[kind].outputs:
        if not isinstance(step.options.get(key, ""), str):
            document.fail((*keys, key), f"{key} must be one path")
    try:
        _rehearse(step)
    except InputError as error:
        named = (key for key in step.options if str(error).startswith(key))
        document.fail((*keys, next(named, "")), error)
    return step


class _Rehearsal(BaseException):
    """Stands in for an input's path, and is raised when that is first used."""

    def __fspath__(self) -> str:
        raise self


def _rehearse(step: Step) -> None:
    """Have the function check its options, which it does before it touches its input."""
    required = [name for name, field in options_model(step.kind).model_fields.items() if field.is_required()]
    if required and required[0] in INPUTS and isinstance(step.options[required[0]], str):
        stand_ins = {key: _Rehearsal() for key in (*INPUTS, *PRECEDENTS) if isinstance(step.options.get(key), str)}
        with suppress(_Rehearsal):
            KINDS[step.kind].load()(
                **step.options | stand_ins | ({"overwrite": True} if step.asks_to_overwrite else {})
            )
