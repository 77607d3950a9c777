"""The commands `info`, `export` and `report`, and what they import."""

import re
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from click.testing import CliRunner

import hdscale
from hdscale.cli import main
from hdscale.store.results import write_result
from tests.reporting.page_reader import Page
from tests.reporting.samples import chain, clip


def run(line, status=0):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_the_report_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("simulate ising --nodes 6 --graph chain -o x.zarr --truth truth.zarr")
    run("graph x.zarr -o g.zarr")
    for store, first in (("x", "sample"), ("truth", "network"), ("g", "network")):
        assert f"Wrote {store}.html" in run(f"report {store}.zarr -o {store}.html")
        assert Page(tmp_path / f"{store}.html").figures[0] == first
    before = (tmp_path / "g.html").read_bytes()
    assert "--overwrite" in run("report g.zarr -o g.html", 2)
    run("report g.zarr -o g.html --overwrite")
    assert (tmp_path / "g.html").read_bytes() == before
    run("report g.zarr -o hubs.svg --figure hubs")
    assert "Best-connected nodes" in (tmp_path / "hubs.svg").read_text()
    assert "overwrite the input" in run("report g.zarr -o g.zarr/x.html", 2)
    assert "does not exist" in run("report nothing.zarr -o y.html", 2)


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "hdscale", "report", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--figure" in done.stdout
    assert not re.search(r"\| +(matplotlib|jinja2|numpy)$", done.stderr, re.MULTILINE)


def test_a_result_that_did_not_converge_is_described_and_exported_with_status_0(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.warns(hdscale.ConvergenceWarning):
        hdscale.select_graph(chain() > 0, max_iter=1, penalty=0.001, out="fit.zarr")
    assert "Did not converge" in run("info fit.zarr")
    assert run("export fit.zarr -o edges.csv") == "Wrote edges.csv\n"


@pytest.mark.parametrize("data", ["frames.tif", "frames.npy"])
def test_data_are_read_in_colour_if_the_stored_result_has_colour_frames(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = clip(3)
    tifffile.imwrite("frames.tif", frames, photometric="rgb")
    np.save("frames.npy", frames)
    write_result(hdscale.decompose(frames).assign_attrs(notes=[]), "fit.zarr")
    run(f"report fit.zarr --data {data} -o fit.html")
    assert "Original" in Page(tmp_path / "fit.html").text["parts"]


def test_summaries_and_exports_do_not_import_matplotlib():
    script = (
        "import sys, hdscale; from hdscale.catalogue import PACKAGES, kinds_of, look_up; hdscale.summarise\n"
        "for kind in (kind for package in PACKAGES for kind in kinds_of(package)):\n"
        "    look_up(kind.name, 'summary', 'SUMMARIES'), look_up(kind.name, 'exports', 'EXPORTS')\n"
        "sys.exit(bool({'matplotlib', 'networkx'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
