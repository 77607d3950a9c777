"""A hash of a matrix's labelled entries that does not depend on order, chunking, dtype or storage."""

import zlib

import numpy as np
import pandas as pd

from hdscale.store.kernels.hashing import hash_dense, hash_sparse
from hdscale.store.labels import keys
from hdscale.store.matrix import Csr, Matrix

# Labels are hashed this many at a time, since their text takes several times the memory of their hashes.
_LABELS_AT_ONCE = 2**17


def axis_keys(matrix: Matrix, transposed: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Hashes of the row and the column labels; a transposed matrix gets those of the original."""
    return _label_keys(matrix.rows.index, int(transposed)), _label_keys(matrix.columns.index, int(not transposed))


def _label_keys(labels: pd.Index, salt: int) -> np.ndarray:
    hashes = np.empty(len(labels), np.uint64)
    for first in range(0, len(labels), _LABELS_AT_ONCE):
        part = slice(first, first + _LABELS_AT_ONCE)
        hashes[part] = keys(labels[part], salt)
    return hashes


def block_hash(block: np.ndarray | Csr, row_keys: np.ndarray, column_keys: np.ndarray) -> int:
    """A block's share of the fingerprint. Shares add up."""
    if isinstance(block, Csr):
        return int(hash_sparse(*block, row_keys, column_keys))
    return int(hash_dense(block, row_keys, column_keys))


def fingerprint(shares: int) -> str:
    return f"{shares % 2**64:016x}"


def order_mark(row_keys: np.ndarray, column_keys: np.ndarray) -> str:
    """A hash of the labels in their order."""
    return f"{zlib.crc32(row_keys.data):08x}{zlib.crc32(column_keys.data):08x}"
