"""Rows as pictures: which shapes are frames, and the scales that colour them."""

from collections.abc import Sequence

import numpy as np

from hdscale.reporting.figures.colours import GREYS, RISING, SIGNED
from hdscale.reporting.figures.content import Scale

_MOST_PIXELS = 480


def is_video(row_shape: Sequence[int]) -> bool:
    return len(row_shape) == 2 or (len(row_shape) == 3 and row_shape[2] == 3)


def pixels(row_shape: Sequence[int]) -> tuple[np.ndarray, str]:
    """The columns that make up a frame small enough to show, in its shape; and a note if some were left out."""
    step = -(-max(row_shape[:2]) // _MOST_PIXELS)
    note = f" One pixel in {step} is shown each way." * (step > 1)
    return np.arange(np.prod(row_shape)).reshape(row_shape)[::step, ::step], note


def frame_scale(values: np.ndarray, dtype: str) -> Scale:
    return Scale("value", GREYS, 0, 255) if dtype == "uint8" else Scale("value", GREYS, *_range(values))


def table_scale(values: np.ndarray, name: str = "value") -> Scale:
    """Centred on zero if the values lie well to both sides of it."""
    low, high = _range(values)
    reach = max(-low, high)
    return Scale(name, SIGNED, -reach, reach) if min(-low, high) > reach / 5 else Scale(name, RISING, low, high)


def sparse_scale(values: np.ndarray, name: str, signed: bool) -> Scale:
    reach = float(np.quantile(np.abs(values[values != 0]), 0.95 if signed else 0.99)) if values.any() else 1.0
    return Scale(name, SIGNED, -reach, reach) if signed else Scale(name, GREYS, 0, reach)


def _range(values: np.ndarray) -> tuple[float, float]:
    """All but the extremes, which would wash out the rest."""
    known = values[np.isfinite(values)].astype(float)
    if not len(known):
        return 0.0, 1.0
    low, high = np.quantile(known, [0.005, 0.995], method="nearest")
    low, high = (low, high) if low < high else (known.min(), known.max())
    return (float(low), float(high)) if low < high else (min(float(low), 0.0), max(float(high), 0.0) or 1.0)
