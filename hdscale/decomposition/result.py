"""The kinds of result that this package returns, with their variables and attributes."""

from hdscale.declarations.results import ResultKind, Variable

_DATA_UNITS = "the data's units"
_LABELS = {"row, column": "The data's labels, with any attributes as `row_NAME` and `column_NAME`."}
_ROW_SCORE = Variable("row", "The Euclidean norm of each row of the sparse part, which ranks the rows.", _DATA_UNITS)
HISTORY = {
    "history_objective": Variable("iteration", "An estimate of the objective at each pass, at that pass's penalties."),
    "history_gap": Variable("iteration", "An optimistic estimate of the relative duality gap at each pass."),
    "history_rank": Variable("iteration", "The rank after each pass."),
}
_FIT_ATTRIBUTES = {
    "penalty, sparse_penalty": "The penalties that were used. For an exact split they are 1 and the weight w.",
    "noise": "The estimated standard deviation of the noise, if the penalties were automatic.",
    "level": "The size of residual, or the norm of a row's or column's residuals, beyond which it is an outlier.",
    "objective, gap": "The objective and the relative duality gap of the convex fit, before any refit.",
    "observed": "The number of values that are not missing.",
    "dims, row_shape, dtype": "The names of the input's dimensions, the shape of one sample, and its type of number.",
    "sparsity, exact, refit, tol, seed": "The options that were used.",
    "spikiness, max_rank, max_iter": "The bounds that were set on the fit.",
}

DECOMPOSITION = ResultKind(
    "decomposition",
    "A low-rank part, which is `u @ diag(s) @ v.T`, and a sparse part, whose entries are listed row by row. "
    "`low_rank` and `sparse_part` give them as arrays.",
    variables={
        "u": Variable("row component", "The left singular vectors, or for new rows, their coefficients over `s`."),
        "s": Variable("component", "The singular values of the low-rank part, largest first.", _DATA_UNITS),
        "v": Variable("column component", "The right singular vectors."),
        "sparse_count": Variable("row", "The number of entries of the sparse part in each row."),
        "sparse_column": Variable("entry", "The position of the column of each entry of the sparse part."),
        "sparse_value": Variable("entry", "The value of each entry of the sparse part.", _DATA_UNITS),
        "row_score": _ROW_SCORE,
        "column_score": Variable("column", "The Euclidean norm of each column of the sparse part.", _DATA_UNITS),
        **HISTORY,
    },
    coordinates=_LABELS,
    attributes={
        **_FIT_ATTRIBUTES,
        "applied": "From `apply_background`, the fingerprint of the fit whose components were used.",
        "residual": "From `apply_background`, the largest scaled gradient that was left in any row's regression.",
    },
    is_fit=True,
)
APPLIED_DECOMPOSITION = DECOMPOSITION.narrowed(
    "The two parts of the new rows, with the `s` and `v` of the fit. `low_rank` and `sparse_part` give them as arrays.",
    *(name for name in DECOMPOSITION.variables if name not in HISTORY),
    *_LABELS,
    *(name for name in DECOMPOSITION.attributes if name not in ("objective, gap", "spikiness, max_rank, max_iter")),
)
PCA = ResultKind(
    "pca",
    "Principal components of the rows that are not outlying. The data are close to `mean + scores @ components`.",
    variables={
        "components": Variable("component column", "The principal axes, as unit vectors."),
        "scores": Variable("row component", "Each row's coordinates along the axes.", _DATA_UNITS),
        "explained_variance": Variable("component", "The variance along each axis.", "the data's units, squared"),
        "explained_variance_ratio": Variable("component", "Each axis's share of the variance, counting the noise."),
        "mean": Variable("column", "The mean of the low-rank part over the rows that are not outlying.", _DATA_UNITS),
        "outlier": Variable("row", "Whether the row is outlying."),
        "row_score": _ROW_SCORE,
        **HISTORY,
    },
    coordinates=_LABELS,
    attributes=_FIT_ATTRIBUTES,
    is_fit=True,
)
SVD = ResultKind(
    "svd",
    "The largest singular values and their vectors. The best approximation of that rank is `u @ diag(s) @ v.T`.",
    variables={
        "u": Variable("row component", "The left singular vectors."),
        "s": Variable("component", "The singular values, largest first.", _DATA_UNITS),
        "v": Variable("column component", "The right singular vectors."),
        "residual": Variable("component", "The larger of `|A v - s u|` and `|A' u - s v|`, divided by `s`."),
        "history_residual": Variable("iteration", "The largest relative residual after each pass over the data."),
    },
    coordinates=_LABELS,
    attributes={
        "residual": "The largest relative residual of any component.",
        "k, tol, max_iter, seed": "The options that were used.",
    },
    is_fit=True,
)

KINDS = (DECOMPOSITION, PCA, SVD)
