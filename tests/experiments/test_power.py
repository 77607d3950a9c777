"""The samples that a graph needs: the search, the samplers under it, and its answer against fresh data."""

import itertools
from functools import cache

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from matplotlib.image import imread
from scipy.special import ndtr, ndtri

import hdscale
from hdscale.cli import main
from hdscale.experiments.options import MIN_SAMPLES, GraphPlan, SearchOptions
from hdscale.experiments.sample_size import mixing
from hdscale.experiments.sample_size.search import Search
from hdscale.experiments.sample_size.truths import FittedTruth, PlannedTruth
from hdscale.simulate.options import GRAPH_SWEEPS

SMALL = {"nodes": 8, "graph": "chain", "weight": 0.35, "family": "gaussian", "penalty": "theory", "trials": 20}


def searched(chance, seed=0, rate=0.8, most=100_000):
    random = np.random.default_rng(seed)
    options = SearchOptions(rate=rate, trials=100, max_samples=most)
    search = Search(lambda size, numbers: random.random(len(numbers)) < chance(size), options)
    return search.run(50), search.outcomes


@pytest.mark.parametrize(("width", "rate"), [(0.1, 0.8), (0.5, 0.8), (0.2, 0.5), (0.2, 0.9)])
def test_the_search_finds_a_known_size_and_its_interval_covers_it(width, rate):
    true = 950 * np.exp(width * ndtri(rate))
    runs = [searched(lambda size: ndtr(np.log(size / 950) / width), seed, rate) for seed in range(100)]
    samples, low, high = np.array([answer for answer, _ in runs]).T
    assert np.median(samples) == pytest.approx(true, rel=0.02)
    assert ((low <= true) & (true <= high)).mean() >= 0.9 and np.median(high / low) < 1 + width
    assert np.median([sum(map(len, seen.values())) for _, seen in runs]) < 900


def test_the_search_stays_within_its_bounds():
    assert searched(lambda _: 1)[0] == (MIN_SAMPLES,) * 3
    answer, seen = searched(lambda _: 0.3, most=5000)
    assert answer == (None,) * 3 and max(seen) == 5000
    assert 4096 < searched(lambda size: size >= 4500, most=4500)[0].needed <= 4500


def pairs(graph, least=0):
    edges = zip(*(graph[name].values for name in ("source", "target", "weight")), strict=True)
    return {frozenset(ends) for *ends, weight in edges if abs(weight) >= least}


def chance_afresh(simulate, size, trials=30):
    """Of finding every edge, with the public functions and other random numbers."""
    made = (simulate(size, seed) for seed in range(100, 100 + trials))
    return np.mean([pairs(truth) <= pairs(hdscale.select_graph(data, penalty="theory")) for data, truth in made])


def assert_holds(result, simulate):
    needed = result.attrs["samples_needed"]
    assert result.attrs["samples_low"] <= needed <= result.attrs["samples_high"] and result.attrs["certified"]
    assert chance_afresh(simulate, needed) >= 0.6
    assert chance_afresh(simulate, int(0.6 * needed), 12) < 0.5


def every_edge(fit=None, **options):
    return hdscale.power(fit, recall=1, precision=0, penalty="theory", trials=40, **options)


@pytest.mark.parametrize(("family", "graph"), [("ising", "grid"), ("gaussian", "cycle")])
def test_a_planned_graph_is_recovered_at_the_size_given(family, graph):
    def simulate(size, seed):
        made = getattr(hdscale.simulate, family)(size, 9, graph=graph, weight=0.25, seed=seed)
        return made.data.values, made.truth

    assert_holds(every_edge(nodes=9, graph=graph, weight=0.25, family=family), simulate)


@cache
def fitted(family):
    """With uneven means or scales, and names that are not in order."""
    made = getattr(hdscale.simulate, family)(4000, 6, graph="cycle", weight=0.3).data.values
    if family == "ising":
        made = made[(made[:, 0] > 0) | (np.arange(4000) % 3 == 0)]
    table = made * np.arange(1, 7) if family == "gaussian" else made
    return hdscale.select_graph(xr.DataArray(table, {"b": list("fbdace")}, ("a", "b")), penalty=0.08, refit=True)


def every_state(truth):
    states = np.array(list(itertools.product([-1, 1], repeat=truth.nodes)))
    weights = np.exp((states[:, truth.ends[0]] * states[:, truth.ends[1]]) @ truth.weights + states @ truth.fields)
    return states, weights / weights.sum()


@pytest.mark.parametrize("family", ["ising", "gaussian"])
def test_a_fitted_graph_is_recovered_at_the_size_given(family):
    fit = fitted(family)
    labels, truth = fit["node"].values, FittedTruth.from_fit(fit).graph
    assert {frozenset(ends) for ends in labels[truth.ends.T]} == pairs(fit)

    def simulate(size, seed):
        random = np.random.default_rng(seed)
        if family == "ising":
            states, chances = every_state(truth)
            table = random.choice(states, size, p=chances)
        else:
            table = random.multivariate_normal(np.zeros(6), np.linalg.inv(np.eye(6) - truth.couplings), size)
        return xr.DataArray(table, {"b": labels}, ("a", "b")), fit

    assert_holds(result := every_edge(fit), simulate)
    assert "samples are enough" in result.attrs["summary"][-2]


