import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import hdscale
from hdscale.cli import main

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


def test_help_imports_nothing_heavy():
    for arguments in ([], ["graph"], ["simulate", "ratings"]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "hdscale", *arguments, "--help"],
            capture_output=True,
            text=True,
            check=True,
        )
        assert done.stdout.startswith("Usage: hdscale")
        assert not re.search(r"\| +(dask|numba|numpy|xarray)$", done.stderr, re.MULTILINE)


def test_graphs(run):
    run("simulate ising --nodes 8 --graph chain -o x.zarr --truth truth.zarr")
    summary = run("graph x.zarr -o g.zarr --penalty 0.2,0.1 --bootstrap 4 --stability 4").stdout
    assert re.search(
        r"Read 1,000 samples of 8 nodes.*Found 7 edges.*certified optimal.*Wrote g.zarr", summary, re.DOTALL
    )
    assert run("info g.zarr").stdout == summary.removesuffix("Wrote g.zarr\n")
    assert "truth" in run("info truth.zarr").stdout
    run("export g.zarr -o nodes.csv --part nodes")
    assert pd.read_csv("nodes.csv")["degree"].sum() == 14
    hdscale.open_matrix("x.zarr").to_pandas().add_prefix("n").assign(side=["left", "right"] * 500).to_csv(
        "x.csv", index=False
    )
    assert "7 edges for left" in run("compare-graphs x.csv --groups side --permutations 5 --penalty 0.15").stdout
    assert "graphs at 3 times" in run("graph-over-time x.csv --drop side --at 3 -o t.zarr").stdout
    run("export t.zarr -o times.csv")
    assert "weight 0.0" in pd.read_csv("times.csv")


def test_ratings(run):
    run("simulate ratings --rows 300 --columns 100 --entries 8000 -o r.zarr --held-out-to test.zarr")
    assert "offsets alone" in run("complete r.zarr -o m.zarr").stdout
    run("complete r.zarr --penalty 4 --warm-start m.zarr -o m.zarr")
    assert re.match(r"all: [\d,]+ pairs, RMSE 0\.\d+", run("evaluate m.zarr test.zarr").stdout)
    Path("new.csv").write_text("user,item,rating\nzed,1,5\nzed,2,1\n")
    run("fold-in m.zarr new.csv -o more.zarr")
    assert "2 pairs; 0 had an unknown" in run("predict more.zarr new.csv -o p.csv").stdout
    assert "602 recommendations for 301 rows" in run("recommend more.zarr -k 2 -o top.parquet").stdout
    run("fill m.zarr r.zarr -o full.npy")
    run("export m.zarr --part columns -o items.csv")
    assert len(pd.read_csv("items.csv")) == 100
    assert "Sparse matrix of 1 x 2 with 2 entries" in run("ingest new.csv -o new.zarr").stdout


def test_decompositions_also_on_a_cluster(run):
    run("simulate low-rank-sparse --rows 200 --columns 100 --rank 3 -o y.zarr")
    assert "Found rank 3" in run("decompose y.zarr --exact -o d.zarr").stdout
    assert "components given" in run("apply-background d.zarr y.zarr").stdout
    assert "Found 3 components" in run("robust-pca y.zarr --sparsity entries -o pca.zarr").stdout
    run("export pca.zarr -o scores.csv")
    assert (
        "Found 2 singular values" in run(f"svd y.zarr -k 2 --cluster {ROOT / 'cluster_configs' / 'local.yaml'}").stdout
    )


def test_not_converging_is_status_3_and_keeps_the_result(run):
    run("simulate ising -o x.zarr")
    assert "warning: Did not converge" in run("graph x.zarr --max-iter 2 -o g.zarr", 3).stderr
    assert not hdscale.open_result("g.zarr").attrs["converged"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("graph nothing.csv -o o.zarr", "nothing.csv does not exist"),
        ("graph bad.csv -o o.zarr", "line 3, column 'b'"),
        ("complete bad.csv --penalty -1 -o o.zarr", "penalty"),
        ("decompose bad.csv --sparsity diagonal", "--sparsity"),
        ("graph bad.csv -o bad.csv", "overwrite the input"),
        ("graph bad.csv --cluster bad.csv", "must hold keys and values"),
        ("info bad.csv", "not an hdscale store"),
        ("svd bad.csv", "Missing option"),
        ("decompose bad.avi", "cannot be read as video"),
    ],
)
def test_bad_input_is_one_line_and_status_2(run, line, cause):
    for name in ("bad.csv", "bad.avi"):
        Path(name).write_text("a,b\n1,2\n3,x\n")
    result = run(line, 2)
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert cause in result.stderr
    assert sorted(path.name for path in Path().iterdir()) == ["bad.avi", "bad.csv"]


def test_the_quickstart_recovers_the_truth():
    printed = subprocess.run(
        [sys.executable, ROOT / "pipelines" / "quickstart.py"], capture_output=True, text=True, check=True
    ).stdout
    f1, rmse, baseline, error = (
        float(re.search(pattern + r" ([\d.e-]+\d)", printed)[1])
        for pattern in ("F1", "new ratings: RMSE", "their mean:", "relative error")
    )
    assert f1 > 0.95
    assert rmse < 0.85 * baseline
    assert error < 1e-5


def test_a_first_run_says_that_it_compiles_and_a_second_does_not(tmp_path):
    (tmp_path / "r.csv").write_text("user,item,rating\na,x,1\nb,y,2\n")
    line = [sys.executable, "-m", "hdscale", "ingest", "r.csv", "-o", "r.zarr"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    said = [subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, check=True).stderr for _ in "12"]
    assert [text.count(b"compiling kernels") for text in said] == [1, 0]
