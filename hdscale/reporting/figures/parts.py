"""A decomposition's data, low-rank part and sparse part, side by side."""

import numpy as np
import xarray as xr

from hdscale.errors import warn
from hdscale.reporting.figures.charts import MOST_READ
from hdscale.reporting.figures.content import Gallery, Panel
from hdscale.reporting.figures.images import frame_scale, is_video, pixels, sparse_scale, table_scale
from hdscale.reporting.figures.matrices import cells
from hdscale.reporting.figures.subject import Subject
from hdscale.reporting.figures.text import readable

_FRAMES, _SIDE = 4, 120
_SUM = (
    " The result holds only the two parts, so the first picture is their sum, which lacks the noise;"
    " --data shows the original."
)
_OTHER_DATA = "the data given do not match this decomposition: they are far from the sum of its two parts"


def parts(subject: Subject) -> Gallery:
    return _frames(subject) if is_video(subject.fit.attrs["row_shape"]) else _table(subject)


def _frames(subject: Subject) -> Gallery:
    fit = subject.fit
    rows, (columns, note) = _telling(fit["row_score"].values), pixels(fit.attrs["row_shape"])
    reads = [_read(subject, slice(row, row + 1), columns.ravel()) for row in rows]
    whole, low, sparse = (np.reshape(own, (len(rows), *columns.shape)) for own in zip(*reads, strict=True))
    first, remark = _first(subject, whole, low, sparse)
    scale, size = frame_scale(whole, fit.attrs["dtype"]), sparse_scale(sparse, "size", signed=False)
    panels = {
        f"frame {readable(fit['row'].values[row], 24)}": [
            Panel(first, whole[at], scale),
            Panel("Low rank", low[at], scale),
            Panel("Sparse", np.abs(sparse[at]), size),
        ]
        for at, row in enumerate(rows)
    }
    caption = (
        f"The {len(rows)} most outlying frames, taking none close to another. The sparse part is shown by its size, "
        f"from black at 0 to white at {size.high:.3g}.{note}{remark}"
    )
    return Gallery("Background and foreground", caption, panels, columns.shape[1] / columns.shape[0], keyed=False)


def _telling(score: np.ndarray) -> list[int]:
    """The most outlying frames, but none close to another."""
    left, chosen, reach = score.astype(float), [], len(score) // (2 * _FRAMES)
    while len(chosen) < _FRAMES and left.max() >= 0:
        chosen.append(at := int(left.argmax()))
        left[max(at - reach, 0) : at + reach + 1] = -1
    return sorted(chosen)


def _table(subject: Subject) -> Gallery:
    fit = subject.fit
    rows, columns = (_window(fit[f"{dim}_score"].values) for dim in ("row", "column"))
    whole, low, sparse = _read(subject, rows, np.arange(columns.start, columns.stop))
    first, remark = _first(subject, whole, low, sparse)
    # By the low-rank part's range, which outliers would drown.
    scale = table_scale(low if low.any() else whole)
    panels = [Panel(first, whole, scale), Panel("Low rank", low, scale)]
    panels.append(Panel("Sparse", sparse, sparse_scale(sparse, "sparse part", signed=True)))
    spans = " and ".join(_span(fit, dim, own) for dim, own in (("row", rows), ("column", columns)))
    cut = whole.shape != (fit.sizes["row"], fit.sizes["column"])
    caption = f"Shown: {spans}{', around the most outlying row and column' * cut}."
    caption += " Grey cells are missing." * bool(np.isnan(whole).any()) + remark
    return Gallery(
        "The two parts" + ", in a window" * cut,
        caption,
        {"": panels},
        float(np.clip(whole.shape[1] / whole.shape[0], 0.75, 2)),
    )


def _window(score: np.ndarray) -> slice:
    first = int(np.clip(score.argmax() - _SIDE // 2, 0, max(len(score) - _SIDE, 0)))
    return slice(first, min(first + _SIDE, len(score)))


def _span(fit: xr.Dataset, dim: str, own: slice) -> str:
    first, last = (readable(label, 24) for label in fit[dim].values[[own.start, own.stop - 1]])
    return f"{own.stop - own.start:,} of {fit.sizes[dim]:,} {dim}s ({first} to {last})"


def _read(subject: Subject, rows: slice, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The data or the parts' sum, and the two parts, at a run of rows and at rising columns."""
    fit = subject.fit
    low = (fit["u"][rows].values * fit["s"].values) @ fit["v"][columns].values.T
    starts = np.append(0, np.cumsum(fit["sparse_count"].values))[rows.start : rows.stop + 1]
    place, sparse = np.full(fit.sizes["column"], -1), np.zeros_like(low)
    place[columns] = np.arange(len(columns))
    for first in range(starts[0], starts[-1], MOST_READ):
        run = slice(first, min(first + MOST_READ, starts[-1]))
        column = place[fit["sparse_column"][run].values]
        kept = np.flatnonzero(column >= 0)
        sparse[np.searchsorted(starts, first + kept, "right") - 1, column[kept]] = fit["sparse_value"][run].values[kept]
    return low + sparse if subject.matrix is None else cells(subject.matrix, rows, columns), low, sparse


def _first(subject: Subject, whole: np.ndarray, low: np.ndarray, sparse: np.ndarray) -> tuple[str, str]:
    """What the first picture may be called, and what to say of it. No residual is larger than the fit's level."""
    if subject.matrix is None:
        return "Low rank + sparse", _SUM
    bound = 2 * subject.fit.attrs["level"] + 0.01 * np.abs(low).max()
    if (np.abs(whole - low - sparse) > bound).mean() <= 0.01:
        return "Original", ""
    warn(_OTHER_DATA)
    return "Data given", f" Take care: {_OTHER_DATA}."
