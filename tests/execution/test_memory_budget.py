"""What a job allocates, against the budget that it is given."""

import tracemalloc
from contextlib import contextmanager

import dask
import numpy as np
import pytest
import scipy.sparse

import hdscale
from hdscale.execution.budget import MIB, Budget, resident_bytes
from hdscale.execution.runtime import Runtime
from hdscale.graph.weighting import Bootstrap, RowMetadata
from hdscale.store.external_sort import BATCH_ENTRIES, EntryBatch, EntrySorter, iter_batches
from hdscale.store.labels import hash_labels, make_axis, rehash_with_salt
from hdscale.store.matrix import SparseMatrix


@pytest.fixture
def within(monkeypatch):
    """Gives jobs on two threads a budget of `size` bytes, and checks that all they allocate stays under it."""

    @contextmanager
    def budgeted(size):
        monkeypatch.setattr("hdscale.execution.runtime.free_memory", lambda *_: size)
        tracemalloc.start()
        try:
            with dask.config.set(num_workers=2):
                yield
            assert tracemalloc.get_traced_memory()[1] < size
        finally:
            tracemalloc.stop()

    return budgeted


def table(rows):
    generator = np.random.default_rng(0)
    return generator.standard_normal((rows, 3), np.float32) + generator.standard_normal((rows, 1), np.float32)


def sorted_entries(rows, columns, shape, places=None):
    entries = EntrySorter(Runtime())
    for first in range(0, len(rows), 2**16):
        part = slice(first, first + 2**16)
        entries.add(EntryBatch(rows[part], columns[part], np.ones(len(rows[part]), np.float32)))
    return entries.sort_into_matrix(make_axis(shape[0]), make_axis(shape[1]), "missing", places)


def test_a_job_is_refused_when_reading_has_used_the_memory(monkeypatch):
    monkeypatch.setattr("hdscale.execution.runtime.resident_bytes", lambda: 200 * MIB)
    runtime = Runtime("1GiB")
    monkeypatch.setattr("hdscale.execution.runtime.resident_bytes", lambda: 850 * MIB)
    runtime.remeasure_memory()
    assert runtime.budget.free < (1024 - 850 - 64) * MIB
    monkeypatch.setattr("hdscale.execution.runtime.resident_bytes", lambda: 1000 * MIB)
    with pytest.raises(hdscale.InputError, match=r"left 800.00 MiB in memory.*needs at least 88.00 MiB more"):
        runtime.remeasure_memory()


def test_reservations_add_up():
    budget = Budget(100 * MIB, 2)
    budget.reserve(40 * MIB, "the first array")
    budget.reserve(40 * MIB, "the second array")
    assert budget.room_to_keep + 2 * budget.per_task <= 20 * MIB
    with pytest.raises(hdscale.InputError, match="the third array needs"):
        budget.reserve(40 * MIB, "the third array")


def test_rows_of_one_entry_are_sorted_in_little_more_than_their_pointers(within):
    count = 2 * 10**6
    rows, columns = np.random.default_rng(0).permutation(count).astype(np.int32), np.arange(count, dtype=np.int32) % 9
    sorted_entries(rows[:9] % 9, columns[:9], (9, 9))
    with within(18 * count):
        matrix = sorted_entries(rows, columns, (count, 9))
    assert np.array_equal(matrix.indptr, np.arange(count + 1))
    assert np.array_equal(matrix.indices[:][rows], columns)


def test_a_row_too_long_to_sort_is_refused_before_it_is_read(within):
    columns = np.arange(10**6, dtype=np.int32)[::-1]
    rows = np.zeros_like(columns)
    with within(16 * MIB), pytest.raises(hdscale.InputError, match=r"1,000,000 entries in 1 row.* needs 45.* MiB"):
        sorted_entries(rows, columns, (1, 10**6))


