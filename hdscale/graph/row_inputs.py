"""Reading the options that give a value for each row: weights, times and groups."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hdscale.errors import InputError, quote_some
from hdscale.readers.options import Purpose
from hdscale.readers.side_inputs import read_row_values
from hdscale.readers.tables.cells import MISSING_WORDS
from hdscale.readers.tables.times import parse_times
from hdscale.store.labels import to_plain_values
from hdscale.store.matrix import Matrix

# The name of a column, or a value for each row.
type RowValues = str | ArrayLike


class Times(NamedTuple):
    """Times as plain numbers. Those that were dates are counted in days since 1970."""

    values: np.ndarray
    are_dates: bool


class Groups(NamedTuple):
    """The names of two groups, and each row's position in `names`, which is -1 for a row with no group."""

    names: np.ndarray
    of_row: np.ndarray


def set_columns_aside(*options: RowValues | None) -> Purpose:
    """Tell the reader that the columns which these options name are not nodes."""
    return Purpose(optional_attributes=[name for name in options if isinstance(name, str)])


def read_weights(matrix: Matrix, weights: RowValues | None) -> np.ndarray | None:
    """Return the rows' weights, scaled to a mean of 1."""
    if weights is None:
        return None
    values = read_row_values(matrix, weights, "weights")
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(float)
    is_invalid = ~(np.isfinite(numbers) & (numbers >= 0))
    if is_invalid.any() or not numbers.any():
        row = is_invalid.argmax()
        raise InputError(f"weights must be finite, at least 0 and not all 0, but row {row + 1} has {values.iloc[row]}")
    return numbers / numbers.mean()


def read_times(matrix: Matrix, time: RowValues | None) -> Times:
    """Return the rows' times, from the option `time` or else from what the matrix holds."""
    times = convert_times(read_row_values(matrix, _find_times(matrix) if time is None else time, "time"), "time")
    if times.values.min() == times.values.max():
        raise InputError("every row has the same time; name a column of times that vary with --time")
    return times


def convert_times(values: pd.Series, option: str) -> Times:
    """Turn the numbers, dates or texts of an option into numbers."""
    is_parsed = isinstance(values.dtype, np.dtype) and values.dtype.kind in "iufM"
    times = values.to_numpy() if is_parsed else parse_times(values, lambda row: f"{option}, row {row + 1}")
    are_dates = times.dtype.kind == "M"
    numbers = (times - np.datetime64(0, "s")) / np.timedelta64(1, "D") if are_dates else times.astype(float, copy=False)
    if not np.isfinite(numbers).all():
        raise InputError(f"{option} is missing in row {np.isfinite(numbers).argmin() + 1}")
    return Times(numbers, are_dates)


def _find_times(matrix: Matrix) -> RowValues:
    for name in ("date", "time"):
        if name in matrix.rows:
            return name
    labels = matrix.rows.index
    return labels if labels.dtype.kind == "M" else np.arange(len(labels), dtype=float)


def read_groups(matrix: Matrix, groups: RowValues) -> Groups:
    """Return the rows' groups, of which there must be two. A word for missing, other than "none", means no group."""
    values = read_row_values(matrix, groups, "groups")
    # Only the distinct values are turned into text, which takes far more memory than a number does.
    distinct = values.drop_duplicates()
    missing = distinct[distinct.astype(str).str.lower().isin(set(MISSING_WORDS) - {"none"})]
    codes, names = pd.factorize(values.mask(values.isin(missing)) if len(missing) else values, sort=True)
    if len(names) != 2:
        raise InputError(f"groups must have exactly two values, not {len(names)}: {quote_some(names)}")
    return Groups(to_plain_values(names), codes.astype(np.int8))
