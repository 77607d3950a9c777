"""Models in the text formats of the field: UAI factor graphs and their evidence, and alist parity checks."""

import re
from pathlib import Path

import numpy as np
import xarray as xr

from hdscale.errors import InputError
from hdscale.inference.graph import table_sizes
from hdscale.inference.models import check_scopes, parity_model, table_model
from hdscale.linalg.runs import offsets, ranges
from hdscale.store.locations import reaching

# Reading holds the text and its numbers, at most about eight times this.
MOST_BYTES = 2**28
_PIECE = 2**20


class _Numbers:
    """A file's numbers, taken in order. No count is believed before that many numbers are seen to follow."""

    def __init__(self, text: str) -> None:
        parts, start, self.at = [np.zeros(0)], 0, 0
        while start < len(text):
            blank = re.compile(r"\s").search(text, start + _PIECE)
            stop = blank.end() if blank else len(text)
            parts.append(_parsed(text, start, stop))
            start = stop
        self.values = np.concatenate(parts)

    @property
    def left(self) -> int:
        return len(self.values) - self.at

    def expect(self, count: float, what: str) -> None:
        if count > self.left:
            raise InputError(f"it ends early: {what} should take {count:,.0f} more number(s), and {self.left:,} follow")

    def whole(self, count: int, what: str) -> np.ndarray:
        self.expect(count, what)
        self.at += count
        return _whole(self.values[self.at - count : self.at], what)

    def count(self, what: str) -> int:
        return int(self.whole(1, what)[0])

    def end(self, what: str) -> None:
        if self.left:
            raise InputError(f"{self.left:,} number(s) follow {what}, beginning with {self.values[self.at]:g}")


def _parsed(text: str, start: int, stop: int) -> np.ndarray:
    words = text[start:stop].split()
    try:
        return np.fromiter(map(float, words), float, len(words))
    except ValueError:
        for word in re.compile(r"\S+").finditer(text, start, stop):
            try:
                float(word[0])
            except ValueError:
                line = text.count("\n", 0, word.start()) + 1
                raise InputError(
                    f"line {line} has {word[0][:30]!r} where a number should be; numbers are separated by blanks, and "
                    "have a decimal point"
                ) from None
        raise


def _whole(values: np.ndarray, what: str) -> np.ndarray:
    if (wrong := ~((values >= 0) & (values < 2**31) & (values == np.rint(values)))).any():
        raise InputError(f"{what} must be whole, from 0 to {2**31 - 1:,}, not {values[wrong][0]:g}")
    return values.astype(np.int64)


