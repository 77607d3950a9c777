"""Cells that hold times."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError
from hdscale.readers.cells import MISSING, Where

DAY_AND_MONTH = r"^([0-9]{1,2})([./-])([0-9]{1,2})[./-]([0-9]{4}|[0-9]{2})\b"


def quick_seconds(cells: pa.Array) -> np.ndarray | None:
    """Numbers as they are and ISO dates as seconds since 1970, or None if the cells need `to_times`."""
    for kind in (pa.float64(), pa.timestamp("ms"))[pa.types.is_temporal(cells.type) :]:
        try:
            # A cast that fails does so slowly, so a few cells are tried first.
            cast = [some.cast(kind, safe=False) for some in (cells[:64], cells)][1]
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            continue
        if pa.types.is_temporal(kind):
            return cast.cast(pa.int64()).cast(pa.float64()).to_numpy(zero_copy_only=False) / 1000
        return cast.to_numpy(zero_copy_only=False)
    return None


class Dates:
    """Reads the times of one input in order. The first date that shows whether day or month leads settles the rest."""

    def __init__(self, day_first: bool | None = None) -> None:
        self._day_first = day_first

    def news(self) -> bool | None:
        return self._day_first

    def recall(self, news: bool | None) -> None:
        self._day_first = news

    def seconds(self, cells: pa.Array, where: Where) -> np.ndarray:
        """Numbers as they are, and dates as seconds since 1970; NaN for missing."""
        encoded = pc.dictionary_encode(cells.cast(pa.large_string()).fill_null(""))
        codes = encoded.indices.to_numpy()
        times = self.times(pd.Series(encoded.dictionary.to_pylist()), lambda at: where(int(np.argmax(codes == at))))
        return (times if times.dtype.kind == "f" else (times - np.datetime64(0, "s")) / np.timedelta64(1, "s"))[codes]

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
        return dates.dt.tz_localize(None).to_numpy("M8[ms]")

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
