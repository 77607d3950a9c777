"""The regressions are optimal, and each option of `select_graph` does what it says."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdscale
from tests.references import assert_same_graph, coefficients, cvxpy_node, edges, graph_kkt, normals, spins, standardised


def mixed_table():
    table = normals(weight=0.25)
    table[:, ::3] = np.where(table[:, ::3] > 0.3, 1, -1)
    return table


def as_regressed(table, fit):
    return np.where(fit["binary"].values, table, standardised(table))


@pytest.mark.parametrize(("make", "family"), [(spins, "ising"), (normals, "gaussian"), (mixed_table, "mixed")])
def test_each_node_matches_cvxpy(make, family):
    table = make()
    fit = hdscale.select_graph(table, penalty=0.04)
    assert fit.attrs["family"] == family
    assert fit.attrs["certified"]
    for node in (0, 1, 6):
        coef, intercept = cvxpy_node(as_regressed(table, fit), node, 0.04, fit["binary"].values[node])
        assert coef.any()
        np.testing.assert_allclose(coefficients(fit)[node], coef, atol=1e-4)
        np.testing.assert_allclose(fit["intercept"][node], intercept, atol=1e-4)


@given(
    seed=st.integers(0, 10**6),
    samples=st.integers(40, 700),
    nodes=st.integers(3, 90),
    binary=st.booleans(),
    penalty=st.sampled_from([0.01, 0.08, 0.3, "auto", "ebic"]),
)
def test_stored_kkt_is_the_true_one(seed, samples, nodes, binary, penalty):
    table = (spins if binary else normals)(samples, nodes, seed=seed)
    fit = hdscale.select_graph(table, penalty=penalty)
    true = graph_kkt(
        as_regressed(table, fit), coefficients(fit), fit["intercept"].values, fit["penalty"].values, binary
    )
    assert true.max() <= 1e-5
    np.testing.assert_allclose(fit["kkt"], true, atol=5e-6)


@pytest.mark.parametrize("make", [spins, normals])
def test_every_point_of_a_path_is_optimal(make):
    table = make(500, 300)
    fit = hdscale.select_graph(table, path=15)
    assert fit["path_edges"][0] == 0 < fit["path_edges"][7] < fit["path_edges"][-1]
    for step, penalty in enumerate(fit["path_penalty"].values):
        coef = coefficients(fit, "path_coef", fit["path_coef_step"].values == step)
        assert (
            graph_kkt(
                as_regressed(table, fit), coef, fit["path_intercept"].values[:, step], penalty, make is spins
            ).max()
            <= 1e-5
        )


def test_a_list_of_penalties_is_a_path_that_ends_at_the_least():
    fit = hdscale.select_graph(spins(), penalty=[0.05, 0.2, 0.1])
    assert fit["path_penalty"].values.tolist() == [0.2, 0.1, 0.05]
    assert_same_graph(fit, hdscale.select_graph(spins(), penalty=0.05))


def test_a_tall_gaussian_table_is_fitted_exactly_through_its_correlations():
    table = normals(20_000, 15)
    fit = hdscale.select_graph(table, penalty=0.01)
    assert graph_kkt(standardised(table), coefficients(fit), fit["intercept"].values, 0.01, False).max() <= 1e-5
    assert (fit["n_samples"] == 20_000).all()


@pytest.mark.parametrize("make", [spins, normals])
def test_rules_and_weights(make):
    table = make(150, 20)
    both, either = (hdscale.select_graph(table, penalty=0.05, rule=rule) for rule in ("and", "or"))
    coef = coefficients(both)
    sigma = (standardised(table) - standardised(table) @ coef.T).std(axis=0) if make is normals else np.ones(20)
    scaled, used = coef * sigma / sigma[:, None], coef != 0
    for fit, present in ((both, used & used.T), (either, used | used.T)):
        expected = {(a, b): (scaled[a, b] + scaled[b, a]) / 2 for a, b in np.argwhere(np.triu(present)).tolist()}
        assert edges(fit) == pytest.approx(expected, abs=1e-5)
    assert both.sizes["edge"] < either.sizes["edge"]


def test_gaussian_weights_approach_the_partial_correlations():
    simulated = hdscale.simulate.gaussian(200_000, 10, graph="grid")
    assert_same_graph(hdscale.select_graph(simulated.data, refit=True), simulated.truth, atol=0.01)


def test_ebic_is_the_least_on_the_path():
    table = spins(600, 10).astype(float)
    fit = hdscale.select_graph(table, penalty="ebic")
    centred = table - table.mean(axis=0)
    grid = np.abs(centred[:, 1:].T @ centred[:, 0]).max() / 600 * 0.9 ** np.arange(40)
    path, scores = hdscale.select_graph(table, penalty=grid), []
    for step in range(40):
        coef = coefficients(path, "path_coef", path["path_coef_step"].values == step)[0]
        deviance = 2 * np.logaddexp(0, -2 * table[:, 0] * (table @ coef + path["path_intercept"].values[0, step])).sum()
        scores.append(deviance + (coef != 0).sum() * (np.log(600) + 0.5 * np.log(9)))
    assert fit["penalty"][0] == pytest.approx(grid[np.argmin(scores)], rel=1e-4)


@pytest.mark.parametrize("penalty", ["auto", "ebic", "cv", "stars", "theory"])
@pytest.mark.parametrize("family", ["ising", "gaussian"])
def test_every_rule_finds_a_clear_graph(penalty, family):
    simulated = getattr(hdscale.simulate, family)(3000, 30, graph="chain", weight=0.4)
    found, true = set(edges(hdscale.select_graph(simulated.data, penalty=penalty))), set(edges(simulated.truth))
    assert found >= true
    assert len(found - true) <= {"auto": 2, "theory": 0}.get(penalty, 12)


def test_theory_penalty_is_the_stated_rate():
    fit = hdscale.select_graph(spins(), penalty="theory", theory_constant=1.5)
    np.testing.assert_allclose(fit["penalty"], 1.5 * np.sqrt(np.log(12) / 400))


def test_refit_is_the_unpenalised_fit_on_the_chosen_neighbours():
    table = spins().astype(float)
    fit = hdscale.select_graph(table, penalty=0.1, refit=True)
    used = np.append(3, np.flatnonzero(coefficients(hdscale.select_graph(table, penalty=0.1))[3]))
    np.testing.assert_allclose(coefficients(fit)[3, used], cvxpy_node(table[:, used], 0, 0, True)[0], atol=1e-4)


def test_refit_stays_finite_on_separable_data():
    table = spins()
    table[:, 0] = np.sign(table[:, 1] + table[:, 2] + table[:, 3])
    fit = hdscale.select_graph(table, refit=True)
    assert fit.attrs["converged"]
    assert 2 < np.abs(fit["coef"]).max() < 10


@pytest.mark.parametrize("make", [spins, normals])
def test_whole_weights_equal_repeated_rows(make):
    table, weights = make(), np.random.default_rng(0).integers(0, 4, 400)
    weighted, repeated = (
        hdscale.select_graph(table, penalty=0.05, weights=weights),
        hdscale.select_graph(table.repeat(weights, 0), penalty=0.05),
    )
    assert_same_graph(weighted, repeated)
    np.testing.assert_allclose(
        weighted[["mean", "scale"]].to_dataarray(), repeated[["mean", "scale"]].to_dataarray(), atol=1e-5
    )


def test_penalty_factors_match_cvxpy():
    table = spins(graph="chain").astype(float)
    fit = hdscale.select_graph(
        table, penalty=0.08, required=[(4, 9)], forbidden=[(5, 4)], penalty_factors={(3, 4): 2.5}
    )
    factors = np.ones(12)
    factors[[9, 5, 3]] = 0, 1e3, 2.5
    np.testing.assert_allclose(
        coefficients(fit)[4], cvxpy_node(table, 4, 0.08, True, np.delete(factors, 4))[0], atol=1e-4
    )
    automatic = edges(hdscale.select_graph(table, required=[(4, 9)], forbidden=[(5, 4)]))
    assert (4, 9) in automatic
    assert (4, 5) not in automatic


def test_constraints_come_from_files_and_square_tables(tmp_path):
    (tmp_path / "pairs.csv").write_text("from,to,factor\n0,1,inf\n2,7,0\n")
    square = np.ones((12, 12))
    square[0, 1] = square[1, 0] = np.inf
    square[2, 7] = square[7, 2] = 0
    table = spins(graph="chain")
    expected = hdscale.select_graph(table, forbidden=[(0, 1)], required=[(2, 7)])
    for factors in (tmp_path / "pairs.csv", square):
        assert_same_graph(hdscale.select_graph(table, penalty_factors=factors), expected)
    with pytest.raises(hdscale.InputError, match="not in the data: '99'"):
        hdscale.select_graph(table, required=[(0, 99)])
    with pytest.raises(hdscale.InputError, match="two different constraints"):
        hdscale.select_graph(table, required=[(0, 1)], forbidden=[(1, 0)])


def test_rank_transform_undoes_any_rising_distortion():
    table = normals(1500)
    heavy = hdscale.select_graph(np.exp(3 * table), transform="rank")
    assert_same_graph(heavy, hdscale.select_graph(table, transform="rank"))
    assert set(edges(heavy)) >= set(edges(hdscale.simulate.gaussian(1, 12).truth))
