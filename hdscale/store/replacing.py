"""When a matrix may replace a stored one unasked: only if nothing is lost."""

from collections.abc import Sequence
from typing import Any

from hdscale.errors import InputError, StoreError
from hdscale.execution.budget import Budget
from hdscale.execution.executor import Runtime
from hdscale.store.blocks import Block, row_blocks
from hdscale.store.contents import SourceFile, source_files
from hdscale.store.fingerprint import axis_keys, block_hash, fingerprint
from hdscale.store.folder import attributes_of
from hdscale.store.matrix import Matrix
from hdscale.store.matrix_store import write_matrix
from hdscale.store.merging import read_whole
from hdscale.store.ownership import check_target
from hdscale.store.workspace import claimed


def loses_nothing(path: Any, new: Matrix, files: Sequence[SourceFile], runtime: Runtime) -> bool:
    """Whether all that a store holds came from the files of the new matrix, or else is the same as that."""
    attributes = attributes_of(path)
    marks = {mark for file in files for mark in (file.stamp, file.digest) if mark}
    held = [source_files(part) for part in attributes.get("parts", [attributes])]
    if all(files and all({file.stamp, file.digest} & marks for file in files) for files in held):
        return True
    return _holds_same(path, new, runtime)


def write_derived(matrix: Matrix, out: Any, budget: Budget) -> None:
    """Store what can be computed again, such as simulated data. It replaces its like, but no other data."""
    check_target(out, matrix=True)
    with claimed(out):
        attributes = attributes_of(out)
        if attributes and not attributes.get("derived") and not _holds_same(out, matrix, Runtime()):
            raise InputError(
                f"{out} holds other data, which may not be possible to make again; remove it or choose another path"
            )
        write_matrix(matrix, out, budget, derived=True)


def _holds_same(path: Any, matrix: Matrix, runtime: Runtime) -> bool:
    """The same values under the same labels, in any order. A store that cannot be read is not known to."""
    if tuple(attributes_of(path)["shape"]) != matrix.shape:
        return False
    try:
        return _fingerprint(read_whole(path, runtime), runtime) == _fingerprint(matrix, runtime)
    except StoreError:
        return False


def _fingerprint(matrix: Matrix, runtime: Runtime) -> str:
    blocks = row_blocks(matrix, runtime)
    shares = blocks.sum(_share, None, *axis_keys(matrix))
    blocks.release()
    return fingerprint(shares)


def _share(block: Block, _: None, row_keys: Any, column_keys: Any) -> int:
    return block_hash(block.values, row_keys[block.rows], column_keys)
