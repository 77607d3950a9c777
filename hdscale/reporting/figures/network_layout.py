"""Where to draw a network's nodes.

Each connected component is laid out by stress majorization, starting from classical scaling: the distances in the
picture are fitted to the lengths of the shortest paths. The components are then packed in rows.
`benchmarks/graph_layout.py` compares this with the layouts of networkx.
"""

import numpy as np
import scipy.sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

_MAX_MAJORIZATION_STEPS = 150
_MAX_SEPARATION_STEPS = 400
_WIDTH_OVER_HEIGHT = 1.3
# With more nodes than this, a network rich in triangles is unreadable unless its communities are held apart.
_MANY_NODES = 150


def lay_out_network(communities: np.ndarray, ends: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The position of each node, in units of a typical edge. The same network always gives the same positions.

    `communities` has a number for each node, and `ends` is an array of 2 x edges.
    """
    lengths = _choose_edge_lengths(communities, ends, weights)
    count, component_of = csgraph.connected_components(lengths, directed=False)
    components = sorted((np.flatnonzero(component_of == index) for index in range(count)), key=len, reverse=True)
    layouts = [_lay_out_component(lengths, nodes) for nodes in components]
    # A gap in proportion to the largest component leaves room for the names of isolated nodes.
    gap = max(0.8, np.ptp(layouts[0]) / 14)
    corners = _pack_boxes(np.array([np.ptp(layout, axis=0) + gap for layout in layouts]))
    xy = np.empty((len(communities), 2))
    for nodes, layout, corner in zip(components, layouts, corners, strict=True):
        xy[nodes] = layout - layout.min(axis=0) + corner
    return xy


def _choose_edge_lengths(communities: np.ndarray, ends: np.ndarray, weights: np.ndarray) -> scipy.sparse.csr_array:
    """The length that each edge should have, about 1. Strong edges and those inside a clique are shorter."""
    node_count = len(communities)
    if not len(weights):
        return scipy.sparse.csr_array((node_count, node_count))
    sources, targets = ends
    is_linked = np.zeros((node_count, node_count), bool)
    is_linked[sources, targets] = is_linked[targets, sources] = True
    common_neighbours = (is_linked[sources] & is_linked[targets]).sum(axis=1)
    relative_weights = np.clip(np.abs(weights) / np.median(np.abs(weights)), 0.1, 5)
    lengths = relative_weights**-0.3 * (1 + common_neighbours) ** -0.5
    # Where negative edges are rare they join opposites, which belong far apart.
    if (weights < 0).mean() < 0.25:
        lengths[weights < 0] *= 3
    if node_count > _MANY_NODES and (common_neighbours > 0).mean() > 0.2:
        lengths[communities[sources] != communities[targets]] *= 3
    # Before SciPy 1.15, shortest paths take only 32-bit indices.
    indices = tuple(ends.astype(np.int32))
    return scipy.sparse.csr_array((lengths / np.median(lengths), indices), shape=(node_count, node_count))


def _lay_out_component(lengths: scipy.sparse.csr_array, nodes: np.ndarray) -> np.ndarray:
    if len(nodes) <= 2:
        return np.array([(0.0, 0.0), (1.0, 0.0)])[: len(nodes)]
    distances = csgraph.shortest_path(lengths[nodes][:, nodes], directed=False)
    xy = _minimise_stress(_scale_classically(distances), distances)
    # Turn the longest direction to the horizontal, and settle the reflection by the first node.
    xy -= xy.mean(axis=0)
    xy = xy @ np.linalg.eigh(xy.T @ xy)[1][:, ::-1]
    xy *= np.where(xy[0] > 0, -1, 1)
    length, breadth = np.ptp(xy, axis=0)
    is_long_and_thin = len(xy) > 8 and length > 8 and length > 8 * breadth
    return _wind_into_spiral(xy, breadth) if is_long_and_thin else xy


def _wind_into_spiral(xy: np.ndarray, breadth: float) -> np.ndarray:
    """Bend the x axis along an Archimedean spiral, which fills the picture as a line cannot."""
    radius_per_radian = (2.5 + breadth) / (2 * np.pi)
    angles = np.sqrt(2 * (xy[:, 0] - xy[:, 0].min()) / radius_per_radian + 25)
    radii = radius_per_radian * angles + xy[:, 1]
    return radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def _scale_classically(distances: np.ndarray) -> np.ndarray:
    """Classical multidimensional scaling, with a little noise so that nodes with the same neighbours can part."""
    gram = distances**2 / -2
    gram -= gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(gram)
    return vectors[:, -2:] * np.sqrt(np.abs(values[-2:])) + np.random.default_rng(0).normal(0, 0.05, (len(gram), 2))


def _minimise_stress(xy: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Minimise the sum over pairs of `(distance drawn / distance - 1)**2`, by majorization (SMACOF)."""
    reciprocals = (1 / (distances + np.diag(np.full(len(xy), np.inf)))).astype(np.float32)
    pair_weights = reciprocals.astype(float) ** 2
    # The constant makes the Laplacian invertible, and keeps the layout centred.
    inverse_laplacian = np.linalg.inv(np.diag(pair_weights.sum(axis=1)) - pair_weights + 1 / len(xy))
    for _ in range(_MAX_MAJORIZATION_STEPS):
        previous = xy
        x, y = xy.T.astype(np.float32)
        ratios = reciprocals / np.sqrt((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2 + 1e-6)
        xy = inverse_laplacian @ (ratios.sum(axis=1)[:, None] * xy - ratios @ xy)
        if np.abs(xy - previous).max() < 2e-3:
            break
    return xy


def _pack_boxes(sizes: np.ndarray) -> np.ndarray:
    """The corners of boxes laid in centred rows, at the row width that lets them be drawn largest."""
    widest = sizes[:, 0].max()
    row_widths = widest * np.geomspace(1, max(sizes[:, 0].sum() / widest, 1.01), 24)
    packings = [_pack_in_rows(sizes, row_width) for row_width in row_widths]
    return min(packings, key=lambda corners: ((corners + sizes).max(axis=0) / (_WIDTH_OVER_HEIGHT, 1)).max())


def _pack_in_rows(sizes: np.ndarray, row_width: float) -> np.ndarray:
    corners = np.zeros_like(sizes)
    top = 0.0
    first = 0
    while first < len(sizes):
        right_sides = np.cumsum(sizes[first:, 0])
        count = max(1, int(np.searchsorted(right_sides, row_width * 1.0001)))
        row = slice(first, first + count)
        height = sizes[row, 1].max()
        corners[row, 0] = right_sides[:count] - sizes[row, 0] - right_sides[count - 1] / 2
        corners[row, 1] = top + (height - sizes[row, 1]) / 2
        top += height
        first += count
    return corners - corners.min(axis=0)


def separate_boxes(centres: np.ndarray, sizes: np.ndarray, canvas: np.ndarray) -> np.ndarray:
    """Move the centres of boxes until none overlaps another or leaves the canvas, if there is room for that."""
    centres = centres + np.random.default_rng(0).normal(0, 0.01, centres.shape)
    for _ in range(_MAX_SEPARATION_STEPS):
        centres = np.clip(centres, sizes / 2, canvas - sizes / 2)
        first, second = KDTree(centres / sizes.max(axis=0)).query_pairs(1, p=np.inf, output_type="ndarray").T
        offsets = centres[first] - centres[second]
        overlaps = (sizes[first] + sizes[second]) / 2 - np.abs(offsets)
        do_overlap = (overlaps > 0).all(axis=1)
        if not do_overlap.any():
            break
        # Each pair parts the shorter way, and a little further, so that the pushing ends.
        is_shorter_way = overlaps == overlaps.min(axis=1, keepdims=True)
        pushes = (np.sign(offsets) * (overlaps / 2 + 0.5) * is_shorter_way)[do_overlap]
        np.add.at(centres, first[do_overlap], pushes)
        np.subtract.at(centres, second[do_overlap], pushes)
    return np.clip(centres, sizes / 2, canvas - sizes / 2)
