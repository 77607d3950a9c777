"""Choosing the few values of a long array that a figure shows. Each function returns indices."""

import numpy as np

MAX_TABLE_ROWS = 15
MAX_POINTS = 2000
# The most values of a large variable that are in memory at once.
MAX_VALUES_READ = 2**22


def pick_largest(values: np.ndarray, count: int = MAX_TABLE_ROWS) -> np.ndarray:
    """At most `count` positive values, largest first."""
    cutoff = np.partition(values, -count)[-count] if len(values) > count else 0
    candidates = np.flatnonzero((values >= cutoff) & (values > 0))
    return candidates[np.argsort(-values[candidates], kind="stable")[:count]]


def pick_evenly(length: int, count: int = MAX_POINTS) -> np.ndarray:
    """At most `count` evenly spaced indices, with the first and the last."""
    return np.linspace(0, length - 1, min(length, count)).round().astype(int)


def pick_peaks(values: np.ndarray, count: int = MAX_POINTS) -> np.ndarray:
    """The largest value in each of at most `count` runs of equal length."""
    runs = np.array_split(np.arange(len(values)), min(count, len(values)))
    return np.array([run[values[run].argmax()] for run in runs])
