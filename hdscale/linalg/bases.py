"""Orthonormal bases and SVDs of tall thin matrices, through their small Gram matrices."""

from typing import Any

import numpy as np

from hdscale.linalg.runs import row_parts


def whitener(gram: np.ndarray, cutoff: float = 1e-13) -> np.ndarray:
    """C such that `X @ C` is an orthonormal basis of X's range, from `gram = X'X`.

    Columns are scaled first, so those of very different lengths lose no accuracy.
    """
    lengths = np.sqrt(np.diag(gram))
    inverse = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    values, vectors = np.linalg.eigh(gram * inverse * inverse[:, None])
    kept = values > cutoff * len(values)
    return inverse[:, None] * vectors[:, kept] / np.sqrt(values[kept])


def orthonormal(block: np.ndarray, *against: np.ndarray) -> np.ndarray:
    """An orthonormal basis for the part of `block` outside the orthonormal bases `against`."""
    for cutoff in (1e-14, 1e-8):
        before = np.einsum("ij,ij->j", block, block)
        for basis in against:
            block = block - basis @ (basis.T @ block)
        gram = block.T @ block
        # A column that lay inside those bases leaves only rounding, which points nowhere.
        alive = np.diag(gram) > cutoff**2 * 1e4 * before
        transform = whitener(gram * alive * alive[:, None], cutoff)
        block = block @ transform
        # One round is enough unless it cancelled heavily.
        if (transform**2 * before[:, None]).sum(axis=0).max(initial=0) < 1e3:
            break
    return block


def thin_svd(block: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`(u, s, v)` with `block = (u * s) @ v.T`, less any directions of no length."""
    basis = orthonormal(block)
    u, s, vt = np.linalg.svd(basis.T @ block, full_matrices=False)
    return basis @ u, s, vt.T


def balance(left_gram: np.ndarray, right_gram: np.ndarray, cutoff: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From `U'U` and `V'V`: `(A, s, B)` such that `U A` and `V B` are the singular vectors of `U V'` times `sqrt(s)`.

    Singular values below `cutoff` times the largest are dropped.
    """
    left, right = (gram @ whitener(gram) for gram in (left_gram, right_gram))
    p, s, qt = np.linalg.svd(left.T @ right, full_matrices=False)
    kept = s > cutoff * s.max(initial=0)
    return right @ qt[kept].T / np.sqrt(s[kept]), s[kept], left @ p[:, kept] / np.sqrt(s[kept])


def leading_signs(vectors: Any) -> np.ndarray:
    """The signs that make each column's entries cube to a positive sum, whatever their order.

    `vectors` is an array in memory or on disk.
    """
    cubes = np.zeros(vectors.shape[1])
    for rows in row_parts(vectors.shape):
        part = vectors[rows]
        cubes += np.einsum("ij,ij,ij->j", part, part, part)
    return np.where(cubes < 0, -1, 1).astype(vectors.dtype)


class RandomVectors:
    """Gaussian vectors whose entries follow the columns' labels, so that reordering the data changes nothing."""

    def __init__(self, keys: np.ndarray, seed: int) -> None:
        self._rank = np.argsort(np.argsort(keys, kind="stable"))
        self._generator = np.random.default_rng(seed)

    @property
    def state(self) -> Any:
        return self._generator.bit_generator.state

    @state.setter
    def state(self, saved: Any) -> None:
        self._generator.bit_generator.state = saved

    def fill(self, block: np.ndarray | None, width: int) -> np.ndarray:
        """`block` with random columns added until it has `width`."""
        block = np.zeros((len(self._rank), 0)) if block is None else block
        extra = self._generator.standard_normal((len(block), max(0, width - block.shape[1])), np.float32)
        return np.hstack([block, extra[self._rank]])
