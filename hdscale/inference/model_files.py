"""Reading the field's text formats: UAI factor graphs and their evidence, and alist parity-check matrices."""

import re
from pathlib import Path

import numpy as np
import xarray as xr

from hdscale.errors import InputError
from hdscale.inference.factor_graph import count_table_entries
from hdscale.inference.models import check_scopes, make_code_model, make_table_model
from hdscale.linalg.segments import concatenate_ranges, segment_offsets
from hdscale.store.files.locations import translate_storage_errors

# Reading holds the text and its numbers, which take up to about eight times the file's size.
_MAX_FILE_BYTES = 2**28
# The text is split into words this many characters at a time.
_CHUNK_CHARACTERS = 2**20
# The format of a file is guessed from this much of its beginning.
_HEAD_BYTES = 2**16
_UAI_KEYWORDS = ("MARKOV", "BAYES")
_COMMENT = re.compile(r"#[^\r\n]*")
_BLANK = re.compile(r"\s")
_WORD = re.compile(r"\S+")


class _NumberReader:
    """A file's numbers, taken in order.

    Nothing is allocated for a count in the file until that many numbers are seen to follow. Each method's `what` names
    the numbers in its errors.
    """

    def __init__(self, text: str) -> None:
        chunks = [np.zeros(0)]
        start = 0
        while start < len(text):
            blank = _BLANK.search(text, start + _CHUNK_CHARACTERS)
            stop = blank.end() if blank else len(text)
            chunks.append(_parse_numbers(text, start, stop))
            start = stop
        self.values = np.concatenate(chunks)
        self.position = 0

    @property
    def remaining(self) -> int:
        return len(self.values) - self.position

    def require(self, count: float, what: str) -> None:
        if count > self.remaining:
            raise InputError(
                f"it ends early: {what} should take {count:,.0f} more number(s), and {self.remaining:,} follow"
            )

    def take_integers(self, count: int, what: str) -> np.ndarray:
        self.require(count, what)
        self.position += count
        return _check_integers(self.values[self.position - count : self.position], what)

    def take_integer(self, what: str) -> int:
        return int(self.take_integers(1, what)[0])

    def require_end(self, what: str) -> None:
        if self.remaining:
            raise InputError(
                f"{self.remaining:,} number(s) follow {what}, beginning with {self.values[self.position]:g}"
            )


def _parse_numbers(text: str, start: int, stop: int) -> np.ndarray:
    words = text[start:stop].split()
    try:
        return np.fromiter(map(float, words), float, len(words))
    except ValueError:
        word = next(word for word in _WORD.finditer(text, start, stop) if not _is_number(word[0]))
        line = text.count("\n", 0, word.start()) + 1
        raise InputError(
            f"line {line} has {word[0][:30]!r} where a number should be; separate numbers by blanks, and use a point "
            "as the decimal mark"
        ) from None


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def _check_integers(values: np.ndarray, what: str) -> np.ndarray:
    is_valid = (values >= 0) & (values < 2**31) & (values == np.rint(values))
    if not is_valid.all():
        raise InputError(f"{what} must be whole, from 0 to {2**31 - 1:,}, not {values[~is_valid][0]:g}")
    return values.astype(np.int64)


def _read_text(path: Path) -> str:
    """Read the file without its comments, which run from # to the end of the line."""
    with translate_storage_errors(path):
        if not path.is_file():
            raise InputError("it is not a file" if path.exists() else "it does not exist")
        size = path.stat().st_size
        if size > _MAX_FILE_BYTES:
            raise InputError(f"it has {size:,} bytes, and a model's file may have up to {_MAX_FILE_BYTES:,}")
        content = path.read_bytes()
    try:
        return _COMMENT.sub("", content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; unpack it, or save it again as UTF-8") from None


def is_model_file(path: Path) -> bool:
    """Whether a file is in the UAI or the alist format, as opposed to being a matrix of 0 and 1.

    Published alist files have all sorts of names, but each begins with its number of bits, which is above 1.
    """
    if path.suffix.lower() in (".uai", ".alist"):
        return True
    with translate_storage_errors(path):
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).decode("utf-8-sig", errors="replace")
    first_word = _WORD.search(_COMMENT.sub("", head))
    if first_word is None:
        return False
    return first_word[0].upper() in _UAI_KEYWORDS or (_is_number(first_word[0]) and float(first_word[0]) > 1)


def read_model_file(path: Path) -> xr.Dataset:
    """Read a UAI file, which begins with a word, or an alist file, which begins with a number."""
    try:
        text = _read_text(path)
        keyword = re.match(r"\s*([A-Za-z]+)\b", text)
        if keyword and keyword[1].upper() in _UAI_KEYWORDS:
            return _read_uai(_NumberReader(text.replace(keyword[1], "", 1)))
        if not text.strip():
            raise InputError("it is empty")
        if keyword or path.suffix.lower() == ".uai":
            raise InputError("a UAI file begins with MARKOV or BAYES, and an alist file with two numbers")
        return _read_alist(_NumberReader(text))
    except InputError as error:
        raise InputError(f"{path} cannot be read as a model: {error}") from None


def _read_uai(reader: _NumberReader) -> xr.Dataset:
    """The file lists the variables' numbers of states, then the factors' scopes, and then their tables."""
    variables = reader.take_integer("the number of variables")
    states = reader.take_integers(variables, "the variables' numbers of states")
    degrees, scopes = _read_uai_scopes(reader)
    check_scopes(states, degrees, scopes)
    potentials = _read_uai_tables(reader, count_table_entries(states, segment_offsets(degrees), scopes))
    return make_table_model(states, degrees, scopes, potentials)


