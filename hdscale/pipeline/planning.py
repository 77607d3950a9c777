"""What is known of a run before it starts: which inputs are missing, and which steps would run."""

from collections.abc import Iterator
from dataclasses import replace

from hdscale.declarations.sizes import DataSize
from hdscale.errors import HdscaleError
from hdscale.pipeline.appending import AppendStep
from hdscale.pipeline.definition import Pipeline, Step
from hdscale.pipeline.estimates import estimate_data_size, estimate_needs
from hdscale.pipeline.record import StepRecord
from hdscale.pipeline.state import State, hash_step
from hdscale.store.files.input_files import describe_empty_source
from hdscale.store.files.locations import CURRENT_RELEASE, parse_location
from hdscale.store.identity import identify_data


def find_missing_inputs(pipeline: Pipeline, step: Step) -> list[str]:
    """A message for each input that is not there and that no earlier step makes."""
    made_earlier = {output for earlier in pipeline.steps_before(step) for output in earlier.outputs}
    todays_files = {source.path_on(source.today) for source in step.sources if source.is_dated}
    earlier_results = [path for path in step.earlier_results.values() if not is_yet_to_be_made(pipeline, path)]
    messages = []
    for path in step.inputs + earlier_results:
        try:
            if path in made_earlier or identify_data(path) is not None:
                continue
            # An append can do without today's file if it has those of earlier dates to take.
            if not (path in todays_files and AppendStep(step).has_work()):
                messages.append(describe_empty_source(path))
        except HdscaleError as error:
            messages.append(str(error))
    return messages


def is_yet_to_be_made(pipeline: Pipeline, path: str) -> bool:
    """Whether this names something of the pipeline's own that its first run has yet to make."""
    for step in pipeline.steps:
        if step.is_publish:
            link = parse_location(step.options["to"]) / CURRENT_RELEASE
            if str(parse_location(path)).startswith(f"{link}/"):
                return not link.exists()
    return any(path in step.outputs for step in pipeline.steps) and identify_data(path) is None


def plan_steps(pipeline: Pipeline, state: State, force: bool) -> Iterator[StepRecord]:
    """For each step, whether a run would take it, what it would need, and what would stop it."""
    output_sizes: dict[str, DataSize | None] = {}
    changed_outputs: set[str] = set()
    for step in pipeline.steps:
        problems = find_missing_inputs(pipeline, step)
        new_files = []
        if problems or step.is_publish or changed_outputs.intersection(step.texts()):
            would_run = True
        elif step.is_append:
            new_files = [file for _, recorded in AppendStep(step).find_waiting() for file, _ in recorded]
            step = replace(step, options=step.options | {"source": [str(file.place) for file in new_files]})
            would_run = bool(new_files)
        else:
            would_run = force or state.earlier_outcome(step, hash_step(step)) is None
        if would_run:
            changed_outputs.update(step.outputs)

        data = None if problems else estimate_data_size(step, output_sizes)
        output_sizes |= dict.fromkeys(step.outputs, data._replace(needs_parsing=False) if data else None)
        yield {
            "name": step.name,
            "run": step.command,
            "status": "run" if would_run else "skip",
            "outputs": step.outputs,
            **(estimate_needs(step, data)._asdict() if data else {}),
            "problems": problems,
            "takes": list(map(str, new_files)),
        }
