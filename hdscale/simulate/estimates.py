"""Rough sizes of what these functions write and hold in memory, for a pipeline's dry run."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from hdscale.declarations.sizes import DataSize, Footprint
from hdscale.simulate.options import (
    FUNCTIONS,
    GAUSSIAN,
    ISING,
    LOW_RANK_SPARSE,
    PICTURE,
    RATINGS,
    SEQUENCES,
    STEREO,
    TRANSMISSION,
)


def _size_of_table(rows: str, columns: str, itemsize: int, options: Mapping[str, Any]) -> DataSize:
    """`rows` and `columns` name the options that give the shape."""
    return DataSize.dense(options[rows] or 1, options[columns] or 1, itemsize, needs_parsing=True)


def _size_of_ratings(options: Mapping[str, Any]) -> DataSize:
    entries = options["entries"]
    return DataSize(options["rows"], options["columns"], entries, nbytes=8 * entries, needs_parsing=True)


OUTPUT_SIZES = {
    ISING: partial(_size_of_table, "samples", "nodes", 1),
    GAUSSIAN: partial(_size_of_table, "samples", "nodes", 4),
    RATINGS: _size_of_ratings,
    LOW_RANK_SPARSE: partial(_size_of_table, "rows", "columns", 4),
    PICTURE: partial(_size_of_table, "height", "width", 4),
    STEREO: partial(_size_of_table, "height", "width", 8),
    SEQUENCES: partial(_size_of_table, "samples", "length", 4),
    # The length of a codeword is in the model, which may not exist yet.
    TRANSMISSION: lambda options: DataSize.dense(options["frames"], 1, 4, needs_parsing=True),
}
# The data are streamed to their store.
FOOTPRINTS = dict.fromkeys(FUNCTIONS, lambda data, options: Footprint(0))
