"""The figures of a stored matrix. Each reads only a bounded sample of its values."""

import numpy as np
from matplotlib.axes import Axes

from hdscale.matrices.result import MATRIX
from hdscale.reporting.figures.chart_elements import use_log_x
from hdscale.reporting.figures.colours import BLUE
from hdscale.reporting.figures.figure_sets import FigureSet
from hdscale.reporting.figures.images import choose_frame_scale, choose_table_scale, is_frame, pick_pixels, read_cells
from hdscale.reporting.figures.plots import Chart, Gallery, Panel
from hdscale.reporting.figures.request import FigureRequest
from hdscale.reporting.figures.text import format_label
from hdscale.reporting.figures.thinning import MAX_VALUES_READ, pick_evenly
from hdscale.store.matrix import DenseMatrix, Matrix, SparseMatrix

_MAX_ROWS = 200
_MAX_COLUMNS = 320
_MAX_FRAMES = 4
_RUN_COUNT = 8


def _pick_runs(length: int, count: int) -> list[slice]:
    """About `count` indices, in a few evenly spaced runs, since stores are read by the chunk."""
    if length <= count:
        return [slice(0, length)]
    run_length = max(1, count // _RUN_COUNT)
    starts = pick_evenly(length - run_length + 1, min(_RUN_COUNT, count))
    return [slice(start, start + run_length) for start in starts.tolist()]


def _build_sample(request: FigureRequest) -> Gallery | None:
    """Some of the frames of a video, or some of the cells of a table."""
    matrix = request.matrix
    if matrix is None or not all(matrix.shape):
        return None
    if isinstance(matrix, DenseMatrix) and is_frame(matrix.row_shape):
        return _build_frames(matrix)
    row_count, column_count = matrix.shape
    columns = pick_evenly(column_count, _MAX_COLUMNS)
    cells = np.vstack([read_cells(matrix, rows, columns) for rows in _pick_runs(row_count, _MAX_ROWS)])
    caption = (
        f"Shown: {len(cells):,} of {row_count:,} rows and {len(columns):,} of {column_count:,} columns, "
        "from first to last."
    )
    if np.isnan(cells).any():
        caption += " Grey cells are missing."
    return Gallery(
        title="The matrix" if cells.shape == matrix.shape else "The matrix, sampled",
        caption=caption,
        rows={"": [Panel("", cells, choose_table_scale(cells))]},
        aspect=float(np.clip(len(columns) / len(cells), 1.6, 3)),
    )


def _build_frames(matrix: DenseMatrix) -> Gallery:
    rows = pick_evenly(matrix.shape[0], _MAX_FRAMES)
    columns, remark = pick_pixels(matrix.row_shape)
    frames = np.array([read_cells(matrix, slice(row, row + 1), columns.ravel()).reshape(columns.shape) for row in rows])
    scale = choose_frame_scale(frames, str(matrix.dtype))
    panels = [
        Panel(f"frame {format_label(label, 24)}", frame, scale)
        for label, frame in zip(matrix.rows.index[rows], frames, strict=True)
    ]
    return Gallery(
        title="The frames",
        caption=f"Shown: {len(rows)} of {matrix.shape[0]:,} frames.{remark}",
        rows={"": panels},
        aspect=columns.shape[1] / columns.shape[0],
        has_colour_bars=False,
    )


def _build_value_histogram(request: FigureRequest) -> Chart | None:
    matrix = request.matrix
    if matrix is None or not all(matrix.shape):
        return None
    sample, total = _sample_values(matrix)
    known = sample[np.isfinite(sample)]
    if not len(known):
        return None
    centres, counts, spacing = _count_values(known)

    def draw_data(ax: Axes) -> None:
        ax.bar(centres, 100 * counts / len(known), spacing * (0.8 if len(centres) < 30 else 1), color=BLUE)
        if len(centres) <= 12:
            ax.set_xticks(centres)

    extent = "all" if len(sample) == total else f"a sample of {len(sample):,} of the"
    caption = f"Of {extent} {total:,} values, the least is {known.min():.4g} and the greatest {known.max():.4g}"
    if len(known) < len(sample):
        caption += f"; {1 - len(known) / len(sample):.1%} are missing"
    return Chart(title="Values", caption=f"{caption}.", x_label="Value", y_label="Share (%)", draw_data=draw_data)


def _sample_values(matrix: Matrix) -> tuple[np.ndarray, int]:
    """Some of the stored values, and how many there are in all."""
    if isinstance(matrix, SparseMatrix):
        total = matrix.entries
        blocks = [matrix.data[entries] for entries in _pick_runs(total, MAX_VALUES_READ)]
    else:
        row_count, column_count = matrix.shape
        total = row_count * column_count
        runs = _pick_runs(row_count, max(1, MAX_VALUES_READ // column_count))
        blocks = [matrix.dense_loader(rows)().ravel() for rows in runs]
    return np.concatenate(blocks).astype(float), total


def _count_values(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The centre and count of each bar, and their spacing. Values on a coarse grid, like ratings, get a bar each."""
    distinct, counts = np.unique(values, return_counts=True)
    spacing = np.diff(distinct).min(initial=np.ptp(distinct) or 1)
    if np.ptp(distinct) <= 300 * spacing:
        return distinct, counts, spacing
    counts, bins = np.histogram(values - distinct[0], 60)
    return distinct[0] + (bins[1:] + bins[:-1]) / 2, counts, bins[1]


def _build_row_size_histogram(request: FigureRequest) -> Chart | None:
    matrix = request.matrix
    if not isinstance(matrix, SparseMatrix) or not matrix.entries:
        return None
    sizes = np.diff(matrix.indptr)
    bins = np.unique(np.geomspace(sizes[sizes > 0].min(), sizes.max() + 1, 30).round())

    def draw_data(ax: Axes) -> None:
        ax.stairs(np.histogram(sizes, bins)[0], bins, fill=True, color=BLUE)
        use_log_x(ax, bins)

    caption = f"The median row has {np.median(sizes):,.0f} entries and the fullest {sizes.max():,}."
    if not sizes.all():
        caption += f" Empty rows: {(sizes == 0).sum():,}."
    return Chart(title="Entries in a row", caption=caption, x_label="Entries", y_label="Rows", draw_data=draw_data)


FIGURES = {
    MATRIX: FigureSet(
        title="Stored matrix",
        builders={"sample": _build_sample, "values": _build_value_histogram, "rows": _build_row_size_histogram},
    )
}
