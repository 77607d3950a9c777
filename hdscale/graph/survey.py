"""One pass that learns what each column holds, and from that how it is coded and which loss it gets."""

import re
from dataclasses import dataclass

import numpy as np

from hdscale.errors import InputError, listing
from hdscale.graph.kernels.columns import encode_levels, extremes, power_sums, standardise, tally
from hdscale.graph.kernels.losses import FAMILIES
from hdscale.store.fingerprint import block_hash

# A level seen this rarely says nothing of dependence, and its regression is separable.
RARE = 2
_MISSING_CODES = (-9999, -999, -99, -9, 9, 97, 98, 99, 999, 9999)
_STATES = (
    "AK|AL|AR|AZ|CA|CO|CT|DE|FL|GA|HI|IA|ID|IL|IN|KS|KY|LA|MA|MD|ME|MI|MN|MO|MS|MT|NC|ND|NE|NH|NJ|NM|NV|NY|OH|OK|OR|PA|"
    "RI|SC|SD|TN|TX|UT|VA|VT|WA|WI|WV|WY"
)
# A member of Congress as tables of roll calls label them: "Arlen Specter (PA)" or "SPECTER (R-PA)".
_LEGISLATOR = re.compile(rf"^\D+\((\w+[- ])?({_STATES})\)\s*$")


@dataclass
class Survey:
    """Statistics of the observed values in each column. Surveys of two blocks of rows add."""

    low: np.ndarray
    high: np.ndarray
    seen: np.ndarray
    lows: np.ndarray
    highs: np.ndarray
    zeros: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    hash: int

    def __add__(self, other: "Survey") -> "Survey":
        low, high, seen = np.minimum(self.low, other.low), np.maximum(self.high, other.high), self.seen + other.seen
        share, gap = other.seen / np.maximum(seen, 1), other.mean - self.mean
        return Survey(
            low,
            high,
            seen,
            self.lows * (self.low == low) + other.lows * (other.low == low),
            self.highs * (self.high == high) + other.highs * (other.high == high),
            self.zeros + other.zeros,
            self.mean + share * gap,
            self.squares + other.squares + self.seen * share * gap**2,
            self.hash + other.hash,
        )


def survey_block(block: np.ndarray, row_keys: np.ndarray, column_keys: np.ndarray) -> Survey:
    width = block.shape[1]
    info = np.iinfo(block.dtype) if block.dtype.kind in "iu" else None
    low, high = (np.full(width, end, block.dtype) for end in ((info.max, info.min) if info else (np.inf, -np.inf)))
    extremes(block, low, high)
    counts = np.zeros((4, width), np.int32)
    tally(block, low, high, counts)
    seen, lows, highs, zeros = counts.astype(np.int64)
    low, high = low.astype(float), high.astype(float)
    # Measured from the minimum, so that a mean of 1e9 does not swamp a spread of 1.
    origin = np.where(np.isfinite(low), low, 0)
    span = np.where(np.isfinite(high), high, 0) - origin
    first, second = highs * span, highs * span**2
    if (lows + highs < seen).any() and not np.isinf([low, high])[:, seen > 0].any():
        first, second = np.zeros((2, width))
        power_sums(block, origin, first, second)
    mean = first / np.maximum(seen, 1)
    squares = np.maximum(second - first * mean, 0)
    return Survey(low, high, seen, lows, highs, zeros, origin + mean, squares, block_hash(block, row_keys, column_keys))


@dataclass(frozen=True)
class Coding:
    """A binary column becomes -1 at `low` and +1 at `high`; any other `(x - center) / scale`."""

    family: str
    binary: np.ndarray
    usable: np.ndarray
    low: np.ndarray
    high: np.ndarray
    center: np.ndarray
    scale: np.ndarray
    seen: np.ndarray
    missing: int
    notes: tuple[str, ...]

    @property
    def dtype(self) -> type:
        return np.int8 if FAMILIES[self.family].other is None else np.float32

    @property
    def loss(self) -> np.ndarray:
        return np.where(self.binary, *(loss or 0 for loss in FAMILIES[self.family])).astype(np.int8)

    def encode(self, block: np.ndarray) -> np.ndarray:
        out = np.empty(block.shape, self.dtype)
        if self.dtype == np.int8:
            low, high = (np.where(self.usable, level, 0).astype(block.dtype) for level in (self.low, self.high))
            encode_levels(block, low, high, out)
        else:
            standardise(block, self.center, self.usable / self.scale, out)
        return out


