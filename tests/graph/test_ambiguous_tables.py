"""Tables that look like samples of two-valued or Gaussian nodes, and are something else."""

import numpy as np
import pandas as pd
import pytest

import hdscale
from tests.references import assert_same_graph, normals, spins


def test_zero_in_a_scale_is_asked_about_and_then_is_a_value():
    scale = np.digitize(normals(graph="chain", weight=0.4), [-0.5, 0.5]) - 1
    with pytest.raises(hdscale.InputError, match=r"--missing 0 or --family ising.*--family gaussian"):
        hdscale.select_graph(scale)
    for family in ("gaussian", "mixed"):
        fit = hdscale.select_graph(scale, family=family)
        assert fit.attrs["missing"] == 0
        assert_same_graph(fit, hdscale.select_graph(scale + 2))


def test_two_valued_columns_coded_in_different_ways_have_no_missing_zeros():
    table = spins()
    recoded = np.column_stack([np.minimum(table[:, 0], 0), np.maximum(table[:, 1], 0), table[:, 2:]])
    assert_same_graph(hdscale.select_graph(recoded), hdscale.select_graph(table))


def test_zero_is_a_missing_vote_where_the_columns_are_legislators():
    table = spins()
    absent = np.random.default_rng(0).random(table.shape) < 0.05
    names = [f"{letter}. Smith ({('PA', 'R-ID')[i % 2]})" for i, letter in enumerate("ABCDEFGHIJKL")]
    fit = hdscale.select_graph(pd.DataFrame(table * ~absent, columns=names))
    assert (fit.attrs["family"], fit.attrs["missing"]) == ("ising", absent.sum())


@pytest.mark.parametrize("fit", [hdscale.select_graph, hdscale.latent_graph])
def test_a_covariance_matrix_is_fitted_like_its_correlations(fit, tmp_path):
    table = pd.DataFrame(normals(300, 12, weight=0.25) * np.logspace(-4, 4, 12)).add_prefix("v")
    table.cov().to_csv(tmp_path / "covariances.csv")
    with pytest.raises(hdscale.InputError, match=r"covariance matrix.*--n-samples"):
        fit(tmp_path / "covariances.csv")
    expected = fit(table.corr(), n_samples=300)
    assert expected.sizes["edge"]
    for given in (tmp_path / "covariances.csv", table.cov().where(np.tri(12, dtype=bool))):
        found = fit(given, n_samples=300)
        assert_same_graph(found, expected)
        np.testing.assert_allclose(found["scale"], table.std(), rtol=1e-6)
    with pytest.raises(hdscale.InputError, match="no rows to"):
        fit(table.cov(), n_samples=300, transform="rank")


@pytest.mark.parametrize("fit", [hdscale.select_graph, hdscale.latent_graph])
def test_a_constant_column_in_a_covariance_matrix_is_not_estimable(fit):
    table = normals(300, 12, weight=0.25)
    table[:, 3] = 1
    with pytest.warns(hdscale.HdscaleWarning, match="not estimable.*'3'"):
        found = fit(np.cov(table.T), n_samples=300)
    assert found.attrs["converged"]
    assert 3 not in {*found["source"].values, *found["target"].values}


@pytest.mark.parametrize("triangle", [np.tril, np.triu])
def test_a_triangle_with_zeros_in_the_other_half_is_a_covariance_matrix(triangle):
    covariances = np.cov(normals(300, 12, weight=0.25).T)
    with pytest.raises(hdscale.InputError, match="--n-samples"):
        hdscale.select_graph(triangle(covariances))
    expected = hdscale.select_graph(covariances, n_samples=300)
    assert_same_graph(hdscale.select_graph(triangle(covariances), n_samples=300), expected)
