"""Figures of the rows, columns and entries where the sparse part is largest."""

import numpy as np
import xarray as xr

from hdscale.reporting.figures.images import is_frame
from hdscale.reporting.figures.names import choose_names
from hdscale.reporting.figures.outliers import OutlierScores, chart_scores, rank_outliers
from hdscale.reporting.figures.plots import Chart, Columns, Ranking
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.thinning import MAX_VALUES_READ, pick_largest


def build_outliers(request: FigureRequest) -> Ranking | None:
    """The rows or columns with the highest scores."""
    return rank_outliers(request, _read_scores(request.fit))


def build_scores(request: FigureRequest) -> Chart | None:
    """The score of every row or column."""
    return chart_scores(_read_scores(request.fit))


def _read_scores(fit: xr.Dataset) -> OutlierScores | None:
    sparsity = fit.attrs["sparsity"]
    dim = "column" if sparsity == "columns" else "row"
    if f"{dim}_score" not in fit:
        return None
    scores = fit[f"{dim}_score"].values
    # Scattered entries give nearly every row a score, so that a score alone marks no outlier.
    flags = None if sparsity == "entries" else scores > 0
    if "outlier" in fit:
        flags = fit["outlier"].values

    def make_share_column(rows: np.ndarray) -> Columns:
        shares = fit["sparse_count"].values[rows] / fit.sizes["column"]
        return {"Sparse entries": [f"{share:.1%}" for share in shares]}

    return OutlierScores(
        dim=dim,
        noun="frame" if dim == "row" and is_frame(fit.attrs.get("row_shape", ())) else dim,
        values=scores,
        flags=flags,
        meaning="the norm of its sparse part",
        make_columns=make_share_column if flags is None else None,
    )


def build_largest_entries(request: FigureRequest) -> Ranking | None:
    """The sparse part's entries of largest absolute value, unless they are pixels."""
    fit = request.fit
    if not fit.sizes["entry"] or is_frame(fit.attrs["row_shape"]):
        return None
    entries, values = _find_largest(fit["sparse_value"])
    rows = np.searchsorted(np.cumsum(fit["sparse_count"].values), entries, "right")
    columns = fit["sparse_column"][entries].values
    row_names = choose_names(request.attributes_of("row").iloc[rows]).short
    column_names = choose_names(request.attributes_of("column").iloc[columns]).short
    return Ranking(
        title="Most outlying entries",
        caption=f"The largest {len(entries)} of the sparse part's {fit.sizes['entry']:,} entries.",
        name_heading="Row, column",
        names=[f"{row}, {column}" for row, column in zip(row_names, column_names, strict=True)],
        value_heading="Sparse part",
        values=values,
    )


def _find_largest(variable: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """The indices and values of largest absolute value in a variable that may not fit in memory."""
    candidates = []
    for start in range(0, len(variable), MAX_VALUES_READ):
        block = variable[start : start + MAX_VALUES_READ].values
        candidates += [(start + index, block[index]) for index in pick_largest(np.abs(block))]
    indices, values = map(np.array, zip(*candidates, strict=True))
    largest = pick_largest(np.abs(values))
    return indices[largest], values[largest]
