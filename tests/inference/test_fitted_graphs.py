"""Fitted graphs as joint distributions, and draws from Ising models."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import norm

import hdscale
from hdscale import infer, joint_model, pseudo_likelihood, simulate

SPINS = np.array(list(itertools.product((-1, 1), repeat=6)))
NAMES = list("abcdef")
FIELDS = np.array([0.5, -0.4, 0.3, 0.0, -0.6, 0.2])


def ring_couplings(closed):
    upper = np.diag([0.6, -0.5, 0.4, 0.7, -0.3], 1)
    upper[0, 5] = 0.5 * closed
    return upper + upper.T


def state_probabilities(couplings, fields):
    return softmax(SPINS @ fields + np.einsum("ij,jk,ik->i", SPINS, couplings, SPINS) / 2)


def coupling_matrix(model):
    upper = np.zeros((model.sizes["variable"],) * 2)
    upper[model["source"], model["target"]] = model["weight"]
    return upper + upper.T


def draw_infections(closed):
    """Named columns of 0 and 1, as who was infected would be."""
    drawn = np.random.default_rng(0).choice(SPINS, 4000, p=state_probabilities(ring_couplings(closed), FIELDS))
    return pd.DataFrame((drawn + 1) // 2, columns=NAMES)


@pytest.fixture(scope="module")
def infections():
    return draw_infections(True), hdscale.select_graph(draw_infections(True), penalty=0.06)


@pytest.mark.parametrize("closed", [False, True])
def test_draws_match_enumeration(closed):
    """A tree's draws are exact, so one sweep, far too few for Gibbs sampling, does not matter."""
    model = hdscale.ising_model(ring_couplings(closed), fields=FIELDS)
    drawn = simulate.ising(100_000, model=model, sweeps=40 if closed else 1).data.values
    counts = np.bincount((drawn > 0) @ 2 ** np.arange(6)[::-1], minlength=64)
    expected = len(drawn) * state_probabilities(ring_couplings(closed), FIELDS)
    assert ((counts - expected) ** 2 / expected).sum() < 105  # The 99.9% point of 63 degrees of freedom.


def test_any_binary_pairwise_model_can_be_drawn_from():
    model = hdscale.grid_model(pairwise=[[0, 1.5], [0.2, 0.4]], shape=(2, 3))
    drawn = simulate.ising(50_000, model=model, sweeps=30).data.values
    assert_allclose((drawn > 0).mean(axis=0), infer(model)["marginal"][:, 1], atol=0.01)
    with pytest.raises(hdscale.InputError, match="two states"):
        simulate.ising(model=hdscale.grid_model(3, shape=(2, 3)))


def test_draws_from_a_fitted_graph_keep_its_names_and_means(infections):
    table, fit = infections
    drawn = simulate.ising(20_000, model=fit, sweeps=40).data.to_pandas()
    assert list(drawn.columns) == NAMES
    assert_allclose((drawn > 0).mean(), table.mean(), atol=0.015)


def test_refitted_fields_give_a_tree_its_datas_means():
    table = draw_infections(False)
    fit = hdscale.select_graph(table, penalty=0.06)
    assert_allclose(infer(fit)["marginal"][:, 1], table.mean(), atol=1e-6)
    unrefitted = hdscale.ising_model(coupling_matrix(joint_model(fit)), fields=fit["intercept"])
    assert abs(infer(unrefitted)["marginal"][:, 1] - table.mean().values).max() > 1e-3


def test_fields_fitted_to_data_maximise_the_pseudo_likelihood(infections):
    table, fit = infections
    model = joint_model(fit, table)
    spins = 2 * table.values - 1
    local_fields = model["field"].values + spins @ coupling_matrix(model)
    assert_allclose(np.tanh(local_fields).mean(axis=0), spins.mean(axis=0), atol=1e-5)
    score = pseudo_likelihood(model, table[NAMES[::-1]])
    assert_allclose(score["log_likelihood"], -np.logaddexp(0, -2 * spins * local_fields).mean(axis=0))
    assert score.attrs["pseudo_likelihood"] > pseudo_likelihood(fit, table).attrs["pseudo_likelihood"]


