"""The correlation matrix of a table, in one pass after its survey."""

import numpy as np

from hdscale.execution.blocks import Blocks
from hdscale.graph.survey import Coding
from hdscale.store.blocks import Block

_ROWS_AT_ONCE = 4096


def correlations(raw: Blocks, coding: Coding) -> np.ndarray:
    """With missing values, each pair's mean product over the rows that have both, made positive definite."""
    products, counts = raw.sum(_products, None, coding)
    matrix = products / np.maximum(counts, 1)
    if coding.missing:
        values, vectors = np.linalg.eigh(matrix)
        matrix = (vectors * np.maximum(values, 1e-3)) @ vectors.T
    scale = np.sqrt(np.maximum(np.diag(matrix), 1e-30))
    return matrix / scale / scale[:, None]


def _products(block: Block, _: None, coding: Coding) -> tuple[np.ndarray, np.ndarray]:
    width = block.values.shape[1]
    products, counts = np.zeros((width, width)), np.zeros((width, width) if coding.missing else ())
    step = max(64, min(_ROWS_AT_ONCE, 2**22 // width))
    for at in range(0, len(block.values), step):
        coded = coding.encode(block.values[at : at + step])
        seen = (coded == coded).astype(np.float32) if coding.missing else None
        np.nan_to_num(coded, copy=False)
        products += coded.T @ coded
        counts += len(coded) if seen is None else seen.T @ seen
    return products, counts
