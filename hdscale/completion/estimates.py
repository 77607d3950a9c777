"""Rough sizes of what these functions hold in memory, for a pipeline's dry run."""

from collections.abc import Mapping
from typing import Any

from hdscale.completion.options import COMPLETE, CompletionOptions
from hdscale.declarations.sizes import DataSize, Footprint


def estimate_completion(data: DataSize, options: Mapping[str, Any]) -> Footprint:
    """The solver keeps a residual for each entry and a few copies of the rows' factors, and many of the columns'."""
    shorter, longer = sorted((data.rows, data.columns))
    rank = min(CompletionOptions(max_rank=options["max_rank"]).rank_cap(data.entries), shorter)
    return Footprint(8 * data.entries, 8 * data.entries + 4 * rank * (5 * longer + 28 * shorter))


FOOTPRINTS = {COMPLETE: estimate_completion}
