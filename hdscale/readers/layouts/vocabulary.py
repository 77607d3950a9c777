"""Numbers the distinct ids of a long table in order of arrival, and sorts them at the end.

The ids lie end to end in one buffer, and a compiled hash table finds them. That table lasts from one part to the next,
which Arrow's do not. `benchmarks/vocabulary.py` compares the two.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.execution.budget import release_freed_memory
from hdscale.readers.layouts.kernels.interning import intern_strings
from hdscale.store.labels import as_labels, find_positions, join_text_labels, read_only, text_buffers, to_text

# The hash table grows when this share of its slots is taken.
_MAX_LOAD = 0.7
# Work that copies ids is done on this many at a time.
_IDS_PER_PIECE = 2**18
# The bytes that an id takes beside its text. Reading needs the hash table too, and sorting a second copy of the text.
_READING_BYTES, _SORTING_BYTES = 16, 32


def _normalize_unicode(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def _rewrite_ids(ids: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Apply `change` to the ids a piece at a time, with no copy made if it changes none."""
    pieces = [ids.slice(start, _IDS_PER_PIECE) for start in range(0, len(ids), _IDS_PER_PIECE)]
    if all(change(piece).equals(piece) for piece in pieces):
        return ids
    return to_text(join_text_labels(map(change, pieces), len(ids)))


def _merge_unicode_variants(ids: pa.Array) -> tuple[pa.Array, int]:
    """Give one form to ids that differ only in how an accent or a space is coded. Also count the ids merged away."""
    unusual: dict[str, str] = {}
    for piece in (ids.slice(start, _IDS_PER_PIECE) for start in range(0, len(ids), _IDS_PER_PIECE)):
        accented = piece.filter(pc.invert(pc.string_is_ascii(piece))).to_pylist()
        unusual |= {text: usual for text in accented if (usual := _normalize_unicode(text)) != text}
    if not unusual:
        return ids, 0
    variant_counts = Counter(unusual.values())
    variant_counts.update(compress(list(variant_counts), find_positions(as_labels(ids), list(variant_counts)) >= 0))
    joined = {text: usual for text, usual in unusual.items() if variant_counts[usual] > 1}
    old, new = pa.array(joined.keys(), ids.type), pa.array(joined.values(), ids.type)
    merged = _rewrite_ids(ids, lambda piece: pc.coalesce(new.take(pc.index_in(piece, value_set=old)), piece))
    return merged, sum(variant_counts.values()) - len(variant_counts)


def _sort_distinct(ids: pa.Array, by_length: bool) -> tuple[pd.Index, np.ndarray]:
    """The distinct ids in order, and the position of each among them. `by_length` orders digits by value."""
    columns = {"length": pc.binary_length(ids), "id": ids} if by_length else {"id": ids}
    order = pc.sort_indices(pa.table(columns), [(name, "ascending") for name in columns]).to_numpy().astype(np.int32)
    del columns
    if len(ids) > _IDS_PER_PIECE:
        release_freed_memory()
    ordered = ids.take(order)
    differs = np.append(True, pc.not_equal(ordered[1:], ordered[:-1]).to_numpy(zero_copy_only=False))
    positions = np.empty(len(ids), np.int32)
    positions[order] = np.cumsum(differs, dtype=np.int32) - 1
    if not differs.all():
        del ordered
        ordered = ids.take(order[differs])
    return as_labels(ordered), positions


class SortedIds(NamedTuple):
    """The distinct ids in order, the position among them of each code, and notes on ids that were rewritten."""

    labels: pd.Index
    positions: np.ndarray
    notes: list[str]


