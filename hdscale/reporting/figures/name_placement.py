"""Placing names beside points, as many as fit without touching one another. Units are pixels, with y downwards.

The method is greedy. A bitmap of the canvas records what covers each pixel, and each name in turn takes the first free
side of its point.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from hdscale.reporting.figures.text import measure_width

FONT_SIZE = 12.0
_LINE_HEIGHT = 1.2 * FONT_SIZE
# What covers a pixel.
_NOTHING, _POINT, _TEXT = range(3)
# Hubs lie where it is most crowded, so the first few names may cover other points: this many for each pixel of width.
_PRIORITY_NAMES_PER_PIXEL = 0.008
# Below, above, right, left, then the corners.
_SIDES = np.array([(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)])


def measure_names(names: Sequence[str]) -> np.ndarray:
    """The width and height of each name."""
    return np.array([(measure_width(name) * FONT_SIZE + 3, _LINE_HEIGHT) for name in names]).reshape(-1, 2)


def place_names(
    names: Sequence[str],
    *,
    xy: np.ndarray,
    radii: np.ndarray,
    canvas: np.ndarray,
    order: np.ndarray,
    other_texts: np.ndarray,
) -> np.ndarray:
    """The offset from each point to the centre of its name, or NaN if there is no room.

    Only the points in `order` are named, in that order. `other_texts` holds the centres of short texts to avoid.
    """
    cover = np.full(np.ceil(canvas).astype(int), _NOTHING, np.uint8)
    obstacles = {
        _POINT: _make_boxes(xy, 1.6 * radii[:, None]),
        _TEXT: _make_boxes(other_texts, np.array([5 * FONT_SIZE, _LINE_HEIGHT])),
    }
    for obstacle, boxes in obstacles.items():
        for left, top, right, bottom in boxes.clip(0).tolist():
            cover[left:right, top:bottom] = obstacle

    # These arrays have an entry for each side of each point. A name at a corner can come a little closer.
    sizes = measure_names(names)[:, None]
    closeness = np.where(_SIDES.all(axis=1), 0.85, 1)[:, None]
    candidates = _SIDES * (radii[:, None, None] * closeness + 1 + sizes / 2)
    boxes = _make_boxes(xy[:, None] + candidates, sizes)
    is_on_canvas = np.logical_and((boxes[..., :2] >= 0).all(axis=-1), (boxes[..., 2:] <= canvas).all(axis=-1))

    offsets = np.full(xy.shape, np.nan)
    for rank, point in enumerate(order):
        may_cover = (_NOTHING, _POINT) if rank < canvas[0] * _PRIORITY_NAMES_PER_PIXEL else (_NOTHING,)
        for tolerated, side in product(may_cover, np.flatnonzero(is_on_canvas[point])):
            left, top, right, bottom = boxes[point, side]
            if cover[left:right, top:bottom].max() <= tolerated:
                cover[left:right, top:bottom] = _TEXT
                offsets[point] = candidates[point, side]
                break
    return offsets


def _make_boxes(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The left, top, right and bottom of each box."""
    return np.rint(np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)).astype(int)
