"""Rough sizes of what a step will need, for a dry run. Each package has its own formulas, in its `estimates.py`."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from dask.utils import parse_bytes

from hdscale.catalogue import look_up_function
from hdscale.declarations.sizes import DataSize, Footprint
from hdscale.execution.budget import MIB, free_memory
from hdscale.pipeline.definition import Step
from hdscale.pipeline.input_sizes import measure_input
from hdscale.store.format.opening import read_kind

# The interpreter, the libraries and the compiled kernels.
_BASE_BYTES = 350 * MIB
# A stored model is taken to have two factors of this rank.
_TYPICAL_RANK = 64


class Needs(NamedTuple):
    """Bytes of memory and of scratch space."""

    memory: int
    scratch: int


def estimate_data_size(step: Step, output_sizes: Mapping[str, DataSize | None]) -> DataSize | None:
    """The size of the step's data, or of the data behind its model. `output_sizes` are those of earlier steps."""
    if size_of_output := look_up_function(step.function, "estimates", "OUTPUT_SIZES"):
        return size_of_output(_with_defaults(step))
    paths = step.texts(("source", "data")) or step.texts(("fit",))
    if step.is_append and read_kind(step.options["out"]):
        paths.append(step.options["out"])
    sizes = [output_sizes[path] if path in output_sizes else measure_input(path) for path in paths]
    known = [size for size in sizes if size]
    if not known or len(known) < len(sizes):
        return None
    largest = max(known, key=lambda size: size.nbytes)
    return largest._replace(entries=sum(size.entries for size in known), nbytes=sum(size.nbytes for size in known))


def estimate_needs(step: Step, data: DataSize) -> Needs:
    """With no limit everything is held. Under one, what does not fit is read again or kept in scratch space."""
    footprint = _estimate_footprint(step, data)
    parsing_bytes = 0
    is_model_only = "fit" in step.options and "data" not in step.options
    if data.needs_parsing and not is_model_only:
        # Sorting a long table holds its entries three times: as read, in buckets, and in order.
        parsing_bytes = data.nbytes * (3 if data.is_sparse else 2)

    limit = step.options.get("memory_limit")
    most_memory = _BASE_BYTES + free_memory(None, 0) if limit is None else parse_bytes(limit)
    room = max(most_memory - _BASE_BYTES, 0) // 2
    scratch = 0
    if parsing_bytes > room // 2:
        scratch += parsing_bytes
    if footprint.solver_bytes > room:
        scratch += footprint.solver_bytes
    memory = _BASE_BYTES + max(parsing_bytes, footprint.data_bytes + footprint.solver_bytes)
    return Needs(min(most_memory, memory), math.ceil(scratch))


def _estimate_footprint(step: Step, data: DataSize) -> Footprint:
    if footprint := look_up_function(step.function, "estimates", "FOOTPRINTS"):
        return footprint(data, _with_defaults(step))
    if "fit" in step.options:
        return Footprint(8 * _TYPICAL_RANK * (data.rows + data.columns))
    return Footprint(data.nbytes)


def _with_defaults(step: Step) -> dict[str, Any]:
    return {name: option.default for name, option in step.function.options.items()} | step.options