def _refuse_missing_code(survey: Survey) -> None:
    """A customary code that stands far outside the other values of many columns would swamp every correlation."""
    for end, count in ((survey.low, survey.lows), (survey.high, survey.highs)):
        for code in np.intersect1d(end, _MISSING_CODES):
            rest = np.maximum(survey.seen - count, 1)
            distance = (code - survey.mean) * survey.seen / rest
            variance = (survey.squares - distance**2 * count * rest / np.maximum(survey.seen, 1)) / rest
            graded = survey.lows + survey.highs < survey.seen
            apart = graded & (end == code) & (count > RARE) & (distance**2 > 64 * variance)
            if apart.sum() >= max(2, graded.sum() / 4):
                raise InputError(
                    f"{apart.sum():,} columns hold {code:g} far from their other values, like a code for missing; if "
                    f"it is one say --missing={code:g}, and if it is a measurement say --family gaussian or mixed"
                )


def _is_zero_missing(family: str, labels: np.ndarray) -> bool:
    """Whether, in a table of -1, 0 and +1, zero is a missing vote and not the middle of a scale."""
    if family != "auto" and FAMILIES[family].other is None:
        return True
    if family in ("auto", "mixed") and all(_LEGISLATOR.search(str(label)) for label in labels):
        return True
    if family != "auto":
        return False
    raise InputError(
        "the values are -1, 0 and +1; if 0 is a missing vote say --missing 0 or --family ising, "
        "and if it is the middle of a scale say --family gaussian or mixed"
    )


def choose_coding(survey: Survey, family: str, labels: np.ndarray, rows: int, dtype: np.dtype) -> Coding:
    low, high, seen, lows, highs = survey.low, survey.high, survey.seen, survey.lows, survey.highs
    if not seen.any():
        raise InputError("every value is missing")
    if (infinite := (seen > 0) & np.isinf([low, high]).any(axis=0)).any():
        raise InputError(f"these columns hold infinite values: {listing(labels[infinite])}; use NaN for missing")
    low, high = np.where(seen > 0, low, 0), np.where(seen > 0, high, 0)
    notes: tuple[str, ...] = ()
    minus = np.where(low == -1, lows, 0)
    plus = np.where(high == 1, highs, 0)
    three_levels = (minus + plus + survey.zeros == seen).all() and ((minus > 0) & (survey.zeros > 0) & (plus > 0)).any()
    if three_levels and _is_zero_missing(family, labels):
        notes = (f"values are -1, 0 and +1, so the {survey.zeros.sum():,} zeros count as missing votes",)
        low, high, seen, lows, highs = np.full_like(low, -1), np.ones_like(high), minus + plus, minus, plus
    if family == "auto":
        _refuse_missing_code(survey)
    rounding = 4 * np.finfo(dtype).eps if dtype.kind == "f" else 0
    constant = high - low <= rounding * np.maximum(np.abs(low), np.abs(high))
    binary = constant | (lows + highs == seen)
    usable = ~constant & ~(binary & (np.minimum(lows, highs) <= RARE))
    if family != "auto" and FAMILIES[family].other is None and not binary.all():
        at = np.flatnonzero(~binary)[0]
        raise InputError(
            f"family {family!r} needs two values in each column, but {listing(labels[~binary], 3)} hold more "
            f"(from {low[at]:g} to {high[at]:g} in the first); map them with --recode, as in "
            "--recode 1=1,2=-1,9=missing, or use family 'mixed' or 'gaussian'"
        )
    if family in ("auto", "mixed"):
        family = "ising" if binary.all() else "mixed" if (binary & usable).any() else "gaussian"
    binary &= FAMILIES[family].two_valued is not None
    if family == "mixed":
        fewer, kind = min((binary & usable, "two-valued"), (~binary, "continuous"), key=lambda side: side[0].sum())
        notes += (f"the {kind} columns are {listing(labels[fewer])}",)
    center = np.where(binary, (low + high) / 2, survey.mean)
    scale = np.where(binary, (high - low) / 2, np.sqrt(survey.squares / np.maximum(seen, 1)))
    missing = int((rows - seen)[usable].sum())
    return Coding(family, binary, usable, low, high, center, np.where(usable, scale, 1.0), seen, missing, notes)
