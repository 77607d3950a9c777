"""How numbers are written in text: the decimal mark, and the separator of thousands.

The two marks are the point and the comma. Whichever is not the decimal mark may separate thousands.
"""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}
# These can only separate thousands, so they need no inference.
_THOUSANDS_GAPS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


class NumberFormat(NamedTuple):
    """The decimal mark, and whether the other mark is known to separate thousands."""

    decimal_mark: str
    has_thousands: bool


def match_thousands(text: pa.Array, separators: str, ending: str = "") -> pa.Array:
    """Mark the cells that are digits in groups of three, followed by the regular expression `ending`."""
    return pc.match_substring_regex(text, rf"^[-+]?[1-9]\d{{0,2}}([{separators}]\d{{3}})+{ending}$")


def normalize_text(cells: pa.Array) -> pa.Array:
    """Put cells in lower case, with no padding, a plain minus sign, and no blanks or apostrophes between thousands."""
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), "\N{MINUS SIGN}", "-")
    has_gaps = match_thousands(text, _THOUSANDS_GAPS, r"([.,]\d*)?")
    if pc.any(has_gaps).as_py():
        return pc.if_else(has_gaps, pc.replace_substring_regex(text, f"[{_THOUSANDS_GAPS}]", ""), text)
    return text


def infer_number_format(text: pa.Array) -> NumberFormat | None:
    """What some normalized cells show of their format.

    1,5 shows the decimal mark. 1.234,5 and 1.234.567 show that thousands are separated too. 1,234 shows nothing.
    """
    has_one_mark = pc.match_substring_regex(text, r"^[-+]?\d*[.,]\d+(e[-+]?\d+)?$")
    first_clear = pc.index(pc.and_not(has_one_mark, match_thousands(text, ".,")), True).as_py()
    shown_mark = None
    if first_clear >= 0:
        shown_mark = "," if "," in text[first_clear].as_py() else "."
    for mark in [shown_mark] if shown_mark else [".", ","]:
        other = OTHER_MARK[mark]
        if pc.any(match_thousands(text, other, rf"([{mark}]\d+|[{other}]\d{{3}})")).as_py():
            return NumberFormat(mark, has_thousands=True)
    return NumberFormat(shown_mark, has_thousands=False) if shown_mark else None


def describe_wrong_mark(mark: str) -> str:
    """The end of the message for a cell that has `mark` where the decimal mark is the other one."""
    return (
        f"has a {_MARK_NAMES[mark]} where other values have a decimal {_MARK_NAMES[OTHER_MARK[mark]]}; "
        "say which is the decimal with --decimal"
    )
