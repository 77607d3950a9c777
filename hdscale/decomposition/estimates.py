"""Rough sizes of what these functions hold in memory, for a pipeline's dry run."""

from collections.abc import Mapping
from typing import Any

from hdscale.completion.estimates import estimate_completion
from hdscale.declarations.sizes import DataSize, Footprint
from hdscale.decomposition.options import APPLY_BACKGROUND, DECOMPOSE, PARTIAL_SVD, ROBUST_PCA

_TYPICAL_RANK = 32


def _estimate_dense(data: DataSize, _: Mapping[str, Any]) -> Footprint:
    """The sparse part is taken to be a quarter of the size of the data."""
    shorter, longer = sorted((data.rows, data.columns))
    return Footprint(data.nbytes + data.nbytes // 4, 40 * _TYPICAL_RANK * (longer + 4 * shorter))


def _estimate_decomposition(data: DataSize, options: Mapping[str, Any]) -> Footprint:
    return estimate_completion(data, options) if data.is_sparse else _estimate_dense(data, options)


def _estimate_svd(data: DataSize, options: Mapping[str, Any]) -> Footprint:
    """Several blocks of vectors are held along the shorter side, and one along the longer."""
    shorter, longer = sorted((data.rows, data.columns))
    return Footprint(data.nbytes + 8 * (options["k"] + 16) * (14 * shorter + longer))


FOOTPRINTS = {
    DECOMPOSE: _estimate_decomposition,
    ROBUST_PCA: _estimate_dense,
    APPLY_BACKGROUND: _estimate_dense,
    PARTIAL_SVD: _estimate_svd,
}
