"""Running a pipeline, or showing what a run would do."""

import datetime
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from hdscale.errors import ConvergenceWarning, HdscaleError, InputError, exit_status, redacted
from hdscale.pipeline import estimates
from hdscale.pipeline.gates import require_converged
from hdscale.pipeline.publishing import publish
from hdscale.pipeline.record import Record, reported
from hdscale.pipeline.spec import Pipeline, Step, read_pipeline
from hdscale.pipeline.state import State, signature
from hdscale.pipeline.steps import KINDS, PRECEDENTS
from hdscale.runtime.clusters import connected, read_config
from hdscale.store.identity import identity
from hdscale.store.locations import CURRENT, located, make_folder, reaching
from hdscale.store.locks import locked

_ENDINGS = {0: "done", 2: "bad input", 3: "gate failed", 4: "busy", 130: "interrupted", 143: "interrupted"}


def run_pipeline(
    path: Any,
    *,
    parameters: Mapping[str, Any] | None = None,
    date: str | datetime.date | None = None,
    dry_run: bool = False,
    force: bool = False,
    cluster: str | None = None,
    memory_limit: int | str | None = None,
    on_step: Callable[[dict[str, Any]], None] | None = None,
) -> dict[str, Any]:
    """Run the steps of a YAML file that are not up to date, or with `force` all of them, and return the run's record.

    `date` is what `${date}` stands for, by default today. `on_step` hears of each step as it ends. With `dry_run`
    nothing is written, and each step has instead its estimated `memory` and `scratch` bytes and any `problems`.
    """
    pipeline = read_pipeline(path, parameters or {}, _as_date(date), cluster, memory_limit)
    if pipeline.cluster:
        read_config(pipeline.cluster)
    folder = located(pipeline.state)
    if dry_run:
        return {"pipeline": pipeline.name, "steps": list(_plan(pipeline, State(folder), force))}
    with reaching(folder):
        make_folder(folder)
    with locked(folder / "hdscale.lock", f"the outputs of {path}"):
        record = Record(pipeline, folder)
        record.save(status="running")
        try:
            with ExitStack() as stack:
                _Run(pipeline, State(folder), record, force, stack).all(on_step or (lambda _: None))
        except BaseException as error:
            status = exit_status(error)
            with suppress(OSError, HdscaleError):
                record.save(status=_ENDINGS.get(status, "failed"), exit_status=status, error=str(error))
            raise
        record.save(status="done", exit_status=0)
    return record.content


def _as_date(date: str | datetime.date | None) -> datetime.date:
    try:
        return datetime.date.fromisoformat(str(date or datetime.date.today())[:10])
    except ValueError:
        raise InputError(f"the run date must be written as YYYY-MM-DD, not {date!r}") from None


def _problems(pipeline: Pipeline, step: Step) -> Iterator[str]:
    """Inputs that are not there and that no earlier step makes."""
    made = {output for earlier in pipeline.steps[: pipeline.steps.index(step)] for output in earlier.outputs}
    for path in step.inputs + [path for path in step.paths(PRECEDENTS) if not _unmade(pipeline, path)]:
        try:
            if path not in made and identity(path) is None:
                yield f"{redacted(path)} does not exist"
        except HdscaleError as error:
            yield str(error)


def _unmade(pipeline: Pipeline, path: str) -> bool:
    """Whether this names something of the pipeline's own that its first run has yet to make."""
    shelves = [located(step.options["to"]) / CURRENT for step in pipeline.steps if step.kind == "publish"]
    if shelf := next((shelf for shelf in shelves if str(located(path)).startswith(f"{shelf}/")), None):
        return not shelf.exists()
    return any(path in step.outputs for step in pipeline.steps) and identity(path) is None


def _plan(pipeline: Pipeline, state: State, force: bool) -> Iterator[dict[str, Any]]:
    made: dict[str, Any] = {}
    stale: set[str] = set()
    for step in pipeline.steps:
        problems = list(_problems(pipeline, step))
        changed = force or problems or step.kind == "publish" or stale & set(step.paths(tuple(step.options)))
        runs = bool(changed or state.finished(step, signature(step)) is None)
        data = None if problems else estimates.extent(step, made)
        made |= dict.fromkeys(step.outputs, data and data._replace(raw=False))
        stale |= set(step.outputs) if runs else set()
        needs = estimates.needs(step, data)._asdict() if data else {}
        plan = {"name": step.name, "run": step.kind, "status": "run" if runs else "skip", "outputs": step.outputs}
        yield plan | needs | {"problems": problems}


class _Run:
    def __init__(self, pipeline: Pipeline, state: State, record: Record, force: bool, stack: ExitStack) -> None:
        self._pipeline, self._state, self._record, self._force, self._stack = pipeline, state, record, force, stack
        self._cluster = pipeline.cluster

    def all(self, on_step: Callable[[dict[str, Any]], None]) -> None:
        for step in self._pipeline.steps:
            for problem in _problems(self._pipeline, step):
                raise InputError(f"step {step.name}: {problem}")
        for step in self._pipeline.steps:
            entry, started = {"name": step.name, "run": step.kind, "options": step.options}, time.monotonic()
            try:
                self._one(step, entry)
            except BaseException as error:
                entry["status"] = _ENDINGS.get(exit_status(error), "failed")
                if isinstance(error, HdscaleError):
                    error.args = (f"step {step.name}: {error}",)
                raise
            finally:
                self._record.content["steps"].append(entry | {"seconds": round(time.monotonic() - started, 3)})
                on_step(self._record.cleaned(self._record.content["steps"][-1]))
            self._record.save()

    def _one(self, step: Step, entry: dict[str, Any]) -> None:
        if step.kind == "publish":
            # Its folder knows what is there already.
            entry |= reported(publish(**step.options)) | {"status": "done"}
            return
        signed = signature(step)
        if not self._force and (report := self._state.finished(step, signed)) is not None:
            entry |= report | {"status": "skipped"}
            return
        if self._cluster and KINDS[step.kind].clustered:
            self._stack.enter_context(connected(self._cluster))
            self._cluster = None
        own, holding = self._state.begin(step)
        absent = [key for key in PRECEDENTS if key in step.options and _unmade(self._pipeline, step.options[key])]
        options = {key: value for key, value in step.options.items() if key not in absent}
        options = ({"overwrite": own} if step.writes_file else {}) | options
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            result = KINDS[step.kind].load()(**options)
        entry |= (report := self._record.cleaned(reported(result)))
        if hasattr(result, "attrs"):
            require_converged(result, step.options.get("out", "its result"))
        self._state.finish(step, [*holding, signed], report)
        entry["status"] = "done"
