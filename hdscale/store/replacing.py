"""Deciding whether a matrix may replace a stored one without being asked to, which it may only if nothing is lost."""

from collections.abc import Sequence

import numpy as np

from hdscale.declarations.shared import Location
from hdscale.errors import InputError, StoreError
from hdscale.execution.budget import Budget
from hdscale.execution.runtime import Runtime
from hdscale.store.appended.contents import SourceFile, parse_source_files
from hdscale.store.appended.merging import open_merged_matrix
from hdscale.store.blocks import Block, make_row_blocks
from hdscale.store.files.workspace import lock_output
from hdscale.store.fingerprint import format_fingerprint, hash_axes, hash_block
from hdscale.store.format.matrix_store import write_matrix
from hdscale.store.format.opening import is_appended, read_attributes
from hdscale.store.format.ownership import check_target
from hdscale.store.matrix import Matrix


def can_replace_without_loss(path: Location, new: Matrix, files: Sequence[SourceFile], runtime: Runtime) -> bool:
    """Whether all that a store holds came from the `files` of the new matrix, or else is the same as that matrix."""
    attributes = read_attributes(path)
    new_hashes = {mark for file in files for mark in (file.stamp, file.digest) if mark}

    def are_read_again(old_files: Sequence[SourceFile]) -> bool:
        return bool(old_files) and all(file.stamp in new_hashes or file.digest in new_hashes for file in old_files)

    parts = attributes["parts"] if is_appended(attributes) else [attributes]
    return all(are_read_again(parse_source_files(part)) for part in parts) or _holds_same_values(path, new, runtime)


def write_derived(matrix: Matrix, out: Location, budget: Budget) -> None:
    """Store a matrix that can be computed again, such as simulated data. It may replace its like, but no other data."""
    check_target(out, matrix=True)
    with lock_output(out):
        attributes = read_attributes(out)
        if attributes and not attributes.get("derived") and not _holds_same_values(out, matrix, Runtime()):
            raise InputError(
                f"{out} holds other data, which may not be possible to make again; remove it or choose another path"
            )
        write_matrix(matrix, out, budget, derived=True)


def _holds_same_values(path: Location, matrix: Matrix, runtime: Runtime) -> bool:
    """Whether a store holds the same values under the same labels, in any order. It is false if that cannot be read."""
    if tuple(read_attributes(path)["shape"]) != matrix.shape:
        return False
    try:
        return _compute_fingerprint(open_merged_matrix(path, runtime), runtime) == _compute_fingerprint(matrix, runtime)
    except StoreError:
        return False


def _compute_fingerprint(matrix: Matrix, runtime: Runtime) -> str:
    blocks = make_row_blocks(matrix, runtime)
    shares = blocks.sum(_hash_block, None, *hash_axes(matrix))
    blocks.release()
    return format_fingerprint(shares)


def _hash_block(block: Block, _: None, row_keys: np.ndarray, column_keys: np.ndarray) -> int:
    return hash_block(block.values, row_keys[block.rows], column_keys)
