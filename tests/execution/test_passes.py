"""Passes over blocks: how rows are split, what stays in memory, and what is reported."""

import gc
import subprocess
import sys
from functools import partial

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdscale
from hdscale.execution.blocks import Blocks, BlockStates, map_leaves, split_rows
from hdscale.execution.progress import listen_to_progress
from hdscale.execution.running import choose_runtime
from hdscale.jit.vectors import ALIGNMENT, LANES, aligned_zeros


@given(st.lists(st.integers(0, 50), min_size=1, max_size=200), st.integers(1, 500), st.integers(1, 5))
def test_spans_cover_every_row_once_within_the_limit(sizes, most, workers):
    cuts = split_rows(np.append(0, np.cumsum(sizes)), most, 1, workers)
    assert [row for span in cuts for row in range(span.start, span.stop)] == list(range(len(sizes)))
    assert max(sum(sizes[span]) for span in cuts) <= most + max(sizes)


@pytest.mark.parametrize(("size", "loads"), [(1, 6), (10**15, 18)])
def test_blocks_load_once_only_if_they_fit_and_state_can_spill(tmp_path, size, loads):
    loaded = []

    def load(value):
        loaded.append(value)
        return value

    with dask.config.set({"temporary-directory": str(tmp_path), "num_workers": 2}), choose_runtime() as runtime:
        blocks = Blocks(runtime, [(slice(value, value + 1), partial(load, value)) for value in range(6)], size)
        state, total = blocks.update(lambda block, _, power: (block**power, (block, [block])), None, 2, spill=True)
        assert (total[0], sorted(total[1]), len(list(tmp_path.glob("*/tmp*")))) == (15, list(range(6)), 6)
        assert blocks.sum(lambda block, square: square - block, state) == 40
        assert list(blocks.stream(lambda _, square: square, state)) == [0, 1, 4, 9, 16, 25]
    assert len(loaded) == loads
    del state
    gc.collect()
    assert not list(tmp_path.glob("*/tmp*"))


def test_a_worker_realigns_padded_arrays_inside_tuples():
    from hdscale.execution.workers import _realign

    shifted = aligned_zeros((1 + 6 * LANES,), np.float32)[1:]
    shifted[:] = np.arange(6 * LANES)
    sent = BlockStates((shifted.reshape(6, LANES), shifted.reshape(2, 3, LANES), shifted.reshape(-1, 3), None))
    received = map_leaves(_realign, sent)
    assert isinstance(received, BlockStates)
    assert [array.ctypes.data % ALIGNMENT for array in received.groups[:3]] == [0, 0, 4]
    assert all(map(np.array_equal, sent.groups, received.groups, strict=True))


def test_progress_reaches_a_listener():
    events = []
    with listen_to_progress(events.append):
        hdscale.select_graph(hdscale.simulate.ising().data, bootstrap=3)
    assert [(event.done, event.total) for event in events if event.stage == "bootstrap samples"] == [
        (1, 3),
        (2, 3),
        (3, 3),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_the_memory_limit_holds_for_a_store_larger_than_it(tmp_path):
    hdscale.simulate.low_rank_sparse(80_000, 2000, rank=3, outliers=0, out=tmp_path / "big.zarr")
    script = (
        "import sys, hdscale; hdscale.partial_svd(sys.argv[1], 3, memory_limit='550MiB'); "
        "print(open('/proc/self/status').read())"
    )
    status = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "big.zarr"], capture_output=True, text=True, check=True
    ).stdout
    assert int(status.split("VmHWM:")[1].split()[0]) < 550 * 1024 < 80_000 * 2000 * 4 / 1024
