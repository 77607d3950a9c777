"""Which entries of a matrix count as observed."""

from hdscale.errors import InputError
from hdscale.execution.runtime import Runtime
from hdscale.store.external_sort import to_sparse_matrix
from hdscale.store.matrix import Matrix, SparseMatrix


def observed_part(matrix: Matrix, runtime: Runtime, absent: str | None) -> SparseMatrix:
    """The observed entries. In a full table that is mostly zeros, `absent` must say whether those are ratings."""
    if isinstance(matrix, SparseMatrix):
        if matrix.absent == "zero":
            raise InputError(
                "this is not a ratings matrix: a pair with no entry counts as zero (as for clicks or counts), so "
                "nothing is missing; if such pairs are unrated, say --absent missing"
            )
        return matrix
    observed = to_sparse_matrix(matrix, runtime.local)
    if observed.entries < matrix.shape[0] * matrix.shape[1] or absent == "zero":
        return observed
    nonzero = to_sparse_matrix(matrix, runtime.local, zeros=False)
    if absent == "missing":
        return nonzero
    if 2 * nonzero.entries < observed.entries:
        raise InputError(
            f"the table has no missing value and {1 - nonzero.entries / observed.entries:.0%} of it is 0. "
            "Does 0 mean unrated? If so say --absent missing; if the zeros are real values, say --absent zero"
        )
    return observed
