"""A decomposition's parts as arrays, and any of this package's results as a table of its rows or its columns."""

import xarray as xr

from hdscale.decomposition.parts import low_rank_array, sparse_array
from hdscale.decomposition.result import DECOMPOSITION, PCA, SVD
from hdscale.matrices.exports import make_array_writers
from hdscale.reporting.exports import FACTOR_PARTS, Part


def _make_mask(fit: xr.Dataset) -> xr.DataArray:
    # The attributes would tell a video to show the data's largest value as white, instead of True.
    return (sparse_array(fit) != 0).drop_attrs()


EXPORTS = {
    DECOMPOSITION: (
        Part("low-rank", make_array_writers(low_rank_array), aliases=["background"]),
        Part("sparse", make_array_writers(sparse_array), aliases=["foreground"]),
        Part("mask", make_array_writers(_make_mask)),
        *FACTOR_PARTS,
    ),
    PCA: FACTOR_PARTS,
    SVD: FACTOR_PARTS,
}
