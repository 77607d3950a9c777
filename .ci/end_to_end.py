"""Each method once, from a file to a report, compared with the truth. It needs nothing but hdscale's dependencies."""

import contextlib
import tempfile
from pathlib import Path

import av
import netCDF4
import numpy as np
import pandas as pd
import tifffile
from click.testing import CliRunner

import hdscale
from hdscale.cli import main

PIPELINE = """
state: state
steps:
  model: {run: complete, data: ratings.zarr, penalty: 3, out: work/model.zarr}
  top: {run: recommend, fit: "${model}", k: 2, out: work/top.parquet}
  release: {run: publish, outputs: ["${model}", "${top}"], to: published}
"""


def command(line: str) -> str:
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def check_graph() -> None:
    """A chain of spins, each of which copies the one before it four times in five, with some votes missing."""
    random = np.random.default_rng(0)
    spins = np.cumprod(random.choice([1.0, -1.0], (3000, 12), p=[0.8, 0.2]), axis=1)
    spins *= random.choice([1, -1], (3000, 1))
    spins[random.random(spins.shape) < 0.05] = np.nan
    pd.DataFrame(spins).add_prefix("member").to_csv("votes.csv", index=False)
    command("graph votes.csv -o graph.zarr")
    command("export graph.zarr -o edges.csv")
    edges = pd.read_csv("edges.csv").nlargest(11, "weight")
    found = {frozenset(pair) for pair in zip(edges["source"], edges["target"], strict=True)}
    assert found == {frozenset((f"member{at}", f"member{at + 1}")) for at in range(11)}, edges
    command("report graph.zarr -o graph.html")
    assert "member11" in Path("graph.html").read_text()


def check_completion() -> None:
    random = np.random.default_rng(0)
    truth = 3 + random.normal(size=(150, 2)) @ random.normal(size=(2, 60))
    table = (
        pd.DataFrame(truth).add_prefix("viewer", axis=0).add_prefix("film").rename_axis(index="user", columns="item")
    )
    ratings = table.stack().rename("rating").reset_index().sample(frac=1, random_state=0)
    ratings[:2000].to_csv("monday.csv", index=False)
    ratings[2000:4000].to_parquet("tuesday.parquet", index=False)
    command("ingest monday.csv -o ratings.zarr")
    command("ingest tuesday.parquet --append -o ratings.zarr")
    assert hdscale.open_matrix("ratings.zarr").count() == 4000

    Path("nightly.yaml").write_text(PIPELINE)
    command("run nightly.yaml")
    model, unseen = "published/current/model.zarr", ratings[4000:]
    assert hdscale.evaluate(model, unseen)["rmse"].sel(pairs="all") < 0.25 * unseen["rating"].std()
    top = pd.read_parquet("published/current/top.parquet")
    recommended = unseen.merge(top, left_on=["user", "item"], right_on=["row", "column"])
    assert len(recommended) == 300
    assert recommended["rating"].mean() > unseen["rating"].quantile(0.8)
    command(f"report {model} -o model.html")
    assert "film7" in Path("model.html").read_text()


def check_decomposition() -> None:
    made = hdscale.simulate.low_rank_sparse(rows=200, columns=96, rank=2, outliers=0.05)
    tifffile.imwrite("frames.tif", made.data.values.reshape(-1, 8, 12))
    command("decompose frames.tif --exact -o split.zarr")
    truth = made.truth["left"].values @ made.truth["right"].values.T
    found = hdscale.low_rank(hdscale.open_result("split.zarr")).values.reshape(truth.shape)
    assert np.linalg.norm(found - truth) < 1e-3 * np.linalg.norm(truth)
    command("export split.zarr -o background.avi")
    with av.open("background.avi") as video:
        assert len(list(video.decode(video=0))) == 200
    command("report split.zarr --data frames.tif -o split.html")
    assert "Low rank" in Path("split.html").read_text()

    with netCDF4.Dataset("field.nc", "w") as file:
        for name, size in zip(("time", "place"), truth.shape, strict=True):
            file.createDimension(name, size)
        file.createVariable("field", "f8", ("time", "place"))[:] = truth
    np.testing.assert_allclose(hdscale.partial_svd("field.nc", 1)["s"], np.linalg.norm(truth, 2), rtol=1e-4)


def check_inference() -> None:
    """Rain and a sprinkler both wet the grass, which is seen to be wet."""
    rain, sprinkler = np.array([0.8, 0.2]), np.array([0.6, 0.4])
    wet = np.array([[[1.0, 0.0], [0.1, 0.9]], [[0.2, 0.8], [0.01, 0.99]]])
    hdscale.table_model([2, 2, 2], [([0], rain), ([1], sprinkler), ([0, 1, 2], wet)], out="lawn.zarr")
    command("infer lawn.zarr --evidence 2=1 -o answer.zarr")
    joint = rain * (wet[:, :, 1] @ sprinkler)
    np.testing.assert_allclose(hdscale.open_result("answer.zarr")["marginal"][0], joint / joint.sum(), rtol=1e-5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        check_graph()
        check_completion()
        check_decomposition()
        check_inference()
