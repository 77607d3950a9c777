"""Commands for batch jobs."""

from functools import partial
from typing import Any

import click

import hdscale
from hdscale.cli import options
from hdscale.cli.options import option
from hdscale.cli.running import call, say
from hdscale.errors import InputError


def _settings(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise click.BadParameter("write it as NAME=VALUE")
    return dict(text.split("=", 1) for text in texts)


@click.command()
@click.argument("pipeline")
@option("--set parameters", "NAME=VALUE", "Give a parameter; may be repeated.", multiple=True, callback=_settings)
@option("--date", "YYYY-MM-DD", "What ${date} stands for. [today]")
@option("--dry-run", bool, "Check the file and show the plan, with estimates of memory and scratch space.")
@option("--force", bool, "Run the steps that are up to date too.")
@options.combine(options.memory, options.cluster, options.quiet)
def run(pipeline: str, cluster: str | None, **given: Any) -> None:
    """Run the steps of a YAML file, going on from where an earlier run stopped."""
    record = call(partial(hdscale.run_pipeline, cluster=cluster, on_step=_show_step), pipeline, **given)
    if given["dry_run"]:
        _show_plan(record["steps"])


def _show_step(step: dict[str, Any]) -> None:
    took = "" if step["status"] == "skipped" else f" in {step['seconds']:.1f} s"
    lines = step.get("summary", []) if took else []
    wrote = [f"Wrote {step['options']['out']}"] if step["status"] == "done" and "out" in step["options"] else []
    say([f"{step['name']} ({step['run']}): {step['status']}{took}", *(f"  {line}" for line in lines + wrote)])


def _show_plan(steps: list[dict[str, Any]]) -> None:
    from dask.utils import format_bytes

    rows = [["Step", "Runs", "Would", "Memory", "Scratch", "Writes"]]
    for step in steps:
        sizes = [format_bytes(step[key]) if key in step else "-" for key in ("memory", "scratch")]
        rows.append([step["name"], step["run"], step["status"], *sizes, ", ".join(step["outputs"])])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    say(["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows] + ["Sizes are rough estimates."])
    for step in (step for step in steps if step["takes"]):
        say([f"{step['name']} would take:", *(f"  {name}" for name in step["takes"])])
    if problems := [f"step {step['name']}: {problem}" for step in steps for problem in step["problems"]]:
        raise InputError("; ".join(problems))


@click.command()
@click.argument("folder")
@option("--to", "NUMBER", "The release to go to. [the one that was current before]")
def rollback(folder: str, to: str | None) -> None:
    """Make an earlier release of a published folder the current one, and take out the data appended since."""
    say([f"Release {call(hdscale.rollback, folder, to=to)} is now current."])


COMMANDS = (run, rollback)
