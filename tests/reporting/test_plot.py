"""What the matplotlib figures show."""

import subprocess
import sys
from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.figure import Figure

import hdscale
from hdscale import plot
from tests.reporting.samples import chain, clip, markov, ratings, table


def names_at(ax):
    return {text.get_text(): np.array(text.xy) for text in ax.texts if hasattr(text, "xy")}


def overlapping(figure):
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw(renderer)
    boxes = [(text.get_text(), text.get_window_extent(renderer)) for text in figure.axes[0].texts]
    return [(a, b) for (a, first), (b, second) in combinations(boxes, 2) if first.overlaps(second)]


def drawn_edges(ax):
    name = {tuple(xy): text for text, xy in names_at(ax).items()}
    lines = (
        line
        for collection in ax.collections
        if isinstance(collection, LineCollection)
        for line in collection.get_segments()
    )
    return {frozenset(name[tuple(end)] for end in line) for line in lines}


def bars(figure):
    (ax,) = figure.axes
    return [(text.get_text(), bar.get_width()) for text, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)]


@pytest.fixture(scope="module")
def graph():
    return hdscale.select_graph(chain(), path=5, stability=10)


def test_the_network_joins_the_right_names_whatever_the_column_order(graph):
    (ax,) = plot.network(graph).axes
    assert drawn_edges(ax) == set(map(frozenset, zip(graph["source"].values, graph["target"].values, strict=True)))
    other = names_at(plot.network(graph.isel(node=slice(None, None, -1))).axes[0])
    assert all(np.allclose(xy, other[name], atol=1) for name, xy in names_at(ax).items())


@pytest.mark.parametrize("nodes", [12, 150])
def test_a_chain_is_coiled_so_that_every_name_fits(nodes):
    truth = hdscale.simulate.ising(1, nodes, graph="chain").truth
    at = names_at(plot.network(truth).axes[0])
    steps = np.hypot(*np.diff([at[str(node)] for node in range(nodes)], axis=0).T)
    assert steps.max() < 2 * steps.min()


def test_a_grid_is_laid_out_without_folds():
    (ax,) = plot.network(hdscale.simulate.ising(1, 64, graph="grid").truth).axes
    grid = np.array([names_at(ax)[str(node)] for node in range(64)]).reshape(8, 8, 2)
    across, down = np.diff(grid, axis=1)[:-1], np.diff(grid, axis=0)[:, :-1]
    assert len(set(np.sign(across[..., 0] * down[..., 1] - across[..., 1] * down[..., 0]).ravel())) == 1