def test_positions_that_share_a_row_are_all_counted():
    rows, columns = np.arange(3, dtype=np.int32), np.array([0, 0, 1], np.int32)
    matrix = sorted_entries(rows, columns, (2, 2), (np.array([0, 1, 0], np.int32), np.arange(2, dtype=np.int32)))
    assert (matrix.indptr.tolist(), matrix.notes) == ([0, 2, 3], ())


def test_a_long_row_is_split_between_batches():
    indptr = np.array([0, 1, 1, 2 * BATCH_ENTRIES + 5, 2 * BATCH_ENTRIES + 7])
    indices = np.arange(indptr[-1], dtype=np.int32)
    matrix = SparseMatrix(
        rows=make_axis(4), columns=make_axis(len(indices)), indptr=indptr, indices=indices, data=indices, absent="zero"
    )
    parts = list(iter_batches(matrix))
    assert max(len(part.rows) for part in parts) <= BATCH_ENTRIES
    assert np.array_equal(np.concatenate([part.rows for part in parts]), np.repeat(np.arange(4), np.diff(indptr)))
    assert np.array_equal(np.concatenate([part.columns for part in parts]), indices)


def test_a_bootstrap_of_many_rows_draws_the_same_rows_in_less_memory(within):
    count = 1_500_000
    rows = RowMetadata(hash_labels(make_axis(count).index), None, None, seed=0)
    with within(16 * count):
        _, repeats = Bootstrap(3)(rows)
    order = np.argsort(rehash_with_salt(rows.keys, 1 + 2**22), kind="stable")
    drawn = np.random.default_rng([0, 3]).integers(count, size=count)
    assert np.array_equal(repeats, np.bincount(order[drawn], minlength=count))


def test_resampling_runs_on_fewer_threads_before_it_is_refused(within):
    data = table(10**6)
    hdscale.select_graph(data[:100], penalty=0.1, bootstrap=2)
    with within(32 * MIB):
        fit = hdscale.select_graph(data, penalty=0.1, bootstrap=2)
    assert fit["frequency"].values.tolist() == [1, 1, 1]
    with within(18 * MIB), pytest.raises(hdscale.InputError, match=r"1,000,000 .* needs"):
        hdscale.select_graph(data, penalty=0.1, bootstrap=2)


@pytest.mark.filterwarnings("ignore::hdscale.HdscaleWarning")
def test_the_factors_of_a_tall_decomposition_wait_on_disk(within):
    data, options = table(400_000), {"penalty": 800, "sparse_penalty": 3, "max_iter": 2}
    expected = hdscale.decompose(data, **options)
    with within(16 * MIB), pytest.raises(hdscale.InputError, match="scoring 2,000,000 rows"):
        hdscale.decompose(np.broadcast_to(data[:1], (2 * 10**6, 3)), **options)
    with within(24 * MIB):
        fit = hdscale.decompose(data, **options)
    for name in ("u", "s", "v", "row_score"):
        np.testing.assert_allclose(fit[name], expected[name], rtol=1e-3, atol=1e-4)


@pytest.mark.filterwarnings("ignore::hdscale.HdscaleWarning")
def test_blocks_of_short_rows_leave_room_for_the_rows_state(within):
    count, generator = 200_000, np.random.default_rng(0)
    pairs = np.arange(count), generator.integers(50, size=count)
    ratings = scipy.sparse.csr_array((generator.normal(size=count), pairs))
    options = {"penalty": 1, "max_rank": 2, "max_iter": 3}
    hdscale.complete(ratings[:500], **options)
    with within(28 * MIB):
        fit = hdscale.complete(ratings, **options)
    assert fit["u"].shape == (count, 2)


def test_a_simulation_is_refused_before_it_allocates(within):
    with within(8 * MIB), pytest.raises(hdscale.InputError, match=r"simulating 1,000 x 2,000,000 .* needs"):
        hdscale.simulate.ratings(1000, 2 * 10**6, 10_000, memory_limit=resident_bytes() + 300 * MIB)
