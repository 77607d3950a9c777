import networkx
import numpy as np
import pandas as pd
import pytest

import hdscale
from hdscale.execution import checkpoint
from hdscale.graph import parallel
from hdscale.graph.neighborhoods import BlockFitter
from hdscale.graph.weighting import Bootstrap, Rows, Subsample
from hdscale.store.labels import keys
from tests.references import assert_same_graph, edges, normals, spins


def drawn(recipe, table):
    return table.repeat(recipe(Rows(keys(pd.RangeIndex(len(table))), None, None, 0))[1].astype(int), axis=0)


@pytest.mark.parametrize("make", [spins, normals])
def test_bootstrap_equals_fits_on_copied_resamples(make):
    table = make()
    fit = hdscale.select_graph(table, penalty=0.08, bootstrap=9)
    copies = [edges(hdscale.select_graph(drawn(Bootstrap(draw), table), penalty=0.08)) for draw in range(9)]
    weights = np.array([[copy.get(pair, 0) for pair in edges(fit)] for copy in copies])
    np.testing.assert_allclose(fit["frequency"], (weights != 0).mean(axis=0))
    np.testing.assert_allclose(
        [fit["weight_low"], fit["weight_high"]], np.quantile(weights, (0.025, 0.975), axis=0), atol=1e-4
    )


def test_stability_selection_keeps_frequent_edges_and_states_its_bound():
    table = spins(600, 20)
    fit = hdscale.select_graph(table, penalty=0.07, stability=10, stability_threshold=0.9)
    halves = [drawn(Subsample(draw, 300), table) for draw in range(10)]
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


def changing(samples=1500):
    """Nodes 0 and 1 are linked in the first half of the rows, and 0 and 2 in the second."""
    first, second = (spins(samples, 8, graph="chain", weight=0.5, mixed_signs=False, seed=seed) for seed in (0, 1))
    first[:, 2:] = spins(samples, 6, graph="chain", mixed_signs=False, seed=2)
    second[:, 2:] = spins(samples, 6, graph="chain", mixed_signs=False, seed=3)
    return pd.DataFrame(np.vstack([first, np.column_stack([second[:, 0], np.roll(second[:, 1], 1), second[:, 2:]])]))


def test_a_graph_over_time_is_the_kernel_weighted_fit():
    table = changing()
    dated = table.rename(columns=str).assign(day=pd.date_range("2020-01-01", periods=3000).strftime("%d.%m.%Y"))
    fit = hdscale.graph_over_time(dated, time="day", at=["2020-06-01", "2028-01-01"], bandwidth=200, penalty=0.1)
    early, late = (edges(fit.isel(time=at)) for at in (0, 1))
    assert early["0", "1"] > 0.2
    assert late["0", "1"] == 0
    distance = (np.arange(3000) - 152) / 200
    direct = hdscale.select_graph(
        dated.drop(columns="day"), penalty=0.1, weights=np.exp(-(distance**2) / 2) * (distance < 4)
    )
    assert_same_graph(fit.isel(time=0), direct)


def test_the_permutation_test_finds_the_edge_that_differs_and_no_other():
    table = changing()
    fit = hdscale.compare_graphs(table, np.repeat(["before", "later"], 1500), permutations=39)
    assert (fit["source"][0], fit["target"][0], fit["p_adjusted"][0], fit.attrs["p_structure"]) == (
        0,
        1,
        1 / 40,
        1 / 40,
    )
    assert fit["difference"][0] < -0.3
    assert fit["p_adjusted"][1:].min() > 0.05
    assert_same_graph(fit.sel(group="before"), hdscale.select_graph(table[:1500]))
    assert hdscale.compare_graphs(table, np.arange(3000) % 2, permutations=39).attrs["p_structure"] > 0.05
    with pytest.raises(hdscale.InputError, match="exactly two"):
        hdscale.compare_graphs(table, np.arange(3000) % 3)


def test_degree_hubs_and_communities():
    fit = hdscale.select_graph(spins(4000, 25, graph="star", degree=7, weight=0.3, mixed_signs=False), penalty=0.1)
    nodes = hdscale.describe_nodes(fit)
    assert np.flatnonzero(nodes["hub"]).tolist() == [0, 8, 16]
    assert nodes["community"].values.tolist() == [0] * 8 + [1] * 8 + [2] * 8 + [-1]
    assert set(hdscale.describe_nodes(fit, communities=2)["community"].values) == {-1, 0, 1}
    assert dict(hdscale.to_networkx(fit).degree) == dict(enumerate(nodes["degree"].values))


def test_exports_are_named_and_signed_and_labels_stay_text(tmp_path):
    names = ["=1+1", "<script>\x07", "b,c", *"defghijkl"]
    (tmp_path / "who.csv").write_text("Sector;Who\n" + "".join(f"s{at % 2};{name}\n" for at, name in enumerate(names)))
    fit = hdscale.select_graph(pd.DataFrame(spins(graph="chain"), columns=names), nodes=tmp_path / "who.csv")
    for name in ("edges.csv", "edges.parquet", "graph.graphml"):
        hdscale.export(fit, tmp_path / name)
    table = pd.read_parquet(tmp_path / "edges.parquet")
    assert edges(table) == edges(fit)
    assert (table["sign"] == np.sign(table["weight"])).all()
    assert table.set_index("source").loc["=1+1", ["source_Sector", "target_Sector"]].tolist() == ["s0", "s1"]
    assert "'=1+1" in pd.read_csv(tmp_path / "edges.csv")["source"].tolist()
    graph = networkx.read_graphml(tmp_path / "graph.graphml")
    assert (graph.number_of_edges(), graph.nodes["b,c"]["Sector"]) == (fit.sizes["edge"], "s0")
    with pytest.raises(hdscale.InputError, match="--overwrite"):
        hdscale.export(fit, tmp_path / "edges.csv")


def test_finished_blocks_are_not_fitted_again(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(parallel, "_MOST_BLOCK_NODES", 1)
    table, out, fitted, real = spins(300, 60), tmp_path / "graph.zarr", [], BlockFitter.fit

    def failing_at(count):
        def fit(self, block, folds):
            if block[0] >= count:
                raise RuntimeError("killed")
            fitted.append(block[0])
            return real(self, block, folds)

        monkeypatch.setattr(BlockFitter, "fit", fit)
        fitted.clear()

    for data, options, reused in ((table, {}, True), (table[::-1], {}, False), (table, {"penalty": 0.1}, False)):
        failing_at(59)
        with pytest.raises(RuntimeError):
            hdscale.select_graph(table, out=out)
        failing_at(60)
        fit = hdscale.select_graph(data, out=out, **options)
        assert (len(fitted) < 60) == reused
        assert_same_graph(fit, hdscale.select_graph(data, **options))
        assert [path.name for path in tmp_path.iterdir()] == ["graph.zarr"]
