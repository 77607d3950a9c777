"""A matrix known only through products, made a block of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from hdscale.execution.blocks import Blocks, State
from hdscale.jit.vectors import aligned_zeros, in_lanes
from hdscale.linalg.kernels import sparse
from hdscale.linalg.kernels.dense import add_product
from hdscale.store.matrix import Csr


class Piece(Protocol):
    """Some rows of the matrix. The dense arguments and results have rows of whole vectors."""

    def dot(self, right: np.ndarray) -> np.ndarray: ...

    def add_transposed(self, left: np.ndarray, out: np.ndarray) -> None:
        """`out += piece.T @ left`"""


class DensePiece(NamedTuple):
    values: np.ndarray

    def dot(self, right: np.ndarray) -> np.ndarray:
        out = aligned_zeros((len(self.values), right.shape[1]), right.dtype)
        add_product(self.values.reshape(-1), self.values.shape[1], 1, right, out)
        return out

    def add_transposed(self, left: np.ndarray, out: np.ndarray) -> None:
        add_product(self.values.reshape(-1), 1, self.values.shape[1], left, out)


class SparsePiece(NamedTuple):
    """Compressed rows, each multiplied by its `scale` if there is one."""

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


class PlusLowRank(NamedTuple):
    """`piece + left @ right.T`, never formed."""

    piece: Piece
    left: np.ndarray
    right: np.ndarray

    def dot(self, right: np.ndarray) -> np.ndarray:
        return self.piece.dot(right) + self.left @ (self.right.T @ right)

    def add_transposed(self, left: np.ndarray, out: np.ndarray) -> None:
        self.piece.add_transposed(left, out)
        out += self.right @ (self.left.T @ left)


@dataclass(frozen=True)
class Operator:
    """The pieces that `view(block, state, dtype, *arguments)` yields, stacked, with columns times `column_scale`."""

    blocks: Blocks
    view: Callable[..., Iterable[Piece]]
    dtype: Any
    state: State | None = None
    arguments: tuple[Any, ...] = ()
    column_scale: np.ndarray | None = None

    def gram(self, right: np.ndarray) -> np.ndarray:
        """`A.T @ A @ right` in one pass, during which nothing the size of the rows leaves a worker."""
        product = self.blocks.sum(_gram, self.state, self.view, self._prepared(right), self.arguments)
        return self._scaled(product[:, : right.shape[1]].astype(float))

    def products(self, right: np.ndarray) -> Iterator[np.ndarray]:
        """`A @ right`, block by block."""
        parts = self.blocks.stream(_product, self.state, self.view, self._prepared(right), self.arguments)
        return (part[:, : right.shape[1]] for part in parts)

    def _scaled(self, block: np.ndarray) -> np.ndarray:
        return block if self.column_scale is None else block * self.column_scale[:, None]

    def _prepared(self, right: np.ndarray) -> np.ndarray:
        return in_lanes(self._scaled(right), self.dtype)


def tile_rows(width: int) -> int:
    """Rows of a dense tile that stays in cache between two products, but is tall enough to repay its setup."""
    return 8 * max(2**14 // width, min(8, 2**19 // width), 1)


def _gram(
    block: Any, state: Any, view: Callable[..., Iterable[Piece]], right: np.ndarray, arguments: Any
) -> np.ndarray:
    out = aligned_zeros(right.shape, right.dtype)
    for piece in view(block, state, right.dtype, *arguments):
        piece.add_transposed(piece.dot(right), out)
    return out


def _product(
    block: Any, state: Any, view: Callable[..., Iterable[Piece]], right: np.ndarray, arguments: Any
) -> np.ndarray:
    return np.concatenate([piece.dot(right) for piece in view(block, state, right.dtype, *arguments)])
