"""What the command `hdscale run` prints: each step as it ends, or the plan of a dry run."""

from collections.abc import Callable, Iterable
from typing import Any

from dask.utils import format_bytes

from hdscale.errors import InputError
from hdscale.pipeline.api import run_pipeline
from hdscale.pipeline.record import StepRecord


def run_and_print(show: Callable[[Iterable[str]], None], /, **options: Any) -> bool:
    """A step that does not converge raises `GateFailed`, so a run that returns has converged."""
    record = run_pipeline(**options, on_step=lambda step: show(_describe_step(step)))
    if options.get("dry_run"):
        steps = record["steps"]
        show(_describe_plan(steps))
        if problems := [f"step {step['name']}: {problem}" for step in steps for problem in step["problems"]]:
            raise InputError("; ".join(problems))
    return True


def _describe_step(step: StepRecord) -> list[str]:
    heading = f"{step['name']} ({step['run']}): {step['status']}"
    if step["status"] == "skipped":
        return [heading]
    details = list(step.get("summary", []))
    if step["status"] == "done" and "out" in step["options"]:
        details.append(f"Wrote {step['options']['out']}")
    return [f"{heading} in {step['seconds']:.1f} s", *(f"  {line}" for line in details)]


def _describe_plan(steps: list[StepRecord]) -> list[str]:
    rows = [["Step", "Runs", "Would", "Memory", "Scratch", "Writes"]]
    for step in steps:
        sizes = [format_bytes(step[key]) if key in step else "-" for key in ("memory", "scratch")]
        rows.append([step["name"], step["run"], step["status"], *sizes, ", ".join(step["outputs"])])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    lines.append("Sizes are rough estimates.")
    for step in steps:
        if step["takes"]:
            lines += [f"{step['name']} would take:", *(f"  {name}" for name in step["takes"])]
    return lines