def _read_uai_scopes(reader: _NumberReader) -> tuple[np.ndarray, np.ndarray]:
    """Each scope is its degree followed by its variables. Return the degrees, and the variables laid end to end."""
    factors = reader.take_integer("the number of factors")
    # A factor takes at least three numbers: its degree, the size of its table, and one entry.
    reader.require(3 * factors, f"{factors:,} factors")
    degree_positions = np.empty(factors, np.int64)
    for factor in range(factors):
        degree_positions[factor] = reader.position
        degree = reader.values.item(min(reader.position, len(reader.values) - 1))
        if not 0 <= degree < reader.remaining or degree % 1:
            # The reader's own checks are too slow for every factor, so they run only to raise the right error.
            degree = reader.take_integer(f"the number of variables of factor {factor}")
            reader.require(degree, f"the variables of factor {factor}")
        reader.position += 1 + int(degree)
    degrees = reader.values[degree_positions].astype(np.int64)
    return degrees, _check_integers(
        reader.values[concatenate_ranges(degree_positions + 1, degrees)], "the factors' variables"
    )


def _read_uai_tables(reader: _NumberReader, sizes: np.ndarray) -> np.ndarray:
    """Each table is its size followed by its entries. Return the entries laid end to end."""
    # `sizes` are floats that may be huge, until the file is seen to be long enough for them.
    size_positions = reader.position + np.cumsum(sizes + 1) - sizes - 1
    is_in_file = size_positions < len(reader.values)
    stated_sizes = reader.values[size_positions[is_in_file].astype(np.int64)]
    is_wrong = stated_sizes != sizes[is_in_file]
    if is_wrong.any():
        factor = int(np.argmax(is_wrong))
        raise InputError(
            f"the table of factor {factor} says it has {stated_sizes[factor]:g} entries, but its variables make "
            f"{sizes[factor]:g}"
        )
    reader.require(sizes.sum() + len(sizes), "the tables")
    reader.position += int(sizes.sum()) + len(sizes)
    reader.require_end("the last table")
    return reader.values[concatenate_ranges(size_positions.astype(np.int64) + 1, sizes.astype(np.int64))]


def _read_alist(reader: _NumberReader) -> xr.Dataset:
    """The file lists each bit's checks and then each check's bits, counting from 1. Zeros only pad the lists."""
    bits, checks = reader.take_integers(2, "the numbers of bits and checks").tolist()
    reader.take_integers(2, "the largest degrees")
    bit_degrees = reader.take_integers(bits, "the bits' degrees")
    check_degrees = reader.take_integers(checks, "the checks' degrees")
    listed = reader.take_integers(reader.remaining, "the lists")
    listed = listed[listed > 0] - 1
    ones = int(bit_degrees.sum())
    if not bits or ones != check_degrees.sum() or len(listed) != 2 * ones:
        raise InputError(
            f"its {bits:,} bits have {ones:,} ones and its {checks:,} checks {check_degrees.sum():,}, but it lists "
            f"{len(listed):,} in all; an alist file lists every one twice, counting from 1"
        )
    checks_of_bits, bits_of_checks = listed[:ones], listed[ones:]
    for name, numbers, count in (("check", checks_of_bits, checks), ("bit", bits_of_checks, bits)):
        if numbers.max(initial=-1) >= count:
            raise InputError(f"it names {name} {numbers.max() + 1:,} of {count:,}")
    # Each half of the file gives the positions of the ones in the flattened matrix.
    listed_by_bits = np.sort(checks_of_bits * bits + np.repeat(np.arange(bits), bit_degrees))
    listed_by_checks = np.sort(np.repeat(np.arange(checks), check_degrees) * bits + bits_of_checks)
    repeated = [positions[1:][np.diff(positions) == 0] for positions in (listed_by_bits, listed_by_checks)]
    mismatched = np.concatenate([np.setxor1d(listed_by_bits, listed_by_checks), *repeated])
    if len(mismatched):
        check, bit = divmod(int(mismatched[0]), bits)
        raise InputError(f"check {check + 1} and bit {bit + 1} must list each other exactly once, or not at all")
    return make_code_model(bits, check_degrees, listed_by_checks % bits, channel={})


def read_evidence_file(path: Path) -> dict[int, int]:
    """Read UAI evidence, which is a count followed by that many pairs of a variable and its state."""
    try:
        reader = _NumberReader(_read_text(path))
        # An older form of the format begins with the number of cases, 1, and so has an even number of numbers.
        if reader.remaining and reader.remaining % 2 == 0 and reader.values[0] == 1:
            reader.position = 1
        count = reader.take_integer("the number of observed variables, 0 if there are none,")
        pairs = reader.take_integers(2 * count, "the variables and their states").reshape(-1, 2).tolist()
        reader.require_end("the evidence, which must be of one case")
        evidence = dict(pairs)
        for variable, state in pairs:
            if evidence[variable] != state:
                raise InputError(f"it gives variable {variable} both state {state} and state {evidence[variable]}")
        return evidence
    except InputError as error:
        raise InputError(f"{path} cannot be read as evidence: {error}") from None


def read_vector(path: Path) -> np.ndarray | None:
    """Read a local .npy file if its array has one dimension, which the readers of matrices refuse. Else return None."""
    if not isinstance(path, Path) or path.suffix != ".npy":
        return None
    try:
        mapped = np.load(path, mmap_mode="r")
    except ValueError, OSError, EOFError:
        return None
    return np.array(mapped) if getattr(mapped, "ndim", 0) == 1 else None
