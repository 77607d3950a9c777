"""The declarations of this package's public functions and of their options."""

from typing import Literal

from hdscale.declarations.functions import Function
from hdscale.declarations.options import Options, option
from hdscale.declarations.shared import DATA, MEMORY_LIMIT, RESULT, RESULT_STORE, SEED
from hdscale.declarations.values import Choice, Count, EarlierResult, Either, Flag, Number, Value
from hdscale.decomposition.result import APPLIED_DECOMPOSITION, DECOMPOSITION, PCA, SVD
from hdscale.errors import InputError
from hdscale.readers.options import MatrixOptions

_PENALTY = Either(Number(), Choice("auto"))
_MAX_RANK = option(
    Count(),
    "The highest rank that the low-rank part may have.",
    default=None,
    if_unset="for a dense matrix, as much as fits in memory",
)
_MAX_ITER = option(Count(), "The most passes over the data.", default=5000)


class DecomposeOptions(Options):
    """The objective of a decomposition, and when its solver stops."""

    sparsity: Literal["entries", "columns", "rows"] = option(
        Choice("entries", "columns", "rows"),
        "What may be corrupted: scattered entries, whole columns or whole rows.",
        default="entries",
    )
    penalty: float | Literal["auto"] = option(
        _PENALTY,
        "The weight of the low-rank part's nuclear norm, in the data's units. With 'auto' it follows from "
        "`sparse_penalty`, or if that is 'auto' too, from an estimate of the noise.",
        default="auto",
    )
    sparse_penalty: float | Literal["auto"] = option(
        _PENALTY,
        "The weight of the sparse part's norm, in the data's units: a residual larger than this is an outlier. With "
        "'auto' it follows from `penalty`, or from an estimate of the noise.",
        default="auto",
    )
    spikiness: float | None = option(
        Number(),
        "Bound the low-rank part's entries by `spikiness / sqrt(rows * columns)`, or with sparse rows or columns, the "
        "norm of each by `spikiness / sqrt(their number)`.",
        default=None,
        if_unset="there is no bound",
    )
    exact: bool = option(
        Flag(), "Require the two parts to add up to the data exactly, as suits data with no noise.", default=False
    )
    refit: bool | None = option(
        Flag(),
        "Afterwards fit the low-rank part again at the rank that was found, to undo the penalty's shrinkage.",
        default=None,
        if_unset="it does so on sparse ratings, and if both penalties are automatic without `exact` or `spikiness`",
    )
    max_rank: int | None = _MAX_RANK
    tol: float | None = option(
        Number(),
        "The relative duality gap to reach.",
        default=None,
        if_unset="1e-4, or 1e-5 for an exact split by entries, and on sparse ratings as in `complete`",
    )
    max_iter: int = _MAX_ITER
    seed: int = SEED

    def __post_init__(self) -> None:
        if self.refit and (self.exact or self.spikiness):
            raise InputError("refit cannot be combined with exact or spikiness, whose constraints it would break")

    @property
    def given_penalty(self) -> float | None:
        """The penalty, or None if it is automatic."""
        return None if isinstance(self.penalty, str) else self.penalty

    @property
    def given_sparse_penalty(self) -> float | None:
        """The sparse penalty, or None if it is automatic."""
        return None if isinstance(self.sparse_penalty, str) else self.sparse_penalty

    @property
    def should_refit(self) -> bool:
        """`refit`, with its default for a dense matrix filled in."""
        if self.refit is not None:
            return self.refit
        return not (self.given_penalty or self.given_sparse_penalty or self.exact or self.spikiness)

    @property
    def gap_tolerance(self) -> float:
        """`tol`, with its default for a dense matrix filled in."""
        if self.tol is not None:
            return self.tol
        return 1e-5 if self.exact and self.sparsity == "entries" else 1e-4


class SvdOptions(Options):
    """What the randomized SVD is to find, and when it stops."""

    k: int = option(Count(), "The number of singular values to find.", flags=("-k", "--k"))
    tol: float = option(Number(), "The relative residual to reach in every component.", default=1e-4)
    max_iter: int = option(Count(), "The most passes over the data.", default=200)
    seed: int = SEED


_SAMPLES = option(
    DATA,
    "Samples, such as frames, along the first dimension. Any further dimensions are flattened, and NaN is missing.",
    argument="DATA...",
)
_SAMPLES_OR_RATINGS = _SAMPLES._replace(
    meaning=f"{_SAMPLES.meaning} Sparse ratings are taken too, and give a completion."
)
_FIT = option(RESULT, "A result of `decompose` on a dense matrix.", argument="RESULT")

DECOMPOSE = Function(
    name="decompose",
    command="decompose",
    purpose="Split a matrix or a video into low rank plus sparse, or find fake raters.",
    groups=[DecomposeOptions],
    own={"data": _SAMPLES_OR_RATINGS, "out": RESULT_STORE, "memory_limit": MEMORY_LIMIT},
    reading=MatrixOptions,
    returns=DECOMPOSITION,
    uses_cluster=True,
)
APPLY_BACKGROUND = Function(
    name="apply_background",
    command="apply-background",
    purpose="Split new frames by a decomposition that is already fitted.",
    own={"fit": _FIT, "data": _SAMPLES, "out": RESULT_STORE, "memory_limit": MEMORY_LIMIT},
    reading=MatrixOptions,
    returns=APPLIED_DECOMPOSITION,
    uses_cluster=True,
)
# Its solver takes `DecomposeOptions`, in which the options that are not listed here keep their defaults.
ROBUST_PCA = Function(
    name="robust_pca",
    command="robust-pca",
    purpose="Find principal components that outliers do not distort.",
    own={
        "data": _SAMPLES,
        "sparsity": option(
            Choice("rows", "entries"), "What may be corrupted: whole rows or scattered entries.", default="rows"
        ),
        "max_rank": _MAX_RANK,
        "max_iter": _MAX_ITER,
        "seed": SEED,
        "out": RESULT_STORE,
        "memory_limit": MEMORY_LIMIT,
    },
    reading=MatrixOptions,
    returns=PCA,
    uses_cluster=True,
)
LOW_RANK = Function(
    name="low_rank",
    purpose="Give the low-rank part of a decomposition as an array.",
    own={"fit": _FIT},
    returns="xarray.DataArray: The low-rank part, as a lazy array in the shape of the input.",
)
SPARSE_PART = Function(
    name="sparse_part",
    purpose="Give the sparse part of a decomposition as an array.",
    own={"fit": _FIT},
    returns="xarray.DataArray: The sparse part, as a lazy array in the shape of the input.",
)
PARTIAL_SVD = Function(
    name="partial_svd",
    command="svd",
    purpose="Find the largest singular values and their vectors.",
    groups=[SvdOptions],
    own={
        "data": option(
            DATA, "A dense or sparse matrix. A sparse one's absent entries count as zero.", argument="DATA..."
        ),
        "plus": option(
            Value("a pair of arrays"),
            "With `(left, right)`, the matrix is `data + left @ right.T`, which is never formed.",
            default=None,
            flags=(),
        ),
        "warm_start": option(
            EarlierResult(),
            "An earlier result whose vectors `u` and `v` to begin from, matched by label.",
            default=None,
        ),
        "out": RESULT_STORE,
        "memory_limit": MEMORY_LIMIT,
    },
    reading=MatrixOptions,
    returns=SVD,
    uses_cluster=True,
)

FUNCTIONS = (DECOMPOSE, APPLY_BACKGROUND, ROBUST_PCA, LOW_RANK, SPARSE_PART, PARTIAL_SVD)
