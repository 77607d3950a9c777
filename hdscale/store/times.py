"""The times of entries are kept as seconds since 1970, whatever unit they came in, so that any two compare."""

from typing import Any

import numpy as np
import pandas as pd

# As seconds this would be the year 2286, and as milliseconds it is in 1970. Each finer unit begins 1,000 times higher.
_UNIT_STARTS = 1e10 * np.array([1, 1e3, 1e6])
# Seconds since 1970 between these, from 1973 to 2103, are likely to be the time of something.
LIKELY_SECONDS = 1e8, 4.2e9
_DIGIT_FORMATS = {14: "%Y%m%d%H%M%S", 12: "%Y%m%d%H%M", 8: "%Y%m%d"}
_SAMPLE = 1000


def date_digits(numbers: np.ndarray) -> int:
    """How many digits a date has among these numbers, as 20270131 has 8; or 0 if the first are not all likely times."""
    sample = numbers[numbers == numbers][:_SAMPLE]
    for digits in _DIGIT_FORMATS if len(sample) else ():
        # The longer forms could also be milliseconds, so nothing else may stand among them.
        if digits == 8 or _could_be_dates(sample, digits).all():
            seconds = in_seconds(sample, digits)
            if (_could_be_dates(sample, digits) & (seconds == seconds) | _is_likely(seconds)).all():
                return digits
    return 0


def in_seconds(numbers: np.ndarray, digits: int) -> np.ndarray:
    """Counts since 1970, whose size shows their unit, and dates of so many `digits`, with NaN for an impossible one."""
    seconds = numbers
    if (np.abs(numbers) >= _UNIT_STARTS[0]).any():
        seconds = numbers / np.array([1, 1e3, 1e6, 1e9])[unit_of(numbers)]
    if digits and (dated := _could_be_dates(numbers, digits)).any():
        distinct, places = np.unique(numbers[dated], return_inverse=True)
        written = [f"{number:.15g}" for number in distinct]
        dates = pd.to_datetime(written, format=_DIGIT_FORMATS[digits], errors="coerce").to_numpy()
        seconds = seconds.copy()
        seconds[dated] = since_1970(dates)[places]
    return seconds


def _could_be_dates(numbers: np.ndarray, digits: int) -> np.ndarray:
    return (numbers >= 1900 * 10 ** (digits - 4)) & (numbers < 2100 * 10 ** (digits - 4))


def _is_likely(seconds: np.ndarray) -> np.ndarray:
    return (seconds > LIKELY_SECONDS[0]) & (seconds < LIKELY_SECONDS[1])


def unit_of(counts: Any) -> Any:
    """0 for seconds since 1970, 1 for milliseconds, 2 for microseconds and 3 for nanoseconds."""
    return np.searchsorted(_UNIT_STARTS, np.abs(counts), "right")


def since_1970(times: np.ndarray) -> np.ndarray:
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")


class TimesInSeconds:
    """The times of a store by hdscale 0.1.0, which kept numbers in the unit that they came in."""

    dtype = np.dtype(float)

    def __init__(self, stored: Any) -> None:
        self._stored, self.shape = stored, stored.shape
        self._digits: int | None = None

    def __getitem__(self, span: slice) -> np.ndarray:
        if self._digits is None:
            self._digits = date_digits(self._stored[:_SAMPLE])
        return in_seconds(self._stored[span], self._digits)
