"""The JSON record of a run, rewritten after every step."""

import datetime
import json
import math
import platform
import re
import time
from importlib import metadata
from typing import Any

from hdscale import __version__
from hdscale.declarations.functions import Function
from hdscale.errors import exit_status, redact_urls
from hdscale.pipeline.definition import Pipeline
from hdscale.reporting.summary import summarise
from hdscale.store.files.locations import make_folder, write_file

_LIBRARIES = ("numpy", "scipy", "numba", "dask", "distributed", "zarr", "xarray", "pandas", "pyarrow")
_STATUS_OF_EXIT = {0: "done", 2: "bad input", 3: "gate failed", 4: "busy", 130: "interrupted", 143: "interrupted"}
_SECRET = re.compile(r"secret|passw|token|credential|key", re.IGNORECASE)


# What the record holds of one step.
type StepRecord = dict[str, Any]
# A shorter secret could be part of any text, so it is masked only where it is a whole value.
_SHORTEST_SECRET_MASKED_IN_TEXT = 8


class Record:
    """`content` is written both to a file named by the time of the run and to `last-run.json`."""

    def __init__(self, pipeline: Pipeline, folder: Any) -> None:
        now = datetime.datetime.now(datetime.UTC)
        self._paths = folder / "runs" / f"{now:%Y%m%dT%H%M%S.%fZ}.json", folder / "last-run.json"
        self._started = time.monotonic()
        self._secrets = [str(value) for name, value in pipeline.parameters.items() if _SECRET.search(name) and value]
        make_folder(folder / "runs")
        self.content: dict[str, Any] = {
            "pipeline": pipeline.name,
            "date": pipeline.date.isoformat(),
            "started": now.isoformat(timespec="seconds"),
            "host": platform.node(),
            "cluster": pipeline.cluster,
            "parameters": pipeline.parameters,
            "versions": {"hdscale": __version__, "python": platform.python_version()}
            | {name: metadata.version(name) for name in _LIBRARIES},
            "steps": [],
        }

    def save(self, **fields: Any) -> None:
        self.content = self.sanitise(self.content | fields | {"seconds": round(time.monotonic() - self._started, 3)})
        for path in self._paths:
            write_file(path, json.dumps(self.content, indent=1).encode())

    def sanitise(self, value: Any) -> Any:
        """The value as strict JSON can hold it, with every credential masked."""
        if isinstance(value, dict):
            return {str(key): self.sanitise(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.sanitise, value))
        if value is None or isinstance(value, int | float):
            return value if value is None or math.isfinite(value) else None
        text = redact_urls(value)
        for secret in self._secrets:
            if text == secret or len(secret) >= _SHORTEST_SECRET_MASKED_IN_TEXT:
                text = text.replace(secret, "***")
        return text


def status_after(error: BaseException) -> str:
    """The status of a run or a step that ended with this error."""
    return _STATUS_OF_EXIT.get(exit_status(error), "failed")


def describe_outcome(function: Function, returned: Any) -> StepRecord:
    """A step's lines for people and its figures for programs, from what its function returned."""
    if returned is None:
        return {"summary": [], "figures": {}}
    summary = (function.describe or summarise)(returned)
    # A simulation returns its data and then its truth.
    result = returned[0] if isinstance(returned, tuple) else returned
    figures = {name: value for name, value in result.attrs.items() if isinstance(value, int | float | str)}
    return {"summary": summary, "figures": figures | ({"sizes": dict(result.sizes)} if result.sizes else {})}
