"""The figure that shows a decomposition's data, low-rank part and sparse part side by side."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import xarray as xr

from hdscale.declarations.shared import Data, Size
from hdscale.errors import InputError, warn
from hdscale.jobs import start_job
from hdscale.reporting.figures.colours import BLACK_TO_WHITE, BLUE_WHITE_RED
from hdscale.reporting.figures.images import (
    choose_frame_scale,
    choose_table_scale,
    is_colour_frame,
    is_frame,
    pick_pixels,
    read_cells,
)
from hdscale.reporting.figures.plots import ColourScale, Gallery, Panel
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.text import format_label
from hdscale.reporting.figures.thinning import MAX_VALUES_READ
from hdscale.store.matrix import Matrix

_MAX_FRAMES = 4
_WINDOW_SIDE = 120
_NO_DATA_REMARK = (
    " The result holds only the two parts, so the first picture is their sum, which lacks the noise;"
    " --data shows the original."
)
_WRONG_DATA = "the data given do not match this decomposition: they are far from the sum of its two parts"


class _Cells(NamedTuple):
    """The same cells of three matrices. `whole` is the data if they were given, and otherwise the parts' sum."""

    whole: np.ndarray
    low_rank: np.ndarray
    sparse: np.ndarray


@contextmanager
def open_fitted_data(
    fit: xr.Dataset, data: Data, memory_limit: Size | None, reading: Mapping[str, object]
) -> Iterator[Matrix]:
    """Read the data that the result was fitted to, and refuse them if their shape is another."""
    row_shape = fit.attrs["row_shape"]
    if is_colour_frame(row_shape):
        # Videos and images would otherwise be read in grey. The option has no effect on any other input.
        reading = {"colour": True, **reading}
    with start_job(data, None, memory_limit, reading) as (matrix, _):
        expected_shape = (fit.sizes["row"], *row_shape)
        shape = (matrix.shape[0], *(getattr(matrix, "row_shape", ()) or matrix.shape[1:]))
        if shape != expected_shape:
            raise InputError(
                f"the data have the shape {shape} but the decomposition {expected_shape}; "
                "give the data that were fitted, with the same reading options"
            )
        yield matrix


def build_parts(request: FigureRequest) -> Gallery:
    """The most outlying frames of a video, or a window on a table."""
    return _build_frames(request) if is_frame(request.fit.attrs["row_shape"]) else _build_window(request)


def _build_frames(request: FigureRequest) -> Gallery:
    fit = request.fit
    rows = _choose_frames(fit["row_score"].values)
    columns, pixel_remark = pick_pixels(fit.attrs["row_shape"])
    frames = [_read_parts(request, slice(row, row + 1), columns.ravel()) for row in rows]
    cells = _Cells(*(np.reshape(part, (len(rows), *columns.shape)) for part in zip(*frames, strict=True)))
    whole_title, data_remark = _describe_whole(request, cells)
    scale = choose_frame_scale(cells.whole, fit.attrs["dtype"])
    sparse_scale = ColourScale("size", BLACK_TO_WHITE, 0, _find_nonzero_quantile(cells.sparse, 0.99))
    panels = {
        f"frame {format_label(label, 24)}": [
            Panel(whole_title, whole, scale),
            Panel("Low rank", low_rank, scale),
            Panel("Sparse", np.abs(sparse), sparse_scale),
        ]
        for label, whole, low_rank, sparse in zip(fit["row"].values[rows], *cells, strict=True)
    }
    return Gallery(
        title="Background and foreground",
        caption=(
            f"The {len(rows)} most outlying frames, taking none close to another. The sparse part is shown by its "
            f"size, from black at 0 to white at {sparse_scale.high:.3g}.{pixel_remark}{data_remark}"
        ),
        rows=panels,
        aspect=columns.shape[1] / columns.shape[0],
        has_colour_bars=False,
    )


def _choose_frames(scores: np.ndarray) -> list[int]:
    """The most outlying frames, but none close to another."""
    remaining = scores.astype(float)
    gap = len(scores) // (2 * _MAX_FRAMES)
    chosen: list[int] = []
    while len(chosen) < _MAX_FRAMES and remaining.max() >= 0:
        frame = int(remaining.argmax())
        chosen.append(frame)
        remaining[max(frame - gap, 0) : frame + gap + 1] = -1
    return sorted(chosen)


