"""Using a completion."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from hdscale.completion import model as models
from hdscale.completion.api import as_observed
from hdscale.completion.folding import fold_rows
from hdscale.completion.model import Model
from hdscale.completion.recommend import rank_columns
from hdscale.errors import InputError, check_count
from hdscale.execution.budget import require_memory
from hdscale.execution.running import restarting, running
from hdscale.jobs import Size, as_result, finish, job
from hdscale.matrices.exports import export_array
from hdscale.readers.annotations import id_list
from hdscale.readers.long import id_pairs
from hdscale.readers.options import ReadOptions
from hdscale.readers.source import list_files, open_table
from hdscale.readers.table import frame_table
from hdscale.reporting.files import TABLE_SUFFIXES, check_file, write_tables
from hdscale.store.labels import as_labels, to_text
from hdscale.store.listing import named_as_given
from hdscale.store.locations import is_place
from hdscale.store.matrix import DenseMatrix
from hdscale.store.results import by_rows
from hdscale.store.views import as_dataarray


def predict(
    fit: Any,
    rows: Any,
    columns: Any = None,
    *,
    clip: bool = True,
    out: Any = None,
    overwrite: bool = False,
    **reading: Any,
) -> xr.Dataset:
    """Predict pairs, given as two sequences of ids of equal length, or as one table or file in `rows`.

    Returns `prediction`, clipped to the range of the training values, and `fallback`, which marks a pair whose row
    or column is unknown: it gets the mean plus whichever offset is known. With `out` (CSV or Parquet) the pairs
    are streamed there, and the Dataset holds only their counts.
    """
    model = Model(as_result(fit, "completion"))
    path = None if out is None else check_file(out, TABLE_SUFFIXES, overwrite, (fit, rows))
    counts = {"pairs": 0, "fallbacks": 0}

    def predicted(parts: Iterable[tuple[Any, ...]]) -> Iterator[dict[str, Any]]:
        for row_ids, row_codes, column_ids, column_codes in parts:
            sides = ((model.rows, row_ids, row_codes), (model.columns, column_ids, column_codes))
            row, column = (side.find(ids, codes, check=not counts["pairs"]) for side, ids, codes in sides)
            fallback = (row < 0) | (column < 0)
            counts.update(pairs=counts["pairs"] + len(row), fallbacks=counts["fallbacks"] + int(fallback.sum()))
            ids = {side.name: ids[codes] for side, ids, codes in sides}
            yield ids | {"prediction": model.pairs(row, column, clip), "fallback": fallback}

    options = ReadOptions.parse("evaluate", reading)
    if columns is not None:
        if np.ndim(rows) != 1 or np.ndim(columns) != 1 or len(rows) != len(columns):
            raise InputError("rows and columns must be two sequences of ids of equal length")
        return _delivered(
            predicted([(as_labels(rows), slice(None), as_labels(columns), slice(None))]), "pair", path, counts
        )
    if not (isinstance(rows, pd.DataFrame) or is_place(rows)):
        raise InputError("give both rows and columns, or one table or file of pairs")
    files = list_files(rows)
    tables = (open_table(file, options) for file in files) if files else [frame_table(rows)]
    with running() as runtime, named_as_given(files):
        return _delivered(predicted(id_pairs(tables, options, runtime.local)), "pair", path, counts)


@restarting
def recommend(
    fit: Any,
    k: int = 10,
    *,
    rows: Any = None,
    blocked: Any = None,
    out: Any = None,
    overwrite: bool = False,
    memory_limit: Size = None,
) -> xr.Dataset:
    """Each row's `k` best columns, less those it has an entry for, those in `blocked` and those with no entry at all.

    Returns `row`, `column`, `rank` (from 1), `prediction` and `fallback` along `recommendation`. `rows` limits it to
    some ids, of which an unknown one gets the columns with the highest offsets. `rows` and `blocked` may be one id, or
    files with one id a line. With `out` (CSV or Parquet) the lists are streamed there, and only counts are returned.
    """
    result = as_result(fit, "completion", memory_limit=memory_limit)
    path = None if out is None else check_file(out, TABLE_SUFFIXES, overwrite, (fit, rows, blocked))
    model, k = _loaded(result, memory_limit), check_count("k", k)
    asked = model.rows.labels if rows is None else id_list(rows, model.rows.labels)
    positions = np.where(model.rows.entries > 0, np.arange(len(asked)), -1) if rows is None else model.rows.find(asked)
    allowed = model.columns.entries > 0
    counts = {"rows": len(asked), "recommendations": 0}
    if blocked is not None:
        barred = model.columns.find(id_list(blocked, model.columns.labels))
        allowed[barred[barred >= 0]] = False
        counts |= {"blocked": int((barred >= 0).sum()), "blocked_unknown": int((barred < 0).sum())}
    # Lists that are returned hold objects, and share one for each id. Those that are written need none.
    row_ids, column_ids = (ids if path else ids.to_numpy() for ids in (asked, model.columns.labels))

    def listed(runtime: Any) -> Iterator[dict[str, Any]]:
        for row, column, rank, score in rank_columns(model, result["seen"].data, positions, allowed, k, runtime):
            counts["recommendations"] += len(row)
            ids = {"row": row_ids[row], "column": column_ids[column], "rank": rank}
            yield ids | {"prediction": np.clip(score, model.low, model.high), "fallback": positions[row] < 0}

    if not len(asked):
        raise InputError("rows is empty")
    with running(memory_limit) as runtime:
        return _delivered(listed(runtime), "recommendation", path, counts)


def evaluate(fit: Any, data: Any, *, memory_limit: Size = None, **reading: Any) -> xr.Dataset:
    """`rmse`, `mae` and `count` on the entries of `data`, along `pairs`: "all", "warm" and "cold" (an unknown row
    or column).
    """
    model = _loaded(as_result(fit, "completion", memory_limit=memory_limit), memory_limit)
    with job("evaluate", data, None, memory_limit, reading) as (matrix, runtime):
        figures = models.evaluate(model, as_observed(matrix, runtime, reading.get("absent")))
    return xr.Dataset(figures, {"pairs": np.array(["all", "warm", "cold"], object)}, {"notes": list(matrix.notes)})


def fold_in(fit: Any, data: Any, *, out: Any = None, memory_limit: Size = None, **reading: Any) -> xr.Dataset:
    """The model with the new rows of `data` added, without a refit: the columns' factors stay as they are."""
    result = as_result(fit, "completion", memory_limit=memory_limit)
    with job("evaluate", data, out, memory_limit, reading) as (matrix, runtime):
        observed = as_observed(matrix, runtime, reading.get("absent"))
        return finish(fold_rows(result, observed, runtime.local.budget), out)


