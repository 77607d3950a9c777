"""Tall thin matrices: their orthonormal bases, their SVDs, the signs of their columns, and random ones to start from.

The decompositions go through the small Gram matrix `X'X`. That is much faster than a QR decomposition, and a Gram
matrix can be added up over blocks of rows.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hdscale.linalg.segments import cut_rows
from hdscale.store.scratch_arrays import FileArray


def find_whitening_transform(gram: np.ndarray, cutoff: float = 1e-13) -> np.ndarray:
    """From `gram = X'X`, find C such that `X @ C` is an orthonormal basis of X's range.

    The columns are first scaled to one length, so that short ones lose no accuracy. Directions are dropped if their
    eigenvalue is then under `cutoff` times the number of columns.
    """
    lengths = np.sqrt(np.diag(gram))
    inverse_lengths = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    values, vectors = np.linalg.eigh(gram * inverse_lengths * inverse_lengths[:, None])
    is_kept = values > cutoff * len(values)
    return inverse_lengths[:, None] * vectors[:, is_kept] / np.sqrt(values[is_kept])


def orthonormalise(vectors: np.ndarray, *against: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis for the part of `vectors` that is orthogonal to the orthonormal bases `against`."""
    for cutoff in (1e-14, 1e-8):
        squares_before = np.einsum("ij,ij->j", vectors, vectors)
        for basis in against:
            vectors = vectors - basis @ (basis.T @ vectors)
        gram = vectors.T @ vectors
        # Of a column that lay within those bases only rounding error is left, and its direction means nothing.
        is_independent = np.diag(gram) > cutoff**2 * 1e4 * squares_before
        transform = find_whitening_transform(gram * is_independent * is_independent[:, None], cutoff)
        vectors = vectors @ transform
        # A second round is needed only if the first magnified its rounding errors a great deal.
        if (transform**2 * squares_before[:, None]).sum(axis=0).max(initial=0) < 1e3:
            break
    return vectors


def thin_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `(u, s, v)` such that `matrix = (u * s) @ v.T`, leaving out singular values that are numerically zero."""
    basis = orthonormalise(matrix)
    u, s, vt = np.linalg.svd(basis.T @ matrix, full_matrices=False)
    return basis @ u, s, vt.T


def balance_factors(
    left_gram: np.ndarray, right_gram: np.ndarray, cutoff: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the SVD of `U V'` from `U'U` and `V'V` alone.

    Returns `(A, s, B)` such that `U A` and `V B` are the singular vectors times `sqrt(s)`. Singular values under
    `cutoff` times the largest are dropped.
    """
    left_root = left_gram @ find_whitening_transform(left_gram)
    right_root = right_gram @ find_whitening_transform(right_gram)
    u, s, vt = np.linalg.svd(left_root.T @ right_root, full_matrices=False)
    is_kept = s > cutoff * s.max(initial=0)
    s = s[is_kept]
    return right_root @ vt[is_kept].T / np.sqrt(s), s, left_root @ u[:, is_kept] / np.sqrt(s)


def choose_signs(vectors: np.ndarray | FileArray) -> np.ndarray:
    """For each column, the sign that makes the sum of its cubes positive. The order of the rows does not affect it."""
    cubes = np.zeros(vectors.shape[1])
    for rows in cut_rows(vectors.shape):
        values = vectors[rows]
        cubes += np.einsum("ij,ij,ij->j", values, values, values)
    return np.where(cubes < 0, -1, 1).astype(vectors.dtype)


class RandomVectors:
    """A source of Gaussian vectors with an entry for each label.

    The entries are dealt out in the order of the labels' hashes, so that reordering the data does not change a result.
    """

    def __init__(self, label_hashes: np.ndarray, seed: int) -> None:
        self._positions = np.argsort(np.argsort(label_hashes, kind="stable"))
        self._generator = np.random.default_rng(seed)

    @property
    def state(self) -> Mapping[str, Any]:
        """The generator's state, for a checkpoint."""
        return self._generator.bit_generator.state

    @state.setter
    def state(self, saved: Mapping[str, Any]) -> None:
        self._generator.bit_generator.state = saved

    def extend_to_width(self, vectors: np.ndarray | None, width: int) -> np.ndarray:
        """Return `vectors`, if there are any, with random columns added until there are at least `width`."""
        if vectors is None:
            vectors = np.zeros((len(self._positions), 0))
        extra = self._generator.standard_normal((len(vectors), max(0, width - vectors.shape[1])), np.float32)
        return np.hstack([vectors, extra[self._positions]])
