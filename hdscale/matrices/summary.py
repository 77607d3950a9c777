"""A few lines on a stored matrix."""

import xarray as xr

from hdscale.matrices.result import MATRIX
from hdscale.reporting.summary import Summary


def _matrix(matrix: xr.DataArray) -> list[str]:
    attrs, shape = matrix.attrs, " x ".join(f"{size:,}" for size in matrix.shape)
    if "absent" in attrs:
        count = f"{attrs['entries']:,}" if "entries" in attrs else f"at most {attrs['entries_at_most']:,}"
        lines = [f"Sparse matrix of {shape} with {count} entries; an absent entry is {attrs['absent']}."]
    else:
        missing = f"; {attrs['missing_code']} is missing" if "missing_code" in attrs else ""
        lines = [f"Dense {matrix.dtype} matrix of {shape}{missing}."]
    for dim in (dim for dim in matrix.dims if dim in matrix.coords):
        lines.append(f"{dim}: {', '.join(map(str, matrix[dim][:4].to_index()))}{', ...' * (matrix.sizes[dim] > 4)}")
    return lines


SUMMARIES = {MATRIX: Summary(_matrix, verdict=None)}
