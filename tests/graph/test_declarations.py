"""The declared options agree with the kernels, take the documented values, and are recorded in the results."""

import numpy as np
import pytest
import xarray as xr

import hdscale
from hdscale.graph.kernels.losses import LOSSES_OF_FAMILY
from hdscale.graph.options import FAMILIES, FIT_GRAPH_OVER_TIME, RegressionOptions, SelectGraphOptions
from hdscale.graph.result import GRAPH, GRAPH_DIFFERENCE, GRAPH_OVER_TIME, LATENT_GRAPH
from tests.references import normals

GROUPS = np.arange(400) % 2
FITS = {
    GRAPH: lambda table: hdscale.select_graph(table, penalty="stars", path=2, stability=2, bootstrap=2),
    GRAPH_OVER_TIME: lambda table: hdscale.graph_over_time(table, at=2, penalty="stars"),
    GRAPH_DIFFERENCE: lambda table: hdscale.compare_graphs(table, GROUPS, permutations=2, penalty="stars"),
    LATENT_GRAPH: hdscale.latent_graph,
}


def test_every_family_has_its_losses():
    assert tuple(LOSSES_OF_FAMILY) == FAMILIES


@pytest.mark.parametrize("kind", FITS, ids=str)
def test_a_result_has_exactly_the_declared_variables(kind):
    fit = FITS[kind](normals())
    assert {name: variable.attrs for name, variable in fit.data_vars.items()} == {
        name: variable.attributes for name, variable in kind.variables.items()
    }


def test_a_result_records_the_options_that_were_used():
    plain = hdscale.select_graph(normals(), penalty=[0.1, 0.2], gamma=1)
    assert set(RegressionOptions.declared) <= set(plain.attrs)
    assert (plain.attrs["penalty"], plain.attrs["gamma"], plain.attrs["family"]) == (0.1, 1, "gaussian")
    assert not {"path", "stability", "stability_threshold", "bootstrap"} & set(plain.attrs)
    assert set(SelectGraphOptions.declared) <= set(FITS[GRAPH](normals()).attrs)


@pytest.mark.parametrize("penalties", [[0.1, 0.3, 0.1], np.array([0.1, 0.3]), xr.DataArray([0.1, 0.3])])
def test_penalties_may_be_any_list_or_array(penalties):
    assert hdscale.select_graph(normals(), penalty=penalties)["path_penalty"].values.tolist() == [0.3, 0.1]


@pytest.mark.parametrize("penalty", [[], -0.1, "bic", [0.1, "auto"]])
def test_a_bad_penalty_is_refused(penalty):
    with pytest.raises(hdscale.InputError, match="penalty must be one of 'auto'"):
        hdscale.select_graph(normals(), penalty=penalty)


def test_only_select_graph_fits_a_path():
    with pytest.raises(hdscale.InputError, match=r"penalty must be .* a number at least 0, not \[0.2, 0.1\]"):
        hdscale.graph_over_time(normals(), penalty=[0.2, 0.1])
    assert hdscale.compare_graphs(normals(), GROUPS, permutations=1, penalty=[0.1]).attrs["penalty"] == 0.1


def test_only_select_graph_takes_correlations():
    with pytest.raises(hdscale.InputError, match="give the samples themselves"):
        hdscale.graph_over_time(np.corrcoef(normals().T))


@pytest.mark.parametrize(("text", "value"), [("12", 12), ("12,", ["12"]), ("2020-01-01,2021", ["2020-01-01", "2021"])])
def test_a_whole_number_after_the_flag_at_is_a_count(text, value):
    assert FIT_GRAPH_OVER_TIME.options["at"].type.parse_flag(text) == value
