"""Which parts of each result `export` writes, and in what columns."""

import csv

import networkx
import numpy as np
import pandas as pd
import pytest

import hdscale
from tests.reporting.samples import ODD, chain, markov, odd_graph, ratings, table


@pytest.fixture(scope="module")
def decomposition():
    return hdscale.decompose(table().data)


def test_labels_stay_text_and_distinct_in_graphml_and_csv(tmp_path):
    hdscale.export(odd_graph(), tmp_path / "x.graphml")
    graph = networkx.read_graphml(tmp_path / "x.graphml")
    assert (len(graph), graph.number_of_edges()) == (12, odd_graph().sizes["edge"])
    assert {label for label in ODD if label.isprintable()} < set(graph)
    hdscale.export(odd_graph(), tmp_path / "x.csv", part="nodes")
    with (tmp_path / "x.csv").open(encoding="utf-8", newline="") as file:
        assert [row["node"] for row in csv.DictReader(file)] == [label.replace("=1", "'=1") for label in ODD]


def test_a_table_of_edges_begins_with_the_ends_and_has_every_variable_of_an_edge(tmp_path):
    fit = hdscale.select_graph(chain(), bootstrap=2)
    fit["added"] = fit["weight"] * 2
    hdscale.export(fit, tmp_path / "edges.csv")
    columns = pd.read_csv(tmp_path / "edges.csv").columns.tolist()
    assert columns[:6] == ["source", "target", "weight", "sign", "weight_low", "weight_high"]
    assert set(columns) == {"sign", *(name for name in fit if fit[name].dims == ("edge",))}


@pytest.mark.parametrize(
    ("fit_model", "part", "variable"),
    [
        (lambda: hdscale.complete(ratings().data, penalty=3), None, "u"),
        (lambda: hdscale.partial_svd(table().data, 2), "columns", "v"),
        (lambda: hdscale.robust_pca(table().data), "rows", "scores"),
        (lambda: hdscale.robust_pca(table().data), "columns", "components"),
    ],
)
def test_a_table_of_factors_has_a_column_for_each_component(fit_model, part, variable, tmp_path):
    fit = fit_model()
    hdscale.export(fit, tmp_path / "factors.parquet", part=part)
    written = pd.read_parquet(tmp_path / "factors.parquet").filter(like="component_")
    assert np.array_equal(written, fit[variable].transpose(..., "component"))


@pytest.mark.parametrize(("alias", "make_array"), [("background", "low_rank"), ("foreground", "sparse_part")])
def test_a_part_can_be_called_by_its_alias(decomposition, alias, make_array, tmp_path):
    hdscale.export(decomposition, tmp_path / "part.npy", part=alias)
    assert np.array_equal(np.load(tmp_path / "part.npy"), getattr(hdscale, make_array)(decomposition))


@pytest.mark.parametrize(
    ("name", "part", "message"),
    [
        ("x.csv", "edges", "one of 'low-rank', 'sparse', 'mask', 'rows', 'columns' for this decomposition result"),
        ("x.npy", "rows", "must end in '.csv', '.tsv', '.parquet', not 'x.npy'"),
        ("x.graphml", None, "must end in '.zarr', '.npy'"),
    ],
)
def test_a_wrong_part_or_suffix_is_refused_and_nothing_is_written(decomposition, name, part, message, tmp_path):
    with pytest.raises(hdscale.InputError, match=message):
        hdscale.export(decomposition, tmp_path / name, part=part)
    assert not list(tmp_path.iterdir())


def test_an_inference_has_only_the_answer_that_it_found_and_a_model_has_no_part(tmp_path):
    with pytest.raises(hdscale.InputError, match="one of 'assignment', 'rows'"):
        hdscale.export(hdscale.infer(markov(), [0, 1], "map"), tmp_path / "x.csv", part="marginal")
    with pytest.raises(hdscale.InputError, match="no part to export"):
        hdscale.export(markov(), tmp_path / "x.csv")
