"""Runs of different lengths, laid end to end in one array."""

from collections.abc import Sequence

import numpy as np


def offsets(sizes: np.ndarray | Sequence[int]) -> np.ndarray:
    """Where each run begins, and then where the last one ends."""
    out = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=out[1:])
    return out


def ranges(first: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """`arange(f, f + n)` for each first and size, joined."""
    start = offsets(sizes)
    return np.arange(start[-1]) + np.repeat(first - start[:-1], sizes)
