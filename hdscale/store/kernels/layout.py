"""Putting values in the order in which other kernels read them: transposing dense blocks, and sorting entries."""

import numpy as np

from hdscale.jit.compiling import kernel
from hdscale.jit.vectors import LANES, transpose_square


@kernel
def transpose_into(source: np.ndarray, target: np.ndarray) -> None:
    """Set `target[:, :len(source)] = source.T`, for C-contiguous arrays of one dtype.

    Whole squares are transposed in vector registers, in bands that stay in the cache. The edges follow one by one.
    """
    height, width = source.shape
    rows = height - height % LANES
    columns = width - width % LANES
    for band in range(0, rows, 8 * LANES):
        for j in range(0, columns, LANES):
            for i in range(band, min(band + 8 * LANES, rows), LANES):
                transpose_square(source, i, j, target)
    for i in range(height):
        for j in range(columns if i < rows else 0, width):
            target[j, i] = source[i, j]


def row_major(block: np.ndarray) -> np.ndarray:
    """Make a block C-contiguous and of a dtype that the kernels take. It is copied only if it must be."""
    if block.dtype == bool:
        block = block.view(np.uint8)
    elif block.dtype == np.float16 or not block.dtype.isnative or block.itemsize > 8:
        block = block.astype(np.float32 if block.itemsize <= 2 else np.float64)
    if block.flags.c_contiguous or abs(block.strides[0]) >= abs(block.strides[1]):
        return np.ascontiguousarray(block)
    out = np.empty(block.shape, block.dtype)
    transpose_into(np.ascontiguousarray(block.T), out)
    return out


@kernel
def counting_order(keys: np.ndarray, order: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort of the positions `order` by their `keys`, which lie in `range(size)`.

    Returns the sorted positions, and where those of each key start among them.
    """
    start = np.zeros(size + 2, np.int64)
    for i in range(len(order)):
        start[keys[i] + 2] += 1
    for key in range(size):
        start[key + 2] += start[key + 1]
    out = np.empty(len(order), np.int32)
    for i in range(len(order)):
        key = keys[order[i]] + 1
        out[start[key]] = order[i]
        start[key] += 1
    return out, start[:-1]


@kernel
def keep_latest(order: np.ndarray, start: np.ndarray, columns: np.ndarray, times: np.ndarray) -> int:
    """Keep one entry of each pair: the latest, or if `times` is empty the last.

    `order` lists the entries by row and column, and `start` says where each row begins in it. Both are changed in
    place, and the number of entries kept is returned.
    """
    kept = 0
    first = 0
    for row in range(len(start) - 1):
        previous_column = -1
        for position in range(first, start[row + 1]):
            entry = order[position]
            if columns[entry] != previous_column:
                order[kept] = entry
                previous_column = columns[entry]
                kept += 1
            elif len(times) == 0 or not times[entry] < times[order[kept - 1]]:
                order[kept - 1] = entry
        first = start[row + 1]
        start[row + 1] = kept
    return kept
