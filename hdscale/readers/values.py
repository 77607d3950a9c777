"""Cells to numbers. A cell that is neither a value nor a known way to write "missing" is an error."""

import threading
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError
from hdscale.readers.cells import MISSING, NUMBER, WORDS, Where, is_text, recoding
from hdscale.readers.clashes import Clash
from hdscale.readers.options import ReadOptions
from hdscale.readers.table import Columns, Table

_OTHER = {".": ",", ",": "."}
_MARKS = {".": "point", ",": "comma"}
# Below this, float64 holds every whole number.
_EXACT = 2**53
# How a cell is written: as a number, as yes or no, as a word that the options give a number, as "none", or as a gap.
_LITERAL, _YES_OR_NO, _RECODED, _NONE, _GAP = range(5)
_NOT_A_NUMBER = (
    "is not a number; name it in --missing, give it a meaning with --recode, or leave the column out with --drop"
)


class Spelling(NamedTuple):
    """The decimal mark, and whether the other mark is known to group thousands."""

    mark: str
    grouped: bool


def in_column(where: Where, name: str, row: int) -> str:
    return f"{where(row)}, column {name!r}"


class Values:
    """Reads some columns of one table, a part at a time and on any thread, and holds all parts to one spelling."""

    def __init__(
        self, options: ReadOptions, names: Sequence[str], head: Sequence[str] = (), words: bool = True
    ) -> None:
        self._names, meanings = names, recoding(options)
        self._numbered = {float(key.replace(",", ".")): to for key, to in meanings.items() if NUMBER.fullmatch(key)}
        self._given = {key: to for key, to in meanings.items() if not NUMBER.fullmatch(key)}
        self._meanings = dict.fromkeys(MISSING, np.nan) | (WORDS if words else {}) | self._given
        self._spelling = Spelling(options.decimal, True) if options.decimal else _spelling(_tidy(pa.array(head, "str")))
        # What the parts have shown so far, with the place of a first example.
        self._lock = threading.Lock()
        self._marks: dict[str, Any] = {}
        self._yes_or_no = Clash(names, f", among numbers other than 0 and 1, {_NOT_A_NUMBER}")
        # Among numbers, None is how Python writes a gap. Beside Mild and Moderate it may well be an answer.
        self._none = Clash(
            names, " could be an answer or a gap; give it a number, as in --recode none=0, or say --missing none"
        )
        self.missing: Counter[str] = Counter()

    @staticmethod
    def of(table: Table, positions: Sequence[int], options: ReadOptions) -> "Values":
        head = [cell for at in positions[:2000] for cell in table.head[at] if isinstance(cell, str)]
        return Values(options, [table.names[at] for at in positions], head)

    def news(self) -> tuple[Any, ...]:
        marks = {mark: cell for mark, (_, cell) in self._marks.items()}
        return marks, self._yes_or_no.news(), self._none.news(), dict(self.missing)

    def recall(self, news: tuple[Any, ...]) -> None:
        marks, yes_or_no, none, missing = news
        self._marks = {mark: (lambda: "an earlier line", cell) for mark, cell in marks.items()}
        self._yes_or_no.recall(yes_or_no)
        self._none.recall(none)
        self.missing = Counter(missing)

    def finite(self, cells: pa.Array, where: Where) -> np.ndarray:
        """One column, in which infinity is an error."""
        numbers = self.read([cells], where)[:, 0]
        if np.isinf(numbers).any():
            raise InputError(f"{where(int(np.argmax(np.isinf(numbers))))}: the value is infinite")
        return numbers

    def read(self, columns: Sequence[pa.Array], where: Where) -> np.ndarray:
        """float64 by row and column, with NaN for missing. `where` says where a row is."""
        count = len(columns[0])
        if not count:
            return np.empty((0, len(columns)))
        if isinstance(columns, Columns):
            return self._text(columns.cells, np.arange(len(columns)), where).T
        text = [at for at, cells in enumerate(columns) if is_text(cells)]
        if len(text) == len(columns):
            return self._text(_end_to_end(columns), np.array(text), where).T
        numbers = np.empty((len(columns), count))
        for at in sorted(set(range(len(columns))) - set(text)):
            numbers[at] = self._typed(columns[at], at, partial(in_column, where, self._names[at]))
        if text:
            numbers[text] = self._text(_end_to_end([columns[at] for at in text]), np.array(text), where)
        return numbers.T

    def _typed(self, cells: pa.Array, column: int, where: Where) -> np.ndarray:
        if not any(is_kind(cells.type) for is_kind in _NUMERIC):
            raise InputError(f"{where(0)} holds {cells.type}, not numbers; leave it out with --drop")
        # By way of its digits, since a decimal's own cast can miss the nearest float.
        source = cells.cast(pa.string()) if pa.types.is_decimal(cells.type) else cells
        numbers = source.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if not pa.types.is_floating(cells.type):
            _check_exact(numbers, cells, where)
        return self._recoded(numbers[None], np.array([column]), cells.type == pa.float32())[0]

    def _text(self, cells: pa.Array, places: np.ndarray, where: Where) -> np.ndarray:
        """By column and row. The columns lie end to end in `cells`, which is far quicker when they are many."""
        count = len(cells) // len(places)

        def place(at: int) -> str:
            return in_column(where, self._names[places[at // count]], at % count)

        numbers, literal = self._tidy_numbers(cells, place), None
        if numbers is None:
            numbers, kinds = self._untidy_numbers(cells, place)
            kinds = kinds.reshape(-1, count)
            literal = kinds == _LITERAL
            self._yes_or_no.add_words(places, kinds == _YES_OR_NO, cells, where)
            self._none.add_words(places, kinds == _NONE, cells, where)
            self._none.add_conflicts(places[(kinds == _RECODED).any(axis=1)])
        _check_exact(numbers, cells, place)
        return self._recoded(numbers.reshape(-1, count), places, literal=literal)

    def _kind(self, word: str) -> int:
        if word in self._given:
            return _GAP if np.isnan(self._given[word]) else _RECODED
        if word == "none":
            return _NONE
        return _YES_OR_NO if word in WORDS else _GAP

    def _tidy_numbers(self, cells: pa.Array, where: Where) -> np.ndarray | None:
        """The numbers, if every cell is one as a program would write it, or is empty or NA."""
        if self._spelling and self._spelling.mark == ",":
            return None
        numbers = _cast(cells)
        if numbers is None:
            # Few distinct cells are quicker to read once each.
            if {"", "na"} & set(self._given) or len(pc.unique(_sample(cells))) < 32:
                return None
            known = pc.index_in(cells, value_set=pa.array(plain := ["", "NA"], cells.type))
            if (numbers := _cast(pc.if_else(known.is_valid(), None, cells))) is None:
                return None
            self._count(dict(zip(plain, np.bincount(known.drop_null().to_numpy(), minlength=2), strict=True)))
        if self._spelling is None:
            self._agree(".", cells, where)
        return numbers

    def _untidy_numbers(self, cells: pa.Array, where: Where) -> tuple[np.ndarray, np.ndarray]:
        """The numbers, and the kind of cell that each was written as."""
        encoded = pc.dictionary_encode(cells.fill_null(""))
        text, codes = _tidy(encoded.dictionary), encoded.indices.to_numpy()

        def place(at: int) -> str:
            return where(int(np.argmax(codes == at)))

        def refuse(bad: Any, complaint: str) -> None:
            if (at := pc.index(bad, True).as_py()) >= 0:
                raise InputError(f"{place(at)}: {encoded.dictionary[at].as_py()[:60]!r} {complaint}")

        known = pc.index_in(text, value_set=pa.array(list(self._meanings), text.type))
        literal, word = known.is_null().to_numpy(zero_copy_only=False), known.fill_null(0).to_numpy()
        text = self._with_points(pc.if_else(known.is_valid(), "0", text), refuse, place)
        if (cast := _cast(text)) is None:
            refuse(pc.invert(pc.match_substring_regex(text, f"^{NUMBER.pattern}$")), _NOT_A_NUMBER)
            cast = text.cast(pa.float64()).to_numpy()
        numbers = np.where(literal, cast, np.array(list(self._meanings.values()), float)[word])
        if (holes := np.flatnonzero(np.isnan(numbers))).size:
            self._count(dict(zip(encoded.dictionary.take(holes).to_pylist(), np.bincount(codes)[holes], strict=True)))
        kinds = np.array(list(map(self._kind, self._meanings)), np.int8)[word]
        kinds[literal] = _LITERAL
        return numbers[codes], kinds[codes]

    def _with_points(self, text: pa.Array, refuse: Any, where: Where) -> pa.Array:
        """The numbers with a decimal point and no separator of thousands."""
        spelling = self._spelling or _spelling(text)
        if spelling is None:
            refuse(
                pc.match_substring_regex(text, _grouped(",")),
                "may have a decimal comma or a thousands separator; say which mark is the decimal with --decimal",
            )
        mark, grouped = spelling or Spelling(".", False)
        if pc.any(others := pc.match_substring(text, _OTHER[mark])).as_py():
            if grouped or _spelling(text) == (mark, True):
                whole = pc.match_substring_regex(text, _grouped(_OTHER[mark], f"([{mark}]\\d*)?"))
                text = pc.if_else(whole, pc.replace_substring(text, _OTHER[mark], ""), text)
                others = pc.and_not(others, whole)
            numeric = pc.match_substring_regex(text, r"^[-+]?[\d.,]+(e[-+]?\d+)?$")
            refuse(pc.and_(others, numeric), _other_mark(_OTHER[mark]))
        if self._spelling is None:
            self._agree(mark, text, where)
        return pc.replace_substring(text, ",", ".") if mark == "," else text

    def _agree(self, mark: str, cells: pa.Array, where: Where) -> None:
        """Where the first rows show no decimal mark each part finds its own, and all must find the same."""
        sought = mark not in self._marks and mark.encode() in bytes(cells.buffers()[2] or b"")
        if sought and (at := pc.index(pc.match_substring(cells, mark), True).as_py()) >= 0:
            self._marks.setdefault(mark, (partial(where, at), cells[at].as_py()))
        if len(self._marks) > 1:
            later = list(self._marks)[1]
            place, cell = self._marks[later]
            raise InputError(f"{place()}: {cell[:60]!r} {_other_mark(later)}")

    def _recoded(
        self, numbers: np.ndarray, places: np.ndarray, single: bool = False, literal: np.ndarray | None = None
    ) -> np.ndarray:
        """Apply the meanings given to numbers. A column of yes and no may hold no other number than 0 and 1."""
        original, unchanged = numbers, True if literal is None else literal.reshape(numbers.shape)
        for key, value in self._numbered.items():
            hit = (original == (np.float32(key) if single else key)) & unchanged
            numbers, unchanged = np.where(hit, value, numbers), unchanged & ~hit
            self._count({f"{key:g}": hit.sum()} if value != value else {})
        if not self._yes_or_no.has_conflicts(places):
            graded = ((numbers != 0) & (numbers != 1) & (numbers == numbers) & unchanged).any(axis=1)
            self._yes_or_no.add_conflicts(places[graded])
        return numbers

    def _count(self, counts: dict[str, Any]) -> None:
        with self._lock:
            for text, count in counts.items():
                self.missing[text.strip()] += int(count)


_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)


def _end_to_end(columns: Sequence[pa.Array]) -> pa.Array:
    return columns[0] if len(columns) == 1 else pa.concat_arrays(columns)


def _sample(cells: pa.Array) -> pa.Array:
    return cells.take(np.arange(0, len(cells), 1 + len(cells) // 256))


def _cast(cells: pa.Array) -> np.ndarray | None:
    try:
        # A cast that fails does so slowly, so a few cells are tried first.
        _sample(cells).cast(pa.float64())
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _tidy(cells: pa.Array) -> pa.Array:
    """In lower case, with no padding, a plain minus sign, and no blanks or apostrophes between thousands."""
    text = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(cells)), "\N{MINUS SIGN}", "-")
    gap = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
    if pc.any(spaced := pc.match_substring_regex(text, _grouped(gap, r"([.,]\d*)?"))).as_py():
        return pc.if_else(spaced, pc.replace_substring_regex(text, f"[{gap}]", ""), text)
    return text


def _grouped(separators: str, rest: str = "") -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}([{separators}]\d{{3}})+{rest}$"


def _spelling(text: pa.Array) -> Spelling | None:
    """What some numbers show of their marks. 1,234 shows nothing, and 1.234,5 or 1.234.567 shows both."""
    plain = pc.match_substring_regex(text, r"^[-+]?\d*[.,]\d+(e[-+]?\d+)?$")
    at = pc.index(pc.and_not(plain, pc.match_substring_regex(text, _grouped(".,"))), True).as_py()
    shown = None if at < 0 else "," if "," in text[at].as_py() else "."
    for mark in shown or ".,":
        both = _grouped(_OTHER[mark], rf"([{mark}]\d+|[{_OTHER[mark]}]\d{{3}})")
        if pc.any(pc.match_substring_regex(text, both)).as_py():
            return Spelling(mark, True)
    return Spelling(shown, False) if shown else None


def _other_mark(mark: str) -> str:
    other = _MARKS[_OTHER[mark]]
    return f"has a {_MARKS[mark]} where other values have a decimal {other}; say which is the decimal with --decimal"


def _check_exact(numbers: np.ndarray, cells: pa.Array, where: Where) -> None:
    """Refuse a whole number that float64 would change, which is an id more often than a measurement."""
    if not max(np.fmax.reduce(numbers), -np.fmin.reduce(numbers)) >= _EXACT:
        return
    large = np.flatnonzero(np.abs(numbers) >= _EXACT)
    digits = pc.utf8_trim_whitespace(cells.take(large).cast(pa.large_string()))
    whole = pc.match_substring_regex(digits, r"^[-+]?\d+$")
    for at, text in zip(large[whole.to_numpy(zero_copy_only=False)], digits.filter(whole).to_pylist(), strict=True):
        if Decimal(text) not in (Decimal(numbers[at]), Decimal(str(numbers[at]))):
            raise InputError(
                f"{where(int(at))}: {text[:60]} has too many digits to be kept exactly; "
                "if the column holds ids, name it with --row or leave it out with --drop"
            )
