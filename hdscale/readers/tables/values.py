"""Converts the cells of a table's body to float64, with NaN for missing.

Text takes one of two paths. Where Arrow can cast it as it stands, that is all. Otherwise each distinct cell is looked
at once: it may be a word for yes, no or missing, a recoded word, or a number with a decimal comma or with separators of
thousands. Any other cell is an error that gives its line, and so is one that could be read in two ways.
"""

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError
from hdscale.readers.options import ReadOptions
from hdscale.readers.tables.ambiguous_words import AmbiguousWords, WordState
from hdscale.readers.tables.cells import MISSING_WORDS, NUMBER, YES_OR_NO, Where, describe_cell, is_text, parse_recoding
from hdscale.readers.tables.number_formats import (
    OTHER_MARK,
    NumberFormat,
    describe_wrong_mark,
    infer_number_format,
    match_thousands,
    normalize_text,
)
from hdscale.readers.tables.table import ConcatenatedColumns, Table

# Below this, float64 holds every whole number.
_EXACT_LIMIT = 2**53
# The kinds of cell: a number, a word for yes or no, a word that the user gives a number, "none", and other gaps.
_NUMBER, _YES_OR_NO, _RECODED, _NONE, _MISSING = range(5)
_NUMERIC_TYPES = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
_NOT_A_NUMBER = (
    "is not a number; name it in --missing, give it a meaning with --recode, or leave the column out with --drop"
)


class ParserState(NamedTuple):
    """What a `ValueParser` has learnt from the parts so far, for a checkpoint."""

    mark_examples: dict[str, str]
    yes_or_no_words: WordState
    none_words: WordState
    missing_counts: dict[str, int]


