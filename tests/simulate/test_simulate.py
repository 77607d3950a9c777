import itertools

import numpy as np
import pytest

import hdscale


def couplings(truth, nodes):
    upper = np.zeros((nodes, nodes))
    upper[truth["source"], truth["target"]] = truth["weight"]
    return upper + upper.T


@pytest.mark.parametrize("graph", ["cycle", "grid", "clique"])
def test_ising_correlations_match_enumeration(graph):
    made = hdscale.simulate.ising(100_000, 6, graph=graph, degree=2)
    states = np.array(list(itertools.product((-1, 1), repeat=6)))
    chance = np.exp(np.einsum("ij,jk,ik->i", states, couplings(made.truth, 6), states) / 2)
    np.testing.assert_allclose(np.cov(made.data.values.T), states.T * chance @ states / chance.sum(), atol=0.015)


def test_gaussian_precision_is_identity_minus_the_weights():
    made = hdscale.simulate.gaussian(200_000, 9, graph="grid", weight=0.33)
    np.testing.assert_allclose(
        np.linalg.inv(np.cov(made.data.values.T)), np.eye(9) - couplings(made.truth, 9), atol=0.015
    )
    with pytest.raises(hdscale.InputError, match="keep weight under"):
        hdscale.simulate.gaussian(graph="grid", weight=0.33)


def test_ratings_are_skewed_and_the_held_out_ones_are_new(tmp_path, starved):
    made = hdscale.simulate.ratings(1000, 400, 30_000)
    train, held_out = made.data.values, made.held_out.values
    seen = ~np.isnan(train)
    assert (seen.sum(), set(train[seen])) == (30_000, {1, 2, 3, 4, 5})
    assert 2700 < (~np.isnan(held_out)).sum() < 3300
    assert np.isnan(held_out[seen]).all()
    assert all(counts.max() > 5 * np.median(counts) for counts in (seen.sum(axis=0), seen.sum(axis=1)))
    starved()
    np.testing.assert_array_equal(hdscale.simulate.ratings(1000, 400, 30_000, out=tmp_path / "r.zarr").data, train)