def _build_window(request: FigureRequest) -> Gallery:
    fit = request.fit
    rows = _choose_window(fit["row_score"].values)
    columns = _choose_window(fit["column_score"].values)
    cells = _read_parts(request, rows, np.arange(columns.start, columns.stop))
    whole_title, data_remark = _describe_whole(request, cells)
    # The scale follows the low-rank part, whose pattern would be lost in the range of the outliers.
    scale = choose_table_scale(cells.low_rank if cells.low_rank.any() else cells.whole)
    limit = _find_nonzero_quantile(cells.sparse, 0.95)
    panels = [
        Panel(whole_title, cells.whole, scale),
        Panel("Low rank", cells.low_rank, scale),
        Panel("Sparse", cells.sparse, ColourScale("sparse part", BLUE_WHITE_RED, -limit, limit)),
    ]
    height, width = cells.whole.shape
    is_partial = (height, width) != (fit.sizes["row"], fit.sizes["column"])
    caption = f"Shown: {_describe_window(fit, 'row', rows)} and {_describe_window(fit, 'column', columns)}"
    caption += ", around the most outlying row and column." if is_partial else "."
    if np.isnan(cells.whole).any():
        caption += " Grey cells are missing."
    return Gallery(
        title="The two parts, in a window" if is_partial else "The two parts",
        caption=caption + data_remark,
        rows={"": panels},
        aspect=float(np.clip(width / height, 0.75, 2)),
    )


def _choose_window(scores: np.ndarray) -> slice:
    start = int(np.clip(scores.argmax() - _WINDOW_SIDE // 2, 0, max(len(scores) - _WINDOW_SIDE, 0)))
    return slice(start, min(start + _WINDOW_SIDE, len(scores)))


def _describe_window(fit: xr.Dataset, dim: str, window: slice) -> str:
    first, last = (format_label(label, 24) for label in fit[dim].values[[window.start, window.stop - 1]])
    return f"{window.stop - window.start:,} of {fit.sizes[dim]:,} {dim}s ({first} to {last})"


def _find_nonzero_quantile(sparse: np.ndarray, share: float) -> float:
    return float(np.quantile(np.abs(sparse[sparse != 0]), share)) if sparse.any() else 1.0


def _read_parts(request: FigureRequest, rows: slice, columns: np.ndarray) -> _Cells:
    fit = request.fit
    low_rank = (fit["u"][rows].values * fit["s"].values) @ fit["v"][columns].values.T
    # The sparse part is stored row after row, and only the entries in these columns are wanted.
    row_starts = np.append(0, np.cumsum(fit["sparse_count"].values))[rows.start : rows.stop + 1]
    new_column = np.full(fit.sizes["column"], -1)
    new_column[columns] = np.arange(len(columns))
    sparse = np.zeros_like(low_rank)
    for start in range(row_starts[0], row_starts[-1], MAX_VALUES_READ):
        block = slice(start, min(start + MAX_VALUES_READ, row_starts[-1]))
        entry_columns = new_column[fit["sparse_column"][block].values]
        wanted = np.flatnonzero(entry_columns >= 0)
        entry_rows = np.searchsorted(row_starts, start + wanted, "right") - 1
        sparse[entry_rows, entry_columns[wanted]] = fit["sparse_value"][block].values[wanted]
    whole = low_rank + sparse if request.matrix is None else read_cells(request.matrix, rows, columns)
    return _Cells(whole, low_rank, sparse)


def _describe_whole(request: FigureRequest, cells: _Cells) -> tuple[str, str]:
    """The first picture's title, and a remark on it for the caption. This warns if the data are not those fitted."""
    if request.matrix is None:
        return "Low rank + sparse", _NO_DATA_REMARK
    # The sparse part takes whatever exceeds the fit's `level`, so the fitted data leave no larger residual.
    bound = 2 * request.fit.attrs["level"] + 0.01 * np.abs(cells.low_rank).max()
    if (np.abs(cells.whole - cells.low_rank - cells.sparse) > bound).mean() <= 0.01:
        return "Original", ""
    warn(_WRONG_DATA)
    return "Data given", f" Take care: {_WRONG_DATA}."
