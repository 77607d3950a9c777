"""Text between Arrow's layout and Zarr's `vlen-utf8`, with no Python object for each item.

Zarr writes the number of items, then each item's length before its bytes. Each number is a little-endian uint32.
"""

import numpy as np

from hdscale.jit.compiling import kernel


@kernel
def pack_texts(offsets: np.ndarray, text: np.ndarray, count: int) -> np.ndarray:
    """`count` items, of which those past the end of `offsets` are empty."""
    packed = np.zeros(4 + 4 * count + offsets[-1] - offsets[0], np.uint8)
    for byte in range(4):
        packed[byte] = count >> 8 * byte & 255
    at = 4
    for item in range(len(offsets) - 1):
        first, size = offsets[item], offsets[item + 1] - offsets[item]
        for byte in range(4):
            packed[np.uint64(at + byte)] = size >> 8 * byte & 255
        for byte in range(size):
            packed[np.uint64(at + 4 + byte)] = text[np.uint64(first + byte)]
        at += 4 + size
    return packed


@kernel
def unpack_texts(packed: np.ndarray, offsets: np.ndarray, text: np.ndarray) -> bool:
    """Fill `offsets` from 0, and `text`, which is as long as `packed`. False if `packed` ends too soon."""
    at = 4
    offsets[0] = 0
    for item in range(len(offsets) - 1):
        if at + 4 > len(packed):
            return False
        first, size = offsets[item], 0
        for byte in range(4):
            size |= int(packed[np.uint64(at + byte)]) << 8 * byte
        if at + 4 + size > len(packed):
            return False
        for byte in range(size):
            text[np.uint64(first + byte)] = packed[np.uint64(at + 4 + byte)]
        offsets[item + 1] = first + size
        at += 4 + size
    return True