class ValueParser:
    """Parses the value columns of one table, a part at a time and on any thread, and checks that the parts agree.

    `names` are those of the columns. The number format is inferred from the cells in `head`, unless the options give
    it. `missing_counts` counts the cells that were read as missing, by their text.
    """

    def __init__(
        self, options: ReadOptions, names: Sequence[str], head: Sequence[str] = (), *, allow_yes_or_no: bool = True
    ) -> None:
        self._names = names
        recoding = parse_recoding(options)
        self._recoded_numbers = {
            float(cell.replace(",", ".")): meaning for cell, meaning in recoding.items() if NUMBER.fullmatch(cell)
        }
        self._recoded_words = {cell: meaning for cell, meaning in recoding.items() if not NUMBER.fullmatch(cell)}
        self._word_meanings = (
            dict.fromkeys(MISSING_WORDS, np.nan) | (YES_OR_NO if allow_yes_or_no else {}) | self._recoded_words
        )
        self._format = (
            NumberFormat(options.decimal, has_thousands=True)
            if options.decimal
            else infer_number_format(normalize_text(pa.array(head, "str")))
        )

        self._lock = threading.Lock()
        # For each decimal mark that a part has shown: a function that names the place of an example, and the example.
        self._mark_examples: dict[str, tuple[Callable[[], str], str]] = {}
        self._yes_or_no_words = AmbiguousWords(names, f", among numbers other than 0 and 1, {_NOT_A_NUMBER}")
        # Among numbers, None is how Python writes a gap. Beside Mild and Moderate it may well be an answer.
        self._none_words = AmbiguousWords(
            names, " could be an answer or a gap; give it a number, as in --recode none=0, or say --missing none"
        )
        self.missing_counts: Counter[str] = Counter()

    @classmethod
    def for_table(cls, table: Table, positions: Sequence[int], options: ReadOptions) -> ValueParser:
        """A parser for these columns of a table."""
        head = [cell for position in positions[:2000] for cell in table.head[position] if isinstance(cell, str)]
        return cls(options, [table.names[position] for position in positions], head)

    def parse(self, columns: Sequence[pa.Array], where: Where) -> np.ndarray:
        """Convert one part of the columns to an array by row and column."""
        height = len(columns[0])
        if not height:
            return np.empty((0, len(columns)))
        if isinstance(columns, ConcatenatedColumns):
            return self._parse_text(columns.cells, np.arange(len(columns)), where).T
        textual = [position for position, cells in enumerate(columns) if is_text(cells)]
        if len(textual) == len(columns):
            return self._parse_text(_concatenate(columns), np.array(textual), where).T
        numbers = np.empty((len(columns), height))
        for position in sorted(set(range(len(columns))) - set(textual)):
            numbers[position] = self._convert_typed(columns[position], position, where)
        if textual:
            cells = _concatenate([columns[position] for position in textual])
            numbers[textual] = self._parse_text(cells, np.array(textual), where)
        return numbers.T

    def parse_finite(self, cells: pa.Array, where: Where) -> np.ndarray:
        """Convert one part of a single column, in which infinity is an error."""
        numbers = self.parse([cells], where)[:, 0]
        if np.isinf(numbers).any():
            raise InputError(f"{where(int(np.argmax(np.isinf(numbers))))}: the value is infinite")
        return numbers

    def save_state(self) -> ParserState:
        """What a checkpoint must hold."""
        return ParserState(
            mark_examples={mark: cell for mark, (_, cell) in self._mark_examples.items()},
            yes_or_no_words=self._yes_or_no_words.save_state(),
            none_words=self._none_words.save_state(),
            missing_counts=dict(self.missing_counts),
        )

    def restore_state(self, state: ParserState) -> None:
        """Go on from what `save_state` gave."""
        self._mark_examples = {mark: (lambda: "an earlier line", cell) for mark, cell in state.mark_examples.items()}
        self._yes_or_no_words.restore_state(state.yes_or_no_words)
        self._none_words.restore_state(state.none_words)
        self.missing_counts = Counter(state.missing_counts)

    def _convert_typed(self, cells: pa.Array, position: int, where_row: Where) -> np.ndarray:
        """Convert a column that has a type other than text, as those of Parquet files and DataFrames may."""
        where = partial(describe_cell, where_row, self._names[position])
        if not any(is_type(cells.type) for is_type in _NUMERIC_TYPES):
            raise InputError(f"{where(0)} holds {cells.type}, not numbers; leave it out with --drop")
        # A decimal goes by way of its digits, since its own cast can miss the nearest float.
        source = cells.cast(pa.string()) if pa.types.is_decimal(cells.type) else cells
        numbers = source.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if not pa.types.is_floating(cells.type):
            _check_exact(numbers, cells, where)
        return self._recode_numbers(numbers[None], np.array([position]), was_float32=cells.type == pa.float32())[0]

    def _parse_text(self, cells: pa.Array, positions: np.ndarray, where_row: Where) -> np.ndarray:
        """Parse text columns to an array by column and row.

        The columns lie end to end in `cells`, because one call for all is far quicker when they are many.
        """
        height = len(cells) // len(positions)

        def where(index: int) -> str:
            return describe_cell(where_row, self._names[positions[index // height]], index % height)

        is_number = None
        numbers = self._cast_plain_numbers(cells, where)
        if numbers is None:
            numbers, kinds = self._parse_distinct_cells(cells, where)
            kinds = kinds.reshape(-1, height)
            is_number = kinds == _NUMBER
            self._yes_or_no_words.add_words(positions, kinds == _YES_OR_NO, cells, where_row)
            self._none_words.add_words(positions, kinds == _NONE, cells, where_row)
            self._none_words.add_conflicts(positions[(kinds == _RECODED).any(axis=1)])
        _check_exact(numbers, cells, where)
        return self._recode_numbers(numbers.reshape(-1, height), positions, is_number=is_number)

    def _cast_plain_numbers(self, cells: pa.Array, where: Where) -> np.ndarray | None:
        """The quick path. It gives None unless every cell is empty, NA, or a number as a program would write it."""
        if self._format and self._format.decimal_mark == ",":
            return None
        numbers = _try_cast(cells)
        if numbers is None:
            # Where the distinct cells are few, the other path is the quicker one.
            if {"", "na"} & set(self._recoded_words) or len(pc.unique(_sample(cells))) < 32:
                return None
            gaps = ["", "NA"]
            which_gap = pc.index_in(cells, value_set=pa.array(gaps, cells.type))
            numbers = _try_cast(pc.if_else(which_gap.is_valid(), None, cells))
            if numbers is None:
                return None
            counts = np.bincount(which_gap.drop_null().to_numpy(), minlength=len(gaps))
            self._count_missing(dict(zip(gaps, counts, strict=True)))
        if self._format is None:
            self._check_same_mark(".", cells, where)
        return numbers

    def _parse_distinct_cells(self, cells: pa.Array, where_cell: Where) -> tuple[np.ndarray, np.ndarray]:
        """The general path. It gives the number and the kind of each cell."""
        encoded = pc.dictionary_encode(cells.fill_null(""))
        distinct = encoded.dictionary
        codes = encoded.indices.to_numpy()
        text = normalize_text(distinct)

        def where(code: int) -> str:
            return where_cell(int(np.argmax(codes == code)))

        which_word = pc.index_in(text, value_set=pa.array(list(self._word_meanings), text.type))
        is_number = which_word.is_null().to_numpy(zero_copy_only=False)
        # A 0 stands in for each word while the numbers are cast.
        text = self._standardize_marks(pc.if_else(which_word.is_valid(), "0", text), distinct, where)
        cast = _try_cast(text)
        if cast is None:
            _refuse_any(
                pc.invert(pc.match_substring_regex(text, f"^{NUMBER.pattern}$")), distinct, where, _NOT_A_NUMBER
            )
            cast = text.cast(pa.float64()).to_numpy()

        words = which_word.fill_null(0).to_numpy()
        numbers = np.where(is_number, cast, np.array(list(self._word_meanings.values()), float)[words])
        missing = np.flatnonzero(np.isnan(numbers))
        if missing.size:
            self._count_missing(dict(zip(distinct.take(missing).to_pylist(), np.bincount(codes)[missing], strict=True)))
        kinds = np.array(list(map(self._classify_word, self._word_meanings)), np.int8)[words]
        kinds[is_number] = _NUMBER
        return numbers[codes], kinds[codes]

    def _classify_word(self, word: str) -> int:
        if word in self._recoded_words:
            return _MISSING if np.isnan(self._recoded_words[word]) else _RECODED
        if word == "none":
            return _NONE
        return _YES_OR_NO if word in YES_OR_NO else _MISSING

    def _standardize_marks(self, text: pa.Array, as_written: pa.Array, where: Where) -> pa.Array:
        """Rewrite numbers with a decimal point and no separator of thousands."""
        number_format = self._format or infer_number_format(text)
        if number_format is None:
            complaint = (
                "may have a decimal comma or a thousands separator; say which mark is the decimal with --decimal"
            )
            _refuse_any(match_thousands(text, ","), as_written, where, complaint)
            number_format = NumberFormat(".", has_thousands=False)
        mark = number_format.decimal_mark
        other = OTHER_MARK[mark]
        has_other = pc.match_substring(text, other)
        if pc.any(has_other).as_py():
            if number_format.has_thousands or infer_number_format(text) == NumberFormat(mark, has_thousands=True):
                is_grouped = match_thousands(text, other, rf"([{mark}]\d*)?")
                text = pc.if_else(is_grouped, pc.replace_substring(text, other, ""), text)
                has_other = pc.and_not(has_other, is_grouped)
            looks_numeric = pc.match_substring_regex(text, r"^[-+]?[\d.,]+(e[-+]?\d+)?$")
            _refuse_any(pc.and_(has_other, looks_numeric), as_written, where, describe_wrong_mark(other))
        if self._format is None:
            self._check_same_mark(mark, text, where)
        return pc.replace_substring(text, ",", ".") if mark == "," else text

    def _check_same_mark(self, mark: str, cells: pa.Array, where: Where) -> None:
        """Where the head shows no decimal mark, each part infers its own, and all must infer the same."""
        # A search of the raw bytes is much quicker than one cell by cell, and usually finds nothing.
        if mark not in self._mark_examples and mark.encode() in bytes(cells.buffers()[2] or b""):
            index = pc.index(pc.match_substring(cells, mark), True).as_py()
            if index >= 0:
                self._mark_examples.setdefault(mark, (partial(where, index), cells[index].as_py()))
        if len(self._mark_examples) > 1:
            second_mark = list(self._mark_examples)[1]
            describe_place, cell = self._mark_examples[second_mark]
            raise InputError(f"{describe_place()}: {cell[:60]!r} {describe_wrong_mark(second_mark)}")

    def _recode_numbers(
        self, numbers: np.ndarray, positions: np.ndarray, was_float32: bool = False, is_number: np.ndarray | None = None
    ) -> np.ndarray:
        """Replace the numbers that the user has recoded, and record which columns hold others than 0 and 1.

        The arrays are by column and row. `is_number` marks the cells that were written as numbers, if not all were.
        """
        original = numbers
        is_unchanged = True if is_number is None else is_number
        for code, meaning in self._recoded_numbers.items():
            matches = (original == (np.float32(code) if was_float32 else code)) & is_unchanged
            numbers = np.where(matches, meaning, numbers)
            is_unchanged = is_unchanged & ~matches
            if np.isnan(meaning):
                self._count_missing({f"{code:g}": matches.sum()})
        if not self._yes_or_no_words.all_have_conflicts(positions):
            is_not_binary = (numbers != 0) & (numbers != 1) & ~np.isnan(numbers) & is_unchanged
            self._yes_or_no_words.add_conflicts(positions[is_not_binary.any(axis=1)])
        return numbers

    def _count_missing(self, counts: Mapping[str, int]) -> None:
        with self._lock:
            for text, count in counts.items():
                self.missing_counts[text.strip()] += int(count)


def _concatenate(columns: Sequence[pa.Array]) -> pa.Array:
    return columns[0] if len(columns) == 1 else pa.concat_arrays(columns)


def _sample(cells: pa.Array) -> pa.Array:
    return cells.take(np.arange(0, len(cells), 1 + len(cells) // 256))


def _try_cast(cells: pa.Array) -> np.ndarray | None:
    try:
        # A cast that fails does so slowly, so a few cells are tried first.
        _sample(cells).cast(pa.float64())
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _refuse_any(is_bad: pa.Array, cells: pa.Array, where: Where, complaint: str) -> None:
    index = pc.index(is_bad, True).as_py()
    if index >= 0:
        raise InputError(f"{where(index)}: {cells[index].as_py()[:60]!r} {complaint}")


def _check_exact(numbers: np.ndarray, cells: pa.Array, where: Where) -> None:
    """Refuse a whole number that float64 would change, which is an id more often than a measurement."""
    largest = max(np.fmax.reduce(numbers), -np.fmin.reduce(numbers))
    if np.isnan(largest) or largest < _EXACT_LIMIT:
        return
    large = np.flatnonzero(np.abs(numbers) >= _EXACT_LIMIT)
    digits = pc.utf8_trim_whitespace(cells.take(large).cast(pa.large_string()))
    is_whole = pc.match_substring_regex(digits, r"^[-+]?\d+$")
    indices = large[is_whole.to_numpy(zero_copy_only=False)]
    for index, text in zip(indices, digits.filter(is_whole).to_pylist(), strict=True):
        if Decimal(text) not in (Decimal(numbers[index]), Decimal(str(numbers[index]))):
            raise InputError(
                f"{where(int(index))}: {text[:60]} has too many digits to be kept exactly; "
                "if the column holds ids, name it with --row or leave it out with --drop"
            )
