"""Numbers distinct strings, with a hash table (open addressing, linear probing) that lasts from batch to batch."""

import numpy as np

from hdscale.jit.compiling import kernel
from hdscale.store.kernels.hashing import mix, text_hash

uint64 = np.uint64


@kernel
def intern_strings(
    offsets: np.ndarray,
    text: np.ndarray,
    done: int,
    table: np.ndarray,
    known_offsets: np.ndarray,
    known: np.ndarray,
    count: int,
    codes: np.ndarray,
) -> tuple[int, int]:
    """Write to `codes` the code of each string from position `done` on, without its padding, or -1 if it is empty.

    `offsets` and `text` hold the strings as Arrow does. `known_offsets` and `known` hold the `count` strings seen so
    far, and gain the new ones; `known` must have room for all of `text`. A row of `table` is a key and a code plus one,
    so that 0 marks a free slot. This stops early if `known_offsets` fills up, and returns the new `done` and `count`.
    """
    mask = uint64(len(table) - 1)
    for i in range(done, len(codes)):
        start, size = offsets[i], offsets[i + 1] - offsets[i]
        while size and text[start] <= 32:
            start, size = start + 1, size - 1
        while size and text[start + size - 1] <= 32:
            size -= 1
        # Up to seven bytes are their own key, and need no comparison.
        key = uint64(size)
        for j in range(size if size < 8 else 0):
            key = key << uint64(8) | uint64(text[uint64(start + j)])
        if size >= 8:
            key = text_hash(text, start, start + size) | uint64(1 << 63)
        slot, code = mix(key) & mask, -1
        while size and code < 0:
            if table[slot, 1] == 0:
                if count + 1 == len(known_offsets):
                    return i, count
                for j in range(size):
                    known[known_offsets[count] + j] = text[start + j]
                known_offsets[count + 1] = known_offsets[count] + size
                count += 1
                table[slot, 0], table[slot, 1] = key, count
            if table[slot, 0] == key:
                code = int(np.int32(table[slot, 1])) - 1
                if size >= 8:
                    first = known_offsets[code]
                    same = known_offsets[code + 1] - first == size
                    for j in range(size if same else 0):
                        same &= known[first + j] == text[start + j]
                    code = code if same else -1
            slot = (slot + uint64(1)) & mask
        codes[i] = code
    return len(codes), count
