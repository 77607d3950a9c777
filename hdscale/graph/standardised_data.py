"""The standardised data that every node's regression reads, and the two passes over a table that make them.

The first pass measures the columns, to choose their coding. The second codes them as tiles, which kernels/columns.py
describes, and finds the columns that duplicate each other.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hdscale.errors import InputError
from hdscale.execution.blocks import Blocks, Loader
from hdscale.execution.runtime import Runtime
from hdscale.graph.coding import ColumnCoding, choose_coding
from hdscale.graph.column_statistics import ColumnStatistics, measure_columns
from hdscale.graph.correlation import Correlations, compute_correlations
from hdscale.graph.kernels.columns import add_signed_hashes
from hdscale.graph.weighting import WEIGHTING_BYTES_PER_ROW
from hdscale.jit.vectors import LANES, aligned_zeros, round_up_to_lanes
from hdscale.store.blocks import Block, make_dense_loaders
from hdscale.store.fingerprint import format_fingerprint, hash_axes, hash_label_order
from hdscale.store.kernels.layout import transpose_into
from hdscale.store.matrix import Matrix

MOST_TILE_ROWS = 8192
# A tile, after the range of rows that it holds.
type PlacedTile = tuple[slice, np.ndarray]


@dataclass(frozen=True)
class StandardisedData:
    """The coded table, which is read as tiles of up to `tile_rows` rows.

    Attributes
    ----------
    held_tiles, loaders
        The tiles, if they fit in memory. Otherwise the loaders of the raw blocks, which are coded again at each pass.
    duplicate_group, duplicate_sign
        Columns that are equal up to sign share a group, and become equal when each is multiplied by its sign.
    fingerprint, order_hash
        A hash of the data that ignores the order of the rows and the columns, and a hash of that order.
    samples_per_row
        How many samples one row stands for. It is 1 unless the rows were made from a correlation matrix.
    """

    held_tiles: Sequence[PlacedTile]
    loaders: Sequence[Loader]
    coding: ColumnCoding
    shape: tuple[int, int]
    tile_rows: int
    duplicate_group: np.ndarray
    duplicate_sign: np.ndarray
    fingerprint: str
    order_hash: str
    samples_per_row: float = 1.0

    def tiles(self) -> Iterator[PlacedTile]:
        """Make one pass over the data."""
        yield from self.held_tiles
        for load in self.loaders:
            yield from _cut_into_tiles(load(), self.coding, self.tile_rows)

    def __sizeof__(self) -> int:
        return sum(tile.nbytes for _, tile in self.held_tiles)


class MeasuredTable(NamedTuple):
    """A table after the first pass. `blocks` keeps the raw rows in memory if there is room, and `loaders` does not."""

    blocks: Blocks
    loaders: list[Loader]
    coding: ColumnCoding
    fingerprint: str


def measure_table(matrix: Matrix, runtime: Runtime, family: str) -> MeasuredTable:
    """Make the first pass, and choose the columns' coding."""
    rows, width = matrix.shape
    budget = runtime.budget
    if rows < 2 or width < 2:
        raise InputError(f"a graph needs at least 2 samples (rows) and 2 nodes (columns), not {rows} x {width}")
    runtime.make_room_for_tasks(width * 64 * LANES, f"a graph on {width:,} nodes")
    runtime.local.budget.reserve(8 * rows, f"a graph of {rows:,} samples")
    loaders = make_dense_loaders(matrix, runtime, budget.per_task)
    raw_bytes = rows * width * matrix.dtype.itemsize
    blocks = Blocks(runtime, loaders, raw_bytes if raw_bytes < budget.room_to_keep // 3 else 0)
    statistics: ColumnStatistics = blocks.sum(_measure_block, None, *hash_axes(matrix))
    coding = choose_coding(statistics, family, labels=matrix.columns.index.to_numpy(), rows=rows, dtype=matrix.dtype)
    return MeasuredTable(blocks, [load for _, load in loaders], coding, format_fingerprint(statistics.hash))


def standardise_table(matrix: Matrix, runtime: Runtime, family: str, *, will_weight_rows: bool) -> StandardisedData:
    """Make both passes. A tall, complete Gaussian table whose rows get no weights shrinks to its correlations."""
    rows, width = matrix.shape
    budget = runtime.budget
    # `ParallelFitter` will reserve this much for weights, so the tiles that are held must leave room for it.
    weight_bytes = budget.processes * rows * (16 + WEIGHTING_BYTES_PER_ROW * budget.threads) if will_weight_rows else 0
    table = measure_table(matrix, runtime, family)
    coding = table.coding
    uses_correlations = (
        not will_weight_rows
        and coding.family == "gaussian"
        and not coding.n_missing
        and rows >= 8 * width
        and 40 * width**2 < budget.per_task
    )
    tile_rows = min(MOST_TILE_ROWS, round_up_to_lanes(max(1, budget.per_task_at_most // (64 * width))))
    tile_bytes = budget.processes * rows * width * np.dtype(coding.dtype).itemsize
    has_room = tile_bytes + weight_bytes <= budget.room_to_keep + budget.driver // 2
    holds_tiles = not uses_correlations and has_room and budget.keep(tile_bytes)

    tiles, hashes = table.blocks.sum(_code_block, None, coding, tile_rows, holds_tiles)
    # A column that is not estimable gets a negative number of its own, so that it duplicates no other.
    identities = np.where(coding.is_estimable, np.abs(hashes), -1 - np.arange(width))
    data = StandardisedData(
        held_tiles=sorted(tiles, key=lambda tile: tile[0].start),
        loaders=() if holds_tiles else table.loaders,
        coding=coding,
        shape=(rows, width),
        tile_rows=tile_rows,
        duplicate_group=np.unique(identities, return_inverse=True)[1],
        duplicate_sign=np.sign(hashes),
        fingerprint=table.fingerprint,
        order_hash=hash_label_order(*hash_axes(matrix)),
    )
    if uses_correlations:
        data = _with_equivalent_rows(data, compute_correlations(table.blocks, coding))
    table.blocks.release()
    return data


def standardise_correlations(matrix: Matrix, correlations: Correlations) -> StandardisedData:
    """Make data that have the correlations which were given, as `matrix`, in place of samples."""
    width = matrix.shape[1]
    without_rows = StandardisedData(
        held_tiles=(),
        loaders=(),
        coding=correlations.coding,
        shape=(correlations.n_samples, width),
        tile_rows=MOST_TILE_ROWS,
        duplicate_group=np.arange(width),
        duplicate_sign=np.ones(width),
        fingerprint=correlations.fingerprint,
        order_hash=hash_label_order(*hash_axes(matrix)),
    )
    return _with_equivalent_rows(without_rows, correlations.values)


def _with_equivalent_rows(data: StandardisedData, correlations: np.ndarray) -> StandardisedData:
    """Replace the rows by 2p rows with mean zero and these correlations, which give the same Gaussian regressions."""
    samples, width = data.shape
    try:
        root = np.linalg.cholesky(correlations + 1e-9 * np.eye(width))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(correlations)
        root = vectors * np.sqrt(np.maximum(values, 0))
    rows = (np.vstack([root.T, -root.T]) * np.sqrt(width)).astype(np.float32, order="C")
    tiles = [_make_tile(first, rows[first : first + data.tile_rows]) for first in range(0, len(rows), data.tile_rows)]
    return replace(data, held_tiles=tiles, loaders=(), shape=(len(rows), width), samples_per_row=samples / len(rows))


def _measure_block(block: Block, _: None, row_keys: np.ndarray, column_keys: np.ndarray) -> ColumnStatistics:
    return measure_columns(block.values, row_keys[block.rows], column_keys)


def _code_block(
    block: Block, _: None, coding: ColumnCoding, tile_rows: int, holds_tiles: bool
) -> tuple[list[PlacedTile], np.ndarray]:
    """Return the block's tiles, if they are to be held, and its part of each column's signed hash."""
    held = []
    hashes = np.zeros(block.values.shape[1], np.int64)
    for rows, tile in _cut_into_tiles(block, coding, tile_rows):
        keys = np.random.default_rng(rows.start).integers(0, 2**40, rows.stop - rows.start)
        add_signed_hashes(tile, keys, hashes)
        if holds_tiles:
            held.append((rows, tile))
    return held, hashes


def _cut_into_tiles(block: Block, coding: ColumnCoding, most_rows: int) -> Iterator[PlacedTile]:
    rows = len(block.values)
    count = math.ceil(rows / most_rows)
    step = round_up_to_lanes(math.ceil(rows / count))
    for first in range(0, rows, step):
        yield _make_tile(block.rows.start + first, coding.encode(block.values[first : first + step]))


def _make_tile(first_row: int, coded: np.ndarray) -> PlacedTile:
    tile = aligned_zeros((coded.shape[1], round_up_to_lanes(len(coded))), coded.dtype)
    # The padding counts as missing.
    tile[:, len(coded) :] = 0 if coded.dtype == np.int8 else np.nan
    transpose_into(coded, tile)
    return slice(first_row, first_row + len(coded)), tile
