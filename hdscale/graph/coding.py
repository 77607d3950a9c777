"""From the columns' statistics to their coding: which are binary, how each is standardised, and which loss it gets."""

import re
from dataclasses import dataclass, replace

import numpy as np

from hdscale.errors import InputError, quote_some
from hdscale.graph.column_statistics import ColumnStatistics
from hdscale.graph.kernels.columns import centre_and_scale, encode_binary
from hdscale.graph.kernels.losses import LOSSES_OF_FAMILY

# A value that is seen no more often than this says nothing of dependence, and makes a logistic regression separable.
RARE_COUNT = 2
_CUSTOMARY_MISSING_CODES = (-9999, -999, -99, -9, 9, 97, 98, 99, 999, 9999)
_STATES = (
    "AK|AL|AR|AZ|CA|CO|CT|DE|FL|GA|HI|IA|ID|IL|IN|KS|KY|LA|MA|MD|ME|MI|MN|MO|MS|MT|NC|ND|NE|NH|NJ|NM|NV|NY|OH|OK|OR|PA|"
    "RI|SC|SD|TN|TX|UT|VA|VT|WA|WI|WV|WY"
)
# Tables of roll calls label a member of Congress as "Arlen Specter (PA)" or "SPECTER (R-PA)".
_LEGISLATOR = re.compile(rf"^\D+\((\w+[- ])?({_STATES})\)\s*$")


@dataclass(frozen=True)
class ColumnCoding:
    """A binary column becomes -1 at `low` and +1 at `high`, and any other becomes `(x - center) / scale`.

    A column that is not estimable, being constant or nearly so, takes no part in any regression. `n_missing` counts
    the missing values of all the estimable columns.
    """

    family: str
    is_binary: np.ndarray
    is_estimable: np.ndarray
    low: np.ndarray
    high: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    n_observed: np.ndarray
    n_missing: int
    notes: tuple[str, ...]

    @property
    def dtype(self) -> type:
        """The type of a coded value."""
        return np.int8 if _is_binary_only(self.family) else np.float32

    @property
    def loss(self) -> np.ndarray:
        """Each column's loss as a response."""
        losses = LOSSES_OF_FAMILY[self.family]
        # Where a family has no loss for a type of column, no column is of that type.
        return np.where(self.is_binary, losses.binary or 0, losses.continuous or 0).astype(np.int8)

    def encode(self, block: np.ndarray) -> np.ndarray:
        """Code a block of rows."""
        out = np.empty(block.shape, self.dtype)
        if self.dtype == np.int8:
            low, high = (np.where(self.is_estimable, level, 0).astype(block.dtype) for level in (self.low, self.high))
            encode_binary(block, low, high, out)
        else:
            centre_and_scale(block, self.center, self.is_estimable / self.scale, out)
        return out


def choose_coding(
    statistics: ColumnStatistics, family: str, *, labels: np.ndarray, rows: int, dtype: np.dtype
) -> ColumnCoding:
    """Code the columns for a family, which may be "auto". Values that are ambiguous or do not suit it are refused."""
    columns, notes = _settle_missing_values(statistics, family, labels)
    low, high = columns.low, columns.high
    rounding = 4 * np.finfo(dtype).eps if dtype.kind == "f" else 0
    is_constant = high - low <= rounding * np.maximum(np.abs(low), np.abs(high))
    is_binary = is_constant | (columns.n_low + columns.n_high == columns.n_observed)
    is_estimable = ~is_constant & ~(is_binary & (np.minimum(columns.n_low, columns.n_high) <= RARE_COUNT))

    if _is_binary_only(family) and not is_binary.all():
        first = np.flatnonzero(~is_binary)[0]
        raise InputError(
            f"family {family!r} needs two values in each column, but {quote_some(labels[~is_binary], 3)} hold more "
            f"(from {low[first]:g} to {high[first]:g} in the first); map them with --recode, as in "
            "--recode 1=1,2=-1,9=missing, or use family 'mixed' or 'gaussian'"
        )
    if family in ("auto", "mixed"):
        family = _infer_family(is_binary, is_estimable)
    if LOSSES_OF_FAMILY[family].binary is None:
        is_binary = np.zeros_like(is_binary)
    if family == "mixed":
        notes.append(_list_rarer_type(labels[is_binary & is_estimable], labels[~is_binary]))

    deviation = np.sqrt(columns.squared_deviations / np.maximum(columns.n_observed, 1))
    return ColumnCoding(
        family=family,
        is_binary=is_binary,
        is_estimable=is_estimable,
        low=low,
        high=high,
        center=np.where(is_binary, (low + high) / 2, columns.mean),
        scale=np.where(is_estimable, np.where(is_binary, (high - low) / 2, deviation), 1.0),
        n_observed=columns.n_observed,
        n_missing=int((rows - columns.n_observed)[is_estimable].sum()),
        notes=tuple(notes),
    )