def fill(fit: Any, data: Any, *, out: Any = None, overwrite: bool = False, **reading: Any) -> xr.DataArray:
    """`data` as a lazy dense array, with predictions in its holes and its observed values as they are.

    `out` writes it as a table, .npy or .zarr.
    """
    model = Model(as_result(fit, "completion"))
    with job("evaluate", data, None, None, reading) as (matrix, runtime):
        source = as_observed(matrix, runtime, "missing") if reading.get("absent") == "missing" else matrix
    rows, columns = model.rows.find(matrix.rows.index), model.columns.find(matrix.columns.index)
    array = by_rows(
        partial(models.fill_rows, source, model, rows, columns), matrix.shape, np.result_type(source.dtype, np.float32)
    )
    filled = as_dataarray(DenseMatrix(array=array, rows=matrix.rows, columns=matrix.columns, notes=matrix.notes))
    if out is not None:
        export_array(filled, out, overwrite, (fit, data))
    return filled


def _loaded(fit: xr.Dataset, memory_limit: Size) -> Model:
    """The model in memory, unless reading it there would pass the limit."""
    require_memory(
        memory_limit, models.loading_bytes(fit), f"a model of {fit.sizes['row']:,} x {fit.sizes['column']:,}"
    )
    return Model(fit)


def _delivered(parts: Iterator[dict[str, Any]], dim: str, path: Any, counts: dict[str, int]) -> xr.Dataset:
    if path is not None:
        write_tables((pa.table({name: _arrow(values) for name, values in part.items()}) for part in parts), path)
        return xr.Dataset(attrs=counts)
    listed = list(parts)
    columns = {name: _concatenated([part[name] for part in listed]) for name in listed[0]}
    return xr.Dataset({name: (dim, values) for name, values in columns.items()}, attrs=counts).set_coords(
        ["row", "column"]
    )


def _concatenated(pieces: list[Any]) -> np.ndarray:
    return np.concatenate(pieces) if len(pieces) > 1 else np.asarray(pieces[0])


def _arrow(values: np.ndarray | pd.Index) -> pa.Array:
    if isinstance(values, pd.Index) and values.dtype.kind == "O":
        return to_text(values).cast(pa.string())
    return pa.array(np.asarray(values))
