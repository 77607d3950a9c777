"""Pages in a real browser, and public data from the raw file to the page."""

import os
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright

import hdscale
from hdscale.cli import main
from tests.reporting.page_reader import Page
from tests.reporting.samples import ODD, chain, odd_graph
from tests.reporting.test_plot import names_at, overlapping

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
OVERLAPS = """() => {
    const boxes = [...document.querySelectorAll(".label:not(.crowded)")].map((label) => label.getBoundingClientRect());
    const cross = (a, b) => a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
    return boxes.filter((a, at) => boxes.slice(at + 1).some((b) => cross(a, b))).length;
}"""


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a page, which must raise no error, open no dialog and ask for nothing but itself."""
    trouble = []

    def open_page(path, width=1200, **settings):
        tab = browser.new_page(viewport={"width": width, "height": 1300}, offline=True, **settings)
        for event in ("pageerror", "console", "dialog"):
            tab.on(event, lambda what: trouble.append(what))
        tab.on("request", lambda asked: asked.url == path.as_uri() or trouble.append(asked))
        tab.goto(path.as_uri())
        assert tab.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        return tab

    yield open_page
    for context in browser.contexts:
        context.close()
    assert not trouble


def raw_to_report(folder, fitting, showing=()):
    for line in (
        [*fitting, "-o", folder / "fit.zarr"],
        ["report", folder / "fit.zarr", *showing, "-o", folder / "fit.html"],
    ):
        result = CliRunner().invoke(main, list(map(str, line)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    assert (folder / "fit.html").stat().st_size < 5e6
    return folder / "fit.html"


@pytest.fixture(scope="module")
def senate(data, tmp_path_factory):
    return raw_to_report(tmp_path_factory.mktemp("senate"), ["graph", data / "votes" / "S109_votes.csv"])


def point_at(tab, name):
    at = tab.locator(".label").all_text_contents().index(name)
    tab.locator(".window .point").nth(at).hover(force=True)


def search(tab, text):
    """Replace what is in the search box, key by key."""
    box = tab.get_by_role("searchbox")
    box.click()
    tab.keyboard.press("ControlOrMeta+A")
    tab.keyboard.press("Backspace")
    tab.keyboard.type(text)
    assert box.input_value() == text


def test_the_senate_picture_shows_two_parties_and_every_name(senate):
    fit = hdscale.open_result(senate.with_suffix(".zarr"))
    figure = hdscale.plot.network(fit)
    assert len(at := names_at(figure.axes[0])) == 101
    assert {"McCain", "DeWine", "Nelson (NE)", "Nelson (FL)", "Obama"} < set(at)
    assert not overlapping(figure)
    dots = figure.axes[0].collections[-3:]
    assert [len(collection.get_offsets()) for collection in dots] == [(fit["party"] == party).sum() for party in "RDI"]
    republicans, democrats = (np.array(collection.get_offsets())[:, 0] for collection in dots[:2])
    side = np.sign(np.median(republicans) - np.median(democrats))
    assert np.quantile(side * republicans, 0.05) > np.quantile(side * democrats, 0.95)


def test_hover_search_and_colour_in_the_senate(senate, visit):
    tab = visit(senate)
    assert (tab.locator(".label:visible").count(), tab.evaluate(OVERLAPS)) == (101, 0)
    tip = tab.get_by_role("tooltip")
    expect(tip).to_be_hidden()
    point_at(tab, "Snowe")
    expect(tip).to_contain_text("SNOWE, Olympia Jean")
    expect(tip).to_contain_text("state: ME")
    expect(tip.locator("div").first).to_contain_text("Collins+0.8")
    assert tab.locator(".edge.lit").count() == tip.locator("div").count() == tab.locator(".point.lit").count() - 1
    tab.locator("h1").hover()
    expect(tip).to_be_hidden()

    for wanted, found in (("nelson", ["Nelson (FL)", "Nelson (NE)"]), ("state: IL", ["Durbin", "Obama"]), ("zzz", [])):
        search(tab, wanted)
        assert sorted(tab.locator(".label.lit").all_text_contents()) == found
    expect(tab.get_by_role("status")).to_have_text("Nothing found")
    search(tab, "barack")
    tab.keyboard.press("Enter")
    expect(tip).to_contain_text("OBAMA")

    colours = "new Set([...document.querySelectorAll('.window .point')].map((dot) => dot.getAttribute('fill'))).size"
    assert tab.evaluate(colours) == 3
    tab.get_by_label("Colour by").select_option("community")
    assert tab.evaluate(colours) > 3


def test_tab_moves_from_the_search_box_to_the_next_control_and_back(senate, visit):
    tab = visit(senate)
    search(tab, "snowe")
    tab.keyboard.press("Tab")
    expect(tab.get_by_label("Colour by")).to_be_focused()
    tab.keyboard.press("Shift+Tab")
    expect(tab.get_by_role("searchbox")).to_be_focused()


def test_in_a_narrow_window_names_stay_readable_and_zooming_shows_them_all(senate, visit):
    tab = visit(senate, width=360)
    counts = []
    for _ in range(4):
        counts.append(tab.locator(".label:visible").count())
        assert tab.evaluate(OVERLAPS) == 0
        assert tab.locator(".label:visible").first.bounding_box()["height"] >= 11
        tab.get_by_label("Zoom in").click()
    assert 10 < counts[0] < counts[-1] == 101


def test_odd_labels_run_nothing_and_can_be_found(visit, tmp_path):
    hdscale.report(odd_graph(), tmp_path / "odd.html")
    tab = visit(tmp_path / "odd.html")
    for label in filter(str.isprintable, ODD):
        search(tab, label)
        tab.keyboard.press("Enter")
        assert tab.get_by_role("tooltip").locator("b").text_content() == label
    expect(tab.locator(".legend")).to_contain_text("</script><i>")
    assert tab.locator(".point-plot i, .point-plot img").count() == 0


def test_each_time_can_be_shown_and_a_page_without_scripts_has_the_picture(visit, tmp_path):
    fit = hdscale.graph_over_time(chain(), at=[0, 300], bandwidth=20)
    hdscale.report(fit, tmp_path / "times.html")
    tab = visit(tmp_path / "times.html")
    for time, count in zip(("0", "300"), fit["edges"].values, strict=True):
        tab.get_by_label("Show").select_option(time)
        assert tab.locator(".window .edge").count() == count
    expect(visit(tmp_path / "times.html", java_script_enabled=False).get_by_alt_text("The network")).to_be_visible()


def test_ratings_from_raw_to_report(data, visit, tmp_path):
    folder = data / "ratings" / "ml-latest-small"
    tab = visit(raw_to_report(tmp_path, ["complete", folder / "ratings.csv"], ["--names", folder / "movies.csv"]))
    expect(tab.locator("#validation img")).to_be_visible()
    search(tab, "amelie")
    tab.get_by_role("status").get_by_role("button").click()
    expect(tab.get_by_role("tooltip")).to_contain_text("genres: Comedy|Romance")
    assert tab.evaluate(OVERLAPS) == 0


def test_video_from_raw_to_report(data, visit, tmp_path):
    video = data / "video" / "escalator.avi"
    tab = visit(raw_to_report(tmp_path, ["decompose", video], ["--data", video]), width=360)
    assert tab.locator("figcaption").all_text_contents() == ["Original", "Low rank", "Sparse"]
    assert tab.locator("#parts img").count() == 12


@pytest.mark.parametrize(
    ("source", "fitting", "showing", "name"),
    [
        ("votes/sen109kh.ord", "graph", "", "SNOWE"),
        ("networks/motivation_survey.csv", "graph", "", "int3"),
        ("networks/sachs.2005.continuous.txt", "graph --transform rank", "", "mek"),
        ("video/demo.avi", "decompose --colour", "--data SOURCE", "Original"),
    ],
)
def test_other_files_from_raw_to_report(data, source, fitting, showing, name, tmp_path):
    showing = [data / source if word == "SOURCE" else word for word in showing.split()]
    document = Page(raw_to_report(tmp_path, [*fitting.split(), data / source], showing))
    assert name in (document.point_plots["network"]["short"] if document.point_plots else document.text["parts"])
