"""Index arithmetic for segments of an array, such as the rows of a compressed sparse matrix."""

from collections.abc import Iterator, Sequence

import numpy as np


def segment_offsets(sizes: np.ndarray | Sequence[int]) -> np.ndarray:
    """For segments of these sizes laid end to end, where each begins, and then where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def cut_range(size: int, step: int) -> Iterator[slice]:
    """Cut `range(size)` into slices of length `step`. The last may be shorter."""
    return (slice(first, min(first + step, size)) for first in range(0, size, step))


def cut_rows(shape: tuple[int, ...]) -> Iterator[slice]:
    """Cut the rows of a matrix into slices of about a million cells, so that a copy of one takes little memory."""
    return cut_range(shape[0], max(1, 2**20 // max(shape[1], 1)))


def concatenate_ranges(firsts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Concatenate `arange(first, first + size)` for each first index and size."""
    starts = segment_offsets(sizes)
    return np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], sizes)
