"""The forms in which evidence and parameters come."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import hdscale
from hdscale import infer, learn_chain

CHAIN = hdscale.chain_model([[0.9, 0.1], [0.2, 0.8]], emission=[[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])


@pytest.mark.parametrize(
    "sequence", [(0, None, 2), pd.Series([0, np.nan, 2], index=[2020, 2021, 2022]), np.ma.masked_equal([0, 1, 2], 1)]
)
def test_one_sequence_with_a_gap(sequence):
    assert infer(CHAIN, sequence).equals(infer(CHAIN, np.array([0, -1, 2])))


def test_sequences_may_differ_in_length():
    symbols, states = [[0, 1, 2], np.array([2, 1])], [[0, 0, 1], [1, 1]]
    padded = [[0, 1, 2], [2, 1, -1]], [[0, 0, 1], [1, 1, -1]]
    assert infer(CHAIN, symbols, truth=states).equals(infer(CHAIN, padded[0], truth=padded[1]))
    assert learn_chain(symbols, states).equals(learn_chain(*padded))
    with pytest.raises(hdscale.InputError, match="different lengths"):
        infer(hdscale.table_model([3, 3, 3], []), symbols)


def test_a_chain_is_learnt_from_one_sequence():
    features, states = np.random.default_rng(0).normal(size=(50, 2)), np.arange(50) // 5 % 2
    assert learn_chain(features, states).equals(learn_chain(features[None], states[None]))
    assert_allclose(learn_chain(states, list(states))["transition"], [[21 / 27, 6 / 27], [5 / 26, 21 / 26]])


def test_a_row_of_a_table_gives_values_and_a_mapping_states():
    answers = (hdscale.simulate.ising(500, 3, graph="chain").data.values + 3) // 2
    fit = hdscale.select_graph(pd.DataFrame(answers, columns=list("abc")))
    with pytest.warns(hdscale.HdscaleWarning, match="state 1 of a is its value 2"):
        by_state = infer(fit, {"a": 1, "b": None, "c": np.nan})
    with pytest.warns(hdscale.HdscaleWarning, match="left out 1 column.*'cc'"):
        by_value = infer(fit, pd.Series({"b": np.nan, "a": 2, "cc": 1}))
    assert_allclose(by_value["marginal"], by_state["marginal"], atol=1e-12)


def test_a_colour_image_is_not_taken_for_a_batch_in_silence():
    with pytest.warns(hdscale.HdscaleWarning, match="6 grids of 8 x 3"):
        infer(hdscale.grid_model(noise=1), np.zeros((6, 8, 3)))


def test_parameters_in_other_forms(tmp_path):
    checks = [[1, 1, 0, 1], [0, 1, 1, 0]]
    np.save(tmp_path / "checks.npy", checks)
    scipy.sparse.save_npz(tmp_path / "checks.npz", scipy.sparse.csr_array(checks))
    assert all(hdscale.code_model(path).equals(hdscale.code_model(checks)) for path in tmp_path.iterdir())
    assert_allclose(hdscale.grid_model(levels=[0, 9, 99], noise=1, truncation=np.inf)["pairwise"][0], [0, 1, 2])
    assert hdscale.table_model([2, 2], {(1, 0): np.eye(2)}).equals(hdscale.table_model([2, 2], [((1, 0), np.eye(2))]))
    hdscale.ising_model(pd.DataFrame([[0, 1], [1, 0]], columns=["a", "b"]), out=tmp_path / "named.zarr")
    assert_allclose(infer(tmp_path / "named.zarr", {"a": 1})["marginal"].sel(variable="b")[1], 1 / (1 + np.exp(-2)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hdscale.grid_model(3, pairwise=np.eye(2)), "shape 3 x 3"),
        (lambda: hdscale.table_model(2, []), "must list"),
        (lambda: hdscale.table_model([3], [np.ones(3)]), "must be a pair"),
        (lambda: learn_chain([0, 1, 1], [0, 1]), "2 steps"),
    ],
)
def test_bad_parameters_are_named(call, message):
    with pytest.raises(hdscale.InputError, match=message):
        call()
