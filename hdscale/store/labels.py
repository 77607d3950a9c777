"""Row and column labels: whole numbers, times or text. An id matches by its text, so 42 finds "42"."""

import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hdscale.errors import InputError, listing
from hdscale.kernels.hashing import hash_texts


def as_labels(values: Any) -> pd.Index:
    """`values` as int64, naive times or text. Floats that are all whole become integers."""
    index = values if isinstance(values, pd.Index) else pd.Index(values, tupleize_cols=False)
    if isinstance(index, pd.CategoricalIndex):
        index = pd.Index(np.asarray(index))
    if isinstance(index, pd.RangeIndex) or (isinstance(index, pd.DatetimeIndex) and index.tz is None):
        return index.rename(None)
    if isinstance(index, pd.MultiIndex):
        return pd.Index(["/".join(map(str, levels)) for levels in index], dtype=object)
    kind = index.dtype.kind
    if kind in "iuf" and not index.hasnans:
        numbers = index.to_numpy()
        limit = 2**53 if kind == "f" else 2**63 - 1
        if not len(numbers) or (np.abs(numbers).max() <= limit and (kind != "f" or (numbers % 1 == 0).all())):
            return pd.Index(numbers.astype(np.int64))
    if index.inferred_type == "string" and not index.hasnans:
        return index.astype(object).rename(None)
    return pd.Index([str(value) for value in index], dtype=object)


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


def require_unique(labels: pd.Index, name: str) -> None:
    if not labels.is_unique:
        repeated = labels[labels.duplicated()].unique()
        raise InputError(f"{name} labels must be distinct, but these repeat: {listing(repeated)}")


def to_text(labels: pd.Index) -> pa.Array:
    values = labels.astype(str) if labels.dtype.kind == "M" else labels
    return pa.array(np.asarray(values)).cast(pa.large_string())


def text_buffers(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The int64 offsets and the bytes of a `large_string` array, as read-only arrays."""
    _, offsets, data = text.buffers()
    arrays = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1], np.frombuffer(data or b"", np.uint8)
    for array in arrays:
        array.flags.writeable = False
    return arrays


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
    if asked.dtype == labels.dtype and labels.is_unique:
        return labels.get_indexer(asked)
    return pc.index_in(to_text(asked), value_set=to_text(labels)).fill_null(-1).to_numpy().astype(np.int64)
