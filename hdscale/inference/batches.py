"""A batch of cases cut into blocks, solved on the runtime, and gathered in memory or in a scratch file."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hdscale.execution.blocks import Blocks
from hdscale.execution.executor import Runtime
from hdscale.execution.progress import report
from hdscale.inference.evidence import Batch
from hdscale.inference.kernels.messages import FIGURES
from hdscale.jit.vectors import LANES
from hdscale.store.blocks import Block
from hdscale.store.fingerprint import block_hash, fingerprint
from hdscale.store.results import by_rows
from hdscale.store.spool import FileArray

# Larger blocks gain nothing, and a block of fewer answers than this is not worth a task.
_MOST_BYTES, _LEAST_ANSWERS = 2**27, 2**12
# Fill in some rows' answers and figures from their evidence.
Solver = Callable[[np.ndarray, np.ndarray, np.ndarray], None]


def cut(batch: Batch, runtime: Runtime, row_bytes: int) -> list[slice]:
    """Blocks of whole packs where memory allows, as many for each worker.

    The budget counts in powers of two, so that a job begun again is cut the same way and can resume.
    """
    allowance = min(_MOST_BYTES, 2 ** int(math.log2(runtime.budget.per_task / 4)))
    case_bytes = row_bytes + 3 * batch.matrix.shape[1] * batch.matrix.dtype.itemsize
    runtime.budget.require(row_bytes * min(batch.count, runtime.budget.threads), "one case on each thread")
    most = max(1, allowance // case_bytes)
    workers = max(1, min(runtime.workers, batch.count * math.prod(batch.shape) // _LEAST_ANSWERS))
    step = -(-batch.count // (workers * -(-batch.count // (workers * most))))
    if step > LANES // 2 and most >= LANES:
        step = -(-step // LANES) * LANES
    return [slice(at, min(at + step, batch.count)) for at in range(0, batch.count, step)]


def blocks_of(batch: Batch, runtime: Runtime, cuts: list[slice], held: int = 0) -> Blocks:
    return Blocks(runtime, [(rows, partial(_numbered, rows, batch.loader(rows))) for rows in cuts], held)


def _numbered(rows: slice, load: Callable[[], np.ndarray]) -> Block:
    return Block(rows, load())


def hash_block(block: Block, _: None) -> int:
    """Answers come in the order of the rows, so here an entry is known by its place and not by its labels."""
    rows, values = block
    row_keys = pd.util.hash_array(np.arange(rows.start, rows.stop))
    return block_hash(values, row_keys, pd.util.hash_array(-1 - np.arange(values.shape[1])))


def _solve(
    block: Block, _: None, solver: Solver, width: int, dtype: Any, whole: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    rows, evidence = block
    values = np.zeros((len(evidence), width), dtype) if whole is None else whole[rows]
    figures = np.zeros((len(evidence), FIGURES))
    solver(evidence, values, figures)
    return values, figures


def solve(
    batch: Batch, runtime: Runtime, solver: Solver, shape: tuple[int, ...], dtype: Any, identity: Any
) -> tuple[Any, np.ndarray, str]:
    """Every case's answer, in `shape`, and figures; and the evidence's fingerprint.

    `identity` is all that the answers depend on beside the evidence.
    """
    width, budget = math.prod(shape), runtime.local.budget
    row_bytes = width * np.dtype(dtype).itemsize
    # A case has its figures, and in the result a few copies of them.
    budget.reserve(8 * (FIGURES + 2) * batch.count, f"the figures of {batch.count:,} cases")
    cuts = cut(batch, runtime, row_bytes)
    mark = fingerprint(blocks_of(batch, runtime, cuts).sum(hash_block, None))
    in_memory = batch.single or budget.keep(batch.count * row_bytes)
    answers: Any = (np.zeros if in_memory else FileArray)((batch.count, width), dtype)
    # Threads write their own rows in place, since a copy would take as long as the messages do.
    whole = answers if in_memory and runtime is runtime.local else None

    def produce(done: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if done < len(cuts):
            yield from blocks_of(batch, runtime, cuts[done:]).stream(_solve, None, solver, width, dtype, whole)

    figures = np.empty((batch.count, FIGURES))
    checkpoint = runtime.checkpoint.within("infer", mark, identity, cuts, batch.matrix.shape)
    # Answers that are held in any case cost nothing while they wait to be saved.
    parts = checkpoint.resumed(produce, lambda part: part[0].nbytes * (whole is None))
    for rows, (values, own) in zip(cuts, parts, strict=True):
        answers[rows], figures[rows] = values, own
        report("cases solved", rows.stop, batch.count)
    if in_memory:
        return answers.reshape(-1, *shape), figures, mark
    step = max(1, min(2**22, budget.per_task // 32) // width)
    return by_rows(partial(_shaped, answers, shape), (batch.count, *shape), dtype, step), figures, mark


def _shaped(answers: FileArray, shape: tuple[int, ...], rows: slice) -> np.ndarray:
    return answers[rows].reshape(-1, *shape)
