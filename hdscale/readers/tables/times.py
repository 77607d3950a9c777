"""Parses cells that hold times: dates in any common spelling, dates written as digits, and counts since 1970."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError
from hdscale.readers.tables.cells import MISSING_WORDS, Where
from hdscale.store.times import (
    LIKELY_SECONDS,
    count_date_digits,
    datetimes_to_seconds,
    guess_time_unit,
    numbers_to_seconds,
)

# A date that begins with its day and its month, in either order. The groups are a number, the separator, the other
# number and the year.
DAY_AND_MONTH = r"^([0-9]{1,2})([./-])([0-9]{1,2})[./-]([0-9]{4}|[0-9]{2})\b"

type _TimeState = tuple[bool | None, int | None, float, float]


def cast_plain_times(cells: pa.Array) -> np.ndarray | None:
    """Cast plain numbers to float64 and ISO dates to datetime64. Other cells give None, and need a `TimeParser`.

    This depends on no earlier part, so it can run on any thread.
    """
    types = [pa.timestamp("us")] if pa.types.is_temporal(cells.type) else [pa.float64(), pa.timestamp("us")]
    for target in types:
        try:
            # A cast that fails does so slowly, so a few cells are tried first.
            cells[:64].cast(target, safe=False)
            cast = cells.cast(target, safe=False)
        except pa.ArrowInvalid, pa.ArrowNotImplementedError:
            continue
        return cast.to_numpy(zero_copy_only=False)
    return None


class TimeParser:
    """Parses the times of one input, part by part and in order.

    The first date that shows whether the day or the month comes first decides that for all later ones.
    """

    def __init__(self, day_first: bool | None = None) -> None:
        self._day_first = day_first
        # How many digits the numbers have, if they are dates such as 20240131.
        self._date_digits: int | None = None
        # The smallest number so far that would be an implausibly late date, or 0; and the largest number of all.
        self._smallest_implausible = 0.0
        self._largest = 0.0

    def save_state(self) -> _TimeState:
        """What a checkpoint must hold."""
        return self._day_first, self._date_digits, self._smallest_implausible, self._largest

    def restore_state(self, state: _TimeState) -> None:
        """Go on from what `save_state` gave."""
        self._day_first, self._date_digits, self._smallest_implausible, self._largest = state

    def to_seconds(self, cells: pa.Array, plain_times: np.ndarray | None, where: Where) -> np.ndarray:
        """Seconds since 1970, with NaN for missing. `plain_times` is what `cast_plain_times` made of the cells."""
        times = plain_times
        if times is None:
            encoded = pc.dictionary_encode(cells.cast(pa.large_string()).fill_null(""))
            codes = encoded.indices.to_numpy()
            distinct = pd.Series(encoded.dictionary.to_pylist())
            times = self.parse(distinct, lambda code: where(int(np.argmax(codes == code))))[codes]
        return datetimes_to_seconds(times) if times.dtype.kind == "M" else self._convert_numbers(times, where)

    def parse(self, cells: pd.Series, where: Where) -> np.ndarray:
        """Parse text as float64 if it is all numbers, and otherwise as datetime64."""
        text = cells.astype(str).str.strip()
        text = text.mask(text.str.lower().isin(MISSING_WORDS))
        numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        if numbers.count() == text.count():
            return numbers.to_numpy(float)
        dates = pd.to_datetime(self._put_month_first(text, where), errors="coerce", format="mixed", utc=True)
        is_bad = dates.isna() & text.notna()
        if is_bad.any():
            row = int(np.argmax(is_bad))
            raise InputError(f"{where(row)}: {text.iloc[row][:60]!r} is not a time; write dates as 2024-01-31")
        return dates.dt.tz_localize(None).to_numpy("M8[us]")

    def _convert_numbers(self, numbers: np.ndarray, where: Where) -> np.ndarray:
        largest = np.fmax.reduce(numbers, initial=np.nan)
        if np.isnan(largest):
            return numbers
        if self._date_digits is None:
            self._date_digits = count_date_digits(numbers)
        seconds = numbers_to_seconds(numbers, self._date_digits)
        is_bad = np.isnan(seconds) & ~np.isnan(numbers)
        if is_bad.any():
            row = int(is_bad.argmax())
            raise InputError(f"{where(row)}: {numbers[row]:.15g} looks like a date written as digits, but is none")
        # Each number's unit is inferred from its size. That would put out of order a count that passes through
        # several sizes, such as nanoseconds since a recording began. Such a count gives implausible dates on its way.
        is_implausible = seconds > LIKELY_SECONDS[1]
        if is_implausible.any():
            earlier = self._smallest_implausible or np.inf
            self._smallest_implausible = float(numbers[is_implausible].min(initial=earlier))
        self._largest = max(self._largest, float(largest))
        if self._smallest_implausible and guess_time_unit(self._largest) > guess_time_unit(self._smallest_implausible):
            raise InputError(
                f"{where(int(np.nanargmax(numbers)))}: the times run from {self._smallest_implausible:.15g} to "
                f"{self._largest:.15g}, so their unit is unclear; write them as dates or as seconds"
            )
        return seconds

    def _put_month_first(self, text: pd.Series, where: Where) -> pd.Series:
        groups = text.str.extract(DAY_AND_MONTH)
        first, second = groups[0].astype(float), groups[2].astype(float)
        if self._day_first is None:
            shows_order = (first > 12) | (second > 12)
            if shows_order.any():
                self._day_first = bool(first[shows_order].iloc[0] > 12)
            elif (groups[1] == ".").any():
                # Countries that write dates with points put the day first.
                self._day_first = True
        if self._day_first is None:
            is_bad = (first != second) & first.notna()
            complaint = "could have day or month first; say which with --day-first or --month-first"
        else:
            is_bad = (second if self._day_first else first) > 12
            complaint = f"does not have the {'day' if self._day_first else 'month'} first, as the others do"
        if is_bad.any():
            row = int(np.argmax(is_bad))
            raise InputError(f"{where(row)}: the date {text.iloc[row][:60]!r} {complaint}")
        return text.str.replace(DAY_AND_MONTH, r"\3/\1/\4" if self._day_first else r"\1/\3/\4", regex=True)


def parse_times(cells: pd.Series, where: Where, day_first: bool | None = None) -> np.ndarray:
    """Parse a whole column as float64 if it is all numbers, and otherwise as datetime64."""
    return TimeParser(day_first).parse(cells, where)
