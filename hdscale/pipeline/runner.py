"""Running a pipeline, or showing what a run would do."""

import datetime
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import Any

from hdscale.errors import HdscaleError, InputError, exit_status
from hdscale.execution.clusters import read_config
from hdscale.pipeline.planning import plan
from hdscale.pipeline.record import Record, ending
from hdscale.pipeline.run import Run
from hdscale.pipeline.spec import read_pipeline
from hdscale.pipeline.state import State
from hdscale.store.locations import located, make_folder, reaching
from hdscale.store.locks import locked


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
        return {"pipeline": pipeline.name, "steps": list(plan(pipeline, State(folder), force))}
    with reaching(folder):
        make_folder(folder)
    with locked(folder / "hdscale.lock", f"the outputs of {path}"):
        record = Record(pipeline, folder)
        record.save(status="running")
        try:
            with ExitStack() as stack:
                Run(pipeline, State(folder), record, force, stack, on_step or (lambda _: None)).all()
        except BaseException as error:
            status = exit_status(error)
            with suppress(OSError, HdscaleError):
                record.save(status=ending(error), exit_status=status, error=str(error))
            raise
        record.save(status="done", exit_status=0)
    return record.content


def _as_date(date: str | datetime.date | None) -> datetime.date:
    try:
        return datetime.date.fromisoformat(str(date or datetime.date.today())[:10])
    except ValueError:
        raise InputError(f"the run date must be written as YYYY-MM-DD, not {date!r}") from None
