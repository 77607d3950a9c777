"""The kinds of result that this package returns, with their variables and attributes."""

from hdscale.declarations.results import ResultKind, Variable

DECOMPOSITION = ResultKind("decomposition", "")
PCA = ResultKind("pca", "")
SVD = ResultKind(
    "svd",
    "The largest singular values and their vectors. The best approximation of that rank is `u @ diag(s) @ v.T`.",
    variables={
        "u": Variable("row component", "The left singular vectors."),
        "s": Variable("component", "The singular values, largest first.", "the data's units"),
        "v": Variable("column component", "The right singular vectors."),
        "residual": Variable("component", "The larger of `|A v - s u|` and `|A' u - s v|`, divided by `s`."),
        "history_residual": Variable("iteration", "The largest relative residual after each pass over the data."),
    },
    coordinates={"row, column": "The data's labels, with any attributes as `row_NAME` and `column_NAME`."},
    attributes={
        "residual": "The largest relative residual of any component.",
        "k, tol, max_iter, seed": "The options that were used.",
    },
)

KINDS = (
    DECOMPOSITION,
    PCA,
    SVD,
)
