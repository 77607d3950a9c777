"""64-bit hashes of labels and of entries. Sums of them do not depend on order, chunking or dtype."""

import numpy as np

from hdscale.jit.compiling import helper, kernel


@helper
def mix(bits: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser: every input bit reaches every output bit."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@helper
def text_hash(text: np.ndarray, start: int, stop: int) -> np.uint64:
    """The FNV-1a hash of the bytes `text[start:stop]`, mixed."""
    bits = np.uint64(0xCBF29CE484222325)
    for byte in range(start, stop):
        bits = (bits ^ np.uint64(text[byte])) * np.uint64(0x100000001B3)
    return mix(bits)


@helper
def _hash_entry(key: np.uint64, value: float) -> np.uint64:
    # Minus zero counts as zero. NaN adds nothing, so that a missing cell counts the same as an entry that is absent.
    bits = np.float64(value).view(np.uint64) if value != 0 else np.uint64(0)
    return mix(key ^ bits) if value == value else np.uint64(0)


@kernel
def hash_texts(offsets: np.ndarray, text: np.ndarray, out: np.ndarray) -> None:
    """Hash each text of an Arrow array, given its offsets and its bytes."""
    for i in range(len(out)):
        out[i] = text_hash(text, offsets[i], offsets[i + 1])


@kernel
def hash_dense(block: np.ndarray, row_keys: np.ndarray, column_keys: np.ndarray) -> np.uint64:
    """Sum the hashes of a dense block's cells, each of which depends on its value and on both its keys."""
    total = np.uint64(0)
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            total += _hash_entry(row_keys[i] + column_keys[j], block[i, j])
    return total


@kernel
def hash_sparse(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, row_keys: np.ndarray, column_keys: np.ndarray
) -> np.uint64:
    """Sum the same hashes over the entries of a sparse block."""
    total = np.uint64(0)
    for i in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            total += _hash_entry(row_keys[i] + column_keys[np.uint32(indices[entry])], data[entry])
    return total


@kernel
def draw_entries(
    indptr: np.ndarray, indices: np.ndarray, row_keys: np.ndarray, column_keys: np.ndarray, share: float
) -> np.ndarray:
    """Mark about `share` of the entries at random. The choice depends only on the keys of an entry's row and column."""
    drawn = np.empty(len(indices), np.bool_)
    bound = np.uint64(share * 2.0**64)
    for i in range(len(indptr) - 1):
        for entry in range(indptr[i], indptr[i + 1]):
            drawn[entry] = mix(row_keys[i] + column_keys[indices[entry]]) < bound
    return drawn
