"""The public functions of batch jobs."""

import datetime
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from hdscale.declarations.public import public
from hdscale.declarations.shared import Location, Size
from hdscale.errors import HdscaleError, InputError, exit_status
from hdscale.execution.clusters import read_config
from hdscale.pipeline.definition import read_pipeline
from hdscale.pipeline.options import ROLLBACK, RUN_PIPELINE
from hdscale.pipeline.planning import plan_steps
from hdscale.pipeline.record import Record, StepRecord, status_after
from hdscale.pipeline.rolling_back import roll_back
from hdscale.pipeline.run import Run
from hdscale.pipeline.state import State
from hdscale.store.files.locations import make_folder, parse_location, translate_storage_errors
from hdscale.store.files.locks import hold_lock


@public(RUN_PIPELINE)
def run_pipeline(
    path: Location,
    *,
    parameters: Mapping[str, Any] | None = None,
    date: str | datetime.date | None = None,
    dry_run: bool = False,
    force: bool = False,
    cluster: str | None = None,
    memory_limit: Size | None = None,
    on_step: Callable[[StepRecord], None] | None = None,
) -> dict[str, Any]:
    """Run those steps of a YAML file that are not up to date.

    Raises
    ------
    GateFailed
        If a step does not converge or a gate's condition is not met.
    Busy
        If another run of the pipeline holds its lock.

    Examples
    --------
    >>> from pathlib import Path
    >>> import hdscale
    >>> _ = Path("job.yaml").write_text('''
    ... steps:
    ...   samples: {run: simulate gaussian, nodes: 5, out: samples.zarr}
    ...   network: {run: graph, data: samples.zarr, out: network.zarr}
    ... ''')
    >>> [step["status"] for step in hdscale.run_pipeline("job.yaml")["steps"]]
    ['done', 'done']
    >>> [step["status"] for step in hdscale.run_pipeline("job.yaml")["steps"]]
    ['skipped', 'skipped']
    """
    pipeline = read_pipeline(path, parameters or {}, _as_date(date), cluster, memory_limit)
    if pipeline.cluster:
        read_config(pipeline.cluster)
    folder = parse_location(pipeline.state)
    if dry_run:
        return {"pipeline": pipeline.name, "steps": list(plan_steps(pipeline, State(folder), force))}
    with translate_storage_errors(folder):
        make_folder(folder)
    with hold_lock(folder / "hdscale.lock", f"the outputs of {path}"):
        record = Record(pipeline, folder)
        record.save(status="running")
        try:
            Run(pipeline, State(folder), record, force=force, on_step=on_step).run_steps()
        except BaseException as error:
            with suppress(OSError, HdscaleError):
                record.save(status=status_after(error), exit_status=exit_status(error), error=str(error))
            raise
        record.save(status="done", exit_status=0)
    return record.content


@public(ROLLBACK)
def rollback(folder: Location, *, to: str | int | None = None) -> str:
    """Make an earlier release of a published folder the current one.

    Data that a pipeline appended after that release are taken out of their store, and a warning says where they are set
    aside. Going forward again with `to` puts them back.

    Examples
    --------
    >>> from pathlib import Path
    >>> import hdscale
    >>> _ = Path("job.yaml").write_text("steps: {release: {run: publish, outputs: list.txt, to: served}}")
    >>> for text in ("good", "mistaken"):
    ...     _ = Path("list.txt").write_text(text)
    ...     _ = hdscale.run_pipeline("job.yaml")
    >>> hdscale.rollback("served")
    '000001'
    >>> Path("served/current/list.txt").read_text()
    'good'
    """
    return roll_back(folder, to)


def _as_date(date: str | datetime.date | None) -> datetime.date:
    try:
        return datetime.date.fromisoformat(str(date or datetime.date.today())[:10])
    except ValueError:
        raise InputError(f"the run date must be written as YYYY-MM-DD, not {date!r}") from None
