"""The kinds of result that this package returns, with their variables and attributes."""

from hdscale.declarations.results import ResultKind, Variable

_DATA_UNITS = "the data's units"

COMPLETION = ResultKind(
    "completion",
    "A model that predicts any entry as `mean + row_offset + column_offset + (u * s) @ v.T`.",
    variables={
        "u": Variable("row component", "The left singular vectors of the low-rank part."),
        "s": Variable("component", "The singular values of the low-rank part, largest first.", _DATA_UNITS),
        "v": Variable("column component", "The right singular vectors of the low-rank part."),
        "row_offset": Variable("row", "What is added to every entry of the row.", _DATA_UNITS),
        "column_offset": Variable("column", "What is added to every entry of the column.", _DATA_UNITS),
        "row_count": Variable("row", "The number of observed entries in the row."),
        "column_count": Variable("column", "The number of observed entries in the column."),
        "seen": Variable("entry", "The positions of each row's observed columns, row after row."),
        "history_objective": Variable("iteration", "The objective after each iteration."),
        "history_residual": Variable("iteration", "The stationarity residual after each iteration."),
        "history_rank": Variable("iteration", "The rank after each iteration."),
        "path_penalty": Variable("path", "The penalties that were tried, if the penalty was automatic.", _DATA_UNITS),
        "path_rmse": Variable("path", "The held-out RMSE at each of those penalties.", _DATA_UNITS),
        "path_rank": Variable("path", "The rank at each of those penalties."),
        "row_score": Variable("row", "From `decompose` only: the row's root mean square residual.", _DATA_UNITS),
        "row_flagged": Variable("row", "From `decompose` only: whether the row is outlying."),
        "column_score": Variable("column", "As `row_score`, if the sparsity is by columns.", _DATA_UNITS),
        "column_flagged": Variable("column", "As `row_flagged`, if the sparsity is by columns."),
    },
    coordinates={"row, column": "The data's ids, with any attributes as `row_NAME` and `column_NAME`."},
    attributes={
        "mean": "The mean of the observed values, or 0 without offsets.",
        "low, high": "The least and the greatest observed value, to which predictions are clipped.",
        "penalty": "The penalty that was given or chosen. `automatic` says which.",
        "objective": "The objective's value.",
        "gap": "The relative duality gap, which bounds how far that is above the minimum.",
        "stationarity": "How far the solver was from settling. Its square is the objective's last relative decrease.",
        "validation_rmse, baseline_rmse": "The held-out RMSE at the best penalty tried, and with the offsets alone.",
        "held_out, held_out_cold": "How many entries were held out, and how many of them had an empty row or column.",
        "trained_rows": "After `fold_in`, the number of rows that were there before.",
        "sparsity, sparse_penalty, refitted": "From `decompose` only: its sparse part, and whether flagged rows or "
        "columns were left out of a second fit. If so, `robust_penalty`, `robust_objective` and `robust_gap` are the "
        "first fit's.",
        "weighting, offsets, offset_penalty, max_rank, tol, max_iter, method, validation, seed": "The options used.",
    },
    is_fit=True,
)

_PREDICTION = "The predicted entry."

PREDICTIONS = ResultKind(
    "predictions",
    "One prediction for each pair, in the order given.",
    variables={
        "prediction": Variable("pair", _PREDICTION, _DATA_UNITS),
        "fallback": Variable(
            "pair", "Whether the row or the column is unknown, which leaves the mean plus whichever offset is known."
        ),
    },
    coordinates={"row, column": "The pair's ids."},
    attributes={"pairs, fallbacks": "The number of pairs, and of those with an unknown row or column."},
)

RECOMMENDATIONS = ResultKind(
    "recommendations",
    "Each row's list, one after another. Ties go by the columns' labels.",
    variables={
        "rank": Variable("recommendation", "The place in the row's list, from 1."),
        "prediction": Variable("recommendation", _PREDICTION, _DATA_UNITS),
        "fallback": Variable("recommendation", "Whether the row is unknown, so that only the offsets count."),
    },
    coordinates={"row, column": "The ids of the row and of the column that is recommended to it."},
    attributes={
        "rows, recommendations": "The number of lists, and their total length.",
        "blocked, blocked_unknown": "How many of the `blocked` ids the model has, and how many it lacks.",
    },
)

EVALUATION = ResultKind(
    "evaluation",
    "The errors of a model's clipped predictions. They are NaN for a group with no pairs.",
    variables={
        "count": Variable("pairs", "The number of pairs."),
        "rmse": Variable("pairs", "The root mean square error.", _DATA_UNITS),
        "mae": Variable("pairs", "The mean absolute error.", _DATA_UNITS),
    },
    coordinates={"pairs": "'all' pairs, the 'warm' ones whose row and column the model knows, and the 'cold' rest."},
    attributes={"count, rmse, mae": "The same figures for all pairs, as plain numbers."},
)

KINDS = (COMPLETION, PREDICTIONS, RECOMMENDATIONS, EVALUATION)
