"""The correlation matrix of a table, in one pass once the columns' means and scales are known."""

from typing import NamedTuple

import numpy as np

from hdscale.execution.blocks import Blocks
from hdscale.graph.coding import ColumnCoding
from hdscale.store.blocks import Block

_ROWS_AT_ONCE = 4096


class Correlations(NamedTuple):
    """A correlation matrix, with the number of samples, the coding and the fingerprint of the data behind it."""

    values: np.ndarray
    n_samples: int
    coding: ColumnCoding
    fingerprint: str


def compute_correlations(blocks: Blocks, coding: ColumnCoding) -> np.ndarray:
    """With missing values, each pair uses the rows that have both, and the matrix is then made positive definite."""
    products, counts = blocks.sum(_sum_products, None, coding)
    matrix = products / np.maximum(counts, 1)
    if coding.n_missing:
        values, vectors = np.linalg.eigh(matrix)
        matrix = (vectors * np.maximum(values, 1e-3)) @ vectors.T
    scale = np.sqrt(np.maximum(np.diag(matrix), 1e-30))
    return matrix / scale / scale[:, None]


def _sum_products(block: Block, _: None, coding: ColumnCoding) -> tuple[np.ndarray, np.ndarray]:
    """Each pair's sum of products, and its number of rows. With no missing values, that is one number for all."""
    width = block.values.shape[1]
    products = np.zeros((width, width))
    counts = np.zeros((width, width) if coding.n_missing else ())
    step = max(64, min(_ROWS_AT_ONCE, 2**22 // width))
    for first in range(0, len(block.values), step):
        coded = coding.encode(block.values[first : first + step])
        is_observed = (coded == coded).astype(np.float32) if coding.n_missing else None
        np.nan_to_num(coded, copy=False)
        products += coded.T @ coded
        counts += len(coded) if is_observed is None else is_observed.T @ is_observed
    return products, counts
