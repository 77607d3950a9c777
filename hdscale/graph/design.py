"""The coded data that every node's regression reads, as tiles of rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hdscale.errors import InputError
from hdscale.execution.blocks import Blocks
from hdscale.execution.executor import Runtime
from hdscale.graph.correlation import correlations
from hdscale.graph.kernels.columns import signatures
from hdscale.graph.survey import Coding, Survey, choose_coding, survey_block
from hdscale.graph.weighting import TASK_ROW_BYTES
from hdscale.jit.vectors import LANES, aligned_zeros, padded
from hdscale.store.blocks import Block, dense_loaders
from hdscale.store.fingerprint import axis_keys, fingerprint, order_mark
from hdscale.store.kernels.layout import transpose_into
from hdscale.store.matrix import Matrix

TILE_ROWS = 8192
Tile = tuple[slice, np.ndarray]


@dataclass(frozen=True)
class Design:
    """`blocks` holds lists of tiles or, when those would not fit in memory, loaders of the raw rows.

    Columns that are equal up to sign share a `twin_group`; `twin_sign` orients them. The `fingerprint`
    ignores the order of rows and columns, which `order` tells apart. `row_weight` is how many
    samples one row stands for, which differs from 1 only for rows made from a correlation matrix.
    """

    blocks: list[Any]
    coding: Coding
    shape: tuple[int, int]
    tile_rows: int
    twin_group: np.ndarray
    twin_sign: np.ndarray
    fingerprint: str
    order: str
    row_weight: float = 1.0

    def tiles(self) -> Iterator[Tile]:
        for block in self.blocks:
            yield from _tiles(block(), self.coding, self.tile_rows) if callable(block) else block

    def __sizeof__(self) -> int:
        return sum(tile.nbytes for block in self.blocks if not callable(block) for _, tile in block)


def surveyed(matrix: Matrix, runtime: Runtime, family: str) -> tuple[Blocks, list[Any], Coding, int]:
    """The raw blocks and their loaders, how to code them, and the sum of their hashes."""
    (rows, width), budget = matrix.shape, runtime.budget
    if rows < 2 or width < 2:
        raise InputError(f"a graph needs at least 2 samples (rows) and 2 nodes (columns), not {rows} x {width}")
    runtime.fit_tasks(width * 64 * LANES, f"a graph on {width:,} nodes")
    runtime.local.budget.reserve(8 * rows, f"a graph of {rows:,} samples")
    loaders = dense_loaders(matrix, runtime, budget.per_task)
    size = rows * width * matrix.dtype.itemsize
    raw = Blocks(runtime, loaders, size if size < budget.room // 3 else 0)
    survey: Survey = raw.sum(_survey, None, *axis_keys(matrix))
    coding = choose_coding(survey, family, matrix.columns.index.to_numpy(), rows, matrix.dtype)
    return raw, [load for _, load in loaders], coding, survey.hash


def build_design(matrix: Matrix, runtime: Runtime, family: str, *, condense: bool) -> Design:
    """Survey and code the matrix. With `condense`, a tall complete Gaussian table shrinks to its correlations."""
    (rows, width), budget = matrix.shape, runtime.budget
    # Fits on all the rows may weight them. `Tasks` reserves what that needs, and held tiles must leave room for it.
    for_weights = 0 if condense else budget.processes * rows * (16 + TASK_ROW_BYTES * budget.threads)
    raw, loaders, coding, shares = surveyed(matrix, runtime, family)
    tile_rows = min(TILE_ROWS, padded(max(1, budget.per_task_at_most // (64 * width))))
    condense &= coding.family == "gaussian" and not coding.missing and rows >= 8 * width
    condense &= 40 * width**2 < budget.per_task
    size = budget.processes * rows * width * np.dtype(coding.dtype).itemsize
    hold = not condense and size + for_weights <= budget.room + budget.driver // 2 and budget.keep(size)
    tiles, marks = raw.sum(_code, None, coding, tile_rows, hold)
    # Unusable columns are nobody's twin.
    group = np.unique(np.where(coding.usable, np.abs(marks), -1 - np.arange(width)), return_inverse=True)[1]
    blocks = [sorted(tiles, key=lambda tile: tile[0].start)] if hold else loaders
    identity = fingerprint(shares), order_mark(*axis_keys(matrix))
    design = Design(blocks, coding, (rows, width), tile_rows, group, np.sign(marks), *identity)
    design = from_correlations(design, correlations(raw, coding), rows) if condense else design
    raw.release()
    return design


def from_correlations(design: Design, matrix: np.ndarray, samples: int) -> Design:
    """Swap the rows for 2p rows with mean zero and these correlations, which give the same Gaussian fits."""
    width = len(matrix)
    try:
        root = np.linalg.cholesky(matrix + 1e-9 * np.eye(width))
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        root = vectors * np.sqrt(np.maximum(values, 0))
    rows = (np.vstack([root.T, -root.T]) * np.sqrt(width)).astype(np.float32, order="C")
    tiles = [_tile(at, rows[at : at + design.tile_rows]) for at in range(0, 2 * width, design.tile_rows)]
    return replace(design, blocks=[tiles], shape=(2 * width, width), row_weight=samples / (2 * width))


def _survey(block: Block, _: None, row_keys: np.ndarray, column_keys: np.ndarray) -> Survey:
    return survey_block(block.values, row_keys[block.rows], column_keys)


def _tile(first: int, coded: np.ndarray) -> Tile:
    tile = aligned_zeros((coded.shape[1], padded(len(coded))), coded.dtype)
    tile[:, len(coded) :] = 0 if coded.dtype == np.int8 else np.nan
    transpose_into(coded, tile)
    return slice(first, first + len(coded)), tile


def _tiles(block: Block, coding: Coding, most: int) -> Iterator[Tile]:
    first, values = block.rows.start, block.values
    step = padded(-(-len(values) // -(-len(values) // most)))
    for at in range(0, len(values), step):
        yield _tile(first + at, coding.encode(values[at : at + step]))


def _code(block: Block, _: None, coding: Coding, tile_rows: int, hold: bool) -> tuple[list[Tile], np.ndarray]:
    kept, marks = [], np.zeros(len(coding.binary), np.int64)
    for rows, tile in _tiles(block, coding, tile_rows):
        signatures(tile, np.random.default_rng(rows.start).integers(0, 2**40, rows.stop - rows.start), marks)
        if hold:
            kept.append((rows, tile))
    return kept, marks