def _is_binary_only(family: str) -> bool:
    return family != "auto" and LOSSES_OF_FAMILY[family].continuous is None


def _infer_family(is_binary: np.ndarray, is_estimable: np.ndarray) -> str:
    if is_binary.all():
        return "ising"
    return "mixed" if (is_binary & is_estimable).any() else "gaussian"


def _list_rarer_type(binary_labels: np.ndarray, continuous_labels: np.ndarray) -> str:
    if len(binary_labels) <= len(continuous_labels):
        return f"the two-valued columns are {quote_some(binary_labels)}"
    return f"the continuous columns are {quote_some(continuous_labels)}"


def _settle_missing_values(
    statistics: ColumnStatistics, family: str, labels: np.ndarray
) -> tuple[ColumnStatistics, list[str]]:
    """Return the ranges and counts of the values that count as observed, and a note if some zeros do not."""
    has_values = statistics.n_observed > 0
    if not has_values.any():
        raise InputError("every value is missing")
    has_infinity = has_values & np.isinf([statistics.low, statistics.high]).any(axis=0)
    if has_infinity.any():
        raise InputError(f"these columns hold infinite values: {quote_some(labels[has_infinity])}; use NaN for missing")
    low, high = np.where(has_values, statistics.low, 0), np.where(has_values, statistics.high, 0)
    settled = replace(statistics, low=low, high=high)
    notes = []

    n_minus = np.where(low == -1, statistics.n_low, 0)
    n_plus = np.where(high == 1, statistics.n_high, 0)
    has_only_signs = (n_minus + n_plus + statistics.n_zero == statistics.n_observed).all()
    has_all_three = ((n_minus > 0) & (statistics.n_zero > 0) & (n_plus > 0)).any()
    if has_only_signs and has_all_three and _is_zero_missing(family, labels):
        notes.append(f"values are -1, 0 and +1, so the {statistics.n_zero.sum():,} zeros count as missing votes")
        low, high = np.full_like(low, -1), np.ones_like(high)
        settled = replace(statistics, low=low, high=high, n_observed=n_minus + n_plus, n_low=n_minus, n_high=n_plus)
    if family == "auto":
        _refuse_undeclared_missing_code(statistics)
    return settled, notes


def _is_zero_missing(family: str, labels: np.ndarray) -> bool:
    """Whether, in a table of -1, 0 and +1, zero is a missing vote and not the middle of a scale."""
    if _is_binary_only(family):
        return True
    if family in ("auto", "mixed") and all(_LEGISLATOR.search(str(label)) for label in labels):
        return True
    if family != "auto":
        return False
    raise InputError(
        "the values are -1, 0 and +1; if 0 is a missing vote say --missing 0 or --family ising, "
        "and if it is the middle of a scale say --family gaussian or mixed"
    )


def _refuse_undeclared_missing_code(statistics: ColumnStatistics) -> None:
    """Refuse a customary code that lies eight standard deviations from the other values of many columns.

    Taken as a measurement, it would swamp every correlation.
    """
    n_observed = statistics.n_observed
    has_third_value = statistics.n_low + statistics.n_high < n_observed
    for extreme, n_extreme in ((statistics.low, statistics.n_low), (statistics.high, statistics.n_high)):
        for code in np.intersect1d(extreme, _CUSTOMARY_MISSING_CODES):
            n_others = np.maximum(n_observed - n_extreme, 1)
            distance_to_others = (code - statistics.mean) * n_observed / n_others
            due_to_code = distance_to_others**2 * n_extreme * n_others / np.maximum(n_observed, 1)
            variance_of_others = (statistics.squared_deviations - due_to_code) / n_others
            has_code = has_third_value & (extreme == code) & (n_extreme > RARE_COUNT)
            suspects = (has_code & (distance_to_others**2 > 64 * variance_of_others)).sum()
            if suspects >= max(2, has_third_value.sum() / 4):
                raise InputError(
                    f"{suspects:,} columns hold {code:g} far from their other values, like a code for missing; if "
                    f"it is one say --missing={code:g}, and if it is a measurement say --family gaussian or mixed"
                )