def test_draws_from_a_fit_have_its_means_and_its_partial_correlations():
    random, (spins, normal) = (
        np.random.default_rng(0),
        (FittedTruth.from_fit(fitted(kind)).graph for kind in ("ising", "gaussian")),
    )
    means = fitted("ising")["mean"].values
    assert means[0] > 0.4
    np.testing.assert_allclose(spins.draw_samples(random, 20_000).mean(axis=0), means, atol=0.03)
    precision = np.linalg.inv(np.cov(normal.draw_samples(random, 20_000).T))
    np.testing.assert_allclose(np.eye(6) - precision, normal.couplings.toarray(), atol=0.03)


def test_a_fit_lends_its_options_and_min_weight_excuses_weak_edges():
    fit = fitted("gaussian").copy(deep=True).assign_attrs(refit=False, missing=7, n_samples=20)
    fit["weight"][-1] = 0.001
    missed = hdscale.power(fit, trials=20, max_samples=500)
    assert missed.attrs["penalty"] == 0.08 and not missed.attrs["reached"] and "samples_needed" not in missed.attrs
    assert "Edges are missed" in missed.attrs["summary"][-2] and missed["samples"].max() == 500
    words = " ".join(hdscale.summarise(hdscale.power(fit, trials=20, min_weight=0.1)))
    assert all(part in words for part in ("--refit", "7 missing values", "20 samples are too few"))


def test_false_edges_are_named_as_the_obstacle():
    result = hdscale.power(**SMALL | {"theory_constant": 0.1}, exact=True, max_samples=200)
    assert not result.attrs["reached"] and "False edges remain: try a higher" in result.attrs["summary"][-2]


def test_chains_run_longer_for_strong_edges_and_frozen_ones_are_refused(monkeypatch):
    def sweeps(weight):
        random = np.random.default_rng(0)
        plan = GraphPlan(nodes=16, weight=weight, graph="cycle", mixed_signs=False).fill_defaults()
        return mixing.find_mixing_sweeps(PlannedTruth(plan).draw_graph(random), random)

    assert sweeps(0.3) == GRAPH_SWEEPS < sweeps(2.0)
    monkeypatch.setattr(mixing, "MAX_SWEEPS", GRAPH_SWEEPS)
    with pytest.raises(hdscale.InputError, match="have not mixed"):
        hdscale.power(nodes=16, graph="cycle", weight=2.0, mixed_signs=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": None}, "plan one with --nodes, --degree and --weight"),
        ({"graph": "random"}, r"degree of a random graph \(--degree\)"),
        ({"graph": "star", "degree": 8}, "under the 8 nodes"),
        ({"degree": 3}, "a chain has the degree 2"),
        ({"graph": "independent"}, "'chain'"),
        ({"family": "mixed"}, "'ising'"),
        ({"weight": -0.3}, "weight must be a number above 0"),
        ({"weight": 0.6}, "keep weight under about 0.5"),
        ({"rate": 80}, "at most 1"),
        ({"rate": 1}, "certainty"),
        ({"rate": 0.95}, "at least 74"),
        ({"exact": True, "recall": 0.5}, "either it or them"),
        ({"min_weight": 0.5}, "strongest edge weighs 0.35"),
        ({"penalty": "bic"}, "'theory'"),
        ({"max_samples": 3}, "at least 16"),
        ({"figure": "curve.gif"}, "must end in '.png'"),
        ({"nodes": 10**6}, "1,000,000 nodes needs"),
    ],
)
def test_bad_plans_are_refused(options, message):
    with pytest.raises(hdscale.InputError, match=message):
        hdscale.power(**SMALL | options)


def test_bad_fits_are_refused():
    fit = fitted("gaussian")
    for given, options, message in (
        (fit, {"nodes": 5}, "not both: leave out 'nodes'"),
        (fit.isel(edge=[]), {}, "no edge to recover"),
        (fit.assign_attrs(family="mixed"), {}, "family 'mixed'"),
        (fit.assign_attrs(kind="svd"), {}, "expected a graph result"),
        (np.eye(3), {}, "expected a graph result"),
    ):
        with pytest.raises(hdscale.InputError, match=message):
            hdscale.power(given, **options)


def test_the_command_the_step_and_the_function_agree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    expected = hdscale.power(**SMALL)
    flags = [f"--{name}={value}" for name, value in SMALL.items()]
    ran = CliRunner().invoke(main, ["power", *flags, "-q", "-o", "command.zarr", "--figure", "curve.png"])
    assert ran.exit_code == 0 and f"About {expected.attrs['samples_needed']} samples" in ran.output
    assert imread("curve.png").std() > 0.05
    assert CliRunner().invoke(main, ["info", "command.zarr"]).output.splitlines() == hdscale.summarise(expected)
    (tmp_path / "plan.yaml").write_text(str({"steps": {"size": {"run": "power", "out": "step.zarr", **SMALL}}}))
    hdscale.run_pipeline("plan.yaml")
    for store in ("command.zarr", "step.zarr"):
        xr.testing.assert_identical(hdscale.open_result(store), expected)
    hdscale.report("step.zarr", "page.html")
    assert "samples_needed" in (tmp_path / "page.html").read_text()
