"""The latent graph is optimal, and finds hidden causes and the edges behind them."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdscale
from tests.references import assert_same_graph, edges


def confounded(samples, nodes, factors=1, seed=0):
    simulated = hdscale.simulate.gaussian(samples, nodes, graph="chain", weight=0.3, seed=seed)
    random = np.random.default_rng(seed)
    effects = random.uniform(0.6, 1.2, (factors, nodes)) * random.choice([-1, 1], (factors, nodes))
    return simulated.data.values + random.normal(size=(samples, factors)) @ effects, simulated.truth


def sparse_and_low_rank(fit):
    sparse = np.diag(fit["diagonal"].values)
    for prefix in ("", "weak_"):
        source, target, values = (fit[prefix + name].values for name in ("source", "target", "precision"))
        sparse[source, target] = sparse[target, source] = values
    return sparse, fit["loadings"].values @ fit["loadings"].values.T


@pytest.mark.parametrize(("penalty", "latent_penalty"), [(0.05, 0.2), (0.1, 0.05), (0.03, 50)])
def test_matches_cvxpy(penalty, latent_penalty):
    table = confounded(200, 10)[0]
    sparse, low = cp.Variable((10, 10), symmetric=True), cp.Variable((10, 10), PSD=True)
    objective = (
        cp.trace(np.corrcoef(table.T) @ (sparse - low)) - cp.log_det(sparse - low) + latent_penalty * cp.trace(low)
    )
    objective += penalty * cp.sum(cp.abs(cp.multiply(1 - np.eye(10), sparse)))
    value = cp.Problem(cp.Minimize(objective)).solve(solver=cp.SCS, eps=1e-9)
    fit = hdscale.latent_graph(table, penalty=penalty, latent_penalty=latent_penalty)
    assert fit.attrs["objective"] == pytest.approx(value, abs=1e-5)
    np.testing.assert_allclose(sparse_and_low_rank(fit), [sparse.value, low.value], atol=3e-3)


@given(seed=st.integers(0, 10**6), samples=st.integers(30, 600), nodes=st.integers(3, 160), factors=st.integers(0, 8))
def test_stored_gap_is_the_true_one(seed, samples, nodes, factors):
    table = confounded(samples, nodes, factors, seed)[0]
    fit, sample = hdscale.latent_graph(table), np.corrcoef(table.T)
    (sparse, low), penalty, latent_penalty = sparse_and_low_rank(fit), fit.attrs["penalty"], fit.attrs["latent_penalty"]
    objective = np.vdot(sample, sparse - low) - np.linalg.slogdet(sparse - low)[1] + latent_penalty * np.trace(low)
    objective += penalty * (np.abs(sparse).sum() - np.trace(sparse))
    misfit = np.clip(np.linalg.inv(sparse - low) - sample, -penalty, penalty) * (1 - np.eye(nodes))
    misfit *= latent_penalty / max(latent_penalty, -np.linalg.eigvalsh(misfit)[0])
    assert fit.attrs["objective"] == pytest.approx(objective, abs=1e-5 * nodes)
    assert fit.attrs["gap"] == pytest.approx((objective - np.linalg.slogdet(sample + misfit)[1]) / nodes - 1, abs=5e-6)
    assert fit.attrs["certified"]


@pytest.mark.parametrize(("samples", "nodes", "factors"), [(5000, 30, 1), (3000, 100, 1), (4000, 200, 3)])
def test_a_hidden_cause_is_found_with_the_graph_behind_it(samples, nodes, factors):
    table, truth = confounded(samples, nodes, factors)
    fit, true = hdscale.latent_graph(table), set(edges(truth))
    assert fit.sizes["factor"] == factors
    assert len(set(edges(fit)) ^ true) <= 0.1 * len(true)
    assert hdscale.select_graph(table).sizes["edge"] > 2.5 * len(true)


def test_correlations_gaps_and_blocks_give_the_same_graph(starved, tmp_path):
    table = confounded(4000, 30)[0]
    fit = hdscale.latent_graph(table, out=tmp_path / "fit.zarr")
    hdscale.export(tmp_path / "fit.zarr", tmp_path / "nodes.csv", part="nodes")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "nodes.csv")["loadings 0"], fit["loadings"][:, 0])
    assert "1 hidden factor" in "".join(hdscale.summarise(fit))
    assert_same_graph(hdscale.latent_graph(np.corrcoef(table.T), n_samples=4000), fit)
    gaps = np.where(np.random.default_rng(0).random(table.shape) < 0.05, np.nan, table)
    assert_same_graph(hdscale.latent_graph(gaps), fit, atol=0.06)
    starved()
    assert_same_graph(hdscale.latent_graph(1e6 * table), fit)


def test_too_many_nodes_are_refused_and_a_cap_is_reported():
    with pytest.raises(hdscale.InputError, match="up to 10,000 nodes"):
        hdscale.latent_graph(np.zeros((3, 10_001)))
    with pytest.warns(hdscale.ConvergenceWarning):
        assert not hdscale.latent_graph(confounded(500, 20)[0], max_iter=2).attrs["converged"]


@pytest.mark.parametrize("seed", range(3))
def test_a_factor_that_barely_pays_is_found_from_a_random_start(seed):
    table = hdscale.simulate.gaussian(5000, 370, seed=seed).data
    fit = hdscale.latent_graph(table, penalty=0.078, latent_penalty=1.15, max_iter=60)
    assert fit.attrs["certified"]
    assert fit.sizes["factor"] > 0 == hdscale.latent_graph(table).sizes["factor"]
