"""Sparse ratings from a low-rank model, in which the rows' and columns' numbers of ratings are log-normal."""

import numpy as np

from hdscale.declarations.shared import Size
from hdscale.execution.blocks import split_rows
from hdscale.execution.progress import report_progress
from hdscale.execution.running import choose_runtime
from hdscale.inference.kernels.sampling import draw_distinct_columns
from hdscale.linalg.kernels.sweeps import pair_products
from hdscale.linalg.segments import segment_offsets
from hdscale.simulate.low_rank import draw_factors, require_factor_memory
from hdscale.simulate.options import RatingsOptions
from hdscale.simulate.output import Outputs, RatingsSimulation, deliver_matrix, deliver_truth
from hdscale.store.labels import make_axis
from hdscale.store.matrix import Csr, SparseMatrix, as_scipy
from hdscale.store.scratch_arrays import GrowingArray

_MEAN_RATING = 3.5
# The standard deviations of the low-rank part's entries and of the offsets.
_LOW_RANK_SCALE = 0.6
_OFFSET_SCALE = 0.4
# Columns are drawn from an urn, in which one of average popularity has this many places.
_URN_PLACES = 50
# What a task needs for each rating that it draws, and about how many it draws.
_ENTRY_BYTES = 80
_BLOCK_ENTRIES = 2**19


def simulate_ratings(options: RatingsOptions, outputs: Outputs, memory_limit: Size | None) -> RatingsSimulation:
    """Draw the model, then its training and held-out ratings in blocks of rows."""
    shape = (options.rows, options.columns)
    # A row has an offset and counts. A column has an offset, a popularity and its places in the urn.
    require_factor_memory(shape, options.rank, memory_limit, row_bytes=48, column_bytes=32 + 4 * _URN_PLACES)
    model = _RatingModel(options)
    with choose_runtime(memory_limit) as runtime:
        blocks = split_rows(segment_offsets(model.counts), _BLOCK_ENTRIES, _BLOCK_ENTRIES, 1)
        purpose = f"simulating the ratings of {options.rows:,} rows"
        runtime.local.budget.reserve(8 * options.rows, purpose)
        runtime.local.make_room_for_tasks(_ENTRY_BYTES * max(int(model.counts[rows].sum()) for rows in blocks), purpose)
        training = _SparseRows(runtime.budget.room_to_keep // 16)
        held_out = _SparseRows(runtime.budget.room_to_keep // 16)
        drawn = runtime.local.map(model.draw_rows, [(rows,) for rows in blocks])
        for rows, (training_block, held_out_block) in zip(blocks, drawn, strict=True):
            training.append(training_block)
            held_out.append(held_out_block)
            report_progress("rows simulated", rows.stop, options.rows)
        data = deliver_matrix(training.finish(shape), outputs.data, runtime.budget)
        held_out_data = deliver_matrix(held_out.finish(shape), outputs.held_out, runtime.budget)
    parameters = {
        "left": model.left,
        "right": model.right,
        "row_offset": model.row_offset,
        "column_offset": model.column_offset,
    }
    truth = deliver_truth(parameters, outputs.truth, mean=_MEAN_RATING, noise=options.noise)
    return RatingsSimulation(data, truth, held_out_data)


class _RatingModel:
    """The factors and offsets, each row's number of ratings, and how popular each column is."""

    def __init__(self, options: RatingsOptions) -> None:
        self._options = options
        rows, columns = options.rows, options.columns
        generator = np.random.default_rng(options.seed)
        self.left, self.right = draw_factors(generator, (rows, columns), np.arange(1, options.rank + 1) ** -0.5)
        self.right *= _LOW_RANK_SCALE
        self.row_offset = _OFFSET_SCALE * generator.standard_normal(rows)
        self.column_offset = _OFFSET_SCALE * generator.standard_normal(columns)

        most = min(options.max_per_row, max(columns // 3, 3 * options.entries // rows))
        self._training_counts = _apportion(generator.lognormal(0, 1.1 * options.skew, rows), options.entries, most)
        # Rounding at random keeps the share of held-out ratings right on average.
        held_out_counts = np.floor(options.held_out * self._training_counts + generator.random(rows))
        self.counts = self._training_counts + held_out_counts.astype(np.int64)

        popularity = generator.lognormal(0, 1.6 * options.skew, columns)
        places = np.ceil(_URN_PLACES * popularity / popularity.mean()).astype(int)
        self._urn = np.repeat(np.arange(columns, dtype=np.int32), places)

    def draw_rows(self, rows: slice) -> list[Csr]:
        """The training ratings and the held-out ratings of these rows."""
        options = self._options
        generator = np.random.default_rng([options.seed, 1, rows.start])
        indptr = np.append(0, np.cumsum(self.counts[rows]))
        block = Csr(indptr, np.empty(indptr[-1], np.int32), np.empty(0))
        draw_distinct_columns(indptr, self._urn, options.columns, int(generator.integers(2**62)), block.indices)
        row = block.rows
        values = (
            _MEAN_RATING
            + self.row_offset[rows][row]
            + self.column_offset[block.indices]
            + options.noise * generator.standard_normal(len(row), np.float32)
        )
        pair_products(self.left[rows], self.right, row, block.indices, values)
        if options.stars:
            values = np.clip(np.rint(values), 1, 5)
        block = block._replace(data=values.astype(np.float32))

        # Popular columns tend to be drawn first, so the held-out ones are spread evenly along the row.
        share = ((self.counts[rows] - self._training_counts[rows]) / self.counts[rows])[row]
        phase = generator.random(len(indptr) - 1)[row]
        place = np.arange(len(row)) - indptr[row]
        is_held_out = np.floor((place + 1) * share + phase) > np.floor(place * share + phase)
        parts = [as_scipy(block.select(mask), options.columns).sorted_indices() for mask in (~is_held_out, is_held_out)]
        return [Csr(part.indptr, part.indices, part.data) for part in parts]


def _apportion(activity: np.ndarray, total: int, most: int) -> np.ndarray:
    """Counts from 1 to `most` that sum to `total`, and are otherwise in proportion to `activity`."""
    # Bisect for the constant of proportionality.
    low, high = 0.0, most / activity.min()
    for _ in range(60):
        middle = (low + high) / 2
        if np.clip(middle * activity, 1, most).sum() < total:
            low = middle
        else:
            high = middle
    # Rounding the running sum, rather than each count, keeps the total.
    return np.diff(np.rint(np.append(0, np.cumsum(np.clip(high * activity, 1, most)))).astype(np.int64))


class _SparseRows:
    """A sparse matrix that grows by blocks of rows. Each of its arrays moves to disk once it passes `room` bytes."""

    def __init__(self, room: int) -> None:
        self._counts = GrowingArray(np.int64, room)
        self._indices = GrowingArray(np.int32, room)
        self._values = GrowingArray(np.float32, room)

    def append(self, block: Csr) -> None:
        self._counts.append(np.diff(block.indptr))
        self._indices.append(block.indices)
        self._values.append(block.data)

    def finish(self, shape: tuple[int, int]) -> SparseMatrix:
        return SparseMatrix(
            rows=make_axis(shape[0]),
            columns=make_axis(shape[1]),
            indptr=segment_offsets(self._counts.finish()[:]),
            indices=self._indices.finish(),
            data=self._values.finish(),
            absent="missing",
        )