class Vocabulary:
    """Gives each distinct id a code: 0 for the first seen, 1 for the next, and so on.

    `require` is called with the bytes that the ids will need at their peak, whenever that grows, and may raise.
    """

    def __init__(self, require: Callable[[int], None] = lambda _: None) -> None:
        self._require = require
        # The id with code i is the bytes `_text[_offsets[i] : _offsets[i + 1]]`.
        self._text = np.empty(0, np.uint8)
        self._offsets = np.zeros(1, np.int64)
        self._count = self._saved_count = 0
        self._is_numeric = True
        self._resize_table(2**13)

    def encode(self, ids: pa.Array) -> np.ndarray:
        """The code of each id, or -1 for an empty one."""
        if pa.types.is_dictionary(ids.type):
            return self.encode(ids.dictionary)[ids.indices.to_numpy()]
        self._is_numeric &= pa.types.is_integer(ids.type) or pa.types.is_floating(ids.type)
        if pa.types.is_floating(ids.type):
            ids = pc.if_else(pc.is_nan(ids), None, ids)
            is_whole = pc.all(pc.and_(pc.equal(pc.floor(ids), ids), pc.less(pc.abs(ids), 2.0**63))).as_py()
            ids = ids.cast(pa.int64()) if is_whole else ids
        return self._intern(ids.cast(pa.large_string()).fill_null(""))

    def finish(self) -> SortedIds:
        """Sort the ids, by value if they are all whole numbers.

        Padding is dropped, and so is ".0" if every id is a whole number. Ids that came as numbers stay numbers.
        The vocabulary gives up its memory, and cannot be used again.
        """
        ids = pa.LargeStringArray.from_buffers(self._count, pa.py_buffer(self._offsets), pa.py_buffer(self._text))
        del self._table, self._offsets, self._text
        if not len(ids):
            return SortedIds(as_labels(ids), np.zeros(0, np.int32), [])
        ids = _rewrite_ids(ids, pc.utf8_trim_whitespace)
        notes = []
        # The first id alone usually shows that they are not numbers.
        is_whole = all(pc.all(pc.match_substring_regex(some, r"^-?\d+(\.0+)?$")).as_py() for some in (ids[:1], ids))
        if is_whole and pc.any(pc.match_substring(ids, ".")).as_py():
            ids = _rewrite_ids(ids, lambda piece: pc.replace_substring_regex(piece, r"\.0+$", ""))
            notes.append("ids written as 12.0 were read as 12")
        ids, merged = _merge_unicode_variants(ids)
        if merged:
            notes.append(f"{merged:,} ids were joined to others that differ only in how an accent or a space is coded")
        if is_whole and self._is_numeric and pc.max(pc.binary_length(ids)).as_py() < 19:
            ids = ids.cast(pa.int64())
            is_whole = False
        return SortedIds(*_sort_distinct(ids, by_length=is_whole), notes)

    def save_state(self) -> tuple[np.ndarray, np.ndarray, bool]:
        """The ids that are new since the last call, for a checkpoint."""
        offsets = self._offsets[self._saved_count : self._count + 1]
        self._saved_count = self._count
        return offsets - offsets[0], self._text[offsets[0] : offsets[-1]].copy(), self._is_numeric

    def restore_state(self, state: tuple[np.ndarray, np.ndarray, bool]) -> None:
        """Add the ids that `save_state` gave."""
        offsets, text, self._is_numeric = state
        self._intern(pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(text)))
        self._saved_count = self._count

    def _resize_table(self, slots: int) -> None:
        """Make a table of this size. The ids known are entered again from their own text, which stays where it is."""
        self._table = np.zeros((slots, 2), np.uint64)
        known = self._offsets[: self._count + 1]
        self._offsets = np.zeros(int(_MAX_LOAD * slots) + 1, np.int64)
        if self._count:
            codes = np.empty(self._count, np.int32)
            intern_strings(read_only(known), read_only(self._text), 0, self._table, self._offsets, self._text, 0, codes)

    def _intern(self, ids: pa.Array) -> np.ndarray:
        offsets, text = text_buffers(ids)
        codes = np.empty(len(ids), np.int32)
        done = 0
        needed = int(self._offsets[self._count] + offsets[-1] - offsets[0])
        if needed > len(self._text):
            # The buffer grows in place, so that the text is never held twice.
            self._text.resize(needed + needed // 16, refcheck=False)
        while True:
            done, self._count = intern_strings(
                offsets, text, done, self._table, self._offsets, self._text, self._count, codes
            )
            growth = 1
            if done < len(codes):
                # The kernel stopped because the table is full.
                growth = 4 if self._count < 2**16 else 2
            text_bytes = int(self._offsets[self._count])
            reading_bytes = growth * self._table.nbytes + _READING_BYTES * self._count
            sorting_bytes = text_bytes + _SORTING_BYTES * self._count
            self._require(text_bytes + max(reading_bytes, sorting_bytes))
            if done == len(codes):
                return codes
            self._resize_table(growth * len(self._table))
