"""Ordinary tables that break network tools."""

import numpy as np
import pandas as pd
import pytest

import hdscale
from tests.references import assert_same_graph, coefficients, edges, normals, spins


def test_constant_and_rare_columns_stay_as_nodes():
    table = spins(graph="chain")
    table[:, 9:] = -1
    table[0, 10] = table[:2, 11] = 1
    with pytest.warns(hdscale.HdscaleWarning, match="3 node.s. not estimable.*'9', '10', '11'") as caught:
        fit = hdscale.select_graph(table)
    assert len(caught) == 1
    assert fit["status"].values.tolist() == ["ok"] * 9 + ["not estimable"] * 3
    assert fit.attrs["converged"]
    assert_same_graph(fit, hdscale.select_graph(table[:, :9]))
    assert not any(fit[name].isnull().any() for name in fit.data_vars)


def test_only_a_fixed_gaussian_column_is_constant():
    table = normals(graph="chain", weight=0.4)
    plain = hdscale.select_graph(table[:, 1:], penalty=0.1)
    table[:, 0], table[:, 1], table[:, 2] = 0.37, 1e-12 * table[:, 1], 1e9 + table[:, 2]
    with pytest.warns(hdscale.HdscaleWarning, match="1 node.s. not estimable"):
        fit = hdscale.select_graph(table, penalty=0.1)
    np.testing.assert_allclose(coefficients(fit)[1:, 1:], coefficients(plain), atol=1e-4)
    assert fit["mean"][2] == pytest.approx(table[:, 2].mean(), abs=1e-4)


@pytest.mark.parametrize("levels", [(0, 1), (1, 2), ("no", "yes"), ("FALSE", "True"), (False, True), (-0.5, 7.25)])
def test_any_two_level_coding_gives_the_same_edges(levels):
    table = spins()
    assert_same_graph(
        hdscale.select_graph(pd.DataFrame(np.where(table > 0, levels[1], levels[0]))), hdscale.select_graph(table)
    )


def test_zero_among_votes_is_missing_and_other_third_levels_need_a_mapping():
    table = spins()
    absent = np.random.default_rng(0).random(table.shape) < 0.05
    fit = hdscale.select_graph(table * ~absent, family="ising")
    assert_same_graph(fit, hdscale.select_graph(table * ~absent, missing=0))
    assert_same_graph(fit, hdscale.select_graph(np.where(absent, np.nan, table)))
    assert "zeros count as missing" in "".join(hdscale.summarise(fit))
    coded = np.where(absent, 9, table + 2)
    with pytest.raises(hdscale.InputError, match="--recode"):
        hdscale.select_graph(coded, family="ising")
    assert_same_graph(hdscale.select_graph(coded, family="ising", recode={9: "missing"}), fit)


@pytest.mark.parametrize("make", [spins, normals])
@pytest.mark.parametrize("rule", ["and", "or"])
def test_gaps_drop_no_rows_and_link_no_columns_that_never_meet(make, rule):
    table = make(1000, 60).astype(float)
    table[:, 1] = table[:, 0]
    table[np.random.default_rng(0).random(table.shape) < 0.04] = np.nan
    table[:500, 0] = table[500:, 1] = np.nan
    fit = hdscale.select_graph(table, rule=rule)
    assert fit["n_samples"].values.tolist() == (~np.isnan(table)).sum(axis=0).tolist()
    assert (0, 1) not in edges(fit)
    assert fit.attrs["converged"]


@pytest.mark.parametrize("make", [spins, normals])
def test_duplicate_columns_share_their_coefficients_in_any_order(make):
    table = pd.DataFrame(make(graph="chain")).rename(columns=str)
    table["a"], table["b"] = table["0"], -table["0"]
    fit = hdscale.select_graph(table, penalty=0.05)
    found = edges(fit)
    assert 0 < found["0", "a"] == pytest.approx(-found["0", "b"], abs=1e-3)
    assert found["0", "a"] == pytest.approx(-found["a", "b"], abs=1e-3)
    coef = coefficients(fit)[1]
    assert 0 != coef[0] == coef[-2] == -coef[-1]
    assert_same_graph(fit, hdscale.select_graph(table.iloc[:, ::-1], penalty=0.05), atol=1e-3)
    assert {("0", "a"), ("0", "b"), ("a", "b")} <= set(edges(hdscale.select_graph(table)))


@pytest.mark.parametrize(("family", "weight"), [("ising", 0.5), ("ising", 1.0), ("gaussian", 0.45)])
def test_missing_values_create_no_edges(family, weight):
    simulated = getattr(hdscale.simulate, family)(50_000, 20, graph="chain", weight=weight)
    table, true = simulated.data.values.astype(float), set(edges(simulated.truth))
    false = len(set(edges(hdscale.select_graph(table))) - true)
    for share in (0.04, 0.2):
        found = set(
            edges(hdscale.select_graph(np.where(np.random.default_rng(0).random(table.shape) < share, np.nan, table)))
        )
        assert found >= true
        assert len(found - true) <= false + 2


@pytest.mark.filterwarnings("ignore::hdscale.errors.HdscaleWarning")
@pytest.mark.parametrize("make", [spins, normals])
@pytest.mark.parametrize("penalty", [1e-4, 1e-9, "auto"])
def test_few_samples_and_almost_no_penalty(make, penalty):
    fit = hdscale.select_graph(make(12, 150), penalty=penalty)
    assert fit.attrs["converged"]
    assert np.isfinite(fit["coef"]).all()


def test_independent_columns_give_an_empty_graph_and_the_reason():
    fit = hdscale.select_graph(spins(1000, 40, graph="independent"))
    assert fit.sizes["edge"] <= 3
    assert "look independent" in "".join(hdscale.summarise(fit))


def test_a_correlation_matrix_is_not_taken_for_samples():
    table = pd.DataFrame(normals(60, 12, weight=0.25))
    with pytest.raises(hdscale.InputError, match=r"correlation matrix.*--n-samples"):
        hdscale.select_graph(table.corr())
    assert_same_graph(
        hdscale.select_graph(table.corr(), n_samples=60, penalty="ebic"), hdscale.select_graph(table, penalty="ebic")
    )


def test_a_pair_that_a_list_of_presences_lacks_means_no(tmp_path):
    table = spins(graph="chain") > 0
    table[~table.any(axis=1), 0] = True
    pd.DataFrame(np.argwhere(table), columns=["outbreak", "who"]).to_parquet(tmp_path / "cases.parquet")
    assert_same_graph(hdscale.select_graph(tmp_path / "cases.parquet", layout="long"), hdscale.select_graph(table))


@pytest.mark.parametrize(("levels", "code"), [(2, 9), (2, -99), (5, 99)])
def test_an_undeclared_code_for_missing_is_asked_about(levels, code):
    rng = np.random.default_rng(0)
    answers = np.where(rng.random((400, 8)) < 0.05, code, rng.integers(1, levels + 1, (400, 8)))
    with pytest.raises(hdscale.InputError, match=f"8 columns hold {code} .* --missing={code}"):
        hdscale.select_graph(answers)
    assert hdscale.select_graph(answers, missing=[code]).attrs["missing"] == (answers == code).sum()
    assert hdscale.select_graph(answers, family="gaussian").attrs["missing"] == 0
    assert hdscale.select_graph(rng.integers(1, 10, (400, 8))).attrs["family"] == "gaussian"
