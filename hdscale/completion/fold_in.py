"""New rows for a fitted model. With the columns held fixed, each row is one small ridge regression."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from hdscale.completion.kernels.ridge import solve_ridge_by_row
from hdscale.completion.model import bytes_to_load, load_model
from hdscale.completion.result import COMPLETION
from hdscale.errors import InputError, quote_some
from hdscale.execution.blocks import split_rows
from hdscale.execution.budget import Budget
from hdscale.linalg.factorization.ratings import norm_weights
from hdscale.linalg.segments import cut_rows
from hdscale.linalg.thin_matrices import balance_factors
from hdscale.store.labels import concatenate_labels, find_positions, require_unique
from hdscale.store.matrix import Csr, SparseMatrix
from hdscale.store.results import to_numpy_or_dask
from hdscale.store.scratch_arrays import GrowingArray

_ENTRIES_PER_BLOCK = 2**19
# A row takes as much memory as this many entries.
_ENTRIES_PER_ROW = 32
# Beyond this many bytes, the new rows' observed columns move to a scratch file.
_SEEN_BYTES_IN_MEMORY = 2**25


def add_rows(fit: xr.Dataset, new: SparseMatrix, budget: Budget) -> xr.Dataset:
    """The model with the rows of `new` added."""
    total_rows = fit.sizes["row"] + new.shape[0]
    # A row of the new model has factors, an offset, a count and a label, which is looked up in a hash table.
    row_bytes = fit["u"].dtype.itemsize * fit.sizes["component"] + 56
    budget.require(bytes_to_load(fit) + total_rows * row_bytes, f"a model of {total_rows:,} rows")
    solver = RowSolver(fit)
    old = solver.model.rows
    require_unique(new.rows.index, "row")
    is_known = find_positions(old.labels, new.rows.index) >= 0
    if is_known.any():
        raise InputError(
            f"these rows are in the model already: {quote_some(new.rows.index[is_known])}; "
            "to use their new ratings, run complete with --warm-start"
        )

    column_positions = solver.model.columns.find(new.columns.index).astype(np.int32)
    u, offset, counts = (_append_zero_rows(array, new.shape[0]) for array in (old.factors, old.offset, old.counts))
    added = slice(len(old.counts), None)
    new_seen = GrowingArray(np.int32, _SEEN_BYTES_IN_MEMORY)
    for span, block in iterate_small_blocks(new):
        block = block._replace(indices=column_positions[block.indices])
        block = block.select(block.indices >= 0)
        if not np.isfinite(block.data).all():
            raise InputError("the observed values must be finite")
        u[added][span], offset[added][span] = solver.solve(block)
        counts[added][span] = np.diff(block.indptr)
        new_seen.append(block.indices)
    seen_parts = [fit["seen"].data, to_numpy_or_dask(new_seen.finish())]
    # If either part is a Dask array, so is the whole.
    seen = np.concatenate(seen_parts)

    note = f"{new.shape[0]:,} rows were folded in"
    if ignored := new.entries - len(seen_parts[1]):
        note += f", less {ignored:,} entries in unknown columns"
    variables = COMPLETION.label({"u": u, "row_offset": offset, "row_count": counts, "seen": seen})
    larger = (
        fit.drop_dims(["row", "entry"])
        .assign(variables)
        .assign_coords(row=concatenate_labels(old.labels, new.rows.index))
    )
    # The duality gap is that of the fit before these rows came, so it certifies nothing now.
    return larger.assign_attrs(trained_rows=solver.trained_rows, certified=False, notes=[*fit.attrs["notes"], note])


def _append_zero_rows(array: np.ndarray, rows: int) -> np.ndarray:
    return np.pad(array, [(0, rows)] + [(0, 0)] * (array.ndim - 1))


def iterate_small_blocks(matrix: SparseMatrix) -> Iterator[tuple[slice, Csr]]:
    """Ranges of rows with their entries, each small enough to solve in a few megabytes."""
    for span in split_rows(matrix.indptr, _ENTRIES_PER_BLOCK, _ENTRIES_PER_BLOCK, 1, row_cost=_ENTRIES_PER_ROW):
        yield span, matrix.sparse_loader(span)()


class RowSolver:
    """Fits rows to a model whose columns are held fixed.

    The nuclear norm equals a ridge penalty on two factors only when these are balanced: their weighted Gram matrices
    must be equal. So rows are solved in that basis, and then taken back to the basis of `u`.
    """

    def __init__(self, fit: xr.Dataset) -> None:
        self.model = load_model(fit)
        self._attrs = fit.attrs
        rows, columns = self.model.rows, self.model.columns
        self.trained_rows = fit.attrs.get("trained_rows", len(rows.counts))
        trained = slice(self.trained_rows)
        self._mean_row_count = rows.counts[trained].mean()
        row_gram = self._weighted_gram(rows.factors[trained], rows.counts[trained])
        _, _, self._to_balanced = balance_factors(row_gram, self._weighted_gram(columns.factors, columns.counts), 0)
        # The last feature's coefficient is the row's offset.
        constant = np.full(len(columns.counts), float(fit.attrs["offsets"]))
        self._features = np.column_stack([columns.factors @ self._to_balanced, constant])

    def solve(self, block: Csr) -> tuple[np.ndarray, np.ndarray]:
        """The rows of `u` and the offsets that fit these entries, whose indices are positions among the columns."""
        model, attrs = self.model, self._attrs
        counts = np.diff(block.indptr)
        rank = self._to_balanced.shape[1]
        ridge = np.full((len(counts), rank + 1), float(attrs["offset_penalty"]))
        ridge[:, :rank] = attrs["penalty"] * norm_weights(counts, self._mean_row_count, attrs["weighting"])[:, None]
        targets = block.data - model.mean - model.columns.offset[block.indices]
        coefficients = np.empty_like(ridge)
        solve_ridge_by_row(block.indptr, block.indices, targets, self._features, ridge, coefficients)
        return (coefficients[:, :rank] @ self._to_balanced.T).astype(model.rows.factors.dtype), coefficients[:, rank]

    def _weighted_gram(self, factors: np.ndarray, counts: np.ndarray) -> np.ndarray:
        gram = np.zeros((factors.shape[1], factors.shape[1]))
        mean_count = counts.mean()
        for part in cut_rows(factors.shape):
            scaled = factors[part] * np.sqrt(norm_weights(counts[part], mean_count, self._attrs["weighting"]))[:, None]
            gram += scaled.T @ scaled
        return gram
