"""The declarations of this package's public functions and of their options."""

from hdscale.declarations.functions import Function
from hdscale.declarations.options import Options, option
from hdscale.declarations.shared import DATA, MEMORY_LIMIT, RESULT_STORE, SEED
from hdscale.declarations.values import Count, EarlierResult, Number, Value
from hdscale.decomposition.result import SVD
from hdscale.readers.options import MatrixOptions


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
