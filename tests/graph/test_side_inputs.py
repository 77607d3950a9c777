"""The inputs beside the data work where their meaning is clear, and are otherwise refused by name."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import hdscale
from hdscale.graph.result import NODE_MEASURES
from hdscale.readers.side_inputs import read_id_list

LABELS = list("abcdef")
NAMES = list("ABCDEF")
TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 6)), columns=LABELS)


def fit(data=TABLE, **options):
    return hdscale.select_graph(data, penalty=0.1, **options)


@pytest.mark.parametrize("nodes", [dict(zip(LABELS, NAMES, strict=True)), {"id": LABELS, "name": NAMES}])
def test_a_mapping_names_the_nodes(nodes):
    assert fit(nodes=nodes)["name"].values.tolist() == NAMES


def test_a_mapping_of_columns_may_hold_the_labels_as_names():
    assert fit(nodes={"name": LABELS, "s": NAMES})["s"].values.tolist() == NAMES


def test_a_mapping_names_the_nodes_of_a_figure():
    ax = hdscale.plot.network(fit(), names=dict(zip(LABELS, NAMES, strict=True)))
    assert ax is not None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nodes": 5}, "nodes must be a table"),
        ({"nodes": {"name": LABELS, "s": [1]}}, "nodes must be a table with columns of one length"),
        ({"penalty_factors": 2}, "penalty_factors must be .* two nodes and a factor"),
        ({"penalty_factors": {1: 2}}, "key of penalty_factors must be a pair"),
        ({"required": 5}, "required must be .* two nodes"),
        ({"required": [("a", "a")]}, "required pairs a node with itself"),
        ({"required": [("a", "c", "f")]}, "required needs two nodes in each row, not 3"),
        ({"weights": "zz"}, "weights names 'zz'.* the columns are 'a', 'b'"),
    ],
)
def test_a_bad_input_is_refused_by_name(options, message):
    with pytest.raises(hdscale.InputError, match=message):
        fit(**options)


def test_a_file_or_table_of_pairs_may_have_further_columns(tmp_path):
    pairs = pd.DataFrame({"source": ["a"], "target": ["c"], "reason": ["known"]})
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    for required in (pairs, tmp_path / "pairs.csv"):
        assert hdscale.to_networkx(fit(required=required)).has_edge("a", "c")


def test_a_result_is_refused_as_data():
    with pytest.raises(hdscale.InputError, match="graph result, not a matrix"):
        fit(fit(path=3))


@pytest.mark.parametrize("bandwidth", [np.timedelta64(90, "D"), pd.Timedelta(days=90)])
def test_a_duration_is_refused_as_a_bandwidth(bandwidth):
    with pytest.raises(hdscale.InputError, match=r"bandwidth must be a number .* days"):
        hdscale.graph_over_time(TABLE, time=pd.date_range("2020", periods=200), bandwidth=bandwidth)


def test_the_measures_of_nodes_are_described():
    nodes = hdscale.describe_nodes(fit())
    for name, values in nodes.data_vars.items():
        assert values.attrs["long_name"] == NODE_MEASURES[name].meaning
        assert f"`{name}`" in hdscale.describe_nodes.__doc__


@pytest.mark.parametrize("label", ["a", 7])
def test_an_id_may_come_in_a_scalar_array_or_a_column(label):
    known = pd.Index([label])
    for given in (label, xr.DataArray(label), xr.DataArray(known)[0], pd.DataFrame({"user": known})):
        assert read_id_list(given, known).tolist() == [label]


@pytest.mark.parametrize("given", [{"a": 1}, TABLE])
def test_a_mapping_or_a_wide_table_is_refused_as_ids(given):
    with pytest.raises(hdscale.InputError, match="blocked each take an id"):
        read_id_list(given, pd.Index(LABELS))
