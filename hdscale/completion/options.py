"""The declarations of this package's public functions and of their options."""

from typing import Literal

from hdscale.completion.result import COMPLETION, EVALUATION, PREDICTIONS, RECOMMENDATIONS
from hdscale.declarations.functions import Function
from hdscale.declarations.options import Options, option
from hdscale.declarations.shared import DATA, MEMORY_LIMIT, OVERWRITE, RESULT, RESULT_STORE, SEED
from hdscale.declarations.values import Choice, Count, EarlierResult, Either, Flag, Input, Number, Output, Value
from hdscale.readers.options import IdOptions, MatrixOptions, ReadOptions


class CompletionOptions(Options):
    """The objective of a completion, and how it is minimised."""

    penalty: float | Literal["auto"] = option(
        Either(Number(), Choice("auto")),
        "The weight of the nuclear norm, in the data's units. With 'auto' it is chosen on held-out entries.",
        default="auto",
    )
    weighting: float = option(
        Number(at_least=0, at_most=1),
        "The power of a row's or a column's number of entries that weights it in the norm. With 0 all weigh alike.",
        default=0.5,
    )
    offsets: bool = option(
        Flag(),
        "Fit a mean, and an offset for each row and each column. Without them the data are not even centred.",
        default=True,
    )
    offset_penalty: float = option(Number(), "The weight of the ridge penalty on the offsets.", default=3.0)
    max_rank: int | None = option(
        Count(),
        "A cap on the rank, which the solver finds by itself.",
        default=None,
        if_unset="256 for up to 500,000 entries, and 64 beyond",
    )
    tol: float | None = option(
        Number(),
        "The relative duality gap to reach. The objective's true error is about its square.",
        default=None,
        if_unset="1e-4 for up to 20,000 entries, and 5e-3 beyond",
    )
    max_iter: int | None = option(
        Count(),
        "The most iterations.",
        default=None,
        if_unset="1,000 sweeps over the entries, or 20,000 proximal steps",
    )
    method: str = option(
        Choice("factors", "proximal"),
        "The fast solver, or the textbook proximal gradient method, which reaches the same optimum slowly.",
        default="factors",
    )
    validation: str = option(
        Choice("random", "latest"), "Which tenth of the entries to hold out, to choose the penalty.", default="random"
    )
    seed: int = SEED

    def rank_cap(self, entries: int) -> int:
        return self.max_rank or (256 if entries <= 500_000 else 64)

    def tolerance(self, entries: int) -> float:
        return self.tol or (1e-4 if entries <= 20_000 else 5e-3)

    @property
    def iteration_cap(self) -> int:
        return self.max_iter or (1000 if self.method == "factors" else 20_000)


_MODEL = option(RESULT, "A model that `complete` fitted.", argument="MODEL")
_TABLE_FILE = option(
    Output(),
    "A .csv, .tsv or .parquet file to stream the table to. The Dataset that is returned then has only attributes.",
    default=None,
    flags=("-o", "--out"),
)

COMPLETE = Function(
    name="complete",
    command="complete",
    purpose="Fit a low-rank model to ratings, or to any table with holes.",
    groups=[CompletionOptions],
    own={
        "data": option(
            DATA,
            "A long table of ratings, a sparse array of the observed entries, or a dense table with NaN in its holes.",
            argument="DATA...",
        ),
        "warm_start": option(
            EarlierResult(), "An earlier model to begin from, matched by id. The optimum is the same.", default=None
        ),
        "out": RESULT_STORE,
        "memory_limit": MEMORY_LIMIT,
    },
    reading=ReadOptions,
    returns=COMPLETION,
    uses_cluster=True,
)

PREDICT = Function(
    name="predict",
    command="predict",
    purpose="Predict the entries for some pairs of a row and a column.",
    own={
        "fit": _MODEL,
        "rows": option(
            Input("a sequence of ids, a table or a path"),
            "A table with a row id and a column id on each line; or, with `columns`, each pair's row id.",
            argument="PAIRS",
        ),
        "columns": option(Value("a sequence of ids"), "Each pair's column id.", default=None, flags=()),
        "clip": option(Flag(), "Clip the predictions to the range of the values that were fitted.", default=True),
        "out": _TABLE_FILE,
        "overwrite": OVERWRITE,
    },
    reading=IdOptions,
    returns=PREDICTIONS,
    must_write=True,
)

_IDS = Value("an id, a sequence of ids, or the path of a file with one id on each line", "FILE")

RECOMMEND = Function(
    name="recommend",
    command="recommend",
    purpose="List each row's best columns among those that it has no entry for.",
    own={
        "fit": _MODEL,
        "k": option(Count(), "The number of columns to list for each row.", default=10, flags=("-k", "--k")),
        "rows": option(
            _IDS,
            "The rows to make lists for. An unknown one gets the columns with the highest offsets.",
            default=None,
            if_unset="all of the model's",
        ),
        "blocked": option(_IDS, "Columns that are never to be listed.", default=None),
        "out": _TABLE_FILE,
        "overwrite": OVERWRITE,
        "memory_limit": MEMORY_LIMIT,
    },
    returns=RECOMMENDATIONS,
    uses_cluster=True,
    must_write=True,
)

EVALUATE = Function(
    name="evaluate",
    command="evaluate",
    purpose="Measure a model's error on held-out entries.",
    own={
        "fit": _MODEL,
        "data": option(DATA, "Entries that the model was not fitted to.", argument="DATA..."),
        "memory_limit": MEMORY_LIMIT,
    },
    reading=MatrixOptions,
    returns=EVALUATION,
)

FOLD_IN = Function(
    name="fold_in",
    command="fold-in",
    purpose="Add new rows to a model without fitting it again.",
    own={
        "fit": _MODEL,
        "data": option(DATA, "The entries of rows that the model does not have yet.", argument="DATA..."),
        "out": RESULT_STORE._replace(meaning="The Zarr store to write the larger model to."),
        "memory_limit": MEMORY_LIMIT,
    },
    reading=MatrixOptions,
    returns=COMPLETION,
)

FILL = Function(
    name="fill",
    command="fill",
    purpose="Fill a table's holes with a model's predictions.",
    own={
        "fit": _MODEL,
        "data": option(
            DATA, "The table, whose rows and columns are matched to the model's by label.", argument="DATA..."
        ),
        "out": option(
            Output(),
            "A .csv, .tsv, .parquet, .npy or .zarr to write the table to.",
            default=None,
            flags=("-o", "--out"),
        ),
        "overwrite": OVERWRITE,
    },
    reading=MatrixOptions,
    returns="xarray.DataArray: The dense table, with its observed values as they were. It is computed when it is read.",
    must_write=True,
    describe=lambda filled: [f"Filled the holes of a {filled.shape[0]:,} x {filled.shape[1]:,} table."],
)

FUNCTIONS = (COMPLETE, PREDICT, RECOMMEND, EVALUATE, FOLD_IN, FILL)
