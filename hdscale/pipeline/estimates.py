"""Rough sizes of what a step will need, from its input's metadata or first lines."""

import inspect
import math
from typing import Any, NamedTuple

from dask.utils import parse_bytes

from hdscale.completion.options import CompletionOptions
from hdscale.execution.budget import MIB, free_memory
from hdscale.pipeline.extents import Extent, extent_of
from hdscale.pipeline.spec import Step
from hdscale.pipeline.steps import KINDS
from hdscale.store.folder import kind_of

# The interpreter, the libraries and the compiled kernels.
_BASE = 350 * MIB


class Needs(NamedTuple):
    """Bytes of memory and of scratch space."""

    memory: int
    scratch: int


def extent(step: Step, made: dict[str, Extent | None]) -> Extent | None:
    """That of the step's data, or of the data behind its model. `made` holds those of earlier steps' outputs."""
    options = step.options
    if step.kind.startswith("simulate"):
        return _simulated(step)
    given = step.paths(("source", "data")) or step.paths(("fit",))
    given += [options["out"]] if options.get("append") and kind_of(options["out"]) else []
    parts = [made[path] if path in made else extent_of(path) for path in given]
    known = [part for part in parts if part]
    if not known or len(known) < len(parts):
        return None
    return max(known, key=lambda part: part.size)._replace(
        entries=sum(part.entries for part in known), size=sum(part.size for part in known)
    )


def _simulated(step: Step) -> Extent:
    parameters = inspect.signature(KINDS[step.kind].load()).parameters
    options: dict[str, Any] = {name: parameter.default for name, parameter in parameters.items()} | step.options
    rows, columns = (
        options.get(one) or options.get(other) or 1 for one, other in (("rows", "samples"), ("columns", "nodes"))
    )
    entries = options.get("entries", rows * columns)
    each = 8 if "entries" in options else 1 if step.kind.endswith("ising") else 4
    return Extent(rows, columns, entries, each * entries, raw=True)


def needs(step: Step, data: Extent) -> Needs:
    """With no limit everything is held. Under one, what does not fit is read again or parked in scratch space."""
    short, long = sorted((data.rows, data.columns))
    # Sorting a raw file holds its entries as read, in buckets, and in order.
    reading = data.raw * data.size * (3 if data.entries < short * long else 2)
    held = state = 0
    if step.kind == "complete" or (step.kind == "decompose" and data.entries < short * long):
        rank = min(step.options.get("max_rank") or CompletionOptions().rank_cap(data.entries), short)
        held, state = 8 * data.entries, 8 * data.entries + 4 * rank * (5 * long + 28 * short)
    elif step.kind in ("decompose", "robust-pca", "apply-background"):
        held, state = data.size + data.size // 4, 40 * 32 * (long + 4 * short)
    elif step.kind == "svd":
        held = data.size + 8 * (step.options["k"] + 16) * (14 * short + long)
    elif step.kind == "latent-graph":
        held = data.size + 96 * data.columns**2
    elif "graph" in step.kind:
        held = 2 * data.size + 40 * min(data.columns, 512) * (data.columns + min(data.rows, 4096))
    elif "fit" in step.options:
        held, reading = 8 * 64 * (short + long), reading * ("data" in step.options)
    elif step.kind != "ingest" and not step.kind.startswith("simulate"):
        held = data.size
    limit = step.options.get("memory_limit")
    most = _BASE + free_memory(None, 0) if limit is None else parse_bytes(limit)
    room = max(most - _BASE, 0) // 2
    scratch = reading * (reading > room // 2) + state * (state > room)
    return Needs(min(most, _BASE + max(reading, held + state)), math.ceil(scratch))
