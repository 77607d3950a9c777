"""The public functions that fit a completion and use it."""

from dataclasses import replace
from typing import Literal, Unpack

import xarray as xr

from hdscale.completion.fit import fit_completion
from hdscale.completion.fold_in import add_rows
from hdscale.completion.model import load_model
from hdscale.completion.observed import observed_part
from hdscale.completion.options import COMPLETE, EVALUATE, FILL, FOLD_IN, PREDICT, RECOMMEND, CompletionOptions
from hdscale.completion.predicting import fill_holes, measure_errors, predict_pairs
from hdscale.completion.recommending import recommend_columns
from hdscale.completion.result import COMPLETION
from hdscale.completion.tables import Ids, IdsOrFile
from hdscale.declarations.public import public
from hdscale.declarations.shared import Data, Location, Result, Size
from hdscale.execution.running import restart_if_cluster_changes
from hdscale.jobs import as_result, finish_job, start_job
from hdscale.matrices.exports import export_array
from hdscale.readers.options import RATINGS, Reading, ReadOptions
from hdscale.reporting.files import TABLE_SUFFIXES, check_output_file


@public(COMPLETE)
@restart_if_cluster_changes
def complete(
    data: Data,
    *,
    penalty: float | Literal["auto"] = "auto",
    weighting: float = 0.5,
    offsets: bool = True,
    offset_penalty: float = 3.0,
    max_rank: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    method: Literal["factors", "proximal"] = "factors",
    validation: Literal["random", "latest"] = "random",
    warm_start: Result | None = None,
    out: Location | None = None,
    memory_limit: Size | None = None,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> xr.Dataset:
    """Fit a low-rank model to the observed entries of a matrix, by penalising the nuclear norm.

    It finds the matrix M and the offsets that minimise::

        sum_observed (Y - mean - row_offset - column_offset - M)^2 / 2
          + penalty * nuclear_norm(Dr M Dc) + offset_penalty * (|row_offset|^2 + |column_offset|^2) / 2

    `Dr` is diagonal, with `(the row's count of entries / the mean count)^(weighting / 2)` for each row, and `Dc` is the
    same for the columns. With `weighting=0` and `offsets=False` this is the estimator of softImpute.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> table = np.outer([1.0, 2, 3, 4], [1.0, 2, 3, 4])
    >>> table[1, 2] = np.nan
    >>> model = hdscale.complete(table, penalty=0.01, offsets=False)
    >>> model.sizes["component"], model.attrs["certified"]
    (1, True)
    >>> hdscale.predict(model, [1], [2])["prediction"].values.round(1).tolist()
    [6.0]
    """
    options = CompletionOptions.from_arguments(locals())
    earlier = None if warm_start is None else as_result(warm_start, COMPLETION)
    with start_job(data, out, memory_limit, reading, replace(RATINGS, allows_repeats=True)) as (matrix, runtime):
        fit = fit_completion(observed_part(matrix, runtime, reading.get("absent")), runtime, options, earlier)
        # Writing needs the memory that the solver had.
        runtime.local.return_freed_memory()
        return finish_job(fit, out)


@public(PREDICT)
def predict(
    fit: Result,
    rows: Data,
    columns: Ids | None = None,
    *,
    clip: bool = True,
    out: Location | None = None,
    overwrite: bool = False,
    **reading: Unpack[Reading],
) -> xr.Dataset:
    """Predict the entries for some pairs, given as two sequences of ids or as one table.

    If nearly all the ids are unknown to the model, as when rows and columns are swapped, that is an error.

    Examples
    --------
    >>> import pandas as pd
    >>> import hdscale
    >>> ratings = pd.DataFrame({"user": ["ann", "ann", "bo"], "item": ["tea", "jam", "tea"], "rating": [5, 3, 4]})
    >>> model = hdscale.complete(ratings, penalty=1)
    >>> predicted = hdscale.predict(model, ["bo", "a stranger"], ["jam", "jam"])
    >>> predicted["prediction"].values.round().tolist(), predicted["fallback"].values.tolist()
    ([4.0, 4.0], [False, True])
    """
    model = load_model(as_result(fit, COMPLETION))
    path = None if out is None else check_output_file(out, TABLE_SUFFIXES, overwrite, (fit, rows))
    return predict_pairs(model, rows, columns, ReadOptions.parse(reading, RATINGS), clip=clip, path=path)


@public(RECOMMEND)
@restart_if_cluster_changes
def recommend(
    fit: Result,
    k: int = 10,
    *,
    rows: IdsOrFile | None = None,
    blocked: IdsOrFile | None = None,
    out: Location | None = None,
    overwrite: bool = False,
    memory_limit: Size | None = None,
) -> xr.Dataset:
    """List for each row the `k` columns with the highest predictions.

    A list leaves out the columns that its row has an entry for, those in `blocked`, and those with no entry at all.

    Examples
    --------
    >>> import pandas as pd
    >>> import hdscale
    >>> ratings = pd.DataFrame(
    ...     {"user": ["ann", "ann", "ann", "bo"], "item": ["tea", "jam", "ham", "tea"], "rating": [5, 1, 4, 4]}
    ... )
    >>> model = hdscale.complete(ratings, penalty=1)
    >>> hdscale.recommend(model, k=2, rows=["bo"])["column"].values.tolist()
    ['ham', 'jam']
    """
    result = as_result(fit, COMPLETION, memory_limit=memory_limit)
    path = None if out is None else check_output_file(out, TABLE_SUFFIXES, overwrite, (fit, rows, blocked))
    return recommend_columns(result, k, rows=rows, blocked=blocked, path=path, memory_limit=memory_limit)


@public(EVALUATE)
def evaluate(fit: Result, data: Data, *, memory_limit: Size | None = None, **reading: Unpack[Reading]) -> xr.Dataset:
    """Measure a model's error on held-out entries: on all, and apart on those with an unknown row or column.

    Examples
    --------
    >>> import hdscale
    >>> simulated = hdscale.simulate.ratings(rows=200, columns=50, entries=4000)
    >>> model = hdscale.complete(simulated.data)
    >>> errors = hdscale.evaluate(model, simulated.held_out)
    >>> bool(errors["rmse"].sel(pairs="all") < simulated.held_out.std())
    True
    """
    model = load_model(as_result(fit, COMPLETION, memory_limit=memory_limit), memory_limit)
    with start_job(data, None, memory_limit, reading, RATINGS) as (matrix, runtime):
        return measure_errors(model, observed_part(matrix, runtime, reading.get("absent")))


@public(FOLD_IN)
def fold_in(
    fit: Result,
    data: Data,
    *,
    out: Location | None = None,
    memory_limit: Size | None = None,
    **reading: Unpack[Reading],
) -> xr.Dataset:
    """Add new rows to a model, with the columns' factors held as they are.

    Each new row exactly minimises its own share of the objective. The model as a whole is then no longer `certified`.

    Examples
    --------
    >>> import pandas as pd
    >>> import hdscale
    >>> ratings = pd.DataFrame({"user": ["ann", "ann", "bo"], "item": ["tea", "jam", "tea"], "rating": [5, 3, 4]})
    >>> model = hdscale.complete(ratings, penalty=1)
    >>> larger = hdscale.fold_in(model, pd.DataFrame({"user": ["cy"], "item": ["jam"], "rating": [2]}))
    >>> larger["row"].values.tolist()
    ['ann', 'bo', 'cy']
    """
    result = as_result(fit, COMPLETION, memory_limit=memory_limit)
    with start_job(data, out, memory_limit, reading, RATINGS) as (matrix, runtime):
        new_rows = observed_part(matrix, runtime, reading.get("absent"))
        return finish_job(add_rows(result, new_rows, runtime.local.budget), out)


@public(FILL)
def fill(
    fit: Result, data: Data, *, out: Location | None = None, overwrite: bool = False, **reading: Unpack[Reading]
) -> xr.DataArray:
    """Fill a table's holes with a model's predictions.

    Examples
    --------
    >>> import numpy as np
    >>> import hdscale
    >>> table = np.outer([1.0, 2, 3, 4], [1.0, 2, 3, 4])
    >>> table[1, 2] = np.nan
    >>> model = hdscale.complete(table, penalty=0.01, offsets=False)
    >>> hdscale.fill(model, table)[1].values.round(1).tolist()
    [2.0, 4.0, 6.0, 8.0]
    """
    model = load_model(as_result(fit, COMPLETION))
    with start_job(data, None, None, reading, RATINGS) as (matrix, runtime):
        if reading.get("absent") == "missing":
            matrix = observed_part(matrix, runtime, "missing")
    filled = fill_holes(model, matrix)
    if out is not None:
        export_array(filled, out, overwrite, (fit, data))
    return filled
