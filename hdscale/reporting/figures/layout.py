"""Where to draw a graph's nodes: each connected piece by stress majorization, and the pieces side by side."""

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

_STEPS = 150
_ASPECT = 1.3
# With more nodes, a graph rich in triangles is one tangle unless its communities are held apart.
_TANGLED = 150


def arrange(community: np.ndarray, ends: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Positions whose distances follow those along the edges. The same graph always gives the same picture."""
    count, lengths = len(community), _lengths(community, ends, weight)
    pieces, piece = csgraph.connected_components(lengths, directed=False)
    members = sorted((np.flatnonzero(piece == at) for at in range(pieces)), key=len, reverse=True)
    drawn = [_piece(lengths, nodes) for nodes in members]
    # A gap in proportion to the largest piece leaves room for the names of lone nodes.
    gap = max(0.8, np.ptp(drawn[0]) / 14)
    corners = _shelved(np.array([np.ptp(own, axis=0) + gap for own in drawn]))
    xy = np.empty((count, 2))
    for nodes, own, corner in zip(members, drawn, corners, strict=True):
        xy[nodes] = own - own.min(axis=0) + corner
    return xy


def _lengths(community: np.ndarray, ends: np.ndarray, weight: np.ndarray) -> scipy.sparse.csr_array:
    """About 1. Strong edges and those inside a clique are shorter; rare negative ones, which join opposites, longer."""
    count = len(community)
    if not len(weight):
        return scipy.sparse.csr_array((count, count))
    linked = np.zeros((count, count), bool)
    linked[ends[0], ends[1]] = linked[ends[1], ends[0]] = True
    shared = (linked[ends[0]] & linked[ends[1]]).sum(axis=1)
    size = np.clip(np.abs(weight) / np.median(np.abs(weight)), 0.1, 5)
    length = size**-0.3 * (1 + shared) ** -0.5 * np.where((weight < 0) & ((weight < 0).mean() < 0.25), 3, 1)
    if count > _TANGLED and (shared > 0).mean() > 0.2:
        length *= np.where(community[ends[0]] == community[ends[1]], 1, 3)
    # Before SciPy 1.15, shortest paths take only 32-bit indices.
    return scipy.sparse.csr_array((length / np.median(length), tuple(ends.astype(np.int32))), shape=(count, count))


def _piece(lengths: scipy.sparse.csr_array, nodes: np.ndarray) -> np.ndarray:
    if len(nodes) <= 2:
        return np.eye(2, k=-1)[: len(nodes)]
    distance = csgraph.shortest_path(lengths[nodes][:, nodes], directed=False)
    xy = _majorized(_classical(distance), distance)
    xy -= xy.mean(axis=0)
    xy = xy @ np.linalg.eigh(xy.T @ xy)[1][:, ::-1]
    xy *= np.where(xy[0] > 0, -1, 1)
    length, breadth = np.ptp(xy, axis=0)
    return _coiled(xy, breadth) if len(xy) > 8 and length > 8 and length > 8 * breadth else xy


def _coiled(xy: np.ndarray, breadth: float) -> np.ndarray:
    """A long, thin piece wound into a spiral, which fills the picture as a line cannot."""
    growth = (2.5 + breadth) / (2 * np.pi)
    angle = np.sqrt(2 * (xy[:, 0] - xy[:, 0].min()) / growth + 25)
    return (growth * angle + xy[:, 1])[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])


def _classical(distance: np.ndarray) -> np.ndarray:
    """Classical scaling, slightly shaken so that twin nodes can part."""
    gram = distance**2 / -2
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(gram)
    return vectors[:, -2:] * np.sqrt(np.abs(values[-2:])) + np.random.default_rng(0).normal(0, 0.05, (len(gram), 2))


def _majorized(xy: np.ndarray, distance: np.ndarray) -> np.ndarray:
    pull = (1 / (distance + np.diag(np.full(len(xy), np.inf)))).astype(np.float32)
    weight = pull.astype(float) ** 2
    inverse = np.linalg.inv(np.diag(weight.sum(axis=1)) - weight + 1 / len(xy))
    for _ in range(_STEPS):
        x, y = xy.T.astype(np.float32)
        ratio = pull / np.sqrt((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2 + 1e-6)
        xy, before = inverse @ (ratio.sum(axis=1)[:, None] * xy - ratio @ xy), xy
        if np.abs(xy - before).max() < 2e-3:
            break
    return xy


def _shelved(sizes: np.ndarray) -> np.ndarray:
    """The corners of boxes laid in centred rows, at the row width that lets them be drawn largest."""
    widths = sizes[:, 0].max() * np.geomspace(1, max(sizes[:, 0].sum() / sizes[:, 0].max(), 1.01), 24)
    trials = [_rows(sizes, width) for width in widths]
    return min(trials, key=lambda corners: ((corners + sizes).max(axis=0) / (_ASPECT, 1)).max())


def _rows(sizes: np.ndarray, width: float) -> np.ndarray:
    corners, top, first = np.zeros_like(sizes), 0.0, 0
    while first < len(sizes):
        rights = np.cumsum(sizes[first:, 0])
        count = max(1, int(np.searchsorted(rights, width * 1.0001)))
        row = slice(first, first + count)
        height = sizes[row, 1].max()
        corners[row, 0] = rights[:count] - sizes[row, 0] - rights[count - 1] / 2
        corners[row, 1] = top + (height - sizes[row, 1]) / 2
        top, first = top + height, first + count
    return corners - corners.min(axis=0)


def separated(centres: np.ndarray, sizes: np.ndarray, canvas: np.ndarray) -> np.ndarray:
    """The centres of boxes, nudged until none overlaps another or leaves the canvas, if there is room for that."""
    centres = centres + np.random.default_rng(0).normal(0, 0.01, centres.shape)
    for _ in range(400):
        centres = np.clip(centres, sizes / 2, canvas - sizes / 2)
        a, b = KDTree(centres / sizes.max(axis=0)).query_pairs(1, p=np.inf, output_type="ndarray").T
        apart = centres[a] - centres[b]
        overlap = (sizes[a] + sizes[b]) / 2 - np.abs(apart)
        if not (hit := (overlap > 0).all(axis=1)).any():
            break
        # Each pair parts the shorter way, and a little further, so that the pushing ends.
        push = (np.sign(apart) * (overlap / 2 + 0.5) * (overlap == overlap.min(axis=1, keepdims=True)))[hit]
        np.add.at(centres, a[hit], push)
        np.subtract.at(centres, b[hit], push)
    return np.clip(centres, sizes / 2, canvas - sizes / 2)
