"""Graphs over time, and the comparison of two groups."""

import numpy as np
import pandas as pd
import pytest

import hdscale
from tests.references import assert_same_graph, edges, spins


def changing_table(samples=1500):
    """Nodes 0 and 1 are linked in the first half of the rows, and not in the second."""
    first, second = (spins(samples, 8, graph="chain", weight=0.5, mixed_signs=False, seed=seed) for seed in (0, 1))
    first[:, 2:] = spins(samples, 6, graph="chain", mixed_signs=False, seed=2)
    second[:, 2:] = spins(samples, 6, graph="chain", mixed_signs=False, seed=3)
    return pd.DataFrame(np.vstack([first, np.column_stack([second[:, 0], np.roll(second[:, 1], 1), second[:, 2:]])]))


def test_a_graph_over_time_is_the_kernel_weighted_fit():
    table = changing_table()
    dated = table.rename(columns=str).assign(day=pd.date_range("2020-01-01", periods=3000).strftime("%d.%m.%Y"))
    fit = hdscale.graph_over_time(dated, time="day", at=["2020-06-01", "2028-01-01"], bandwidth=200, penalty=0.1)
    early, late = (edges(fit.isel(time=position)) for position in (0, 1))
    assert early["0", "1"] > 0.2
    assert late["0", "1"] == 0
    distance = (np.arange(3000) - 152) / 200
    direct = hdscale.select_graph(
        dated.drop(columns="day"), penalty=0.1, weights=np.exp(-(distance**2) / 2) * (distance < 4)
    )
    assert_same_graph(fit.isel(time=0), direct)


def test_the_permutation_test_finds_the_edge_that_differs_and_no_other():
    table = changing_table()
    fit = hdscale.compare_graphs(table, np.repeat(["before", "later"], 1500), permutations=39)
    assert (fit["source"][0], fit["target"][0]) == (0, 1)
    assert fit["p_adjusted"][0] == fit.attrs["p_structure"] == 1 / 40
    assert fit["difference"][0] < -0.3
    assert fit["p_adjusted"][1:].min() > 0.05
    assert_same_graph(fit.sel(group="before"), hdscale.select_graph(table[:1500]))
    assert hdscale.compare_graphs(table, np.arange(3000) % 2, permutations=39).attrs["p_structure"] > 0.05
    with pytest.raises(hdscale.InputError, match="exactly two"):
        hdscale.compare_graphs(table, np.arange(3000) % 3)
