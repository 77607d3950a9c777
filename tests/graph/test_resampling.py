"""The bootstrap and stability selection agree with fits on copies of the resampled rows."""

import numpy as np
import pandas as pd
import pytest

import hdscale
from hdscale.graph.weighting import Bootstrap, RowMetadata, Subsample
from hdscale.store.labels import hash_labels
from tests.references import edges, normals, spins


def copy_drawn_rows(weighting, table):
    _, repeats = weighting(RowMetadata(hash_labels(pd.RangeIndex(len(table))), weights=None, covariate=None, seed=0))
    return table.repeat(repeats.astype(int), axis=0)


@pytest.mark.parametrize("make", [spins, normals])
def test_bootstrap_equals_fits_on_copied_resamples(make):
    table = make()
    fit = hdscale.select_graph(table, penalty=0.08, bootstrap=9)
    copies = [edges(hdscale.select_graph(copy_drawn_rows(Bootstrap(draw), table), penalty=0.08)) for draw in range(9)]
    weights = np.array([[copy.get(pair, 0) for pair in edges(fit)] for copy in copies])
    np.testing.assert_allclose(fit["frequency"], (weights != 0).mean(axis=0))
    np.testing.assert_allclose(
        [fit["weight_low"], fit["weight_high"]], np.quantile(weights, (0.025, 0.975), axis=0), atol=1e-4
    )


def test_stability_selection_keeps_frequent_edges_and_states_its_bound():
    table = spins(600, 20)
    fit = hdscale.select_graph(table, penalty=0.07, stability=10, stability_threshold=0.9)
    halves = [copy_drawn_rows(Subsample(draw, 300), table) for draw in range(10)]
    assert (halves[0].sum(axis=0) + halves[1].sum(axis=0) == table.sum(axis=0)).all()
    graphs = [edges(hdscale.select_graph(half, penalty=0.07)) for half in halves]
    counts = pd.Series([pair for graph in graphs for pair in graph]).value_counts()
    assert set(edges(fit)) == set(counts.index[counts >= 9])
    assert fit.sizes["candidate"] == len(counts) > fit.sizes["edge"]
    assert fit.attrs["false_edge_bound"] == pytest.approx(np.mean(list(map(len, graphs))) ** 2 / (0.8 * 190))


def test_a_vanishing_value_shrinks_only_its_own_denominators():
    table = spins(graph="chain")
    table[:, :2] = -1
    table[:5, 0] = table[:6, 1] = 1
    fit = hdscale.select_graph(table, penalty=0.005, bootstrap=40)
    resamples = dict(zip(edges(fit), fit["resamples"].values, strict=True))
    assert 20 < resamples[0, 1] < 40 == resamples[5, 6]
    assert fit["frequency"].values[list(resamples).index((0, 1))] == 1


def test_resamples_follow_the_seed_and_the_rows_labels():
    table = pd.DataFrame(spins(200))
    first, shuffled, other = (
        hdscale.select_graph(frame, penalty=0.1, bootstrap=10, seed=seed)
        for frame, seed in ((table, 1), (table.sample(frac=1, random_state=0), 1), (table, 2))
    )
    np.testing.assert_allclose(first["weight_low"], shuffled["weight_low"], atol=1e-4)
    assert np.abs(first["weight_low"] - other["weight_low"]).max() > 0.01
