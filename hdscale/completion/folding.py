"""New rows for a fitted model, with the columns held fixed."""

import dask.array
import numpy as np
import pandas as pd
import xarray as xr

from hdscale.completion.model import Model
from hdscale.errors import InputError, listing
from hdscale.factorization.ratings import norm_weights
from hdscale.kernels.ranking import solve_rows
from hdscale.linalg.bases import balance
from hdscale.store.labels import as_labels, locate, require_unique
from hdscale.store.matrix import Csr, SparseMatrix


def fold_rows(fit: xr.Dataset, new: SparseMatrix) -> xr.Dataset:
    """The model with the rows of `new` added. Each minimises its own share of the fitted objective exactly."""
    model, attrs = Model(fit), fit.attrs
    rows, columns = model.rows, model.columns
    require_unique(new.rows.index, "row")
    if (known := locate(rows.labels, new.rows.index) >= 0).any():
        raise InputError(
            f"these rows are in the model already: {listing(new.rows.index[known])}; "
            "to use their new ratings, run complete with --warm-start"
        )
    block = new.sparse(slice(0, new.shape[0]))()
    block = block._replace(indices=columns.find(new.columns.index)[block.indices].astype(np.int32))
    block = block.select(block.indices >= 0)
    if not np.isfinite(block.data).all():
        raise InputError("the observed values must be finite")
    count, (u, offset) = np.diff(block.indptr), solve_new_rows(fit, block)
    seen = fit["seen"].data
    joined = {
        "u": (("row", "component"), np.vstack([rows.factors, u])),
        "row_offset": ("row", np.append(rows.offset, offset)),
        "row_count": ("row", np.append(rows.entries, count)),
        "seen": ("entry", (np if isinstance(seen, np.ndarray) else dask.array).concatenate([seen, block.indices])),
    }
    labels = as_labels(pd.Index(np.append(rows.labels.astype(object), new.rows.index.astype(object))))
    ignored = new.entries - len(block.data)
    note = f"{len(count):,} rows were folded in" + (f", less {ignored:,} entries in unknown columns" if ignored else "")
    folded = fit.drop_dims(["row", "entry"]).assign(joined).assign_coords(row=labels.to_numpy())
    # The gap is that of the fit before these rows came.
    return folded.assign_attrs(
        trained_rows=attrs.get("trained_rows", len(rows.entries)), certified=False, notes=[*attrs["notes"], note]
    )


def solve_new_rows(fit: xr.Dataset, block: Csr) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `u` and the offsets that fit these entries, whose indices are positions in the model's columns."""
    model, attrs = Model(fit), fit.attrs
    rows, columns = model.rows, model.columns
    count, trained = np.diff(block.indptr), attrs.get("trained_rows", len(rows.entries))
    per_row = rows.entries[:trained].mean()

    def gram(factors: np.ndarray, counts: np.ndarray, mean: float) -> np.ndarray:
        scaled = factors * np.sqrt(norm_weights(counts, mean, attrs["weighting"]))[:, None]
        return scaled.T @ scaled

    left = gram(rows.factors[:trained], rows.entries[:trained], per_row)
    _, _, to_right = balance(left, gram(columns.factors, columns.entries, columns.entries.mean()), 0)
    rank = to_right.shape[1]
    features = np.column_stack([columns.factors @ to_right, np.full(len(columns.entries), float(attrs["offsets"]))])
    ridge = np.full((len(count), rank + 1), float(attrs["offset_penalty"]))
    ridge[:, :rank] = attrs["penalty"] * norm_weights(count, per_row, attrs["weighting"])[:, None]
    solved = np.empty_like(ridge)
    solve_rows(*block[:2], block.data - model.mean - columns.offset[block.indices], features, ridge, solved)
    return (solved[:, :rank] @ to_right.T).astype(rows.factors.dtype), solved[:, rank]
