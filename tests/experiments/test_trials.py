"""What the experiments stand on: fits inside tasks, trials, and the arithmetic of curves."""

from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pytest
import xarray as xr
from distributed import Client, LocalCluster, get_task_stream
from scipy.stats import binomtest

import hdscale
from hdscale.declarations.results import ResultKind, Variable
from hdscale.execution import progress
from hdscale.execution.running import within_task
from hdscale.execution.runtime import Runtime
from hdscale.experiments import curves
from hdscale.experiments.fits import low_rank_matrix
from hdscale.experiments.theory.noisy_completion import draw_unit_matrix, observe_entries
from hdscale.experiments.trials import Findings, Trials, measure
from hdscale.jobs import open_runtime

PLAIN = {"repeats": "all", "weighting": 0, "offsets": False}


def test_fits_within_a_task_are_the_same_but_start_no_tasks_and_show_no_progress(monkeypatch):
    random = np.random.default_rng(0)
    spins = hdscale.simulate.ising(6000, 20).data.values
    table = random.normal(size=(80, 2)) @ random.normal(size=(2, 20)) + 0.3 * random.normal(size=(80, 20))
    observed = observe_entries(random, draw_unit_matrix(random, 20, 2), 900)

    def fit_each():
        return [
            hdscale.select_graph(spins)["weight"],
            hdscale.latent_graph(table)["loadings"],
            hdscale.robust_pca(table)["components"],
            hdscale.partial_svd(table, 1)["v"],
            low_rank_matrix(hdscale.complete(observed, penalty=6, **PLAIN)) / 10,
            low_rank_matrix(hdscale.decompose(table, penalty=5, sparse_penalty=0.6)) / 10,
        ]

    outside = fit_each()
    monkeypatch.setattr(dask.threaded, "get", lambda *_, **__: pytest.fail("a fit started tasks of its own"))
    with progress.listen_to_progress(lambda _: pytest.fail("a fit showed its progress")), within_task(2**28):
        for inside, expected in zip(fit_each(), outside, strict=True):
            np.testing.assert_allclose(inside, expected, atol=1e-4)


def test_a_task_silences_only_its_own_threads_warnings():
    def stop_early():
        return hdscale.partial_svd(np.random.default_rng(0).normal(size=(200, 100)), 3, max_iter=1)

    with within_task(2**28), ThreadPoolExecutor(1) as other_thread:
        assert not stop_early().attrs["converged"]
        # The tests' configuration turns the warning into an error.
        assert isinstance(other_thread.submit(stop_early).exception(), hdscale.ConvergenceWarning)
    with pytest.warns(hdscale.ConvergenceWarning):
        stop_early()


def test_a_cluster_runs_one_task_a_batch_and_gives_the_same_trials():
    local = hdscale.reproduce("hidden-variables", quick=True, trials=2)
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=2, processes=False, **loopback) as cluster,
        Client(cluster),
        get_task_stream() as stream,
    ):
        remote = hdscale.reproduce("hidden-variables", quick=True, trials=2)
    xr.testing.assert_allclose(remote, local, atol=1e-6)
    # The runtime begins with one task of its own.
    assert len(stream.data) == 1 + local.sizes["samples"] < local.attrs["fits"]


def draws(generator, case):
    return measure([], value=generator.random())


def test_a_trial_depends_only_on_its_seed_case_and_number():
    def run(count, seed, cases, per_task):
        return Trials(Runtime(), count, seed).run(draws, cases, per_task=per_task)["value"]

    many = run(7, 0, ["a", "b"], 3)
    assert len(np.unique(many)) == 14
    np.testing.assert_array_equal(run(4, 0, ["b"], 1)[0], many[1, :4])
    assert not np.isin(run(7, 1, ["a", "b"], 3), many).any()


def test_an_interrupted_run_goes_on_from_its_trials(tmp_path):
    made, stop = [], [40]

    def trial(generator, case):
        if len(made) == stop[0]:
            raise KeyboardInterrupt
        made.append(case)
        return draws(generator, case)

    def run():
        with dask.config.set(num_workers=1), open_runtime(tmp_path / "out.zarr", None) as runtime:
            return Trials(runtime, 50, 0).run(trial, ["a"])["value"]

    with pytest.raises(KeyboardInterrupt):
        run()
    stop[0] = -1
    np.testing.assert_array_equal(run(), Trials(Runtime(), 50, 0).run(draws, ["a"])["value"])
    assert len(made) == 50


def test_an_uncertified_fit_is_kept_and_reported():
    def trial(generator, steps):
        observed = observe_entries(generator, draw_unit_matrix(generator, 20, 2), 300)
        fit = hdscale.complete(observed, penalty=1, max_iter=steps, **PLAIN)
        return measure([fit], gap=fit.attrs["gap"])

    trials = Trials(Runtime(), 2, 0)
    found = Findings(variables=trials.run(trial, [2, 1000]), axes={}, summary=[])
    kind = ResultKind("experiment", "Gaps.", {"gap": Variable("case trial", "The duality gap.")})
    with pytest.warns(hdscale.ConvergenceWarning, match="2 of 4 fits"):
        result = trials.build_result(kind, found, {})
    assert not result.attrs["converged"] and (result["gap"] > 1e-4).values.tolist() == [[True] * 2, [False] * 2]


@pytest.mark.parametrize(("hits", "count"), [(0, 10), (7, 20), (100, 100)])
def test_intervals_of_a_chance_are_wilsons(hits, count):
    _, *found = curves.mean_with_interval(xr.DataArray(np.arange(count) < hits, dims="trial"))
    np.testing.assert_allclose(found, binomtest(hits, count).proportion_ci(method="wilson"), atol=1e-12)


def test_crossings_interpolate_and_never_extrapolate():
    sizes = np.array([10, 100, 1000, 10_000])
    assert curves.find_crossing(sizes, [0, 0.25, 0.75, 1], 0.5) == pytest.approx(10**2.5)
    assert curves.find_crossing(sizes, [4, 3, 1, 0], 2.5, is_rising=False) == pytest.approx(10**2.25)
    assert curves.find_crossing(sizes, [0, 0.6, 0.2, 0.9], 0.5) == pytest.approx(10**3.2)
    assert np.isnan(
        [curves.find_crossing(sizes, [0, 0.1, 0.2, 0.3], 0.5), curves.find_crossing(sizes, [0.6, 1, 1, 1], 0.5)]
    ).all()
