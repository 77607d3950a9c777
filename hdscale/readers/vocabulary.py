"""Ids as they are written, numbered in order of arrival and sorted at the end."""

import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.kernels.vocabulary import intern
from hdscale.store.labels import as_labels, text_buffers


def _one_spelling(ids: pa.Array) -> tuple[pa.Array, int]:
    """Ids that look the same but are coded in several ways take the usual one; also how many fewer that leaves."""
    if pc.all(pc.string_is_ascii(ids)).as_py() is not False:
        return ids, 0
    distinct = pc.unique(ids).to_pylist()
    usual = {text: unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ") for text in distinct}
    if len(ways := Counter(usual.values())) == len(usual):
        return ids, 0
    spelt = [usual[text] if ways[usual[text]] > 1 else text for text in ids.to_pylist()]
    return pa.array(spelt, ids.type), len(usual) - len(ways)


class Vocabulary:
    def __init__(self) -> None:
        self._allocate(2**12)
        self._text = np.empty(0, np.uint8)
        self._numeric, self._told = True, 0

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
        """
        ids = pc.utf8_trim_whitespace(self._known())
        whole = pc.all(pc.match_substring_regex(ids, r"^-?\d+(\.0+)?$")).as_py()
        decimal = bool(whole and pc.any(pc.match_substring(ids, ".")).as_py())
        ids = pc.replace_substring_regex(ids, r"\.0+$", "") if decimal else ids
        ids, merged = _one_spelling(ids)
        notes = ["ids written as 12.0 were read as 12"] * decimal
        notes += [f"{merged:,} ids were joined to others that differ only in how an accent or a space is coded"] * bool(
            merged
        )
        distinct = pc.unique(ids)
        if whole and self._numeric and pc.max(pc.binary_length(distinct)).as_py() < 19:
            ids, distinct = ids.cast(pa.int64()), distinct.cast(pa.int64()).sort()
        else:
            length = pc.binary_length(distinct) if whole else np.zeros(len(distinct), np.int8)
            distinct = pa.table({"length": length, "id": distinct}).sort_by(
                [("length", "ascending"), ("id", "ascending")]
            )["id"]
        places = pc.index_in(ids, value_set=distinct).to_numpy().astype(np.int32)
        return as_labels(distinct.to_numpy(zero_copy_only=False)), places, notes

    def news(self) -> tuple[np.ndarray, np.ndarray, bool]:
        offsets, self._told = self._offsets[self._told : self._count + 1], self._count
        return offsets - offsets[0], self._text[offsets[0] : offsets[-1]].copy(), self._numeric

    def recall(self, news: tuple[np.ndarray, np.ndarray, bool]) -> None:
        offsets, text, self._numeric = news
        self._intern(pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text)))
        self._told = self._count

    def _allocate(self, capacity: int) -> None:
        self._table, self._offsets, self._count = (
            np.zeros((2 * capacity, 2), np.uint64),
            np.zeros(capacity + 1, np.int64),
            0,
        )

    def _known(self) -> pa.Array:
        return pa.LargeStringArray.from_buffers(self._count, pa.py_buffer(self._offsets), pa.py_buffer(self._text))

    def _intern(self, ids: pa.Array) -> np.ndarray:
        (offsets, text), codes, done = text_buffers(ids), np.empty(len(ids), np.int32), 0
        while True:
            needed = self._offsets[self._count] + offsets[-1] - offsets[done]
            if needed > len(self._text):
                self._text = np.pad(self._text, (0, needed))
            done, self._count = intern(offsets, text, done, self._table, self._offsets, self._text, self._count, codes)
            if done == len(codes):
                return codes
            known = self._known()
            self._allocate(4 * self._count if self._count < 2**16 else 2 * self._count)
            self._intern(known)
