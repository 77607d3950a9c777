"""The declaration of the truth that every simulation returns beside its data."""

from hdscale.declarations.results import ResultKind, Variable

TRUTH = ResultKind(
    "truth",
    "The parameters or hidden states that simulated data were drawn from. Each simulation has only those that apply.",
    variables={
        "source": Variable("edge", "The first node of each edge."),
        "target": Variable("edge", "The second node of each edge."),
        "weight": Variable("edge", "The edge's Ising coupling or partial correlation."),
        "field": Variable("node", "Each node's field, if the samples come from a given Ising model."),
        "left": Variable("row component", "The rows' factors. The low-rank part is `left @ right.T`."),
        "right": Variable("column component", "The columns' factors."),
        "row_offset": Variable("row", "What is added to every rating in the row."),
        "column_offset": Variable("column", "What is added to every rating in the column."),
        "row_outlier": Variable("row", "Whether the whole row is corrupted."),
        "column_outlier": Variable("column", "Whether the whole column is corrupted."),
        "states": Variable("row column", "The hidden states, as a lazy matrix."),
    },
    attributes={
        "mean": "What is added to every rating.",
        "noise": "The standard deviation of the noise in a matrix.",
    },
)

KINDS = (TRUTH,)
