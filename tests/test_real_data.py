"""Public data, with no options but those that the manual gives."""

import av
import numpy as np
import pandas as pd
import pytest

import hdscale


def inside(fit, attribute):
    return (fit[attribute].sel(node=fit["source"]).values == fit[attribute].sel(node=fit["target"]).values).mean()


def named_edges(fit):
    surnames = dict(zip(fit["node"].values, (name.split(",")[0] for name in fit["name"].values), strict=True))
    return [{surnames[a], surnames[b]} for a, b in zip(fit["source"].values, fit["target"].values, strict=True)]


def test_the_109th_senate(data):
    fit = hdscale.select_graph(data / "votes" / "S109_votes.csv")
    assert (fit.sizes["node"], fit.attrs["n_samples"], fit.attrs["certified"]) == (101, 645, True)
    assert inside(fit, "party") >= 0.95
    assert {"SNOWE", "COLLINS"} in named_edges(fit)[:3]
    assert {"CORZINE", "MENENDEZ"} not in named_edges(fit)
    for count in (None, 2):
        nodes = hdscale.describe_nodes(fit, communities=count).to_dataframe().query("community >= 0")
        assert pd.crosstab(nodes["community"], nodes["party"]).max(axis=1).sum() >= 0.95 * 101


def test_absences_as_nays_link_two_senators_who_never_met(data):
    assert {"CORZINE", "MENENDEZ"} in named_edges(
        hdscale.select_graph(data / "votes" / "S109_votes.csv", absence="nay")
    )


@pytest.mark.filterwarnings("ignore:.*not estimable for some time")
def test_the_other_roll_call_files(data, tmp_path):
    long, fixed = (
        hdscale.ingest(data / "votes" / name, tmp_path / f"{name}.zarr") for name in ("S109_votes.csv", "sen109kh.ord")
    )
    assert fixed.shape == long.shape
    shared = np.intersect1d(long["column"], fixed["column"])
    assert len(shared) >= 99
    assert (fixed.sel(column=shared).values == long.sel(column=shared).values).mean() > 0.999
    assert (
        inside(hdscale.select_graph(data / "votes" / "S116_votes.csv", min_votes=100, min_minority=0.03), "party") > 0.9
    )
    assert (
        hdscale.select_graph(data / "votes" / "senate_voting_data.txt", drop="missing_votes").attrs["family"] == "ising"
    )
    assert str(hdscale.graph_over_time(data / "votes" / "S109_votes.csv", at=2)["time"].values[0]).startswith(
        "2005-01-06"
    )


@pytest.mark.filterwarnings("ignore:.*node.s. (not estimable|ended)")
@pytest.mark.parametrize(
    ("name", "options", "nodes", "edge"),
    [
        ("motivation_survey.csv", {}, 36, {"int1", "int3"}),
        ("sachs.2005.continuous.txt", {"transform": "rank"}, 11, {"raf", "mek"}),
        ("drosophila.csv.gz", {"transpose": True}, 4028, None),
        (
            "BibleData-PersonVerse.csv",
            {"row": "reference_id", "column": "person_id", "absent": "zero", "recode": {"NA": "missing"}},
            None,
            {"Moses_1", "Aaron_1"},
        ),
    ],
)
def test_other_networks(data, name, options, nodes, edge):
    fit = hdscale.select_graph(data / "networks" / name, **options)
    assert fit.attrs["certified"]
    assert nodes in (None, fit.sizes["node"])
    assert fit.sizes["edge"] > 10
    assert edge is None or hdscale.to_networkx(fit).has_edge(*edge)


def held_out_rmse(source, folder, header, **options):
    lines = source.read_text().splitlines(keepends=True)
    body = lines[header:]
    (folder / "train.txt").write_text("".join(lines[:header] + [line for at, line in enumerate(body, 1) if at % 10]))
    (folder / "test.txt").write_text("".join(lines[:header] + body[9::10]))
    return hdscale.evaluate(hdscale.complete(folder / "train.txt", **options), folder / "test.txt")["rmse"].sel(
        pairs="all"
    )


def test_movielens(data, tmp_path):
    assert held_out_rmse(data / "ratings" / "ml-latest-small" / "ratings.csv", tmp_path, 1) <= 0.842


def test_movietweetings_does_no_worse_than_tuned_offsets(data, tmp_path):
    source = data / "ratings" / "movietweetings" / "ratings.dat"
    offsets = min(
        held_out_rmse(source, tmp_path, 0, penalty=1e6, offset_penalty=ridge, tol=1e-4) for ridge in (1, 1.5, 2, 3, 5)
    )
    assert held_out_rmse(source, tmp_path, 0) <= offsets + 0.002


def test_the_escalator_is_emptied(data):
    with av.open(data / "video" / "escalator.avi") as container:
        frames = np.array([frame.to_ndarray(format="gray") for frame in container.decode(video=0)])
    fit = hdscale.decompose(data / "video" / "escalator.avi")
    # Above the steps, and once the camera's exposure has settled, whatever is far from the median is a person.
    hall = np.s_[50:, 25:55]
    empty = np.broadcast_to(np.median(frames[50:], axis=0), frames.shape)[hall]
    people = np.abs(frames[hall] - empty) > 60
    assert np.abs(hdscale.low_rank(fit).values[hall] - empty)[people].mean() < 15
    assert (hdscale.sparse_part(fit).values[hall][people] != 0).mean() > 0.98
