"""Cells that hold times."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError
from hdscale.readers.cells import MISSING, Where
from hdscale.store.times import LIKELY_SECONDS, date_digits, in_seconds, since_1970, unit_of

DAY_AND_MONTH = r"^([0-9]{1,2})([./-])([0-9]{1,2})[./-]([0-9]{4}|[0-9]{2})\b"


def quick_times(cells: pa.Array) -> np.ndarray | None:
    """Plain numbers as float64 and ISO dates as datetime64, or None if the cells need more work."""
    for kind in (pa.float64(), pa.timestamp("us"))[pa.types.is_temporal(cells.type) :]:
        try:
            # A cast that fails does so slowly, so a few cells are tried first.
            cast = [some.cast(kind, safe=False) for some in (cells[:64], cells)][1]
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            continue
        return cast.to_numpy(zero_copy_only=False)
    return None


class Dates:
    """Reads the times of one input in order. The first date that shows whether day or month leads settles the rest."""

    def __init__(self, day_first: bool | None = None) -> None:
        self._day_first = day_first
        # Of the numbers so far: how many digits a date among them has, one that no unit would make a
        # likely date, and the largest.
        self._digits: int | None = None
        self._unlikely = self._largest = 0.0

    def news(self) -> tuple[bool | None, int | None, float, float]:
        return self._day_first, self._digits, self._unlikely, self._largest

    def recall(self, news: tuple[bool | None, int | None, float, float]) -> None:
        self._day_first, self._digits, self._unlikely, self._largest = news

    def seconds(self, cells: pa.Array, quick: np.ndarray | None, where: Where) -> np.ndarray:
        """Seconds since 1970, with NaN for missing. `quick` is what `quick_times` made of the cells."""
        if (times := quick) is None:
            encoded = pc.dictionary_encode(cells.cast(pa.large_string()).fill_null(""))
            codes, distinct = encoded.indices.to_numpy(), pd.Series(encoded.dictionary.to_pylist())
            times = self.times(distinct, lambda at: where(int(np.argmax(codes == at))))[codes]
        return since_1970(times) if times.dtype.kind == "M" else self._from_numbers(times, where)

    def _from_numbers(self, numbers: np.ndarray, where: Where) -> np.ndarray:
        if np.isnan(largest := np.fmax.reduce(numbers, initial=np.nan)):
            return numbers
        if self._digits is None:
            self._digits = date_digits(numbers)
        seconds = in_seconds(numbers, self._digits)
        if (bad := np.isnan(seconds) & ~np.isnan(numbers)).any():
            at = int(bad.argmax())
            raise InputError(f"{where(at)}: {numbers[at]:.15g} looks like a date written as digits, but is none")
        # Such as nanoseconds since a recording began, which would be put out of order if each were given its own unit.
        if (unlikely := seconds > LIKELY_SECONDS[1]).any():
            self._unlikely = float(numbers[unlikely].min(initial=self._unlikely or np.inf))
        self._largest = max(self._largest, float(largest))
        if self._unlikely and unit_of(self._largest) > unit_of(self._unlikely):
            raise InputError(
                f"{where(int(np.nanargmax(numbers)))}: the times run from {self._unlikely:.15g} to "
                f"{self._largest:.15g}, so their unit is unclear; write them as dates or as seconds"
            )
        return seconds

    def times(self, cells: pd.Series, where: Where) -> np.ndarray:
        """Text as float64 if it is all numbers, else as dates."""
        text = cells.astype(str).str.strip()
        text = text.mask(text.str.lower().isin(MISSING))
        numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        if numbers.count() == text.count():
            return numbers.to_numpy(float)
        dates = pd.to_datetime(self._month_first(text, where), errors="coerce", format="mixed", utc=True)
        if (bad := dates.isna() & text.notna()).any():
            at = int(np.argmax(bad))
            raise InputError(f"{where(at)}: {text.iloc[at][:60]!r} is not a time; write dates as 2024-01-31")
        return dates.dt.tz_localize(None).to_numpy("M8[us]")

    def _month_first(self, text: pd.Series, where: Where) -> pd.Series:
        parts = text.str.extract(DAY_AND_MONTH)
        first, second = parts[0].astype(float), parts[2].astype(float)
        if self._day_first is None and (telling := (first > 12) | (second > 12)).any():
            self._day_first = bool(first[telling].iloc[0] > 12)
        elif self._day_first is None and (parts[1] == ".").any():
            self._day_first = True
        if self._day_first is None:
            bad = (first != second) & first.notna()
            complaint = "could have day or month first; say which with --day-first or --month-first"
        else:
            bad = (second if self._day_first else first) > 12
            complaint = f"does not have the {'day' if self._day_first else 'month'} first, as the others do"
        if bad.any():
            raise InputError(f"{where(at := int(np.argmax(bad)))}: the date {text.iloc[at][:60]!r} {complaint}")
        return text.str.replace(DAY_AND_MONTH, r"\3/\1/\4" if self._day_first else r"\1/\3/\4", regex=True)


def to_times(cells: pd.Series, where: Where, day_first: bool | None = None) -> np.ndarray:
    return Dates(day_first).times(cells, where)
