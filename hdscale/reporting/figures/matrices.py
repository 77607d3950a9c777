"""A look at a stored matrix, from a bounded sample of its rows."""

import numpy as np
from matplotlib.axes import Axes

from hdscale.reporting.figures.charts import MOST_READ, log_x, spaced
from hdscale.reporting.figures.colours import BLUE
from hdscale.reporting.figures.content import Chart, Gallery, Panel
from hdscale.reporting.figures.images import frame_scale, is_video, pixels, table_scale
from hdscale.reporting.figures.subject import Subject
from hdscale.reporting.figures.text import readable
from hdscale.store.matrix import DenseMatrix, Matrix, SparseMatrix

_RUNS, _ROWS, _COLUMNS, _FRAMES = 8, 200, 320, 4


def cells(matrix: Matrix, rows: slice, columns: np.ndarray) -> np.ndarray:
    """A run of rows at some columns, read a few rows at a time if they are long."""
    step = max(1, MOST_READ // matrix.shape[1])
    runs = (slice(at, min(at + step, rows.stop)) for at in range(rows.start, rows.stop, step))
    return np.vstack([matrix.dense(run)()[:, columns] for run in runs]).astype(float)


def _runs(count: int, rows: int) -> list[slice]:
    """About so many rows in evenly spaced runs, since stores are read by the chunk."""
    if count <= rows:
        return [slice(0, count)]
    length = max(1, rows // _RUNS)
    return [slice(first, first + length) for first in spaced(count - length + 1, min(_RUNS, rows)).tolist()]


def sample(subject: Subject) -> Gallery | None:
    if (matrix := subject.matrix) is None or not all(matrix.shape):
        return None
    if isinstance(matrix, DenseMatrix) and is_video(matrix.row_shape):
        return _frames(matrix)
    columns = spaced(matrix.shape[1], _COLUMNS)
    shown = np.vstack([cells(matrix, run, columns) for run in _runs(matrix.shape[0], _ROWS)])
    caption = f"Shown: {len(shown):,} of {matrix.shape[0]:,} rows and {len(columns):,} of {matrix.shape[1]:,} columns, "
    caption += "from first to last." + " Grey cells are missing." * bool(np.isnan(shown).any())
    aspect = float(np.clip(shown.shape[1] / len(shown), 1.6, 3))
    return Gallery(
        "The matrix" + ", sampled" * (shown.shape != matrix.shape),
        caption,
        {"": [Panel("", shown, table_scale(shown))]},
        aspect,
    )


def _frames(matrix: DenseMatrix) -> Gallery:
    rows, (columns, note) = spaced(matrix.shape[0], _FRAMES), pixels(matrix.row_shape)
    frames = np.array([cells(matrix, slice(row, row + 1), columns.ravel()).reshape(columns.shape) for row in rows])
    scale = frame_scale(frames, str(matrix.dtype))
    panels = [
        Panel(f"frame {readable(label, 24)}", frame, scale)
        for label, frame in zip(matrix.rows.index[rows], frames, strict=True)
    ]
    caption = f"Shown: {len(rows)} of {matrix.shape[0]:,} frames.{note}"
    return Gallery("The frames", caption, {"": panels}, columns.shape[1] / columns.shape[0], keyed=False)


def values(subject: Subject) -> Chart | None:
    if (matrix := subject.matrix) is None or not all(matrix.shape):
        return None
    if isinstance(matrix, SparseMatrix):
        total, read = matrix.entries, [matrix.data[run] for run in _runs(matrix.entries, MOST_READ)]
    else:
        runs = _runs(matrix.shape[0], max(1, MOST_READ // matrix.shape[1]))
        total, read = matrix.shape[0] * matrix.shape[1], [matrix.dense(run)().ravel() for run in runs]
    seen = np.concatenate(read).astype(float)
    if not len(known := seen[np.isfinite(seen)]):
        return None
    levels, counts = np.unique(known, return_counts=True)
    step = np.diff(levels).min(initial=np.ptp(levels) or 1)
    if np.ptp(levels) > 300 * step:
        counts, cuts = np.histogram(known - levels[0], 60)
        step, levels = cuts[1], levels[0] + (cuts[1:] + cuts[:-1]) / 2

    def marks(ax: Axes) -> None:
        ax.bar(levels, 100 * counts / len(known), step * (0.8 if len(levels) < 30 else 1), color=BLUE)
        if len(levels) <= 12:
            ax.set_xticks(levels)

    caption = (
        f"Of all {total:,} values" if len(seen) == total else f"Of a sample of {len(seen):,} of the {total:,} values"
    )
    caption += f", the least is {known.min():.4g} and the greatest {known.max():.4g}"
    caption += f"; {1 - len(known) / len(seen):.1%} are missing" * (len(known) < len(seen))
    return Chart("Values", f"{caption}.", "Value", "Share (%)", marks)


def row_sizes(subject: Subject) -> Chart | None:
    if not isinstance(matrix := subject.matrix, SparseMatrix) or not matrix.entries:
        return None
    sizes = np.diff(matrix.indptr)
    cuts = np.unique(np.geomspace(sizes[sizes > 0].min(), sizes.max() + 1, 30).round())

    def marks(ax: Axes) -> None:
        ax.stairs(np.histogram(sizes, cuts)[0], cuts, fill=True, color=BLUE)
        log_x(ax, cuts)

    caption = f"The median row has {np.median(sizes):,.0f} entries and the fullest {sizes.max():,}."
    caption += f" Empty rows: {(sizes == 0).sum():,}." * (not sizes.all())
    return Chart("Entries in a row", caption, "Entries", "Rows", marks)
