"""The fingerprint of a matrix: a hash of its labelled entries that does not depend on order, chunking or dtype.

Each entry is hashed with the hashes of its row's and its column's labels, called their keys. The fingerprint is the sum
of those hashes, so each block can add its share in any pass over the data.
"""

import zlib

import numpy as np

from hdscale.store.kernels.hashing import hash_dense, hash_sparse
from hdscale.store.labels import hash_labels
from hdscale.store.matrix import Csr, Matrix


def hash_axes(matrix: Matrix, transposed: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Hash the row and the column labels. A matrix that has been `transposed` gets the keys of the original."""
    row_salt, column_salt = (1, 0) if transposed else (0, 1)
    return hash_labels(matrix.rows.index, row_salt), hash_labels(matrix.columns.index, column_salt)


def hash_block(block: np.ndarray | Csr, row_keys: np.ndarray, column_keys: np.ndarray) -> int:
    """Compute a block's share of the fingerprint."""
    if isinstance(block, Csr):
        return int(hash_sparse(*block, row_keys, column_keys))
    return int(hash_dense(block, row_keys, column_keys))


def format_fingerprint(shares: int) -> str:
    """Write the sum of all the blocks' shares as 16 hexadecimal digits."""
    return f"{shares % 2**64:016x}"


def hash_label_order(row_keys: np.ndarray, column_keys: np.ndarray) -> str:
    """Hash the labels in their order, which the fingerprint ignores."""
    return f"{zlib.crc32(row_keys.data):08x}{zlib.crc32(column_keys.data):08x}"
