"""Numbering distinct strings, with an open-addressing table that outlives a batch."""

import numpy as np

from hdscale.jit.compiling import kernel
from hdscale.store.kernels.hashing import mix, text_hash

u8 = np.uint64


@kernel
def intern(
    offsets: np.ndarray,
    text: np.ndarray,
    done: int,
    table: np.ndarray,
    known_offsets: np.ndarray,
    known: np.ndarray,
    count: int,
    codes: np.ndarray,
) -> tuple[int, int]:
    """Write the numbers of the strings from `done` on, adding new ones to the `count` known, less padding; an empty
    one is -1.

    A row of `table` is a key and a number plus one. Stops when `known_offsets` is full, and returns the
    strings done and the count. `known` must have room for all of `text`.
    """
    mask = u8(len(table) - 1)
    for i in range(done, len(codes)):
        start, size = offsets[i], offsets[i + 1] - offsets[i]
        while size and text[start] <= 32:
            start, size = start + 1, size - 1
        while size and text[start + size - 1] <= 32:
            size -= 1
        # Up to seven bytes are their own key, and need no comparison.
        key = u8(size)
        for at in range(size if size < 8 else 0):
            key = key << u8(8) | u8(text[u8(start + at)])
        if size >= 8:
            key = text_hash(text, start, start + size) | u8(1 << 63)
        slot, code = mix(key) & mask, -1
        while size and code < 0:
            if table[slot, 1] == 0:
                if count + 1 == len(known_offsets):
                    return i, count
                for at in range(size):
                    known[known_offsets[count] + at] = text[start + at]
                known_offsets[count + 1] = known_offsets[count] + size
                count += 1
                table[slot, 0], table[slot, 1] = key, count
            if table[slot, 0] == key:
                code = int(np.int32(table[slot, 1])) - 1
                if size >= 8:
                    first = known_offsets[code]
                    same = known_offsets[code + 1] - first == size
                    for at in range(size if same else 0):
                        same &= known[first + at] == text[start + at]
                    code = code if same else -1
            slot = (slot + u8(1)) & mask
        codes[i] = code
    return len(codes), count
