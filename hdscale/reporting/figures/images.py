"""Parts of a matrix as images: which rows are video frames, which cells to read, and the scales that colour them."""

import math
from collections.abc import Sequence

import numpy as np

from hdscale.reporting.figures.colours import BLACK_TO_WHITE, BLUE_WHITE_RED, VIRIDIS
from hdscale.reporting.figures.plots import ColourScale
from hdscale.reporting.figures.thinning import MAX_VALUES_READ
from hdscale.store.matrix import Matrix

_MAX_SIDE = 480


def is_colour_frame(row_shape: Sequence[int]) -> bool:
    """Whether a row of this shape is an RGB image."""
    return len(row_shape) == 3 and row_shape[2] == 3


def is_frame(row_shape: Sequence[int]) -> bool:
    """Whether a row of this shape is an image, grey or in colour."""
    return len(row_shape) == 2 or is_colour_frame(row_shape)


def pick_pixels(row_shape: Sequence[int]) -> tuple[np.ndarray, str]:
    """The columns that make up a frame small enough to show, in its shape; and a remark if some are left out."""
    step = math.ceil(max(row_shape[:2]) / _MAX_SIDE)
    remark = f" One pixel in {step} is shown each way." if step > 1 else ""
    return np.arange(np.prod(row_shape)).reshape(row_shape)[::step, ::step], remark


def read_cells(matrix: Matrix, rows: slice, columns: np.ndarray) -> np.ndarray:
    """The values in some consecutive rows and these columns, read a few rows at a time if the rows are long."""
    step = max(1, MAX_VALUES_READ // matrix.shape[1])
    blocks = (slice(start, min(start + step, rows.stop)) for start in range(rows.start, rows.stop, step))
    return np.vstack([matrix.dense_loader(block)()[:, columns] for block in blocks]).astype(float)


def choose_frame_scale(values: np.ndarray, dtype: str) -> ColourScale:
    """A grey scale. Frames of 8 bits keep their own brightness."""
    low, high = (0, 255) if dtype == "uint8" else _find_robust_range(values)
    return ColourScale("value", BLACK_TO_WHITE, low, high)


def choose_table_scale(values: np.ndarray, name: str = "value") -> ColourScale:
    """A scale that is centred on zero if the values lie well to both sides of it."""
    low, high = _find_robust_range(values)
    limit = max(-low, high)
    if min(-low, high) > limit / 5:
        return ColourScale(name, BLUE_WHITE_RED, -limit, limit)
    return ColourScale(name, VIRIDIS, low, high)


def _find_robust_range(values: np.ndarray) -> tuple[float, float]:
    """The range of all but the extreme values, which would wash out the rest. It is never empty."""
    known = values[np.isfinite(values)].astype(float)
    if not len(known):
        return 0.0, 1.0
    low, high = np.quantile(known, [0.005, 0.995], method="nearest")
    if low < high:
        return float(low), float(high)
    if known.min() < known.max():
        return float(known.min()), float(known.max())
    constant = float(low)
    return min(constant, 0.0), max(constant, 0.0) or 1.0
