"""Row and column labels: whole numbers, times or text. An id matches by its text, so 42 finds "42".

Text stays in Arrow buffers, where a label costs its bytes and eight more. As a Python object it would cost 60 more.
"""

import math
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError, quote_some
from hdscale.store.kernels.hashing import hash_texts

# Anything of which pandas can make an index.
type LabelValues = pd.Index | pd.Series | np.ndarray | pa.Array | pa.ChunkedArray | Iterable[object]

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)
# The most text that is put into one of Arrow's hash tables, which take about three times their content.
_TABLE_BYTES = 2**24
# Labels are hashed this many at a time, since their text takes several times the memory of their hashes.
_HASHED_AT_ONCE = 2**17
# Up to this many labels may as well be Python objects.
FEW_LABELS = 2**16


def as_labels(values: LabelValues) -> pd.Index:
    """Convert values to labels: int64, times without a zone, or text. Floats that are all whole become integers."""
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
    if index.dtype.kind in "iuf" and not index.hasnans and _fit_int64(index.to_numpy()):
        return pd.Index(index.to_numpy().astype(np.int64))
    if index.inferred_type == "string" and not index.hasnans:
        return index.astype(TEXT, copy=False).rename(None)
    return pd.Index([str(value) for value in index], dtype=TEXT)


def _fit_int64(numbers: np.ndarray) -> bool:
    if not len(numbers):
        return True
    if numbers.dtype.kind == "f":
        return bool(np.abs(numbers).max() <= 2**53 and (numbers % 1 == 0).all())
    return bool(np.abs(numbers).max() <= 2**63 - 1)


def make_axis(labels: LabelValues | int) -> pd.DataFrame:
    """Make the table of an axis, with no attributes yet, from its labels or its length."""
    return pd.DataFrame(index=pd.RangeIndex(labels) if isinstance(labels, int) else as_labels(labels))


def to_attribute_name(text: object) -> str:
    """Make a name that is safe as a Zarr key and in a list of coordinates."""
    return re.sub(r"\W+", "_", str(text)).strip("_") or "unnamed"


def to_plain_values(values: pd.Index | pd.Series) -> np.ndarray:
    """Keep numbers and times as they are, and make anything else `str` objects, with an empty one for missing."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufM":
        return values.to_numpy()
    objects = values.to_numpy(object, na_value="")
    return objects if pd.api.types.infer_dtype(objects) == "string" else np.array(list(map(str, objects)), object)


def concatenate_labels(first: pd.Index, second: pd.Index) -> pd.Index:
    """Put one set of labels after another, as text if they are of different kinds."""
    if not len(first) or not len(second):
        return first if len(first) else second
    if first.dtype.kind == second.dtype.kind != "O":
        return first.append(second)
    return as_labels(pa.chunked_array([to_text(first), to_text(second)]))


def are_distinct(labels: pd.Index) -> bool:
    """Whether no label repeats."""
    return _find_possible_repeats(labels).is_unique


def require_unique(labels: pd.Index, name: str) -> None:
    """Refuse labels that repeat. `name` says in the message which axis they belong to."""
    candidates = _find_possible_repeats(labels)
    if not candidates.is_unique:
        repeated = candidates[candidates.duplicated()].unique()
        raise InputError(f"{name} labels must be distinct, but these repeat: {quote_some(repeated)}")


def _find_possible_repeats(labels: pd.Index) -> pd.Index:
    """Of many texts, keep only those whose hashes repeat. To test them all, pandas would make an object of each."""
    if labels.dtype != TEXT or len(labels) <= FEW_LABELS:
        return labels
    hashes = hash_labels(labels)
    hashes.sort()
    shared = hashes[1:][hashes[1:] == hashes[:-1]]
    return labels[np.isin(hash_labels(labels), shared, kind="sort")] if len(shared) else labels[:0]


def to_text(labels: pd.Index) -> pa.Array:
    """Convert labels to one Arrow array of `large_string`. Labels that are text already are not copied."""
    if labels.dtype != TEXT:
        values = labels.astype(str) if labels.dtype.kind == "M" else labels
        return pa.array(np.asarray(values)).cast(pa.large_string())
    text = pa.array(labels.array)
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def join_text_labels(pieces: Iterable[pa.Array], count: int) -> pd.Index:
    """Join Arrow arrays of UTF-8 with int64 offsets into `count` labels, holding only one piece at a time."""
    offsets = np.zeros(count + 1, np.int64)
    text = bytearray()
    done = 0
    for piece in pieces:
        starts, data = text_buffers(piece)
        offsets[done : done + len(starts)] = starts - starts[0] + len(text)
        text += data[starts[0] : starts[-1]].data
        done += len(piece)
    return as_labels(pa.LargeStringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(text)))


def text_buffers(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Get the int64 offsets and the bytes of a `large_string` array, as read-only arrays."""
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
    return read_only(starts), read_only(np.frombuffer(data or b"", np.uint8))


