"""What is made from a fitted graph: the nodes' description, a networkx graph and files."""

import networkx
import numpy as np
import pandas as pd
import pytest

import hdscale
from tests.references import edges, spins


def test_degree_hubs_and_communities():
    fit = hdscale.select_graph(spins(4000, 25, graph="star", degree=7, weight=0.3, mixed_signs=False), penalty=0.1)
    nodes = hdscale.describe_nodes(fit)
    assert np.flatnonzero(nodes["hub"]).tolist() == [0, 8, 16]
    assert nodes["community"].values.tolist() == [0] * 8 + [1] * 8 + [2] * 8 + [-1]
    assert set(hdscale.describe_nodes(fit, communities=2)["community"].values) == {-1, 0, 1}
    assert dict(hdscale.to_networkx(fit).degree) == dict(enumerate(nodes["degree"].values))


def test_exports_are_named_and_signed_and_labels_stay_text(tmp_path):
    names = ["=1+1", "<script>\x07", "b,c", *"defghijkl"]
    (tmp_path / "who.csv").write_text("Sector;Who\n" + "".join(f"s{i % 2};{name}\n" for i, name in enumerate(names)))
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
