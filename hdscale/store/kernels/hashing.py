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
    bits = np.uint64(0xCBF29CE484222325)
    for at in range(start, stop):
        bits = (bits ^ np.uint64(text[at])) * np.uint64(0x100000001B3)
    return mix(bits)


@helper
def _entry_hash(key: np.uint64, value: float) -> np.uint64:
    # Zero and NaN are told apart by the bits; minus zero is zero.
    bits = np.float64(value).view(np.uint64) if value != 0 else np.uint64(0)
    return mix(key ^ bits) if value == value else np.uint64(0)


@kernel
def hash_texts(offsets: np.ndarray, text: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = text_hash(text, offsets[i], offsets[i + 1])


@kernel
def hash_dense(block: np.ndarray, row_keys: np.ndarray, column_keys: np.ndarray) -> np.uint64:
    result = np.uint64(0)
    for i in range(block.shape[0]):
        for j in range(block.shape[1]):
            result += _entry_hash(row_keys[i] + column_keys[j], block[i, j])
    return result


@kernel
def hash_sparse(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, row_keys: np.ndarray, column_keys: np.ndarray
) -> np.uint64:
    result = np.uint64(0)
    for i in range(len(indptr) - 1):
        for at in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            result += _entry_hash(row_keys[i] + column_keys[np.uint32(indices[at])], data[at])
    return result


@kernel
def draw_entries(
    indptr: np.ndarray, indices: np.ndarray, row_keys: np.ndarray, column_keys: np.ndarray, share: float
) -> np.ndarray:
    """Mark about `share` of the entries, by their row's and column's keys alone."""
    drawn = np.empty(len(indices), np.bool_)
    bound = np.uint64(share * 2.0**64)
    for i in range(len(indptr) - 1):
        for at in range(indptr[i], indptr[i + 1]):
            drawn[at] = mix(row_keys[i] + column_keys[indices[at]]) < bound
    return drawn
