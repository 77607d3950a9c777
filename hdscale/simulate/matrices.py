"""Ratings with skewed counts, and low-rank matrices with outliers."""

from typing import Any

import numpy as np
import xarray as xr

from hdscale.errors import InputError, check_choice, check_count, check_number
from hdscale.execution.blocks import spans
from hdscale.execution.budget import require_memory
from hdscale.execution.progress import report
from hdscale.execution.running import running
from hdscale.inference.kernels.sampling import distinct_draws
from hdscale.linalg.kernels.sweeps import pair_products
from hdscale.linalg.runs import offsets
from hdscale.simulate.output import Simulation, deliver, dense_rows
from hdscale.store.labels import axis
from hdscale.store.matrix import Csr, SparseMatrix, as_scipy
from hdscale.store.ownership import check_target
from hdscale.store.spool import Spool

# What a task needs for each rating that it draws.
_ENTRY_BYTES = 80


def _factors(
    rows: int, columns: int, rank: int, spectrum: np.ndarray, seed: int, memory_limit: Any, extra: tuple[int, int]
) -> tuple[np.random.Generator, np.ndarray, np.ndarray]:
    """Gaussian factors whose product has entries of variance 1 and singular values in about these proportions.

    `extra` gives the bytes that the caller will need beside them, for each row and for each column.
    """
    for name, value in (("rows", rows), ("columns", columns), ("rank", rank)):
        check_count(name, value)
    size = rows * (4 * rank + extra[0]) + columns * (8 * rank + extra[1])
    require_memory(memory_limit, size, f"simulating {rows:,} x {columns:,} at rank {rank}")
    generator = np.random.default_rng(check_count("seed", seed, least=0))
    left, right = (generator.standard_normal((size, rank), np.float32) for size in (rows, columns))
    return generator, left, right * (spectrum / np.linalg.norm(spectrum)).astype(np.float32)


def _row_counts(activity: np.ndarray, entries: int, most: int) -> np.ndarray:
    """Counts from 1 to `most`, in proportion to `activity` as far as that allows, that sum to `entries`."""
    low, high = 0.0, most / activity.min()
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if np.clip(middle * activity, 1, most).sum() < entries else (low, middle)
    return np.diff(np.rint(np.append(0, np.cumsum(np.clip(high * activity, 1, most)))).astype(np.int64))


