"""What is known of a run before it starts: inputs that are lacking, and which steps would run."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from hdscale.errors import HdscaleError
from hdscale.pipeline import estimates
from hdscale.pipeline.intake import Intake
from hdscale.pipeline.spec import Pipeline, Step
from hdscale.pipeline.state import State, signature
from hdscale.pipeline.steps import PRECEDENTS
from hdscale.store.identity import identity
from hdscale.store.listing import absence
from hdscale.store.locations import CURRENT, located


def problems(pipeline: Pipeline, step: Step) -> Iterator[str]:
    """Inputs that are not there and that no earlier step makes. An append can do with earlier dates' files."""
    made = {output for earlier in pipeline.steps[: pipeline.steps.index(step)] for output in earlier.outputs}
    dated = {source.on(source.today) for source in step.sources if source.is_dated}
    for path in step.inputs + [path for path in step.paths(PRECEDENTS) if not unmade(pipeline, path)]:
        try:
            if path not in made and identity(path) is None and not (path in dated and Intake(step).has_work()):
                yield absence(path)
        except HdscaleError as error:
            yield str(error)


def unmade(pipeline: Pipeline, path: str) -> bool:
    """Whether this names something of the pipeline's own that its first run has yet to make."""
    links = [located(step.options["to"]) / CURRENT for step in pipeline.steps if step.kind == "publish"]
    if link := next((link for link in links if str(located(path)).startswith(f"{link}/")), None):
        return not link.exists()
    return any(path in step.outputs for step in pipeline.steps) and identity(path) is None


def plan(pipeline: Pipeline, state: State, force: bool) -> Iterator[dict[str, Any]]:
    made: dict[str, Any] = {}
    stale: set[str] = set()
    for step in pipeline.steps:
        found = list(problems(pipeline, step))
        runs = bool(found or step.kind == "publish" or stale & set(step.paths(tuple(step.options))))
        files = []
        if step.appends and not runs:
            files = [file for _, new in Intake(step).waiting() for file, _ in new]
            sources = [str(file.place) for file in files]
            step, runs = replace(step, options=step.options | {"source": sources}), bool(sources)
        elif not runs:
            runs = force or state.finished(step, signature(step)) is None
        data = None if found else estimates.extent(step, made)
        made |= dict.fromkeys(step.outputs, data and data._replace(raw=False))
        stale |= set(step.outputs) if runs else set()
        needs = estimates.needs(step, data)._asdict() if data else {}
        entry = {"name": step.name, "run": step.kind, "status": "run" if runs else "skip", "outputs": step.outputs}
        yield entry | needs | {"problems": found, "takes": list(map(str, files))}
