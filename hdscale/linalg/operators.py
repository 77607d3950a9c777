"""Matrices that are known only through their products with thin dense matrices.

An `Operator` multiplies one block of rows at a time, on the workers. A block is in turn handled as one or more *tiles*,
which are consecutive rows that are multiplied at once. A tile need not be stored: a solver can compute its residuals
one tile at a time.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from hdscale.execution.blocks import Blocks, BlockStates
from hdscale.jit.vectors import aligned_zeros, copy_padded
from hdscale.linalg.kernels import dense, sparse
from hdscale.store.matrix import Csr


class Tile(Protocol):
    """Some rows of a matrix. The thin matrices that it takes and returns are padded as by `copy_padded`."""

    def dot(self, right: np.ndarray) -> np.ndarray:
        """Return `tile @ right`."""

    def add_transposed(self, left: np.ndarray, out: np.ndarray) -> None:
        """Add `tile.T @ left` to `out`."""


type TileMaker = Callable[..., Iterable[Tile]]


class DenseTile(NamedTuple):
    """A tile held as a C-contiguous array."""

    values: np.ndarray

    def dot(self, right: np.ndarray) -> np.ndarray:
        out = aligned_zeros((len(self.values), right.shape[1]), right.dtype)
        dense.add_product(self.values.reshape(-1), self.values.shape[1], 1, right, out)
        return out

    def add_transposed(self, left: np.ndarray, out: np.ndarray) -> None:
        dense.add_product(self.values.reshape(-1), 1, self.values.shape[1], left, out)


class SparseTile(NamedTuple):
    """A tile held as compressed rows, each of which is multiplied by its `scale` if there is one."""

    rows: Csr
    scale: np.ndarray | None = None

    def dot(self, right: np.ndarray) -> np.ndarray:
        out = aligned_zeros((len(self.rows.indptr) - 1, right.shape[1]), right.dtype)
        sparse.multiply(*self.rows, right, out)
        if self.scale is not None:
            out *= self.scale[:, None]
        return out

    def add_transposed(self, left: np.ndarray, out: np.ndarray) -> None:
        sparse.multiply_transposed(*self.rows, left if self.scale is None else left * self.scale[:, None], out)


class TilePlusLowRank(NamedTuple):
    """The tile `tile + left @ right.T`, which is never formed."""

    tile: Tile
    left: np.ndarray
    right: np.ndarray

    def dot(self, right: np.ndarray) -> np.ndarray:
        return self.tile.dot(right) + self.left @ (self.right.T @ right)

    def add_transposed(self, left: np.ndarray, out: np.ndarray) -> None:
        self.tile.add_transposed(left, out)
        out += self.right @ (self.left.T @ left)


@dataclass(frozen=True)
class Operator:
    """The matrix A whose rows are the tiles that `view(block, its state, dtype, *arguments)` yields.

    Its columns are multiplied by `column_scale`, if that is given. Products are computed in `dtype`.
    """

    blocks: Blocks
    make_tiles: TileMaker
    dtype: DTypeLike
    state: BlockStates | None = None
    arguments: tuple[Any, ...] = ()
    column_scale: np.ndarray | None = None

    def gram(self, right: np.ndarray) -> np.ndarray:
        """Return `A.T @ A @ right`. It takes one pass, in which nothing as long as A's columns leaves a worker."""
        product = self.blocks.sum(_multiply_by_gram, self.state, self.make_tiles, self._prepare(right), self.arguments)
        return self._scale(product[:, : right.shape[1]].astype(float))

    def multiply_by_blocks(self, right: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each block's rows of `A @ right`, in order."""
        products = self.blocks.stream(_multiply, self.state, self.make_tiles, self._prepare(right), self.arguments)
        return (product[:, : right.shape[1]] for product in products)

    def _scale(self, vectors: np.ndarray) -> np.ndarray:
        return vectors if self.column_scale is None else vectors * self.column_scale[:, None]

    def _prepare(self, right: np.ndarray) -> np.ndarray:
        return copy_padded(self._scale(right), self.dtype)


def choose_tile_height(width: int) -> int:
    """The rows of a dense tile that stays in the cache between two products, but is tall enough to repay its set-up."""
    return 8 * max(2**14 // width, min(8, 2**19 // width), 1)


def _multiply_by_gram(
    block: object, state: object, make_tiles: TileMaker, right: np.ndarray, arguments: tuple[Any, ...]
) -> np.ndarray:
    out = aligned_zeros(right.shape, right.dtype)
    for tile in make_tiles(block, state, right.dtype, *arguments):
        tile.add_transposed(tile.dot(right), out)
    return out


def _multiply(
    block: object, state: object, make_tiles: TileMaker, right: np.ndarray, arguments: tuple[Any, ...]
) -> np.ndarray:
    return np.concatenate([tile.dot(right) for tile in make_tiles(block, state, right.dtype, *arguments)])