def ratings(
    rows: int = 2000,
    columns: int = 500,
    entries: int = 100_000,
    *,
    rank: int = 10,
    noise: float = 0.7,
    skew: float = 1.0,
    stars: bool = True,
    held_out: float = 0.1,
    out: Any = None,
    held_out_to: Any = None,
    memory_limit: Any = None,
    seed: int = 0,
) -> Simulation:
    """`entries` ratings to train on, and `held_out` times as many again: 3.5, plus offsets, a low-rank part and noise.

    Rows' and columns' counts are log-normal, with `skew` 1 about as uneven as Netflix's and 0 even. With
    `stars`, values are rounded and clipped to 1 to 5. `held_out_to` stores the held-out entries.
    """
    spectrum = np.arange(1, check_count("rank", rank) + 1) ** -0.5
    # A row has an offset and counts, and a column about fifty places in the urn that columns are drawn from.
    generator, left, right = _factors(rows, columns, rank, spectrum, seed, memory_limit, extra=(48, 232))
    for name, value in (("noise", noise), ("skew", skew), ("held_out", held_out)):
        check_number(name, value, zero=True, most=1e6 if name == "noise" else 2)
    most = int(0.9 * columns / (1 + held_out))
    if not rows <= check_count("entries", entries) <= rows * most:
        raise InputError(f"entries must be between {rows:,} and {rows * most:,} for this shape, not {entries:,}")
    for target in (out, held_out_to):
        if target is not None:
            check_target(target, matrix=True)
    right *= 0.6
    row_offset, column_offset = (0.4 * generator.standard_normal(size) for size in (rows, columns))
    most = min(most, max(columns // 3, 3 * entries // rows))
    kept = _row_counts(generator.lognormal(0, 1.1 * skew, rows), entries, most)
    counts = kept + np.floor(held_out * kept + generator.random(rows) * (held_out > 0)).astype(np.int64)
    popularity = generator.lognormal(0, 1.6 * skew, columns)
    urn = np.repeat(np.arange(columns, dtype=np.int32), np.ceil(50 * popularity / popularity.mean()).astype(int))

    def make(span: slice) -> list[Csr]:
        own = np.random.default_rng([seed, 1, span.start])
        indptr = np.append(0, np.cumsum(counts[span]))
        block = Csr(indptr, np.empty(indptr[-1], np.int32), np.empty(0))
        distinct_draws(indptr, urn, columns, int(own.integers(2**62)), block.indices)
        row = block.rows
        values = (
            3.5
            + row_offset[span][row]
            + column_offset[block.indices]
            + noise * own.standard_normal(len(row), np.float32)
        )
        pair_products(left[span], right, row, block.indices, values)
        block = block._replace(data=(np.clip(np.rint(values), 1, 5) if stars else values).astype(np.float32))
        # Popular columns tend to be drawn first, so the held-out ones are spread evenly along the row.
        step, phase = ((counts[span] - kept[span]) / counts[span])[row], own.random(len(indptr) - 1)[row]
        place = np.arange(len(row)) - indptr[row]
        held = np.floor((place + 1) * step + phase) > np.floor(place * step + phase)
        parts = [as_scipy(block.select(mask), columns).sorted_indices() for mask in (~held, held)]
        return [Csr(part.indptr, part.indices, part.data) for part in parts]

    with running(memory_limit) as runtime:
        cuts = spans(offsets(counts), 2**19, 2**19, 1)
        purpose = f"simulating the ratings of {rows:,} rows"
        runtime.local.budget.reserve(8 * rows, purpose)
        runtime.local.fit_tasks(_ENTRY_BYTES * max(int(counts[span].sum()) for span in cuts), purpose)
        spools = [
            [Spool(dtype, runtime.budget.room // 16) for dtype in (np.int64, np.int32, np.float32)] for _ in range(2)
        ]
        for span, parts in zip(cuts, runtime.local.map(make, [(span,) for span in cuts]), strict=True):
            for own_spools, part in zip(spools, parts, strict=True):
                for spool, values in zip(own_spools, (np.diff(part.indptr), *part[1:]), strict=True):
                    spool.append(values)
            report("rows simulated", span.stop, rows)
        views = []
        for target, own_spools in zip((out, held_out_to), spools, strict=True):
            sizes, indices, data = (spool.finish() for spool in own_spools)
            indptr = offsets(sizes[:])
            matrix = SparseMatrix(
                rows=axis(rows), columns=axis(columns), indptr=indptr, indices=indices, data=data, absent="missing"
            )
            views.append(deliver(matrix, target, runtime.budget))
    truth: dict[str, Any] = {"left": (("row", "component"), left), "right": (("column", "component"), right)}
    truth |= {"row_offset": ("row", row_offset), "column_offset": ("column", column_offset)}
    return Simulation(views[0], xr.Dataset(truth, attrs={"mean": 3.5, "noise": noise}), views[1])


def low_rank_sparse(
    rows: int = 1000,
    columns: int = 200,
    *,
    rank: int = 5,
    outliers: float = 0.1,
    size: float = 10.0,
    noise: float = 0.0,
    condition: float = 1.0,
    sparsity: str = "entries",
    out: Any = None,
    memory_limit: Any = None,
    seed: int = 0,
) -> Simulation:
    """`left @ right.T`, with entries of variance 1, plus Gaussian noise, plus outliers uniform on `(-size, size)`.

    `outliers` is the share of the entries, columns or rows that are corrupted. The truth marks such columns or rows.
    """
    check_choice("sparsity", sparsity, ("entries", "columns", "rows"))
    check_number("outliers", outliers, zero=True, most=1)
    spectrum = np.geomspace(1, 1 / check_number("condition", condition), check_count("rank", rank))
    generator, left, right = _factors(rows, columns, rank, spectrum, seed, memory_limit, extra=(10, 10))
    bad_rows, bad_columns = (
        generator.permutation(count) < round(outliers * count) * (sparsity == name)
        for name, count in (("rows", rows), ("columns", columns))
    )

    def make(span: slice) -> np.ndarray:
        own, block = np.random.default_rng([seed, 1, span.start]), left[span] @ right.T
        hit = (
            own.random(block.shape, np.float32) < outliers
            if sparsity == "entries"
            else bad_rows[span, None] | bad_columns
        )
        block[hit] += own.uniform(-size, size, int(hit.sum()))
        return block + noise * own.standard_normal(block.shape, np.float32) if noise else block

    truth = {"left": (("row", "component"), left), "right": (("column", "component"), right)}
    marks = {"row_outlier": ("row", bad_rows), "column_outlier": ("column", bad_columns)}
    return Simulation(
        dense_rows(make, (rows, columns), np.float32, out, memory_limit),
        xr.Dataset({**truth, **marks}, attrs={"noise": noise}),
    )
