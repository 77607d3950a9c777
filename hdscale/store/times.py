"""The times of entries are kept as seconds since 1970, whatever unit they came in, so that any two compare."""

from typing import Any

import numpy as np
import pandas as pd

# As seconds this would be the year 5138, and as milliseconds it is 1973. Each finer unit begins 1,000 times higher.
_LEAST_MILLISECONDS = 1e11
_UNIT_STARTS = _LEAST_MILLISECONDS * np.array([1, 1e3, 1e6])
_DIGIT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SAMPLE = 1000


def digit_format(numbers: np.ndarray) -> str:
    """The format of the first numbers if they are all dates written as digits, such as 20270131, and else ""."""
    sample = numbers[numbers == numbers][:_SAMPLE]
    for digits, pattern in _DIGIT_FORMATS.items():
        years = sample // 10 ** (digits - 4)
        if len(sample) and ((years >= 1900) & (years < 2100)).all() and not np.isnan(in_seconds(sample, pattern)).any():
            return pattern
    return ""


def in_seconds(numbers: np.ndarray, pattern: str) -> np.ndarray:
    """Dates of a `digit_format`, with NaN for what is none; or counts since 1970, whose size shows their unit."""
    if pattern:
        distinct, places = np.unique(numbers, return_inverse=True)
        dates = pd.to_datetime([f"{number:.15g}" for number in distinct], format=pattern, errors="coerce")
        return since_1970(dates.to_numpy())[places]
    if not (numbers >= _LEAST_MILLISECONDS).any():
        return numbers
    return numbers / np.array([1, 1e3, 1e6, 1e9])[unit_of(numbers)]


def unit_of(counts: Any) -> Any:
    """0 for seconds since 1970, 1 for milliseconds, 2 for microseconds and 3 for nanoseconds."""
    return np.searchsorted(_UNIT_STARTS, counts, "right")


def since_1970(times: np.ndarray) -> np.ndarray:
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")


class TimesInSeconds:
    """The times of a store by hdscale 0.1.0, which kept numbers in the unit that they came in."""

    dtype = np.dtype(float)

    def __init__(self, stored: Any) -> None:
        self._stored, self.shape = stored, stored.shape
        self._pattern: str | None = None

    def __getitem__(self, span: slice) -> np.ndarray:
        numbers = self._stored[span]
        if self._pattern is None:
            self._pattern = digit_format(self._stored[:_SAMPLE])
        seconds = in_seconds(numbers, self._pattern)
        return np.where(np.isnan(seconds), in_seconds(numbers, ""), seconds) if self._pattern else seconds