def test_missing_values_are_inferred_by_name(infections):
    model = joint_model(infections[1])
    probability = (
        state_probabilities(coupling_matrix(model), model["field"].values) * (SPINS[:, 0] > 0) * (SPINS[:, 3] < 0)
    )
    table = pd.DataFrame({"d": [0, 1], "f": np.nan, "a": [1, 1]}, index=["first", "second"])
    for found in (infer(model, {"a": 1, "d": 0}), infer(model, table.iloc[0]), infer(model, table).sel(row="first")):
        assert_allclose(
            found["marginal"].sel(variable=NAMES)[:, 1], probability @ (SPINS > 0) / probability.sum(), atol=1e-6
        )
    assert_allclose(infer(model, table, "map")["assignment"][0], SPINS[probability.argmax()] > 0)
    with pytest.raises(hdscale.InputError, match="holds 2 for a node whose values are 0 and 1"):
        infer(model, table + 1)


def test_a_nodes_attributes_follow_it_without_hiding_the_states(infections, tmp_path):
    fit = infections[1].assign_coords(state=("node", ["ME", "NH"] * 3), name=("node", list("ABCDEF")))
    found = infer(fit, {"a": 1})
    hdscale.export(found, tmp_path / "risk.csv")
    table = pd.read_csv(tmp_path / "risk.csv")
    assert_allclose(table["state_1"], found["marginal"].sel(state=1))
    assert table.loc[1, ["variable", "name", "variable_state"]].tolist() == ["b", "B", "NH"]


@pytest.fixture(scope="module")
def gaussian():
    values = simulate.gaussian(2000, 6, graph="cycle", weight=0.4).data.values * np.arange(1, 7) + 50
    return values.astype(float), hdscale.select_graph(values)


def test_a_gaussian_graph_gives_conditional_means(gaussian):
    values, fit = gaussian
    model = joint_model(fit)
    mean, spread = model["mean"].values, model["spread"].values
    precision = (np.eye(6) - coupling_matrix(model)) / np.outer(spread, spread)
    assert_allclose(np.linalg.inv(precision).diagonal(), values.var(axis=0), rtol=0.2)
    hidden = np.random.default_rng(0).random((40, 6)) < np.linspace(0, 1, 40)[:, None]
    found = infer(fit, np.where(hidden, np.nan, values[:40]))
    assert found.attrs["exact"]
    for row, gaps, answer in zip(values, hidden, found["mean"].values, strict=False):
        observed_term = precision[gaps][:, ~gaps] @ (row - mean)[~gaps]
        assert_allclose(answer[gaps], mean[gaps] - np.linalg.solve(precision[gaps][:, gaps], observed_term))
        assert_allclose(answer[~gaps], row[~gaps])
    residuals = (values - mean) @ precision * spread**2
    assert_allclose(pseudo_likelihood(fit, values)["log_likelihood"], norm.logpdf(residuals, 0, spread).mean(axis=0))


def test_an_indefinite_precision_is_shrunk_and_reported(gaussian):
    fit = gaussian[1].assign(weight=3 * gaussian[1]["weight"])
    with pytest.warns(hdscale.HdscaleWarning, match="not positive definite"):
        model = joint_model(fit)
    assert_allclose(np.linalg.eigvalsh(np.eye(6) - coupling_matrix(model)).min(), 0.01, atol=1e-6)
    assert "not positive definite" in infer(model, {0: 51.0}).attrs["notes"][0]


@pytest.mark.parametrize(
    "emissions",
    [
        {"emission": [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]},
        {"probabilities": [[0.2, 0.9], [0.6, 0.5]]},
        {"means": [[0, 5], [1, 4]], "variances": [[1, 0.5], [0.25, 1]]},
    ],
)
def test_a_chain_is_learnt_from_its_own_sequences(emissions):
    model = hdscale.chain_model([[0.9, 0.1], [0.3, 0.7]], start=[0.2, 0.8], **emissions)
    simulated = simulate.sequences(model, 4000, 10)
    learnt = hdscale.learn_chain(simulated.data, simulated.truth["states"])
    for name in model:
        assert_allclose(learnt[name], model[name], atol=0.03)
