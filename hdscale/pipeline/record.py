"""The JSON record of a run, rewritten after every step."""

import datetime
import json
import math
import platform
import re
import time
from importlib import metadata
from typing import Any

import xarray as xr

from hdscale import __version__
from hdscale.errors import exit_status, redacted
from hdscale.pipeline.spec import Pipeline
from hdscale.reporting.summary import summarise
from hdscale.store.locations import make_folder, write_file

_LIBRARIES = ("numpy", "scipy", "numba", "dask", "distributed", "zarr", "xarray", "pandas", "pyarrow")
_ENDINGS = {0: "done", 2: "bad input", 3: "gate failed", 4: "busy", 130: "interrupted", 143: "interrupted"}
_SECRET = re.compile(r"secret|passw|token|credential|key", re.IGNORECASE)


class Record:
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
        self.content = self.cleaned(self.content | fields | {"seconds": round(time.monotonic() - self._started, 3)})
        for path in self._paths:
            write_file(path, json.dumps(self.content, indent=1).encode())

    def cleaned(self, value: Any) -> Any:
        """As strict JSON can hold it, and with no credential."""
        if isinstance(value, dict):
            return {str(key): self.cleaned(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(self.cleaned, value))
        if value is None or isinstance(value, int | float):
            return value if value is None or math.isfinite(value) else None
        text = redacted(value)
        for secret in self._secrets:
            text = "***" if text == secret else text.replace(secret, "***") if len(secret) >= 8 else text
        return text


def ending(error: BaseException) -> str:
    """The status of a run or a step that ended with this error."""
    return _ENDINGS.get(exit_status(error), "failed")


def reported(result: Any) -> dict[str, Any]:
    """A step's lines for people and its figures for programs."""
    result = result[0] if isinstance(result, tuple) else result
    if not isinstance(result, xr.Dataset | xr.DataArray):
        return {"summary": [], "figures": {}}
    figures: dict[str, Any] = {
        name: value for name, value in result.attrs.items() if isinstance(value, int | float | str)
    }
    if "rmse" in getattr(result, "data_vars", ()):
        figures |= {name: result[name].values[0].item() for name in ("count", "rmse", "mae")}
    elif result.sizes:
        figures |= {"sizes": dict(result.sizes)}
    if isinstance(result, xr.DataArray) or "kind" in result.attrs:
        return {"summary": result.attrs.get("summary") or summarise(result), "figures": figures}
    counts = ", ".join(f"{name}: {value:,.10g}" for name, value in figures.items() if isinstance(value, int | float))
    return {"summary": result.attrs.get("summary", [counts]), "figures": figures}