def read_only(array: np.ndarray) -> np.ndarray:
    """Make a view that cannot be written to. A kernel that always gets one is compiled only once."""
    view = array.view()
    view.flags.writeable = False
    return view


def hash_labels(labels: pd.Index, salt: int = 0) -> np.ndarray:
    """Compute a 64-bit hash of each label's text. Different salts give unrelated hashes."""
    hashes = np.empty(len(labels), np.uint64)
    for first in range(0, len(labels), _HASHED_AT_ONCE):
        piece = slice(first, first + _HASHED_AT_ONCE)
        hash_texts(*text_buffers(to_text(labels[piece])), hashes[piece])
        if salt:
            hashes[piece] = rehash_with_salt(hashes[piece], salt)
    return hashes


def rehash_with_salt(hashes: np.ndarray, salt: int) -> np.ndarray:
    """Hash the hashes again with a salt, which makes them independent of those with any other salt."""
    return pd.util.hash_array(hashes ^ np.uint64(salt * 0x9E3779B97F4A7C15 % 2**64))


def find_positions(labels: pd.Index, wanted: LabelValues) -> np.ndarray:
    """Find the position of each wanted id among the labels, or -1 if it is not there."""
    asked = as_labels(wanted)
    if asked.dtype.kind == labels.dtype.kind != "O" and labels.is_unique:
        return labels.get_indexer(asked)
    known_text = to_text(labels)
    asked_text = to_text(asked)
    groups = math.ceil(min(known_text.nbytes, asked_text.nbytes) / _TABLE_BYTES)
    if groups <= 1:
        return _find_first_positions(known_text, asked_text)
    # Equal labels have equal hashes, so each group of hashes can be matched by itself.
    known_group, asked_group = ((hash_labels(side) % np.uint64(groups)).astype(np.uint16) for side in (labels, asked))
    found = np.empty(len(asked), np.int64)
    for group in range(groups):
        known = np.flatnonzero(known_group == group)
        sought = np.flatnonzero(asked_group == group)
        within_group = _find_first_positions(known_text.take(known), asked_text.take(sought))
        # A position of -1 picks the -1 that is appended.
        found[sought] = np.append(known, -1)[within_group]
    return found


def _find_first_positions(known: pa.Array, asked: pa.Array) -> np.ndarray:
    """The first position of each asked text among those known, or -1. Only the smaller side goes into a hash table."""
    if known.nbytes <= asked.nbytes:
        return pc.index_in(asked, value_set=known).fill_null(-1).to_numpy().astype(np.int64)
    distinct = pc.dictionary_encode(asked)
    matches = pc.index_in(known, value_set=distinct.dictionary)
    first = np.full(len(distinct.dictionary), len(known))
    matched_positions = pc.indices_nonzero(matches.is_valid()).to_numpy().view(np.int64)
    np.minimum.at(first, matches.drop_null().to_numpy(), matched_positions)
    return np.where(first < len(known), first, -1)[distinct.indices.to_numpy()]