def _text(path: Path) -> str:
    """Without comments, which run from # to the end of the line."""
    with reaching(path):
        if not path.is_file():
            raise InputError("it is not a file" if path.exists() else "it does not exist")
        if (size := path.stat().st_size) > MOST_BYTES:
            raise InputError(f"it has {size:,} bytes, and a model's file may have up to {MOST_BYTES:,}")
        content = path.read_bytes()
    try:
        return re.sub(r"#[^\r\n]*", "", content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; unpack it, or save it again as UTF-8") from None


def read_model_file(path: Path) -> xr.Dataset:
    """UAI if it begins with a word, and otherwise alist."""
    try:
        text = _text(path)
        word = re.match(r"\s*([A-Za-z]+)\b", text)
        if word and word[1].upper() in ("MARKOV", "BAYES"):
            return _uai(_Numbers(text.replace(word[1], "", 1)))
        if not text.strip():
            raise InputError("it is empty")
        if word or path.suffix.lower() == ".uai":
            raise InputError("a UAI file begins with MARKOV or BAYES, and an alist file with two numbers")
        return _alist(_Numbers(text))
    except InputError as error:
        raise InputError(f"{path} cannot be read as a model: {error}") from None


def _uai(numbers: _Numbers) -> xr.Dataset:
    states = numbers.whole(numbers.count("the number of variables"), "the variables' numbers of states")
    factors = numbers.count("the number of factors")
    numbers.expect(3 * factors, f"{factors:,} factors")
    heads = np.empty(factors, np.int64)
    for f in range(factors):
        heads[f], degree = numbers.at, numbers.values.item(min(numbers.at, len(numbers.values) - 1))
        if not 0 <= degree < numbers.left or degree % 1:
            numbers.whole(numbers.count(f"the number of variables of factor {f}"), f"the variables of factor {f}")
        numbers.at += 1 + int(degree)
    degrees = numbers.values[heads].astype(np.int64)
    scopes = _whole(numbers.values[ranges(heads + 1, degrees)], "the factors' variables")
    check_scopes(states, degrees, scopes)
    sizes = table_sizes(states, offsets(degrees), scopes)
    heads = numbers.at + np.cumsum(sizes + 1) - sizes - 1
    present = heads < len(numbers.values)
    stated = numbers.values[heads[present].astype(np.int64)]
    if (wrong := stated != sizes[present]).any():
        f = int(np.argmax(wrong))
        raise InputError(
            f"the table of factor {f} says it has {stated[f]:g} entries, but its variables make {sizes[f]:g}"
        )
    numbers.expect(sizes.sum() + factors, "the tables")
    numbers.at += int(sizes.sum()) + factors
    numbers.end("the last table")
    return table_model(
        states, degrees, scopes, numbers.values[ranges(heads.astype(np.int64) + 1, sizes.astype(np.int64))]
    )


def _alist(numbers: _Numbers) -> xr.Dataset:
    """The matrix is listed twice, by bits and then by checks, counting from 1. Zeros only pad the lists."""
    bits, checks = numbers.whole(2, "the numbers of bits and checks").tolist()
    numbers.whole(2, "the largest degrees")
    of_bits, of_checks = numbers.whole(bits, "the bits' degrees"), numbers.whole(checks, "the checks' degrees")
    listed = numbers.whole(numbers.left, "the lists")
    listed, ones = listed[listed > 0] - 1, int(of_bits.sum())
    if not bits or ones != of_checks.sum() or len(listed) != 2 * ones:
        raise InputError(
            f"its {bits:,} bits have {ones:,} ones and its {checks:,} checks {of_checks.sum():,}, but it lists "
            f"{len(listed):,} in all; an alist file lists every one twice, counting from 1"
        )
    for name, part, count in (("check", listed[:ones], checks), ("bit", listed[ones:], bits)):
        if part.max(initial=-1) >= count:
            raise InputError(f"it names {name} {part.max() + 1:,} of {count:,}")
    by_bits = np.sort(listed[:ones] * bits + np.repeat(np.arange(bits), of_bits))
    by_checks = np.sort(np.repeat(np.arange(checks), of_checks) * bits + listed[ones:])
    if len(
        odd := np.append(
            np.setxor1d(by_bits, by_checks),
            [pair for side in (by_bits, by_checks) for pair in side[1:][np.diff(side) == 0]],
        )
    ):
        check, bit = divmod(int(odd[0]), bits)
        raise InputError(f"check {check + 1} and bit {bit + 1} must list each other exactly once, or not at all")
    return parity_model(bits, of_checks, by_checks % bits, {})


def read_evidence(path: Path) -> dict[int, int]:
    """A count and then pairs of a variable and its state. Older files put the number of cases, 1, before that."""
    try:
        numbers = _Numbers(_text(path))
        if numbers.left and numbers.left % 2 == 0 and numbers.values[0] == 1:
            numbers.at = 1
        count = numbers.count("the number of observed variables, 0 if there are none,")
        pairs = numbers.whole(2 * count, "the variables and their states").reshape(-1, 2).tolist()
        numbers.end("the evidence, which must be of one case")
        evidence = dict(pairs)
        for variable, state in pairs:
            if evidence[variable] != state:
                raise InputError(f"it gives variable {variable} both state {state} and state {evidence[variable]}")
        return evidence
    except InputError as error:
        raise InputError(f"{path} cannot be read as evidence: {error}") from None


def read_vector(path: Path) -> np.ndarray | None:
    """The array in a local .npy file if it has one dimension, which no matrix has."""
    try:
        mapped = np.load(path, mmap_mode="r") if isinstance(path, Path) and path.suffix == ".npy" else None
    except (ValueError, OSError, EOFError):
        return None
    return np.array(mapped) if getattr(mapped, "ndim", 0) == 1 else None
