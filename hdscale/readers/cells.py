"""Cells to numbers and times. A cell that is neither a value nor a known way to write "missing" is an error."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError
from hdscale.readers.options import ReadOptions

MISSING = ("", "na", "n/a", "nan", "null", "none", "#n/a", "<na>", ".", "?", "missing")
_WORDS = {"yes": 1, "y": 1, "true": 1, "t": 1, "yea": 1, "no": 0, "n": 0, "false": 0, "f": 0, "nay": 0}
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf(inity)?)", re.ASCII)
_GROUPED = r"^[-+]?[1-9]\d{0,2}(,\d{3})+$"
Where = Callable[[int], str]


def recoding(options: ReadOptions) -> dict[str, float]:
    try:
        pairs = [
            (str(key).strip().lower(), str(value).strip().lower()) for key, value in (options.recode or {}).items()
        ]
        return {key: np.nan if value in MISSING else float(_WORDS.get(value, value)) for key, value in pairs}
    except (ValueError, AttributeError):
        raise InputError(f"recode must map each value to a number or to 'missing', not {options.recode!r}") from None


def is_value(cell: Any, recode: Mapping[str, float]) -> bool:
    """Whether a cell could stand in the body of a numeric table."""
    text = str(cell).strip().lower()
    return text in MISSING or text in _WORDS or text in recode or bool(_NUMBER.fullmatch(text))


def is_text(cells: pa.Array | pa.ChunkedArray) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def to_numbers(cells: pa.Array, options: ReadOptions, where: Where) -> np.ndarray:
    """float64 with NaN for missing. `where` describes a cell's position for an error."""
    recode = recoding(options)
    if pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type):
        raise InputError(f"{where(0)} holds {cells.type}, not numbers; leave it out with --drop")
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    try:
        if options.decimal == "," and is_text(cells):
            raise pa.ArrowInvalid
        numbers = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        numbers = _untidy_numbers(cells, recode, options.decimal, where)
        recode = {key: value for key, value in recode.items() if _NUMBER.fullmatch(key)}
    original = numbers
    for key, value in recode.items():
        if _NUMBER.fullmatch(key):
            numbers = np.where(original == float(key.replace(",", ".")), value, numbers)
    return numbers


def _untidy_numbers(cells: pa.Array, recode: dict[str, float], decimal: str | None, where: Where) -> np.ndarray:
    encoded = pc.dictionary_encode(cells.fill_null(""))
    text, codes = pc.utf8_lower(pc.utf8_trim_whitespace(encoded.dictionary)), encoded.indices.to_numpy()

    def refuse(bad: Any, complaint: str) -> None:
        if (first := pc.index(bad, True).as_py()) >= 0:
            raise InputError(
                f"{where(int(np.argmax(codes == first)))}: {encoded.dictionary[first].as_py()[:60]!r} {complaint}"
            )

    words = (
        dict.fromkeys(MISSING, np.nan)
        | _WORDS
        | {key: value for key, value in recode.items() if not _NUMBER.fullmatch(key)}
    )
    known = pc.index_in(text, value_set=pa.array(list(words), text.type))
    text = pc.if_else(known.is_valid(), "0", pc.replace_substring(text, "\N{MINUS SIGN}", "-"))
    commas = pc.match_substring(text, ",")
    # A number with both marks shows which is the decimal.
    for mark, pattern in ((".", r",\d{3}\.\d"), (",", r"\.\d{3},\d")):
        if decimal is None and pc.any(pc.match_substring_regex(text, pattern)).as_py():
            decimal = mark
    if decimal is None and pc.any(commas).as_py():
        grouped = pc.match_substring_regex(text, _GROUPED)
        if pc.sum(grouped).as_py() == pc.sum(commas).as_py():
            refuse(
                grouped,
                "may have a decimal comma or a thousands separator; say which mark is the decimal with --decimal",
            )
        refuse(
            pc.match_substring(text, "."),
            "has a point where other values have a comma; say which is the decimal with --decimal",
        )
        decimal = ","
    separator = r"\." if decimal == "," else ","
    grouped = pc.match_substring_regex(text, rf"^[-+]?[1-9]\d{{0,2}}({separator}\d{{3}})+([.,]\d*)?$")
    text = pc.if_else(grouped, pc.replace_substring_regex(text, separator, ""), text)
    bad = pc.or_(
        pc.invert(pc.match_substring_regex(text, f"^{_NUMBER.pattern}$")), pc.match_substring_regex(text, separator)
    )
    refuse(bad, "is not a number; give it a meaning with --recode, or leave the column out with --drop")
    numbers = pc.replace_substring(text, ",", ".").cast(pa.float64()).to_numpy()
    meanings = np.array(list(words.values()), float)[known.fill_null(0).to_numpy()]
    return np.where(known.is_valid().to_numpy(zero_copy_only=False), meanings, numbers)[codes]


def to_seconds(cells: pa.Array, where: Where) -> np.ndarray:
    """Numbers as they are, and dates as seconds since 1970; NaN for missing."""
    for kind in (pa.float64(), pa.timestamp("ms")):
        try:
            cast = (
                cells.cast(kind, safe=False)
                if pa.types.is_temporal(kind) or not pa.types.is_temporal(cells.type)
                else None
            )
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            continue
        if cast is not None and pa.types.is_temporal(kind):
            return cast.cast(pa.int64()).cast(pa.float64()).to_numpy(zero_copy_only=False) / 1000
        if cast is not None:
            return cast.to_numpy(zero_copy_only=False)
    encoded = pc.dictionary_encode(cells.cast(pa.string()).fill_null(""))
    codes = encoded.indices.to_numpy()
    times = to_times(pd.Series(encoded.dictionary.to_pylist()), lambda at: where(int(np.argmax(codes == at))))
    return (times if times.dtype.kind == "f" else (times - np.datetime64(0, "s")) / np.timedelta64(1, "s"))[codes]


def to_times(cells: pd.Series, where: Where) -> np.ndarray:
    """Text as float64 if it is all numbers, else as dates.

    Day and month that could be either way round are an error.
    """
    text = cells.astype(str).str.strip()
    text = text.mask(text.str.lower().isin(MISSING))
    numbers = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
    if numbers.count() == text.count():
        return numbers.to_numpy(float)
    parts = text.str.extract(r"^(\d{1,2})([./-])(\d{1,2})\2\d{2,4}\b")
    first, second = parts[0].astype(float), parts[2].astype(float)
    day_first = bool((first > 12).any() or (parts[1] == ".").any())
    if not day_first and not (second > 12).any() and (unclear := (first != second) & first.notna()).any():
        at = int(np.argmax(unclear))
        raise InputError(
            f"{where(at)}: the date {text.iloc[at]!r} could have day or month first; write dates as 2024-01-31"
        )
    dates = pd.to_datetime(text, errors="coerce", format="mixed", dayfirst=day_first, utc=True)
    if (bad := (dates.isna() & text.notna()) | (day_first & (second > 12))).any():
        at = int(np.argmax(bad))
        raise InputError(f"{where(at)}: {text.iloc[at]!r} is not a time; write dates as 2024-01-31")
    return dates.dt.tz_localize(None).to_numpy("M8[ms]")
