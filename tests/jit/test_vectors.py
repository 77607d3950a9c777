"""The vector operations give NumPy's answers, on vectors and on the plain numbers that can stand in for them."""

from typing import NamedTuple

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numba.core.errors import TypingError

from hdscale.jit import compiling
from hdscale.jit.exp_log import EXP_CUTOFF, exp, log
from hdscale.jit.pointers import as_pointer, gather, lane_numbers, scatter, with_pointers, work_array
from hdscale.jit.vectors import (
    ALIGNMENT,
    LANES,
    any_lane,
    copy_padded,
    get_lane,
    load,
    maximum,
    splat,
    store,
    sum_lanes,
    transpose_square,
    where,
)

compile_uncached = numba.njit(**compiling._OPTIONS)
FLOATS = [np.float32, np.float64]


def numbers(dtype, shape, low=-64, high=64):
    return arrays(dtype, shape, elements=st.floats(low, high, width=32, allow_subnormal=False))


@compile_uncached
def apply_operators(buffer):
    work = as_pointer(buffer)
    a, b = work[0], work[1]
    work[2], work[3], work[4], work[5] = a + b, 2 - a, a * b, a / (b * b + 1)
    work[6] = maximum(a, b)
    work[7] = where((a < b) & (a > 0), a, -1)
    work[8] = where(a <= b, splat(work, 1), 0) + where(a == b, splat(work, 2), 0)
    a -= b
    work[9] = a
    return any_lane(a > 0)


@pytest.mark.parametrize(("dtype", "cases"), [(np.float32, LANES), (np.float64, LANES), (np.float64, 1)])
@given(st.data())
def test_operators_work_lane_by_lane(dtype, cases, data):
    work = work_array(10, cases, dtype)
    a, b = work[:2] = data.draw(numbers(dtype, work[:2].shape))
    assert apply_operators(work) == np.any(a > b)
    masked = np.where((a < b) & (a > 0), a, -1)
    expected = [a + b, 2 - a, a * b, a / (b * b + 1), np.maximum(a, b), masked, (a <= b) + 2 * (a == b), a - b]
    np.testing.assert_allclose(work[2:], expected, rtol=4 * np.finfo(dtype).eps, atol=np.finfo(dtype).tiny)


@compile_uncached
def apply_exp_and_log(buffer):
    work = as_pointer(buffer)
    work[0], work[1] = exp(work[0]), log(work[1])


@pytest.mark.parametrize(
    ("dtype", "cases", "rtol"), [(np.float32, LANES, 1e-5), (np.float64, LANES, 1e-13), (np.float64, 1, 1e-13)]
)
@given(st.data())
def test_exp_and_log_are_accurate_down_to_the_cutoff(dtype, cases, rtol, data):
    work = work_array(2, cases, dtype)
    cutoff = EXP_CUTOFF[8 * work.itemsize]
    x = data.draw(numbers(np.float64, work[0].shape, cutoff + 1, 64))
    work[0], work[1] = x, np.exp(x)
    expected = [np.exp(x), np.log(work[1], dtype=float)]
    apply_exp_and_log(work)
    np.testing.assert_allclose(work, expected, rtol=rtol)
    for low in (cutoff, -np.inf):
        work[0], work[1] = low, 0
        apply_exp_and_log(work)
        assert np.all(work[0] == 0)
        assert np.all(work[1] == -np.inf)


@compile_uncached
def triple_in_place(array, index, lane):
    vector = load(array, index)
    store(array, index, vector * splat(array, 3))
    return sum_lanes(vector), get_lane(vector, lane)


@pytest.mark.parametrize("dtype", FLOATS)
@given(st.data(), st.integers(0, LANES), st.integers(0, LANES - 1))
def test_vectors_are_loaded_summed_and_stored_at_any_index(dtype, data, index, lane):
    array = data.draw(numbers(dtype, 2 * LANES))
    expected = array.copy()
    window = expected[index : index + LANES]
    summed, element = triple_in_place(array, index, lane)
    assert abs(summed - window.sum(dtype=float)) <= LANES * np.finfo(dtype).eps * np.abs(window).sum()
    assert element == window[lane]
    window *= 3
    assert np.array_equal(array, expected)


class Copying(NamedTuple):
    source: np.ndarray
    offset: int
    target: np.ndarray


@compile_uncached
def copy_by_index(copying, indices):
    fields, work = with_pointers(copying), as_pointer(indices)
    scatter(fields.target, lane_numbers(work), 1, gather(fields.source, work[0], fields.offset))


@pytest.mark.parametrize(("dtype", "cases"), [(np.int32, LANES), (np.float32, LANES), (np.float64, 1)])
@given(st.data(), st.integers(0, 9))
def test_gather_and_scatter_index_each_lane(dtype, cases, data, offset):
    indices = data.draw(arrays(int, cases, elements=st.integers(0, 30)))
    work = work_array(1, cases, np.float64)
    work[:] = indices
    copying = Copying(np.arange(40, dtype=dtype) ** 2, offset, np.zeros(cases + 1, dtype))
    copy_by_index(copying, work)
    assert copying.target.tolist() == [0, *copying.source[indices + offset]]


def test_a_square_is_transposed():
    source, target = np.arange(20 * 24, dtype=np.int16).reshape(20, 24), np.zeros((24, 20), np.int16)
    compile_uncached(lambda source, target: transpose_square(source, 3, 5, target))(source, target)
    assert np.array_equal(target[5:21, 3:19], source[3:19, 5:21].T)
    assert np.count_nonzero(target) == LANES**2


def test_vectors_of_two_dtypes_do_not_mix():
    with pytest.raises(TypingError):
        compile_uncached(lambda a, b: sum_lanes(load(a, 0) + load(b, 0)))(np.ones(LANES), np.ones(LANES, np.float32))


@given(st.sampled_from(FLOATS), st.integers(1, 5), st.integers(1, 40))
def test_a_padded_copy_is_aligned_and_ends_in_zeros(dtype, rows, columns):
    copy = copy_padded(np.ones((rows, columns)), dtype)
    assert copy.ctypes.data % ALIGNMENT == 0
    assert np.array_equal(copy, np.pad(np.ones((rows, columns)), ((0, 0), (0, -columns % LANES))))
