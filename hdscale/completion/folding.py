"""New rows for a fitted model, with the columns held fixed."""

from collections.abc import Iterator

import dask.array
import numpy as np
import xarray as xr

from hdscale.completion.kernels.ranking import solve_rows
from hdscale.completion.model import Model, loading_bytes
from hdscale.errors import InputError, listing
from hdscale.execution.blocks import spans
from hdscale.execution.budget import Budget
from hdscale.linalg.bases import balance
from hdscale.linalg.factorization.ratings import norm_weights
from hdscale.linalg.runs import row_parts
from hdscale.store.labels import joined, locate, require_unique
from hdscale.store.matrix import Csr, SparseMatrix
from hdscale.store.results import lazy
from hdscale.store.spool import Spool

# A block's entries, with each row counted as so many more.
_BLOCK_ENTRIES, _ROW_COST = 2**19, 32
# The new rows' columns move to a scratch file beyond this many bytes.
_SEEN_IN_MEMORY = 2**25


def fold_rows(fit: xr.Dataset, new: SparseMatrix, budget: Budget) -> xr.Dataset:
    """The model with the rows of `new` added. Each minimises its own share of the fitted objective exactly."""
    # A row of the new model has factors, an offset, a count and a label, which is looked up in a hash table.
    total, row_bytes = fit.sizes["row"] + new.shape[0], fit["u"].dtype.itemsize * fit.sizes["component"] + 56
    budget.require(loading_bytes(fit) + total * row_bytes, f"a model of {total:,} rows")
    solver, attrs = RowSolver(fit), fit.attrs
    rows, columns = solver.model.rows, solver.model.columns
    require_unique(new.rows.index, "row")
    if (known := locate(rows.labels, new.rows.index) >= 0).any():
        raise InputError(
            f"these rows are in the model already: {listing(new.rows.index[known])}; "
            "to use their new ratings, run complete with --warm-start"
        )
    places, old = columns.find(new.columns.index).astype(np.int32), len(rows.entries)
    u, offset, count = (_extended(part, new.shape[0]) for part in (rows.factors, rows.offset, rows.entries))
    indices = Spool(np.int32, _SEEN_IN_MEMORY)
    for span, block in in_blocks(new):
        block = block._replace(indices=places[block.indices])
        block = block.select(block.indices >= 0)
        if not np.isfinite(block.data).all():
            raise InputError("the observed values must be finite")
        u[old:][span], offset[old:][span] = solver.solve(block)
        count[old:][span] = np.diff(block.indptr)
        indices.append(block.indices)
    seen = [fit["seen"].data, lazy(indices.finish())]
    in_memory = all(isinstance(part, np.ndarray) for part in seen)
    variables = {
        "u": (("row", "component"), u),
        "row_offset": ("row", offset),
        "row_count": ("row", count),
        "seen": ("entry", (np if in_memory else dask.array).concatenate(seen)),
    }
    labels = joined(rows.labels, new.rows.index)
    ignored = new.entries - len(seen[1])
    note = f"{new.shape[0]:,} rows were folded in"
    if ignored:
        note += f", less {ignored:,} entries in unknown columns"
    folded = fit.drop_dims(["row", "entry"]).assign(variables).assign_coords(row=labels)
    # The gap is that of the fit before these rows came.
    return folded.assign_attrs(
        trained_rows=attrs.get("trained_rows", len(rows.entries)), certified=False, notes=[*attrs["notes"], note]
    )


def _extended(array: np.ndarray, rows: int) -> np.ndarray:
    """A copy with this many more rows, of zeros."""
    return np.pad(array, [(0, rows)] + [(0, 0)] * (array.ndim - 1))


def in_blocks(matrix: SparseMatrix) -> Iterator[tuple[slice, Csr]]:
    """Runs of rows, and their entries, small enough to solve in a few megabytes."""
    for span in spans(matrix.indptr, _BLOCK_ENTRIES, _BLOCK_ENTRIES, 1, row_cost=_ROW_COST):
        yield span, matrix.sparse(span)()


class RowSolver:
    """Fits rows to a model whose columns are held fixed."""

    def __init__(self, fit: xr.Dataset) -> None:
        self.model, self._attrs = Model(fit), fit.attrs
        rows, columns = self.model.rows, self.model.columns
        trained = self._attrs.get("trained_rows", len(rows.entries))
        self._per_row = rows.entries[:trained].mean()
        left = self._gram(rows.factors[:trained], rows.entries[:trained])
        _, _, self._to_right = balance(left, self._gram(columns.factors, columns.entries), 0)
        constant = np.full(len(columns.entries), float(self._attrs["offsets"]))
        self._features = np.column_stack([columns.factors @ self._to_right, constant])

    def solve(self, block: Csr) -> tuple[np.ndarray, np.ndarray]:
        """The rows of `u` and the offsets that fit these entries, whose indices are positions among the columns."""
        model, attrs, count, rank = self.model, self._attrs, np.diff(block.indptr), self._to_right.shape[1]
        ridge = np.full((len(count), rank + 1), float(attrs["offset_penalty"]))
        ridge[:, :rank] = attrs["penalty"] * norm_weights(count, self._per_row, attrs["weighting"])[:, None]
        solved = np.empty_like(ridge)
        centred = block.data - model.mean - model.columns.offset[block.indices]
        solve_rows(*block[:2], centred, self._features, ridge, solved)
        return (solved[:, :rank] @ self._to_right.T).astype(model.rows.factors.dtype), solved[:, rank]

    def _gram(self, factors: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The Gram matrix of one side's factors under the norm's weights."""
        gram, mean = np.zeros((factors.shape[1],) * 2), counts.mean()
        for part in row_parts(factors.shape):
            scaled = factors[part] * np.sqrt(norm_weights(counts[part], mean, self._attrs["weighting"]))[:, None]
            gram += scaled.T @ scaled
        return gram
