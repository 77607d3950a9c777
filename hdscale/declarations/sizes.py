"""The terms in which a package estimates what its functions will need, for a pipeline's dry run.

Its `estimates.py` may have two tables, keyed by `Function`. `FOOTPRINTS` holds functions from a `DataSize` and the
options to a `Footprint`. `OUTPUT_SIZES`, for those that make data, holds functions from the options to a `DataSize`.
"""

from typing import NamedTuple, Self


class DataSize(NamedTuple):
    """`nbytes` is what the values take in memory."""

    rows: int
    columns: int
    entries: int
    nbytes: int
    needs_parsing: bool

    @classmethod
    def dense(cls, rows: int, columns: int, itemsize: int, *, needs_parsing: bool) -> Self:
        return cls(rows, columns, rows * columns, rows * columns * itemsize, needs_parsing)

    @property
    def is_sparse(self) -> bool:
        return self.entries < self.rows * self.columns


class Footprint(NamedTuple):
    """What a function holds if there is room. If not, data are read again, and a solver's state goes to disk."""

    data_bytes: int
    solver_bytes: int = 0
