"""The declarations of this package's public functions and of their options."""

from hdscale.declarations.functions import Function
from hdscale.declarations.options import Options, option
from hdscale.declarations.shared import DATA, MEMORY_LIMIT, RESULT_STORE, SEED
from hdscale.declarations.values import Choice, Count, EarlierResult, Either, Flag, Number, Value
from hdscale.decomposition.result import SVD
from hdscale.errors import InputError
from hdscale.readers.options import MatrixOptions

_PENALTY = Either(Number(), Choice("auto"))
_MAX_RANK = option(
    Count(), "The highest rank that the low-rank part may have.", default=None, if_unset="as much as fits in memory"
)
_MAX_ITER = option(Count(), "The most passes over the data.", default=5000)


class DecomposeOptions(Options):
    """The objective of a decomposition, and when its solver stops."""

    sparsity: str = option(
        Choice("entries", "columns", "rows"),
        "What may be corrupted: scattered entries, whole columns or whole rows.",
        default="entries",
    )
    penalty: float | str = option(
        _PENALTY,
        "The weight of the low-rank part's nuclear norm, in the data's units. With 'auto' it follows from "
        "`sparse_penalty`, or if that is 'auto' too, from an estimate of the noise.",
        default="auto",
    )
    sparse_penalty: float | str = option(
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
        if_unset="it does so if both penalties are automatic, and on sparse ratings",
    )
    max_rank: int | None = _MAX_RANK
    tol: float | None = option(
        Number(),
        "The relative duality gap to reach.",
        default=None,
        if_unset="1e-4, or 1e-5 for an exact split by entries",
    )
    max_iter: int = _MAX_ITER
    seed: int = SEED

    def __post_init__(self) -> None:
        if self.refit and (self.exact or self.spikiness):
            raise InputError("refit cannot be combined with exact or spikiness")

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

FUNCTIONS = (PARTIAL_SVD,)
