"""Solving a batch block by block on the runtime, and gathering the answers in memory or in a scratch file."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from hdscale.execution.blocks import Blocks
from hdscale.execution.progress import report_progress
from hdscale.execution.runtime import Runtime
from hdscale.inference.batch import Batch
from hdscale.inference.kernels.messages import STATISTIC_COUNT
from hdscale.inference.models import Shape
from hdscale.jit.vectors import LANES
from hdscale.linalg.segments import cut_range
from hdscale.store.blocks import Block
from hdscale.store.fingerprint import format_fingerprint, hash_block
from hdscale.store.results import make_dask_array
from hdscale.store.scratch_arrays import FileArray

# Larger blocks gain nothing.
_MAX_BLOCK_BYTES = 2**27
# Fewer variables than this, over all the cases of a block, are not worth a task.
_MIN_BLOCK_VARIABLES = 2**12

# `solver(evidence, answers, statistics)` fills in the last two. Each has a row for each case.
type Solver = Callable[[np.ndarray, np.ndarray, np.ndarray], None]


class Solution(NamedTuple):
    """The answer and the statistics of every case, and the evidence's fingerprint.

    `answers` is a Dask array if it did not fit in memory. `kernels.messages` names the columns of `statistics`.
    """

    answers: np.ndarray
    statistics: np.ndarray
    fingerprint: str


def solve_in_blocks(
    batch: Batch, runtime: Runtime, solver: Solver, *, answer_shape: Shape, dtype: DTypeLike, checkpoint_key: object
) -> Solution:
    """Run `solver` on every case, resuming from the last finished block if there is a checkpoint.

    `checkpoint_key` must hold all that the answers depend on, apart from the evidence.
    """
    budget = runtime.local.budget
    answer_size = math.prod(answer_shape)
    answer_bytes = answer_size * np.dtype(dtype).itemsize
    # The result holds copies of a few of the statistics.
    budget.reserve(8 * (STATISTIC_COUNT + 2) * batch.count, f"the statistics of {batch.count:,} cases")
    slices = split_cases(batch, runtime, answer_bytes)
    evidence_fingerprint = format_fingerprint(make_blocks(batch, runtime, slices).sum(hash_evidence, None))
    is_in_memory = batch.is_single or budget.keep(batch.count * answer_bytes)
    table_shape = (batch.count, answer_size)
    answers = np.zeros(table_shape, dtype) if is_in_memory else FileArray(table_shape, dtype)
    # Threads write their own rows in place, since a copy would take as long as the messages do.
    shared_answers = answers if is_in_memory and runtime is runtime.local else None

    def solve_from(first_block: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if first_block < len(slices):
            blocks = make_blocks(batch, runtime, slices[first_block:])
            yield from blocks.stream(_solve_block, None, solver, answer_size, dtype, shared_answers)

    def count_extra_bytes(solved: tuple[np.ndarray, np.ndarray]) -> int:
        """Answers that were written in place take no more memory while they wait to be saved."""
        return solved[0].nbytes if shared_answers is None else 0

    statistics = np.empty((batch.count, STATISTIC_COUNT))
    checkpoint = runtime.checkpoint.slot_for("infer", evidence_fingerprint, checkpoint_key, slices, batch.matrix.shape)
    for cases, solved in zip(slices, checkpoint.resume_sequence(solve_from, count_extra_bytes), strict=True):
        answers[cases], statistics[cases] = solved
        report_progress("cases solved", cases.stop, batch.count)
    if isinstance(answers, np.ndarray):
        return Solution(answers.reshape(-1, *answer_shape), statistics, evidence_fingerprint)
    chunk_rows = max(1, min(2**22, budget.per_task // 32) // answer_size)
    lazy = make_dask_array(
        partial(_read_answers, answers, answer_shape), (batch.count, *answer_shape), dtype, chunk_rows
    )
    return Solution(lazy, statistics, evidence_fingerprint)


def _solve_block(
    block: Block, _: None, solver: Solver, answer_size: int, dtype: DTypeLike, shared_answers: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    cases, evidence = block
    answers = np.zeros((len(evidence), answer_size), dtype) if shared_answers is None else shared_answers[cases]
    statistics = np.zeros((len(evidence), STATISTIC_COUNT))
    solver(evidence, answers, statistics)
    return answers, statistics


def _read_answers(answers: FileArray, answer_shape: Shape, cases: slice) -> np.ndarray:
    return answers[cases].reshape(-1, *answer_shape)


def split_cases(batch: Batch, runtime: Runtime, work_bytes: int) -> list[slice]:
    """Split the cases into blocks, as many for each worker, if a case needs `work_bytes` besides its evidence."""
    budget = runtime.budget
    budget.require(work_bytes * min(batch.count, budget.threads), "one case on each thread")
    # Rounded to a power of two, so that a job that is begun again is split in the same way and can resume.
    block_bytes = min(_MAX_BLOCK_BYTES, 2 ** int(math.log2(budget.per_task / 4)))
    case_bytes = work_bytes + 3 * batch.matrix.shape[1] * batch.matrix.dtype.itemsize
    max_cases = max(1, block_bytes // case_bytes)
    workers = max(1, min(runtime.threads, batch.count * math.prod(batch.shape) // _MIN_BLOCK_VARIABLES))
    blocks_per_worker = math.ceil(batch.count / (workers * max_cases))
    block_cases = math.ceil(batch.count / (workers * blocks_per_worker))
    # The kernels solve `LANES` cases at once, in the elements of a vector, so a multiple of that wastes nothing.
    if block_cases > LANES // 2 and max_cases >= LANES:
        block_cases = math.ceil(block_cases / LANES) * LANES
    return list(cut_range(batch.count, block_cases))


def make_blocks(batch: Batch, runtime: Runtime, slices: list[slice], cache_bytes: int = 0) -> Blocks:
    """Make these slices of the cases into blocks. Given their total size, as many as fit stay in memory."""
    loaders = [(cases, partial(_load_block, cases, batch.make_loader(cases))) for cases in slices]
    return Blocks(runtime, loaders, cache_bytes)


def _load_block(cases: slice, load: Callable[[], np.ndarray]) -> Block:
    return Block(cases, load())


def hash_evidence(block: Block, _: None) -> int:
    """Hash the entries by position and not by label, since the answers come in the order of the rows."""
    cases, values = block
    row_keys = pd.util.hash_array(np.arange(cases.start, cases.stop))
    column_keys = pd.util.hash_array(-1 - np.arange(values.shape[1]))
    return hash_block(values, row_keys, column_keys)
