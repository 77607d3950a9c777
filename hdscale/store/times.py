"""The times of entries, which are kept as seconds since 1970 so that any two can be compared.

A number in a column of times may count seconds or a finer unit since 1970, or spell a date, as 20270131 does.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hdscale.store.matrix import Sliceable

# As seconds this would be the year 2286, and as milliseconds it is in 1970. Each finer unit begins 1,000 times higher.
_UNIT_STARTS = 1e10 * np.array([1, 1e3, 1e6])
# Seconds since 1970 between these, from 1973 to 2103, are likely to be the time of something.
LIKELY_SECONDS = 1e8, 4.2e9
# How to parse a number that spells a date, by its number of digits.
_DATE_FORMATS = {14: "%Y%m%d%H%M%S", 12: "%Y%m%d%H%M", 8: "%Y%m%d"}
_SAMPLE_SIZE = 1000


def count_date_digits(numbers: np.ndarray) -> int:
    """Find how many digits the dates among these numbers have, or 0 if the first numbers are not all likely times."""
    sample = numbers[~np.isnan(numbers)][:_SAMPLE_SIZE]
    if not len(sample):
        return 0
    for digits in _DATE_FORMATS:
        # The longer forms could also be milliseconds, so nothing else may stand among them.
        if digits == 8 or _could_be_dates(sample, digits).all():
            seconds = numbers_to_seconds(sample, digits)
            is_valid_date = _could_be_dates(sample, digits) & ~np.isnan(seconds)
            if (is_valid_date | _are_likely(seconds)).all():
                return digits
    return 0


def numbers_to_seconds(numbers: np.ndarray, digits: int) -> np.ndarray:
    """Convert counts since 1970, whose size shows their unit, and dates of so many `digits` to seconds.

    An impossible date becomes NaN. If `digits` is 0, no number is taken for a date.
    """
    seconds = numbers
    if (np.abs(numbers) >= _UNIT_STARTS[0]).any():
        seconds = numbers / np.array([1, 1e3, 1e6, 1e9])[guess_time_unit(numbers)]
    if not digits:
        return seconds
    is_date = _could_be_dates(numbers, digits)
    if is_date.any():
        distinct, positions = np.unique(numbers[is_date], return_inverse=True)
        written = [f"{number:.15g}" for number in distinct]
        dates = pd.to_datetime(written, format=_DATE_FORMATS[digits], errors="coerce").to_numpy()
        seconds = seconds.copy()
        seconds[is_date] = datetimes_to_seconds(dates)[positions]
    return seconds


def _could_be_dates(numbers: np.ndarray, digits: int) -> np.ndarray:
    return (numbers >= 1900 * 10 ** (digits - 4)) & (numbers < 2100 * 10 ** (digits - 4))


def _are_likely(seconds: np.ndarray) -> np.ndarray:
    return (seconds > LIKELY_SECONDS[0]) & (seconds < LIKELY_SECONDS[1])


def guess_time_unit(counts: ArrayLike) -> np.ndarray:
    """Guess the unit of counts since 1970: 0 for seconds, 1 for milliseconds, 2 for micro- and 3 for nanoseconds."""
    return np.searchsorted(_UNIT_STARTS, np.abs(counts), "right")


def datetimes_to_seconds(times: np.ndarray) -> np.ndarray:
    """Convert `datetime64` values to seconds since 1970."""
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")


class TimesInSeconds:
    """Converts, as they are read, the times in a store by hdscale 0.1.0, which kept them in the unit they came in."""

    dtype = np.dtype(float)

    def __init__(self, stored: Sliceable) -> None:
        self._stored = stored
        self.shape = stored.shape
        self._digits: int | None = None

    def __getitem__(self, span: slice) -> np.ndarray:
        if self._digits is None:
            self._digits = count_date_digits(self._stored[:_SAMPLE_SIZE])
        return numbers_to_seconds(self._stored[span], self._digits)
