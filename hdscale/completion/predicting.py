"""A model's predictions for given pairs, for the holes of a table, and against held-out entries."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from hdscale.completion.model import Model
from hdscale.completion.result import EVALUATION, PREDICTIONS
from hdscale.completion.tables import TablePart, write_or_gather
from hdscale.errors import InputError
from hdscale.execution.running import choose_runtime
from hdscale.readers.layouts.long import read_id_pairs
from hdscale.readers.options import ReadOptions
from hdscale.readers.source import list_files, open_table
from hdscale.readers.tables.table import open_dataframe
from hdscale.reporting.files import OutputPath
from hdscale.store.dataarrays import as_dataarray
from hdscale.store.external_sort import iter_batches
from hdscale.store.files.input_files import use_given_names_in_errors
from hdscale.store.files.locations import is_location
from hdscale.store.labels import as_labels
from hdscale.store.matrix import DenseMatrix, Matrix, SparseMatrix
from hdscale.store.results import make_dask_array

# Some pairs: the distinct row ids, each pair's position among them, and the same two for the columns.
type _Pairs = tuple[pd.Index, np.ndarray | slice, pd.Index, np.ndarray | slice]


def predict_pairs(
    model: Model, rows: Any, columns: Any, options: ReadOptions, *, clip: bool, path: OutputPath | None
) -> xr.Dataset:
    """The pairs are two sequences of ids, or else `rows` is a table or a file of them."""
    if columns is not None:
        if np.ndim(rows) != 1 or np.ndim(columns) != 1 or len(rows) != len(columns):
            raise InputError("rows and columns must be two sequences of ids of equal length")
        return _predict_in_parts(model, [(as_labels(rows), slice(None), as_labels(columns), slice(None))], clip, path)
    if not (isinstance(rows, pd.DataFrame) or is_location(rows)):
        raise InputError("give both rows and columns, or one table or file of pairs")
    files = list_files(rows)
    tables = (open_table(file, options) for file in files) if files else [open_dataframe(rows)]
    with choose_runtime() as runtime, use_given_names_in_errors(files):
        return _predict_in_parts(model, read_id_pairs(tables, options, runtime.local), clip, path)


def _predict_in_parts(model: Model, parts: Iterable[_Pairs], clip: bool, path: OutputPath | None) -> xr.Dataset:
    counts = {"pairs": 0, "fallbacks": 0}

    def predict_parts() -> Iterator[TablePart]:
        for row_ids, row_codes, column_ids, column_codes in parts:
            # Swapped columns show in the first part. A later one may well hold only unknown ids.
            is_first = counts["pairs"] == 0
            rows = model.rows.find(row_ids, row_codes, check=is_first)
            columns = model.columns.find(column_ids, column_codes, check=is_first)
            fallback = (rows < 0) | (columns < 0)
            counts["pairs"] += len(rows)
            counts["fallbacks"] += int(fallback.sum())
            yield {
                "row": row_ids[row_codes],
                "column": column_ids[column_codes],
                "prediction": model.predict(rows, columns, clip),
                "fallback": fallback,
            }

    table = write_or_gather(PREDICTIONS, predict_parts(), path)
    table.attrs |= counts
    return table


def measure_errors(model: Model, truth: SparseMatrix) -> xr.Dataset:
    """The count, RMSE and MAE of all pairs, of those that the model knows both ids of, and of the rest."""
    row_positions = model.rows.find(truth.rows.index)
    column_positions = model.columns.find(truth.columns.index)
    # The count, the squared error and the absolute error, each summed over the warm pairs and over the cold ones.
    sums = np.zeros((3, 2))
    for batch in iter_batches(truth):
        rows = row_positions[batch.rows]
        columns = column_positions[batch.columns]
        errors = model.predict(rows, columns) - batch.values
        is_cold = (rows < 0) | (columns < 0)
        sums += [np.bincount(is_cold, weights, 2) for weights in (None, errors**2, np.abs(errors))]
    count, squared, absolute = np.column_stack([sums.sum(axis=1), sums])
    divisor = np.where(count > 0, count, np.nan)
    figures = {"count": count.astype(int), "rmse": np.sqrt(squared / divisor), "mae": absolute / divisor}
    attributes = {"kind": EVALUATION.name, "notes": list(truth.notes)}
    attributes |= {name: values[0].item() for name, values in figures.items()}
    return xr.Dataset(EVALUATION.label(figures), {"pairs": np.array(["all", "warm", "cold"], object)}, attributes)


def fill_holes(model: Model, matrix: Matrix) -> xr.DataArray:
    """The matrix as a dense Dask array, with a prediction in the place of each missing value."""
    dtype = np.result_type(matrix.dtype, np.float32)
    row_positions = model.rows.find(matrix.rows.index)
    column_positions = model.columns.find(matrix.columns.index)
    array = make_dask_array(
        partial(_fill_block, model, matrix, row_positions, column_positions, dtype), matrix.shape, dtype
    )
    return as_dataarray(DenseMatrix(array=array, rows=matrix.rows, columns=matrix.columns, notes=matrix.notes))


def _fill_block(
    model: Model, matrix: Matrix, row_positions: np.ndarray, column_positions: np.ndarray, dtype: np.dtype, span: slice
) -> np.ndarray:
    block = matrix.dense_loader(span)().astype(dtype)
    rows, columns = np.nonzero(np.isnan(block))
    block[rows, columns] = model.predict(row_positions[span][rows], column_positions[columns])
    return block
