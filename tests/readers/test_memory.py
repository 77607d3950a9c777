"""Very wide lines and very many labels cost about what their text costs, and count against the budget."""

import tracemalloc

import numpy as np
import pytest

import hdscale
from hdscale.execution.runtime import Runtime
from hdscale.readers.formats import delimited, text_stream
from hdscale.readers.layouts import row_labels
from hdscale.readers.options import ReadOptions
from hdscale.readers.source import as_matrix
from tests.inputs import matrix_of, saved, table_of

WIDTH = 21_000


def wide_text(values, quote=""):
    header = ",".join(f"{quote}g{at}{quote}" for at in range(values.shape[1]))
    lines = (f"{quote}s{at}{quote},{','.join(row)}\n" for at, row in enumerate(values.astype(str)))
    return f"{quote}id{quote},{header}\n{''.join(lines)}"


def read_with(free, path):
    runtime = Runtime()
    runtime.budget.free = free
    return as_matrix(path, ReadOptions(), runtime)


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_part_of_very_wide_lines_has_no_object_for_each_column(tmp_path, quote):
    values = np.random.default_rng(0).integers(0, 3, (4, WIDTH))
    content = wide_text(values, quote)
    np.testing.assert_array_equal(table_of(path := saved(tmp_path / "t.csv", content)), values)
    (load,) = delimited.open_delimited(path, ReadOptions()).loaders(list(range(WIDTH)))
    tracemalloc.start()
    try:
        part = load()
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(part.columns) == WIDTH
    assert held < 8 * WIDTH
    with pytest.raises(hdscale.InputError, match="line 6 has 3 fields"):
        matrix_of(saved(path, content + f"{quote}s{quote},1,2\n"))


def test_lines_too_wide_for_the_budget_are_refused_with_their_size(tmp_path):
    path = saved(tmp_path / "t.csv", wide_text(np.ones((3, WIDTH), int)))
    with pytest.raises(hdscale.InputError, match=r"the 21,001 columns of .* needs 10.25 MiB"):
        read_with(2**23, path)


@pytest.fixture
def tall(tmp_path):
    return saved(tmp_path / "t.csv", "id,a,b\n" + "".join(f" {at:053x},1,2\n" for at in range(20_000)))


def test_text_labels_reach_the_axis_with_no_object_for_each(tall, monkeypatch):
    peaks, axis = [], row_labels.make_axis

    def measured_axis(labels):
        peaks.append(tracemalloc.get_traced_memory()[1])
        return axis(labels)

    monkeypatch.setattr(text_stream, "PIECE_BYTES", 2**15)
    assert matrix_of(tall).rows.index[-1] == f"{19_999:053x}"
    monkeypatch.setattr(row_labels, "make_axis", measured_axis)
    tracemalloc.start()
    try:
        matrix_of(tall)
    finally:
        tracemalloc.stop()
    # A Python string of 53 characters takes over 100 bytes.
    assert peaks[0] < 100 * 20_000


def test_labels_too_large_for_the_budget_are_refused_with_their_whole_size(tall, monkeypatch):
    monkeypatch.setattr(text_stream, "PIECE_BYTES", 2**17)
    with pytest.raises(hdscale.InputError, match=r"the labels of 20,000 rows needs 2\.3\d MiB"):
        read_with(2**20, tall)
