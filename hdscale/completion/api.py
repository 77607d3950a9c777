"""The public functions of this package."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from hdscale.completion import model as models
from hdscale.completion.fit import METHODS, VALIDATIONS, Completion, Options, default_max_rank, default_tol
from hdscale.completion.folding import fold_rows
from hdscale.completion.model import Model
from hdscale.completion.recommend import rank_columns
from hdscale.declarations.shared import Size
from hdscale.errors import InputError, check_choice, check_count, check_number, number_or_auto
from hdscale.execution.budget import require_memory
from hdscale.execution.executor import Runtime
from hdscale.execution.running import restarting, running
from hdscale.jobs import as_result, finish_job, start_job
from hdscale.matrices.exports import export_array
from hdscale.readers.annotations import id_list
from hdscale.readers.long import id_pairs
from hdscale.readers.options import RATINGS, ReadOptions
from hdscale.readers.source import list_files, open_table
from hdscale.readers.table import frame_table
from hdscale.reporting.files import TABLE_SUFFIXES, check_file, write_tables
from hdscale.store.entries import observed_entries
from hdscale.store.labels import as_labels, to_text
from hdscale.store.listing import named_as_given
from hdscale.store.locations import is_place
from hdscale.store.matrix import DenseMatrix, Matrix, SparseMatrix
from hdscale.store.results import by_rows
from hdscale.store.views import as_dataarray


@restarting
def complete(
    data: Any,
    *,
    penalty: str | float = "auto",
    weighting: float = 0.5,
    offsets: bool = True,
    offset_penalty: float = 3.0,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    method: str = "factors",
    validation: str = "random",
    warm_start: Any = None,
    out: Any = None,
    memory_limit: Size | None = None,
    seed: int = 0,
    **reading: Any,
) -> xr.Dataset:
    """Fill in a matrix from some of its entries, by the nuclear norm.

    Minimises `sum_observed (Y - mean - offsets - M)^2 / 2 + penalty * |Dr M Dc|_nuclear`, plus
    `offset_penalty * |offsets|^2 / 2`, where `Dr` is the diagonal of
    `(row count / mean row count)^(weighting / 2)` and `Dc` likewise.

    Args:
        data: A long table, a sparse array whose stored entries are the observed ones, or a dense one with NaN.
        penalty: A number in the data's units, or "auto" to choose it on held-out entries.
        offsets: Without them there is no centring either.
        max_rank: By default 256 for up to 500,000 entries, and 64 beyond.
        tol: The relative duality gap to reach: by default 1e-4 for up to 20,000 entries, and 5e-3 beyond.
        max_iter: The most sweeps (by default 1,000) or proximal steps (20,000).
        method: "factors", or "proximal" for the textbook iteration, which is far slower.
        validation: Hold out a "random" tenth of the entries, or the "latest".
        warm_start: An earlier model to begin from, matched by id.
        reading: The options on the manual's page on input. With `repeats="all"`, each observation of a repeated
            pair is a term of the loss, so the pair weighs as often as it was seen.
    """
    check_choice("method", method, METHODS)
    check_choice("validation", validation, VALIDATIONS)
    chosen = number_or_auto("penalty", penalty)
    weighting, offset_penalty = (
        check_number("weighting", weighting, zero=True, most=1),
        check_number("offset_penalty", offset_penalty),
    )
    max_iter = (1000 if method == "factors" else 20_000) if max_iter is None else check_count("max_iter", max_iter)
    max_rank, tol = (
        max_rank if max_rank is None else check_count("max_rank", max_rank),
        tol if tol is None else check_number("tol", tol),
    )
    start, seed = (
        None if warm_start is None else as_result(warm_start, "completion"),
        check_count("seed", seed, least=0),
    )
    with start_job(data, out, memory_limit, reading, replace(RATINGS, allows_repeats=True)) as (matrix, runtime):
        observed = as_observed(matrix, runtime, reading.get("absent"))
        max_rank, tol = max_rank or default_max_rank(observed.entries), tol or default_tol(observed.entries)
        options = Options(
            chosen, weighting, bool(offsets), offset_penalty, max_rank, tol, max_iter, method, validation, seed
        )
        completion = Completion(observed, runtime, options, start)
        fit = completion.result(completion.solve())
        # Writing needs the memory that the solver had.
        del completion, observed
        runtime.local.return_freed_memory()
        return finish_job(fit, out)


def as_observed(matrix: Matrix, runtime: Runtime, absent: str | None) -> SparseMatrix:
    """The observed entries. In a full table that is mostly zeros, `absent` must say whether those are ratings."""
    if isinstance(matrix, DenseMatrix):
        observed = observed_entries(matrix, runtime.local)
        if observed.entries < matrix.shape[0] * matrix.shape[1] or absent == "zero":
            return observed
        nonzero = observed_entries(matrix, runtime.local, zeros=False)
        if absent is None and 2 * nonzero.entries < observed.entries:
            raise InputError(
                f"the table has no missing value and {1 - nonzero.entries / observed.entries:.0%} of it is 0. "
                "Does 0 mean unrated? "
                "If so say --absent missing; if the zeros are real values, say --absent zero"
            )
        return nonzero if absent else observed
    if matrix.absent == "zero":
        raise InputError(
            "this is not a ratings matrix: a pair with no entry counts as zero (as for clicks or counts), so "
            "nothing is missing; "
            "if such pairs are unrated, say --absent missing"
        )
    return matrix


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

    options = ReadOptions.parse(reading, RATINGS)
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
    memory_limit: Size | None = None,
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


def evaluate(fit: Any, data: Any, *, memory_limit: Size | None = None, **reading: Any) -> xr.Dataset:
    """`rmse`, `mae` and `count` on the entries of `data`, along `pairs`: "all", "warm" and "cold" (an unknown row
    or column).
    """
    model = _loaded(as_result(fit, "completion", memory_limit=memory_limit), memory_limit)
    with start_job(data, None, memory_limit, reading, RATINGS) as (matrix, runtime):
        figures = models.evaluate(model, as_observed(matrix, runtime, reading.get("absent")))
    return xr.Dataset(figures, {"pairs": np.array(["all", "warm", "cold"], object)}, {"notes": list(matrix.notes)})


def fold_in(fit: Any, data: Any, *, out: Any = None, memory_limit: Size | None = None, **reading: Any) -> xr.Dataset:
    """The model with the new rows of `data` added, without a refit: the columns' factors stay as they are."""
    result = as_result(fit, "completion", memory_limit=memory_limit)
    with start_job(data, out, memory_limit, reading, RATINGS) as (matrix, runtime):
        observed = as_observed(matrix, runtime, reading.get("absent"))
        return finish_job(fold_rows(result, observed, runtime.local.budget), out)


def fill(fit: Any, data: Any, *, out: Any = None, overwrite: bool = False, **reading: Any) -> xr.DataArray:
    """`data` as a lazy dense array, with predictions in its holes and its observed values as they are.

    `out` writes it as a table, .npy or .zarr.
    """
    model = Model(as_result(fit, "completion"))
    with start_job(data, None, None, reading, RATINGS) as (matrix, runtime):
        source = as_observed(matrix, runtime, "missing") if reading.get("absent") == "missing" else matrix
    rows, columns = model.rows.find(matrix.rows.index), model.columns.find(matrix.columns.index)
    array = by_rows(
        partial(models.fill_rows, source, model, rows, columns), matrix.shape, np.result_type(source.dtype, np.float32)
    )
    filled = as_dataarray(DenseMatrix(array=array, rows=matrix.rows, columns=matrix.columns, notes=matrix.notes))
    if out is not None:
        export_array(filled, out, overwrite, (fit, data))
    return filled


def _loaded(fit: xr.Dataset, memory_limit: Size | None) -> Model:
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
