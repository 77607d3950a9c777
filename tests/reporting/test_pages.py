"""The page of every kind of result, read as a document."""

import re
import warnings
from xml.etree import ElementTree

import numpy as np
import pytest
import xarray as xr

import hdscale
from tests.reporting.page_reader import Page
from tests.reporting.samples import ODD, chain, clip, factored, markov, odd_graph, ratings, table


@pytest.fixture
def page(tmp_path):
    def make(fit, **options):
        hdscale.report(fit, tmp_path / "page.html", overwrite=True, **options)
        assert (tmp_path / "page.html").stat().st_size < 5e6
        return Page(tmp_path / "page.html")

    return make


GRAPH = "network edges hubs"
KINDS = {
    "graph": (
        lambda: hdscale.select_graph(chain(), path=4, stability=4, bootstrap=4),
        f"{GRAPH} stability path convergence",
    ),
    "stars": (
        lambda: hdscale.select_graph(
            hdscale.simulate.gaussian(600, 40, graph="chain", weight=0.4).data, penalty="stars"
        ),
        f"{GRAPH} stars convergence",
    ),
    "no edges": (lambda: hdscale.select_graph(chain(), penalty=(6, 5), bootstrap=2), "network convergence"),
    "over time": (lambda: hdscale.graph_over_time(chain(), at=3), f"{GRAPH} changes sizes convergence"),
    "difference": (lambda: hdscale.compare_graphs(chain(), ["x", "y"] * 300, permutations=3), f"{GRAPH} convergence"),
    "latent": (
        lambda: hdscale.latent_graph(factored(), penalty=0.05, latent_penalty=0.1),
        f"{GRAPH} map spectrum convergence",
    ),
    "completion": (lambda: hdscale.complete(ratings().data), "map validation spectrum offsets convergence"),
    "rank zero": (lambda: hdscale.complete(ratings().data, penalty=1e6), "offsets convergence"),
    "raters": (
        lambda: hdscale.decompose(ratings().data, sparsity="rows", penalty=3),
        "outliers scores map spectrum offsets convergence",
    ),
    "table": (lambda: hdscale.decompose(table().data), "parts outliers entries scores spectrum convergence"),
    "grey": (lambda: hdscale.decompose(clip()), "parts outliers scores spectrum convergence"),
    "applied": (
        lambda: hdscale.apply_background(hdscale.decompose(clip(3)), clip(3)[:2]),
        "parts outliers scores spectrum",
    ),
    "pca": (
        lambda: hdscale.robust_pca(table().data, sparsity="entries"),
        "map loadings outliers scores spectrum convergence",
    ),
    "svd": (lambda: hdscale.partial_svd(table().data, 3), "map spectrum convergence"),
    "marginals": (lambda: hdscale.infer(markov(), [0, 1, 1, 0]), "answers doubts"),
    "assignment": (lambda: hdscale.infer(markov(), [0, 1, 1, 0], "map"), "answers"),
    "many states": (lambda: hdscale.infer(hdscale.table_model([9], [([0], np.arange(9.0))])), "answers doubts"),
    "sequences": (lambda: hdscale.infer(markov(), np.array([[0, 1, 1], [1, 0, np.nan]])), "answers"),
    "images": (
        lambda: hdscale.infer(hdscale.grid_model(flip=0.1), clip()[:4] == 250, method="loopy"),
        "answers convergence",
    ),
    "means": (lambda: hdscale.infer(odd_graph(), {"=1+1": 2.0}), "answers"),
    "model": (markov, ""),
    "joint model": (lambda: hdscale.joint_model(hdscale.select_graph(chain()), chain()), GRAPH),
    "likelihood": (lambda: hdscale.pseudo_likelihood(hdscale.select_graph(chain()), chain()), "likelihoods"),
    "true graph": (lambda: hdscale.simulate.ising(10, 9, graph="grid").truth, GRAPH),
    "true independence": (lambda: hdscale.simulate.ising(10, 9, graph="independent").truth, ""),
    "true factors": (lambda: table().truth, "spectrum"),
    "dense matrix": (lambda: table().data, "sample values"),
    "sparse matrix": (lambda: ratings().data, "sample values rows"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_has_a_page_that_needs_nothing_else(kind, page):
    make, figures = KINDS[kind]
    document = page(fit := make())
    assert document.figures == figures.split()
    assert all(address.startswith("data:") for address in document.addresses)
    assert not re.search(r"\b(nan|inf)\b", " ".join(document.text[name] for name in document.figures))
    if "kind" in fit.attrs:
        assert all(
            " ".join(line.split()) in document.text["statement"] for line in hdscale.summarise(fit) if line.isascii()
        )
    if fit.attrs.get("kind") == "inference":
        assert ("Exact" if fit.attrs["exact"] else "Converged, approximate") in document.text[""]
    elif "tol" in fit.attrs:
        assert "Converged, certified optimal" in document.text[""]


def test_a_fit_that_did_not_converge_says_so_first(page):
    with pytest.warns(hdscale.ConvergenceWarning):
        fit = hdscale.select_graph(chain() > 0, max_iter=1, penalty=0.001)
    document = page(fit)
    assert "Did not converge" in document.text[""]
    assert f"{int((fit['kkt'] > 1e-5).sum())} did not get there" in document.text["convergence"]


def test_an_unknown_kind_gets_a_plain_page(page):
    document = page(xr.Dataset({"depth": ("well", np.arange(3))}, attrs={"kind": "<survey>", "converged": False}))
    assert "<survey>" in document.text["statement"]
    assert "depth well (3)" in document.text["details"]
    assert "Did not converge" in document.text[""]


def test_labels_stay_text_in_the_page(page):
    document, plain = page(odd_graph()), page(hdscale.select_graph(chain(), path=4))
    assert set(document.tags) == set(plain.tags)
    assert [document.tags.count(tag) for tag in ("script", "img")] == [
        plain.tags.count(tag) for tag in ("script", "img")
    ]
    shown = document.point_plots["network"]["full"]
    assert {label for label in ODD if label.isprintable()} | {"bell\\x08", "\\u202e\\uffff<!--"} == set(shown)
    assert "_under {{7*7}}" in document.text["hubs"]


@pytest.mark.parametrize("figure", ["network", "edges", "hubs", "path"])
def test_labels_stay_text_in_figures(figure, tmp_path):
    hdscale.report(odd_graph(), tmp_path / "x.svg", figure=figure)
    root = ElementTree.parse(tmp_path / "x.svg").getroot()
    assert not [tag for tag in root.iter() if tag.tag.endswith(("script", "img"))]
    texts = " ".join(tag.text or "" for tag in root.iter("{http://www.w3.org/2000/svg}text"))
    expected = ["=1+1", "$x^$", "bell\\x08", "\u6771\u4eac", "_under {{7*7}}"] + ["_$y_$"] * (figure == "network")
    assert sum(text in texts for text in expected) >= (1 if figure == "path" else len(expected))


@pytest.mark.parametrize(("suffix", "magic"), [("png", b"\x89PNG"), ("pdf", b"%PDF")])
def test_a_script_with_no_font_is_one_warning_at_most(suffix, magic, tmp_path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        hdscale.report(odd_graph(), tmp_path / f"x.{suffix}")
    assert [warning.category for warning in caught] in ([], [hdscale.HdscaleWarning])
    assert (tmp_path / f"x.{suffix}").read_bytes().startswith(magic)


def test_a_graph_of_50000_nodes_is_summarised(page):
    truth = hdscale.simulate.ising(1, 50_000, degree=6, sweeps=1).truth
    small = hdscale.select_graph(chain())
    nodes = np.array([f"gene-{at}-" + "x" * 200 for at in range(50_000)], object)
    fit = xr.Dataset(
        {end: ("edge", nodes[truth[end]]) for end in ("source", "target")}
        | {"weight": truth["weight"], "sign_conflict": truth["weight"] > 9, "kkt": ("node", np.full(50_000, 1e-6))},
        {"node": nodes},
        small.attrs,
    ).assign(status=("node", np.full(50_000, "ok")))
    document, degree = page(fit), np.bincount(np.append(truth["source"], truth["target"]))
    assert "600 of 50,000 nodes" in document.text["network"]
    assert f"of {truth.sizes['edge']:,} in all" in document.text["network"]
    assert any(name.startswith(f"gene-{degree.argmax()}-") for name in document.point_plots["network"]["full"])
    lonely = int(np.flatnonzero(degree == 1)[0])
    near = page(fit, around=nodes[lonely]).point_plots["network"]["full"]
    assert len(near) == 100
    assert any(name.startswith(f"gene-{lonely}-") for name in near)


def test_a_model_of_netflix_size_is_summarised_without_reading_its_large_parts(page):
    import dask.array

    def unread(shape):
        return dask.array.zeros(shape).map_blocks(lambda _: pytest.fail("a large variable was read"), meta=np.empty(0))

    small, generator = hdscale.complete(ratings().data, penalty=3), np.random.default_rng(0)
    rows, columns, rank = 480_189, 17_770, small.sizes["component"]
    fit = small.drop_dims(["row", "column", "entry"]).assign(
        u=(("row", "component"), unread((rows, rank))),
        seen=("entry", unread(100_480_507)),
        v=(("column", "component"), generator.normal(size=(columns, rank))),
        column_offset=("column", generator.normal(size=columns)),
        column_count=("column", np.arange(columns)),
    )
    document = page(fit.assign_coords(row=np.arange(rows), column=np.arange(columns)))
    assert "500 of 17,770 (the most rated)" in document.text["map"]
    assert sorted(map(int, document.point_plots["map"]["full"])) == list(range(columns - 500, columns))


def test_large_noisy_frames_keep_the_page_small(page):
    frames = np.random.default_rng(0).integers(256, size=(5, 500, 960, 3), dtype=np.uint8)
    small = hdscale.decompose(clip(3)[:5])
    width = frames[0].size
    fit = small.drop_dims(["column", "entry"]).assign(
        v=(("column", "component"), np.tile(frames[0].reshape(-1, 1) / 1e3, small.sizes["component"])),
        sparse_count=("row", [width] * 5),
        sparse_column=("entry", np.tile(np.arange(width, dtype=np.int32), 5)),
        sparse_value=("entry", frames.ravel().astype(np.float32)),
    )
    document = page(fit.assign_attrs(row_shape=list(frames.shape[1:])))
    assert "One pixel in 2 is shown" in document.text["parts"]
    assert any(address.startswith("data:image/jpeg") for address in document.addresses)


def test_only_the_data_themselves_are_called_the_original(page):
    fit = hdscale.decompose(clip())
    assert "Low rank + sparse" in (text := page(fit).text["parts"])
    assert "Original" not in text
    assert "Original" in page(fit, data=clip()).text["parts"]
    with pytest.warns(hdscale.HdscaleWarning, match="do not match"):
        assert "Original" not in page(fit, data=clip()[::-1]).text["parts"]
    with pytest.raises(hdscale.InputError, match=r"\(24, 14, 9\) but the decomposition \(24, 9, 14\)"):
        page(fit, data=clip().transpose(0, 2, 1))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("x.docx", {}, "must end in"),
        ("x.html", {"figure": "edges"}, "a page has every figure"),
        ("x.png", {"figure": "stability"}, r"no figure 'stability' \(fit with --stability.*it has 'network', 'edges'"),
        ("x.png", {"colour_by": "party"}, "one of 'community', 'b_kind', not 'party'"),
        ("x.png", {"around": "nobody"}, "'nobody', which is no node"),
        ("x.png", {"at": 3}, "at is for a graph over time"),
        ("x.html", {"data": "x.csv"}, "'data' does not apply to a graph"),
        ("x.html", {"transpose": True}, "'transpose'.*was not given"),
    ],
)
def test_a_wrong_option_is_named_and_nothing_is_written(name, options, message, tmp_path):
    with pytest.raises(hdscale.InputError, match=message):
        hdscale.report(odd_graph(), tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
