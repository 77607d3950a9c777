"""Simulated data follow their stated distributions, and come with a truth that can be stored."""

import itertools

import numpy as np
import pytest
import xarray as xr

import hdscale
from hdscale.simulate.graphs import coupling_matrix, make_edges
from hdscale.simulate.samplers import make_gaussian_sampler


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


@pytest.mark.parametrize("weight", [-0.6, 0.333])
def test_the_gaussian_sampler_takes_eigenvalues_below_minus_one_or_close_to_one(weight):
    generator = np.random.default_rng(0)
    matrix = coupling_matrix(make_edges("clique", 4, 3, generator), np.full(6, weight), 4)
    eigenvalues = np.linalg.eigvalsh(matrix.toarray())
    samples = make_gaussian_sampler(matrix, eigenvalues[0], eigenvalues[-1])(generator, 100_000)
    np.testing.assert_allclose(np.linalg.inv(np.cov(samples)), np.eye(4) - matrix.toarray(), atol=0.02)


@pytest.mark.parametrize("name", ["ising", "gaussian", "ratings", "low_rank_sparse"])
def test_the_truth_is_described_and_can_be_stored(name, tmp_path):
    truth = getattr(hdscale.simulate, name)(truth=tmp_path / "truth.zarr").truth
    assert truth.attrs["kind"] == "truth" and all("long_name" in variable.attrs for variable in truth.values())
    xr.testing.assert_equal(hdscale.open_result(tmp_path / "truth.zarr"), truth)


def test_two_outputs_cannot_share_a_path(tmp_path):
    for other in ("truth", "held_out_to"):
        with pytest.raises(hdscale.InputError, match="choose another path"):
            hdscale.simulate.ratings(out=tmp_path / "same.zarr", **{other: tmp_path / "same.zarr"})
    assert not list(tmp_path.iterdir())


def test_a_stored_sample_of_a_fitted_graph_keeps_its_labels(tmp_path):
    table = hdscale.simulate.ising(500, 4, graph="chain").data.to_pandas().add_prefix("node ")
    hdscale.simulate.ising(20, model=hdscale.select_graph(table), out=tmp_path / "x.zarr", truth=tmp_path / "t.zarr")
    assert hdscale.open_matrix(tmp_path / "x.zarr").to_pandas().columns.tolist() == table.columns.tolist()
    assert set(hdscale.open_result(tmp_path / "t.zarr")["source"].values) < set(table.columns)
