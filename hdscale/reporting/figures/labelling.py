"""Names beside points, as many as fit without touching one another. Units are pixels, with y downwards."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from hdscale.reporting.figures.text import width

FONT = 12.0
_HEIGHT = 1.2 * FONT
_FREE, _POINT, _TEXT = range(3)
# Hubs lie where it is most crowded. For each pixel of width, so many of the first names may cover other points.
_INSISTED = 0.008
# Below, above, right, left, then the corners.
_SIDES = np.array([(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)])


def label_sizes(names: Sequence[str]) -> np.ndarray:
    return np.array([(width(name) * FONT + 3, _HEIGHT) for name in names]).reshape(-1, 2)


def place(
    xy: np.ndarray,
    radius: np.ndarray,
    names: Sequence[str],
    canvas: np.ndarray,
    order: np.ndarray,
    reserved: np.ndarray,
) -> np.ndarray:
    """The offset from each point to the centre of its name, or NaN if there is no room.

    Points are named in this `order`, and only those in it. `reserved` holds the centres of other, short texts.
    """
    taken, sizes = np.zeros(np.ceil(canvas).astype(int), np.uint8), label_sizes(names)
    blocked = {_POINT: _boxes(xy, 1.6 * radius[:, None]), _TEXT: _boxes(reserved, np.array([5 * FONT, _HEIGHT]))}
    for what, own in blocked.items():
        for left, top, right, bottom in own.clip(0).tolist():
            taken[left:right, top:bottom] = what
    reach = radius[:, None, None] * np.where(_SIDES.all(axis=1), 0.85, 1)[:, None] + 1 + sizes[:, None] / 2
    candidates = _SIDES * reach
    boxes = _boxes(xy[:, None] + candidates, sizes[:, None])
    inside = np.logical_and((boxes[..., :2] >= 0).all(axis=-1), (boxes[..., 2:] <= canvas).all(axis=-1))
    offsets = np.full(xy.shape, np.nan)
    for rank, point in enumerate(order):
        allowed = (_FREE, _POINT) if rank < canvas[0] * _INSISTED else (_FREE,)
        for most, side in product(allowed, np.flatnonzero(inside[point])):
            left, top, right, bottom = boxes[point, side]
            if taken[left:right, top:bottom].max() <= most:
                taken[left:right, top:bottom], offsets[point] = _TEXT, candidates[point, side]
                break
    return offsets


def _boxes(centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.rint(np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)).astype(int)
