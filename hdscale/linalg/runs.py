"""Runs of different lengths, laid end to end in one array."""

from collections.abc import Iterator, Sequence

import numpy as np


def offsets(sizes: np.ndarray | Sequence[int]) -> np.ndarray:
    """Where each run begins, and then where the last one ends."""
    out = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=out[1:])
    return out


def parts(size: int, step: int) -> Iterator[slice]:
    """`range(size)` in runs of `step`."""
    return (slice(first, min(first + step, size)) for first in range(0, size, step))


def row_parts(shape: tuple[int, ...]) -> Iterator[slice]:
    """The rows of a matrix in runs of about a million cells, whose copies take little memory."""
    return parts(shape[0], max(1, 2**20 // max(shape[1], 1)))


def ranges(first: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`arange(f, f + n)` for each first and size, joined."""
    start = offsets(sizes)
    return np.arange(start[-1]) + np.repeat(first - start[:-1], sizes)