@pytest.mark.parametrize(("nodes", "named"), [(90, 90), (400, 40)])
def test_long_names_never_overlap(nodes, named):
    truth = hdscale.simulate.ising(1, nodes, graph="star", degree=29).truth
    names = pd.DataFrame({"name": [f"Wide member {at}" for at in range(nodes)]}, index=list(range(nodes)))
    figure = plot.network(truth, names=names)
    assert len(names_at(figure.axes[0])) >= named
    assert sum(f"Wide member {hub}" in names_at(figure.axes[0]) for hub in range(0, nodes, 30)) >= min(nodes // 30, 8)
    assert not overlapping(figure)


def test_a_network_on_given_axes_at_given_positions(graph):
    figure = Figure((8, 3))
    left, right = figure.subplots(1, 2)
    positions = {name: (at % 4, at // 4) for at, name in enumerate("abcdefghijkl")}
    assert plot.network(graph, left, positions=positions) is figure
    plot.network(graph, right, labels=False)
    at = names_at(left)
    assert np.allclose(at["l"] - at["a"], np.array([3, -2]) * (at["b"] - at["a"])[0])
    assert not overlapping(figure)
    assert not right.texts
    with pytest.raises(hdscale.InputError, match=r"no \(x, y\) for the nodes 'b'"):
        plot.network(graph, positions={"a": (0, 0)})


def test_colour_follows_the_attribute_with_fewest_groups_or_the_one_asked_for(graph):
    def groups(**options):
        (ax,) = plot.network(graph, names=attributes, **options).axes
        name = {tuple(xy): text for text, xy in names_at(ax).items()}
        dots = [collection.get_offsets() for collection in ax.collections if isinstance(collection, PathCollection)]
        return sorted("".join(sorted(name[tuple(xy)] for xy in collection)) for collection in dots)

    attributes = pd.DataFrame(
        {"a": list("xyz") * 4, "side": ["in"] * 5 + ["out"] * 7, "age": np.arange(12.0)}, list(chain())
    )
    assert groups() == ["abcde", "fghijkl"]
    assert groups(colour_by="a") == ["adgj", "behk", "cfil"]
    assert groups(colour_by="age") == ["abc", "de", "fg", "hi", "jkl"]
    communities = hdscale.describe_nodes(graph)["community"].to_series()
    assert groups(colour_by="community") == sorted(
        "".join(members.index) for _, members in communities.groupby(communities)
    )


def test_one_time_or_group_can_be_shown(tmp_path):
    data = chain().copy()
    data.loc[300:, "a"] = np.random.default_rng(0).normal(size=300).astype(np.float32)
    fit = hdscale.compare_graphs(data, ["early"] * 300 + ["late"] * 300, permutations=2, penalty=0.2)
    assert frozenset("ab") in drawn_edges(plot.network(fit, at="early").axes[0])
    assert frozenset("ab") not in drawn_edges(plot.network(fit, at="late").axes[0])
    assert frozenset("ab") not in drawn_edges(plot.network(fit.isel(group=1)).axes[0])
    with pytest.raises(hdscale.InputError, match="choose one with at"):
        hdscale.report(fit.isel(group=1), tmp_path / "late.html")
    assert bars(plot.edges(fit))[0] == ("a \u2013 b", fit["difference"].values[0])


def test_a_graphs_charts_hold_its_numbers(graph):
    edges = zip(graph["source"].values, graph["target"].values, graph["weight"].values, strict=True)
    assert bars(plot.edges(graph)) == [(f"{a} \u2013 {b}", weight) for a, b, weight in edges]
    assert dict(bars(plot.hubs(graph))) == graph["degree"].to_series().to_dict()
    assert sum(bar.get_height() for bar in plot.stability(graph).axes[0].patches) == graph.sizes["candidate"]
    weights = np.array([line.get_ydata() for line in plot.path(graph).axes[0].lines])
    assert np.count_nonzero(weights, axis=0).tolist() == graph["path_edges"].values.tolist()
    residuals, tolerance = plot.convergence(graph).axes[0].lines
    assert residuals.get_ydata()[0] == max(graph.attrs["kkt"], 1e-9)
    assert tolerance.get_ydata()[0] == graph.attrs["tol"]


def test_a_completions_figures_hold_its_numbers(tmp_path):
    fit = hdscale.complete(ratings().data, out=tmp_path / "model.zarr")
    assert plot.available(tmp_path / "model.zarr") == ["map", "validation", "spectrum", "offsets", "convergence"]
    assert np.array_equal(plot.validation(fit).axes[0].lines[0].get_ydata(), fit["path_rmse"])
    top = fit.isel(component=slice(3))
    assert [bar.get_height() for bar in plot.spectrum(top).axes[0].patches] == top["s"].values.tolist()
    at = names_at(plot.factor_map(tmp_path / "model.zarr").axes[0])
    v = fit["v"].sel(column=list(map(int, at))).values
    for axis, sign in ((0, 1), (1, -1)):
        assert np.corrcoef(v[:, axis], [xy[axis] for xy in at.values()])[0, 1] == pytest.approx(sign)


@pytest.mark.parametrize("channels", [(), (3,)])
def test_the_parts_of_a_clip_are_its_frames_background_and_square(channels):
    frames = clip(*channels)
    figure = plot.parts(hdscale.decompose(frames), data=frames)
    background = np.median(frames, axis=0)
    for row in np.reshape(figure.axes, (4, 3)):
        frame = frames[int(row[0].get_ylabel().split()[1])]
        whole, low, sparse = (np.array(ax.images[0].get_array(), int)[..., slice(3) if channels else 0] for ax in row)
        assert np.abs(whole - frame).max() <= 1
        assert np.abs(low - background).max() <= 3
        assert np.array_equal(sparse > 50, frame == 250)
    with pytest.raises(hdscale.InputError, match="makes its own axes"):
        plot.figure(hdscale.decompose(frames), "parts", Figure().add_subplot())


def test_the_outliers_of_a_table_are_the_planted_ones():
    values = np.array(table().data.values)
    values[140, 7], values[0, 39] = 90, -70
    fit = hdscale.decompose(values)
    assert [(name, round(size, -1)) for name, size in bars(plot.figure(fit, "entries"))[:2]] == [
        ("140, 7", 90),
        ("0, 39", -70),
    ]
    assert [name for name, _ in bars(plot.outliers(fit))[:2]] == ["140", "0"]
    sparse = np.array(plot.parts(fit).axes[2].images[0].get_array())
    size = np.abs(hdscale.sparse_part(fit).values[30:])
    assert sparse[size == 0].min() > 250
    assert sparse[size > 3].min(axis=1).max() < 200


def test_inference_shows_the_marginals_and_the_cleaned_image():
    fit = hdscale.infer(markov(), [0, 1, 1, 0])
    layers = [patch.get_data() for patch in plot.figure(fit).axes[0].patches]
    assert np.allclose([layer.values - layer.baseline for layer in layers], fit["marginal"].values.T)
    assert bars(plot.figure(fit, "doubts"))[0][1] == fit["marginal"].max("state").min()
    clean = np.zeros((6, 10))
    clean[:, 7:] = 1
    noisy = clean.copy()
    noisy[2, 2] = 1
    shown = plot.figure(hdscale.infer(hdscale.grid_model(flip=0.1), noisy)).axes[0].images[0].get_array()
    assert np.array_equal(shown[..., 0], 255 * clean)


def test_nothing_global_is_touched(graph, tmp_path):
    before = dict(matplotlib.rcParams.copy())
    hdscale.report(graph, tmp_path / "plain.svg")
    assert dict(matplotlib.rcParams.copy()) == before
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}):
        hdscale.report(graph, tmp_path / "styled.svg")
    assert (tmp_path / "plain.svg").read_bytes() == (tmp_path / "styled.svg").read_bytes()
    script = (
        "import sys, hdscale; truth = hdscale.simulate.gaussian(10, 4, graph='chain').truth; "
        "hdscale.plot.network(truth).savefig(sys.argv[1]); "
        "hdscale.report(truth, sys.argv[1] + '.html'); sys.exit('matplotlib.pyplot' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "x.png"]).returncode == 0


def test_an_option_that_a_figure_cannot_use_is_refused(graph):
    with pytest.raises(TypeError, match="colour_by"):
        plot.convergence(graph, colour_by="community")
    with pytest.raises(hdscale.InputError, match="colour_by"):
        plot.network(graph, colour_by=["a"])
    split = hdscale.decompose(table().data)
    for data in (None, table().data):
        with pytest.raises(hdscale.InputError, match="labels"):
            plot.parts(split, data, labels=False)
    with pytest.raises(hdscale.InputError, match="'around' does not apply to a svd"):
        plot.figure(hdscale.partial_svd(table().data, 2), around="a")
