"""The laws at the quick settings. Their bounds allow for so few trials; the manual has the full settings' figures."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from matplotlib.image import imread

import hdscale
from hdscale.cli import main
from hdscale.experiments import command
from hdscale.experiments.fits import low_rank_matrix
from hdscale.experiments.theory.noisy_completion import complete_as_in_theory, draw_unit_matrix, observe_entries
from hdscale.experiments.theory.registry import EXPERIMENTS


@cache
def quick(name):
    return hdscale.reproduce(name, quick=True)


@pytest.mark.parametrize("name", sorted(set(EXPERIMENTS) - {"senate"}))
def test_every_fit_is_certified_and_the_figure_has_error_bars(name):
    result = quick(name)
    assert result.attrs["certified"] and result.attrs["fits"] >= result.attrs["trials"] == result.sizes["trial"]
    assert any(bars.has_yerr for ax in EXPERIMENTS[name].draw(result).axes for bars in ax.containers)


@pytest.mark.parametrize("name", sorted(set(EXPERIMENTS) - {"senate"}))
def test_an_experiment_has_the_variables_that_it_declares(name):
    result = quick(name)
    described = {variable for variable in result.variables if "long_name" in result[variable].attrs}
    assert described == set(EXPERIMENTS[name].variables) == set(result.variables) - set(result.dims)


@pytest.mark.filterwarnings("ignore::hdscale.ConvergenceWarning")
def test_single_warm_started_steps_follow_one_run_of_the_proximal_method():
    generator = np.random.default_rng(0)
    observed = observe_entries(generator, draw_unit_matrix(generator, 30, 3), 1500)
    proximal = {"method": "proximal", "tol": 1e-300}
    stepwise = None
    for _ in range(12):
        stepwise = complete_as_in_theory(observed, max_iter=1, warm_start=stepwise, **proximal)
    whole = complete_as_in_theory(observed, max_iter=12, **proximal)
    np.testing.assert_allclose(low_rank_matrix(stepwise), low_rank_matrix(whole), atol=1e-8)


def test_an_experiment_has_a_page_even_if_it_has_iterations(tmp_path):
    hdscale.report(quick("convergence"), tmp_path / "page.html")
    assert "The proximal method" in (tmp_path / "page.html").read_text()


def test_recovery_curves_fall_together_when_rescaled():
    result = quick("graph-recovery")
    laws = result.sel(series=["Stars", "Grids", "Stars with one weak edge"])
    assert (laws["raw_ratio"] > [2, 1.1, 2]).all()
    assert (laws["rescaled_ratio"] < [1.5, 1.3, 1.6]).all()
    chance = result["exact"].mean(["trial", "series", "curve"])
    assert chance[0] < 0.15 and chance[-1] > 0.85


def test_completion_curves_fall_together_when_rescaled():
    result = quick("completion")
    assert result["rank"].values.tolist() == [9, 14]
    assert (result["raw_ratio"] > 2).all() and (result["rescaled_ratio"] < 1.3).all()
    exactly, nearly = error = result["error"].mean("trial")
    assert (error.diff("size") < 0).all() and (nearly > exactly).all()
    assert (result["samples"][..., -1] > result["side"] ** 2).all()


def test_enough_samples_make_convergence_linear():
    few, many = (quick("convergence").isel(size=at) for at in (0, -1))
    assert many["straightness"] > 0.999 and many["floor_reached"] > 20
    assert (many["log_distance"][:, -1] < -12).all()
    assert not few["floor_reached"] and (few["log_distance"][:, -1] > -3).all()


def test_decomposition_error_grows_with_rank_and_sparsity():
    result = quick("decomposition")
    assert (result["slope"] > 0).all() and (result["straightness"].sel(sparsity="entries") > 0.95).all()
    for sparsity, share in (("entries", 60 / 1600), ("columns", 3 / 40)):
        _, low, sparse, noise = result["picture"].sel(sparsity=sparsity).values
        assert np.linalg.matrix_rank(low, 2) == 2
        assert (abs(sparse) > 0.3).mean() == pytest.approx(share, rel=0.3)
        assert noise.std() == pytest.approx(0.1, rel=0.25)


def test_outliers_turn_only_the_ordinary_component():
    angle = quick("robust-pca")["angle"].sel(outliers="scattered").mean("trial")
    assert (angle.sel(estimator="robust") < 12).all()
    assert angle.sel(estimator="ordinary", corrupted=0) < 12 < 35 < angle.sel(estimator="ordinary", corrupted=6)


def test_a_hidden_cause_is_told_from_edges():
    result = quick("hidden-variables")
    plain, latent = result["edges"].transpose("estimator", ...)
    assert (result["factors"] == 1).all() and not latent.any() and (plain > 40).all()
    few, many = result["error"].mean("trial")
    assert (many < 0.07).all() and (many < few / 2.5).all()


def test_patterns_give_their_graphs():
    result = quick("patterns").isel(samples=-1)
    assert not result["missed"].any() and result["false"].mean() < 1
    degrees = (result["weight"] > 0.15).sum("other").values.tolist()
    assert degrees == [[0] * 12, [2] * 12, [3] * 12, [7, *[1] * 7, *[0] * 4]]


def test_absences_as_nays_join_the_absent(data, tmp_path):
    votes = data / "votes" / "senate_voting_data.txt"
    result = hdscale.reproduce("senate", data=votes, figure=tmp_path / "senate.svg")
    nay, missing = (result.sel(absence=absence) for absence in ("nay", "missing"))
    assert nay["among_absent"] > 5 * missing["among_absent"] and nay["across"] > missing["across"]
    assert missing["edges"] == hdscale.select_graph(votes, drop="missing_votes").sizes["edge"]
    blocs = result["bloc"].sel(senator=["Harry M. Reid (NV)", "Barack H. Obama (IL)", "Mitch McConnell (KY)"])
    assert blocs.values.tolist() == [2, 2, 1]
    assert "Snowe ME" in (tmp_path / "senate.svg").read_text()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("stars", {}, "'graph-recovery'"),
        ("senate", {}, "--data senate_voting_data.txt"),
        ("senate", {"data": pd.DataFrame({"a": [1, 6], "b": [1, -1]})}, "must be 1, -1 or 0.*'6.0'"),
        ("senate", {"data": "votes.txt", "trials": 3}, "cannot take 3 trials"),
        ("patterns", {"data": "votes.txt"}, "only for 'senate'"),
        ("patterns", {"trials": 1}, "at least 2"),
        ("patterns", {"figure": "figure.gif"}, "must end in '.png'"),
    ],
)
def test_bad_requests_are_refused(name, options, message):
    with pytest.raises(hdscale.InputError, match=message):
        hdscale.reproduce(name, **options)


def test_the_command_writes_a_result_and_a_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = ["reproduce", "hidden-variables", "--quick", "-q"]
    ran = CliRunner().invoke(main, arguments)
    assert ran.exit_code == 0 and "one factor and no edge in 6 of 6" in ran.output
    xr.testing.assert_equal(xr.open_zarr("hidden-variables.zarr", consolidated=False), quick("hidden-variables"))
    assert imread("hidden-variables.png").std() > 0.1
    assert ran.output.startswith(CliRunner().invoke(main, ["info", "hidden-variables.zarr"]).output or "nothing")
    again = CliRunner().invoke(main, arguments)
    assert again.exit_code == 2 and "--overwrite" in again.output


def test_all_fills_a_folder_and_checks_every_place_first(tmp_path, monkeypatch):
    assert tuple(EXPERIMENTS) == command.EXPERIMENT_NAMES
    monkeypatch.setattr(command, "EXPERIMENT_NAMES", ("hidden-variables", "robust-pca", "senate"))
    (tmp_path / "robust-pca.png").write_text("mine")
    arguments = ["reproduce", "all", "--quick", "--trials", "2", "-q", "-o", str(tmp_path)]
    assert CliRunner().invoke(main, arguments).exit_code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["robust-pca.png"]
    ran = CliRunner().invoke(main, [*arguments, "--overwrite"])
    assert ran.exit_code == 0 and "Left out senate" in ran.output
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".png", ".png", ".zarr", ".zarr"]
