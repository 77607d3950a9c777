"""Ids as they are written, numbered in order of arrival and sorted at the end."""

import unicodedata
from collections import Counter
from collections.abc import Callable
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.execution.budget import release_freed_memory
from hdscale.readers.kernels.vocabulary import intern
from hdscale.store.labels import as_labels, locate, read_only, text_buffers, text_labels, to_text

# The table of hashes is doubled when this share of it is taken.
_FULLEST = 0.7
# Ids that are worked on at a time, where that makes copies of them.
_PIECE = 2**18
# What an id takes beside its text: while it is read, with the table of hashes, and while it is sorted, with a second
# copy of the text.
_READING_BYTES, _SORTING_BYTES = 16, 32


def _usual_spelling(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def _respelt(ids: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """`change` of the ids, with no copy made if it changes none."""
    pieces = [ids.slice(at, _PIECE) for at in range(0, len(ids), _PIECE)]
    if all(change(piece).equals(piece) for piece in pieces):
        return ids
    return to_text(text_labels(map(change, pieces), len(ids)))


def _one_spelling(ids: pa.Array) -> tuple[pa.Array, int]:
    """Ids that look the same but are coded in several ways take the usual one; also how many fewer that leaves."""
    unusual: dict[str, str] = {}
    for piece in (ids.slice(at, _PIECE) for at in range(0, len(ids), _PIECE)):
        accented = piece.filter(pc.invert(pc.string_is_ascii(piece))).to_pylist()
        unusual |= {text: usual for text in accented if (usual := _usual_spelling(text)) != text}
    if not unusual:
        return ids, 0
    ways = Counter(unusual.values())
    ways.update(compress(list(ways), locate(as_labels(ids), list(ways)) >= 0))
    joined = {text: usual for text, usual in unusual.items() if ways[usual] > 1}
    old, new = pa.array(joined.keys(), ids.type), pa.array(joined.values(), ids.type)
    spelt = _respelt(ids, lambda piece: pc.coalesce(new.take(pc.index_in(piece, value_set=old)), piece))
    return spelt, sum(ways.values()) - len(ways)


def _sorted_apart(ids: pa.Array, by_length: bool) -> tuple[pd.Index, np.ndarray]:
    """The distinct ids in order, and the place among them of each id."""
    columns = {"length": pc.binary_length(ids), "id": ids} if by_length else {"id": ids}
    order = pc.sort_indices(pa.table(columns), [(name, "ascending") for name in columns]).to_numpy().astype(np.int32)
    del columns
    if len(ids) > _PIECE:
        release_freed_memory()
    ordered = ids.take(order)
    differs = np.append(True, pc.not_equal(ordered[1:], ordered[:-1]).to_numpy(zero_copy_only=False))
    places = np.empty(len(ids), np.int32)
    places[order] = np.cumsum(differs, dtype=np.int32) - 1
    if not differs.all():
        del ordered
        ordered = ids.take(order[differs])
    return as_labels(ordered), places


class Vocabulary:
    """`require(size)` hears how much memory the ids will need at their peak, whenever that grows, and may refuse."""

    def __init__(self, require: Callable[[int], None] = lambda _: None) -> None:
        self._require = require
        self._text, self._offsets, self._count = np.empty(0, np.uint8), np.zeros(1, np.int64), 0
        self._numeric, self._told = True, 0
        self._enlarge(2**13)

    def codes(self, ids: pa.Array) -> np.ndarray:
        """Each id's number, or -1 for an empty one."""
        if pa.types.is_dictionary(ids.type):
            return self.codes(ids.dictionary)[ids.indices.to_numpy()]
        self._numeric &= pa.types.is_integer(ids.type) or pa.types.is_floating(ids.type)
        if pa.types.is_floating(ids.type):
            ids = pc.if_else(pc.is_nan(ids), None, ids)
            whole = pc.all(pc.and_(pc.equal(pc.floor(ids), ids), pc.less(pc.abs(ids), 2.0**63))).as_py()
            ids = ids.cast(pa.int64()) if whole else ids
        return self._intern(ids.cast(pa.large_string()).fill_null(""))

    def finish(self) -> tuple[pd.Index, np.ndarray, list[str]]:
        """The sorted labels, the place among them of each number, and notes on ids that were respelt.

        Padding is dropped, and so is ".0" if every id is a whole number. Ids that came as numbers stay numbers.
        The vocabulary gives up its memory, and cannot be used again.
        """
        ids = pa.LargeStringArray.from_buffers(self._count, pa.py_buffer(self._offsets), pa.py_buffer(self._text))
        del self._table, self._offsets, self._text
        if not len(ids):
            return as_labels(ids), np.zeros(0, np.int32), []
        ids, notes = _respelt(ids, pc.utf8_trim_whitespace), []
        whole = all(pc.all(pc.match_substring_regex(some, r"^-?\d+(\.0+)?$")).as_py() for some in (ids[:1], ids))
        if whole and pc.any(pc.match_substring(ids, ".")).as_py():
            ids = _respelt(ids, lambda piece: pc.replace_substring_regex(piece, r"\.0+$", ""))
            notes.append("ids written as 12.0 were read as 12")
        ids, merged = _one_spelling(ids)
        if merged:
            notes.append(f"{merged:,} ids were joined to others that differ only in how an accent or a space is coded")
        if whole and self._numeric and pc.max(pc.binary_length(ids)).as_py() < 19:
            ids = ids.cast(pa.int64())
            whole = False
        return *_sorted_apart(ids, by_length=whole), notes

    def news(self) -> tuple[np.ndarray, np.ndarray, bool]:
        offsets, self._told = self._offsets[self._told : self._count + 1], self._count
        return offsets - offsets[0], self._text[offsets[0] : offsets[-1]].copy(), self._numeric

    def recall(self, news: tuple[np.ndarray, np.ndarray, bool]) -> None:
        offsets, text, self._numeric = news
        self._intern(pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text)))
        self._told = self._count

    def _enlarge(self, slots: int) -> None:
        """Make a table of this size. The ids known are entered again from their own text, which stays where it is."""
        self._table = np.zeros((slots, 2), np.uint64)
        known, self._offsets = self._offsets[: self._count + 1], np.zeros(int(_FULLEST * slots) + 1, np.int64)
        if self._count:
            codes = np.empty(self._count, np.int32)
            intern(read_only(known), read_only(self._text), 0, self._table, self._offsets, self._text, 0, codes)

    def _intern(self, ids: pa.Array) -> np.ndarray:
        (offsets, text), codes, done = text_buffers(ids), np.empty(len(ids), np.int32), 0
        needed = int(self._offsets[self._count] + offsets[-1] - offsets[0])
        if needed > len(self._text):
            # In place, so that the text is never held twice.
            self._text.resize(needed + needed // 16, refcheck=False)
        while True:
            done, self._count = intern(offsets, text, done, self._table, self._offsets, self._text, self._count, codes)
            growth = 1 if done == len(codes) else 4 if self._count < 2**16 else 2
            size = int(self._offsets[self._count])
            reading = growth * self._table.nbytes + _READING_BYTES * self._count
            self._require(size + max(reading, size + _SORTING_BYTES * self._count))
            if done == len(codes):
                return codes
            self._enlarge(growth * len(self._table))
