"""Row and column labels: whole numbers, times or text. An id matches by its text, so 42 finds "42".

Text stays in Arrow buffers, where a label costs its bytes and eight more. As a Python object it would cost 60 more.
"""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError, listing
from hdscale.store.kernels.hashing import hash_texts

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
# The most text that is put into one of Arrow's hash tables, which take about three times their content.
_TABLE_BYTES = 2**24
# So few labels may as well be Python objects.
FEW_LABELS = 2**16


def as_labels(values: Any) -> pd.Index:
    """`values` as int64, naive times or text. Floats that are all whole become integers."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        is_text = values.type in (pa.string(), pa.large_string())
        values = pd.array(values, TEXT, copy=False) if is_text else values.to_pandas()
    index = values if isinstance(values, pd.Index) else pd.Index(values, copy=False, tupleize_cols=False)
    if isinstance(index, pd.CategoricalIndex):
        index = pd.Index(np.asarray(index))
    if isinstance(index, pd.RangeIndex) or (isinstance(index, pd.DatetimeIndex) and index.tz is None):
        return index.rename(None)
    if isinstance(index, pd.MultiIndex):
        return pd.Index(["/".join(map(str, levels)) for levels in index], dtype=TEXT)
    kind = index.dtype.kind
    if kind in "iuf" and not index.hasnans:
        numbers = index.to_numpy()
        limit = 2**53 if kind == "f" else 2**63 - 1
        if not len(numbers) or (np.abs(numbers).max() <= limit and (kind != "f" or (numbers % 1 == 0).all())):
            return pd.Index(numbers.astype(np.int64))
    if index.inferred_type == "string" and not index.hasnans:
        return index.astype(TEXT, copy=False).rename(None)
    return pd.Index([str(value) for value in index], dtype=TEXT)


def axis(labels: Any) -> pd.DataFrame:
    """An axis with no attributes yet, from its labels or its length."""
    return pd.DataFrame(index=pd.RangeIndex(labels) if isinstance(labels, int) else as_labels(labels))


def attribute_name(text: object) -> str:
    """A name that is safe as a Zarr key and in a list of coordinates."""
    return re.sub(r"\W+", "_", str(text)).strip("_") or "unnamed"


def plain_values(values: pd.Index | pd.Series) -> np.ndarray:
    """Numbers and times as they are; anything else as `str` objects, with an empty one for missing."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufM":
        return values.to_numpy()
    objects = values.to_numpy(object, na_value="")
    return objects if pd.api.types.infer_dtype(objects) == "string" else np.array(list(map(str, objects)), object)


def joined(first: pd.Index, second: pd.Index) -> pd.Index:
    """One set of labels after another; as text if they are of different kinds."""
    if not len(first) or not len(second):
        return first if len(first) else second
    if first.dtype.kind == second.dtype.kind != "O":
        return first.append(second)
    return as_labels(pa.chunked_array([to_text(first), to_text(second)]))


def all_distinct(labels: pd.Index) -> bool:
    return _possible_repeats(labels).is_unique


def require_unique(labels: pd.Index, name: str) -> None:
    if not (suspects := _possible_repeats(labels)).is_unique:
        repeated = suspects[suspects.duplicated()].unique()
        raise InputError(f"{name} labels must be distinct, but these repeat: {listing(repeated)}")


def _possible_repeats(labels: pd.Index) -> pd.Index:
    """The labels, less some that surely stand only once. pandas would make an object of each to find that out."""
    if labels.dtype != TEXT or len(labels) <= FEW_LABELS:
        return labels
    hashes = keys(labels)
    hashes.sort()
    shared = hashes[1:][hashes[1:] == hashes[:-1]]
    return labels[np.isin(keys(labels), shared, kind="sort")] if len(shared) else labels[:0]


def to_text(labels: pd.Index) -> pa.Array:
    """As one `large_string` array, which for text labels is their own."""
    if labels.dtype != TEXT:
        values = labels.astype(str) if labels.dtype.kind == "M" else labels
        return pa.array(np.asarray(values)).cast(pa.large_string())
    text = pa.array(labels.array)
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def text_labels(pieces: Iterable[pa.Array], count: int) -> pd.Index:
    """`count` labels from `large_string` arrays, which are never all held at once beside the result."""
    offsets, text, done = np.zeros(count + 1, np.int64), bytearray(), 0
    for piece in pieces:
        starts, data = text_buffers(piece)
        offsets[done : done + len(starts)] = starts - starts[0] + len(text)
        text += data[starts[0] : starts[-1]].data
        done += len(piece)
    return as_labels(pa.LargeStringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(text)))


def text_buffers(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The int64 offsets and the bytes of a `large_string` array, as read-only arrays."""
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
    return read_only(starts), read_only(np.frombuffer(data or b"", np.uint8))


def read_only(array: np.ndarray) -> np.ndarray:
    """A view that cannot be written to. A kernel that always gets one is compiled only once."""
    view = array.view()
    view.flags.writeable = False
    return view


def keys(labels: pd.Index, salt: int = 0) -> np.ndarray:
    """A 64-bit hash of each label's text. Different salts give unrelated hashes."""
    out = np.empty(len(labels), np.uint64)
    for first in range(0, len(labels), 2**20):
        hash_texts(*text_buffers(to_text(labels[first : first + 2**20])), out[first : first + 2**20])
    return salted(out, salt) if salt else out


def salted(hashes: np.ndarray, salt: int) -> np.ndarray:
    return pd.util.hash_array(hashes ^ np.uint64(salt * 0x9E3779B97F4A7C15 % 2**64))


def locate(labels: pd.Index, wanted: Any) -> np.ndarray:
    """The position of each wanted id among the labels, or -1."""
    asked = as_labels(wanted)
    if asked.dtype.kind == labels.dtype.kind != "O" and labels.is_unique:
        return labels.get_indexer(asked)
    known_text, asked_text = to_text(labels), to_text(asked)
    groups = -(-min(known_text.nbytes, asked_text.nbytes) // _TABLE_BYTES)
    if groups <= 1:
        return _positions(known_text, asked_text)
    # Equal labels have equal hashes, so each group of hashes can be matched by itself.
    known_group, asked_group = ((keys(side) % np.uint64(groups)).astype(np.uint16) for side in (labels, asked))
    found = np.empty(len(asked), np.int64)
    for group in range(groups):
        known, sought = np.flatnonzero(known_group == group), np.flatnonzero(asked_group == group)
        found[sought] = np.append(known, -1)[_positions(known_text.take(known), asked_text.take(sought))]
    return found


def _positions(known: pa.Array, asked: pa.Array) -> np.ndarray:
    """The first position of each asked text among those known, or -1. Only the smaller side goes into a hash table."""
    if known.nbytes <= asked.nbytes:
        return pc.index_in(asked, value_set=known).fill_null(-1).to_numpy().astype(np.int64)
    distinct = pc.dictionary_encode(asked)
    matches = pc.index_in(known, value_set=distinct.dictionary)
    first = np.full(len(distinct.dictionary), len(known))
    np.minimum.at(
        first, matches.drop_null().to_numpy(), pc.indices_nonzero(matches.is_valid()).to_numpy().view(np.int64)
    )
    return np.where(first < len(known), first, -1)[distinct.indices.to_numpy()]
