"""Inference from the command line, in pipelines and on a cluster."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from PIL import Image

import hdscale
from hdscale import infer, open_matrix, open_result, simulate
from hdscale.cli import main

PIPELINES = Path(__file__).parents[2] / "pipelines"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_one_case_of_a_uai_model():
    Path("m.uai").write_text("MARKOV 2 2 3 1 2 0 1 6 1 2 5 4 3 1")
    summary = run("infer m.uai --evidence 0=1 -o found.zarr")
    assert "1: 0.5 0.375 0.125" in summary and "Exact" in summary
    assert summary.endswith(run("info found.zarr") + "Wrote found.zarr\n")
    run("export found.zarr -o found.MAR")
    assert Path("found.MAR").read_text() == "MAR\n2 2 0 1 3 0.5 0.375 0.125\n"
    run("export found.zarr -o found.csv")
    assert_allclose(pd.read_csv("found.csv", index_col="variable"), [[0, 1, 0], [0.5, 0.375, 0.125]])
    assert "holds the assignment" in run("export found.zarr -o found.map", 2)
    assert "one case has no rows" in run("export found.zarr -o rows.csv --part rows", 2)
    assert "1 variables are observed" in run("read-model m.uai --evidence 1=0 -o m.zarr")
    run("infer m.zarr --task map -o best.zarr")
    run("export best.zarr -o best.map")
    assert Path("best.map").read_text() == "MAP\n2 1 0\n"
    assert "a state is a number" in run("infer m.uai --evidence 1=yes -o none.zarr", 2)
    assert "states are 0 to 2" in run("infer m.uai --evidence 1=3 -o none.zarr", 2)


def test_a_chain_from_tables_to_tables():
    Path("transition.csv").write_text("0.9,0.1\n0.2,0.8\n")
    run("chain-model transition.csv --start 0.5,0.5 --means 0,3 --variances 1 -o chain.zarr")
    run("simulate sequences chain.zarr --samples 50 --length 20 -o seen.zarr --truth-to states.zarr")
    run("learn-chain seen.zarr states.zarr -o learnt.zarr")
    assert "for 50 cases" in run("infer learnt.zarr --evidence seen.zarr --task map --truth states.zarr -o path.zarr")
    run("export path.zarr -o path.csv")
    run("export path.zarr -o rows.csv --part rows")
    path = pd.read_csv("path.csv").pivot(index="row", columns="variable", values="assignment")
    errors = (path.values != open_matrix("states.zarr").values).sum(axis=1)
    assert errors.sum() < 50 and list(pd.read_csv("rows.csv")["row_errors"]) == list(errors)


def test_a_fitted_graph_is_scored_sampled_and_completed():
    np.save("couplings.npy", np.eye(4, k=1) + np.eye(4, k=-1))
    run("ising-model couplings.npy --fields 0.2 -o true.zarr")
    run("simulate ising --model true.zarr --samples 3000 -o x.zarr")
    run("graph x.zarr -o graph.zarr")
    assert "3 edges" in run("joint-model graph.zarr x.zarr -o joint.zarr")
    for name in ("true", "joint"):
        run(f"pseudo-likelihood {name}.zarr x.zarr -o {name}-score.zarr")
    assert_allclose(*(open_result(f"{name}-score.zarr")["log_likelihood"] for name in ("true", "joint")), atol=0.02)
    run("infer graph.zarr --evidence 0=-1,3=-1 --task map -o best.zarr")
    assert not open_result("best.zarr")["assignment"].any()


def test_an_image_file_is_cleaned():
    clean = np.add.outer(np.arange(30), np.arange(40)) > 35
    noisy = np.random.default_rng(0).normal(60 + 130 * clean, 45).clip(0, 255)
    Image.fromarray(noisy.astype(np.uint8)).save("noisy.png")
    run("grid-model --levels 60,190 --noise 45 --smoothness 2 -o grid.zarr")
    assert "Did not converge" in run("infer grid.zarr --evidence noisy.png --max-iter 1 -o early.zarr", 3)
    run("infer grid.zarr --evidence noisy.png --task map -o clean.zarr")
    run("export clean.zarr -o clean.png")
    assert (np.array(Image.open("clean.png")) != 255 * clean).mean() < 0.015


def test_a_grids_shape_is_two_words_and_its_truncation_may_be_infinite():
    run("grid-model --states 3 --shape 2 5 --truncation inf -o grid.zarr")
    assert open_result("grid.zarr").identical(hdscale.grid_model(3, shape=(2, 5), truncation=np.inf))
    assert "a height and a width" in run("grid-model --shape 2 0 -o none.zarr", 2)


def test_a_path_with_an_equals_sign_is_not_taken_for_pairs():
    hdscale.chain_model([[0.9, 0.1], [0.2, 0.8]], out="chain.zarr")
    np.save("day=1.npy", [0, 1, 1])
    assert "of 3 variables" in run("infer chain.zarr --evidence day=1.npy")


def test_a_pipeline_may_write_out_arrays_and_evidence():
    Path("job.yaml").write_text(
        """
        state: state
        steps:
          chain:
            run: chain-model
            transition: [[0.9, 0.1], [0.2, 0.8]]
            start: 0.3,0.7
            means: [0, 3]
            variances: 2
            out: chain.zarr
          grid: {run: grid-model, shape: [2, 3], out: grid.zarr}
          found: {run: infer, model: grid.zarr, evidence: {0: 1}, out: found.zarr}
        """
    )
    run("run job.yaml")
    chain = hdscale.chain_model([[0.9, 0.1], [0.2, 0.8]], start=[0.3, 0.7], means=[0, 3], variances=2)
    assert open_result("chain.zarr").equals(chain)
    assert open_result("found.zarr").equals(infer(hdscale.grid_model(shape=(2, 3)), {0: 1}))


def test_the_grid_pipeline():
    run(f"run {PIPELINES}/grid.yaml --set height=48 --set width=64")
    for name, most in (("binary", 0.05), ("grey", 0.15), ("depth", 0.15)):
        assert open_result(f"grid/{name}.zarr").attrs["error_rate"] < most
        assert Image.open(f"grid/{name}.png").size == (64, 48)


def test_the_code_pipeline(data):
    line = f"run {PIPELINES}/ldpc.yaml --set checks={data}/ldpc/MACKAY_504_1008.alist --set frames=50"
    run(line + " --set noise=0.7")
    np.testing.assert_array_equal(np.load("ldpc/bits.npy"), open_matrix("ldpc/sent.zarr"))
    assert pd.read_csv("ldpc/frames.csv")["row_converged"].all()
    run(line + " --set noise=1.1", 3)


def test_two_processes_give_the_threads_answer():
    chain = hdscale.chain_model([[0.9, 0.1], [0.3, 0.7]], means=[0, 1], variances=1)
    simulated = simulate.sequences(chain, 400, 30, out="seen.zarr")
    values = simulate.gaussian(1000, 10).data.values
    graph = hdscale.select_graph(values)
    ising_graph = hdscale.select_graph(values > 0)
    calls = [
        lambda: infer(chain, "seen.zarr", truth=simulated.truth["states"]),
        lambda: infer(chain, simulated.data.data),
        lambda: hdscale.learn_chain("seen.zarr", simulated.truth["states"]),
        lambda: infer(graph, np.where(values > 1, np.nan, values)),
        lambda: hdscale.pseudo_likelihood(graph, values),
        lambda: hdscale.joint_model(ising_graph, values > 0),
    ]
    expected = [call() for call in calls]
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        for call, alone in zip(calls, expected, strict=True):
            for name, variable in call().items():
                assert_allclose(variable, alone[name], atol=1e-7)
        assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_contradictory_evidence_is_refused():
    Path("m.uai").write_text("MARKOV 2 2 3 1 2 0 1 6 1 2 5 4 3 1")
    assert "both the states 0 and 1" in run("infer m.uai --evidence 1=0,1=1 -o x.zarr", 2)
    run("read-model m.uai --evidence 1=1,1=1 -o m.zarr")


def test_a_shape_with_a_comma_is_told_how_to_be_written():
    assert "--shape 4 4" in run("grid-model --shape 4,4 -o x.zarr", 2)


def test_a_list_of_words_is_neither_numbers_nor_a_file():
    Path("T.csv").write_text("0.9,0.1\n0.2,0.8\n")
    assert "neither numbers" in run("chain-model T.csv --means a,b --variances 1 -o x.zarr", 2)


@pytest.mark.parametrize(("checks", "message"), [(None, "not None"), ([1, 1, 0], "shape of a matrix")])
def test_checks_must_be_a_matrix_of_any_shape(checks, message):
    with pytest.raises(hdscale.InputError, match=message):
        hdscale.code_model(checks, flip=0.1)


def test_factors_must_be_a_list():
    with pytest.raises(hdscale.InputError, match="factors must list pairs"):
        hdscale.table_model([2], 5)
