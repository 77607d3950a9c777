import json
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

import hdscale
from hdscale.cli import main
from hdscale.pipeline import steps
from hdscale.store.files.locks import hold_lock
from tests.fits import assert_same_fit, at_event, interrupt

ROOT = Path(__file__).parents[2]
NIGHTLY = f"{ROOT}/pipelines/nightly.yaml"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def command(line, status=0):
    result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def statuses(record):
    return {step["name"]: step["status"] for step in record["steps"]}


def ran(record):
    return [name for name, status in statuses(record).items() if status == "done"]


def last_record(folder="recommender/state"):
    return json.loads(Path(folder, "last-run.json").read_text(), parse_constant=pytest.fail)


@pytest.fixture
def days():
    """A history and two more days of ratings."""
    made = hdscale.simulate.ratings(300, 80, 12_000, rank=2).data.to_pandas().stack().dropna()
    table = made.rename_axis(["user", "item"]).rename("rating").reset_index().sample(frac=1, random_state=0)
    Path("incoming").mkdir()
    parts = table[:9000], table[9000:10_500], table[10_500:]
    for day, part in enumerate(parts, 1):
        part.to_csv(f"incoming/ratings-2030-01-0{day}.csv", index=False)
    return parts


def night(day, **options):
    return hdscale.run_pipeline(NIGHTLY, date=f"2030-01-0{day + 1}", **options)


def published():
    return hdscale.open_result("recommender/current/model.zarr").sizes["entry"]


def test_every_command_that_does_a_job_is_a_step():
    commands = {*main.commands, *(f"simulate {name}" for name in main.commands["simulate"].commands)}
    assert commands - {"simulate", "info", "run", "rollback"} == set(steps.STEPS) - {"gate", "publish"}
    assert all(steps.keys_model(kind).model_fields for kind in steps.STEPS)


def test_the_quickstart_runs_and_then_skips_what_has_not_changed():
    text = (ROOT / "pipelines" / "quickstart.yaml").read_text()
    Path("q.yaml").write_text(text)
    record = hdscale.run_pipeline("q.yaml")
    figures = {step["name"]: step["figures"] for step in record["steps"]}
    assert (figures["split"]["sizes"]["component"], figures["graph"]["certified"]) == (5, True)
    assert 0.7 < figures["error"]["rmse"] < 0.9
    assert record == last_record("quickstart/state")
    assert (record["status"], record["versions"]["numpy"]) == ("done", np.__version__)
    again = hdscale.run_pipeline("q.yaml", memory_limit="8GiB")
    assert (ran(again), again["steps"][5]["figures"]) == ([], figures["error"])
    Path("q.yaml").write_text(text.replace("    data: ${votes}\n", "    data: ${votes}\n    penalty: 1e-1\n"))
    assert re.findall(r"(\S+) +\S+ +run ", command("run q.yaml --dry-run").stdout) == ["graph", "graph-page"]
    assert ran(hdscale.run_pipeline("q.yaml")) == ["graph", "graph-page"]
    Path("quickstart/graph.html").unlink()
    assert ran(hdscale.run_pipeline("q.yaml")) == ["graph-page"]


def test_the_video_and_netflix_pipelines(data):
    command(f"run {ROOT}/pipelines/video.yaml --set video={data}/video/demo.avi --memory-limit 16GiB")
    assert hdscale.ingest("background/background.mp4", "b.zarr").shape == (51, 48, 48)
    assert "--set video=VALUE" in command(f"run {ROOT}/pipelines/video.yaml", 2).stderr
    small = "--set users=900 --set films=200 --set entries=40000 --memory-limit 16GiB"
    assert "RMSE 0." in command(f"run {ROOT}/pipelines/netflix.yaml {small}").stdout
    assert pd.read_parquet("netflix/top.parquet")["row"].nunique() > 850


def test_a_dry_run_estimates_and_writes_nothing(days):
    plan = hdscale.run_pipeline(ROOT / "pipelines" / "netflix.yaml", dry_run=True)["steps"]
    assert (plan[1]["memory"], plan[1]["scratch"] > 2**29) == (2**30, True)
    unlimited = hdscale.run_pipeline(ROOT / "pipelines" / "netflix.yaml", dry_run=True, memory_limit="16GiB")["steps"]
    assert (2**31 < unlimited[1]["memory"] < 3 * 2**30, unlimited[1]["scratch"]) == (True, 0)
    assert re.search(
        r"model +complete +run +3\d\d\.\d+ MiB", command(f"run {NIGHTLY} --dry-run --date 2030-01-02").stdout
    )
    assert "ratings-2029-12-31.csv does not exist" in command(f"run {NIGHTLY} --dry-run --date 2030-01-01", 2).stderr
    assert [path.name for path in Path().iterdir()] == ["incoming"]


def test_nights_append_publish_keep_the_last_few_and_roll_back(days):
    for day, entries in ((1, 9000), (2, 10_500), (3, 12_000)):
        night(day, parameters={"tolerance": 0.05})
        assert published() == entries
    model = hdscale.open_result("recommender/current/model.zarr")
    assert model.attrs["fingerprint"] == hdscale.complete(pd.concat(days), penalty=9).attrs["fingerprint"]
    top = pd.read_parquet("recommender/current/top.parquet")
    assert top["prediction"].tolist() == hdscale.recommend(model)["prediction"].values.tolist()
    # A day that is already in the store is not appended again.
    assert ran(night(2, parameters={"tolerance": 0.05})) == ["release"]
    assert "Release 000002 is now current" in command("rollback recommender").stdout
    night(3, parameters={"tolerance": 0.05})
    assert published() == 10_500
    assert Path("recommender/current").readlink().name == "000002"
    night(3, force=True)
    assert published() == 10_500
    assert sorted(path.name for path in Path("recommender/releases").iterdir()) == ["000002", "000003", "000004"]
    assert "no release 1; it keeps '000002'" in command("rollback recommender --to 1", 2).stderr


def test_a_worse_model_is_not_published(days):
    night(1)
    spoiled = pd.concat(days[1:]).assign(rating=np.random.default_rng(0).choice([1, 5], 3000))
    spoiled.to_csv("incoming/ratings-2030-01-02.csv", index=False)
    for _ in range(2):
        error = command(f"run {NIGHTLY} --date 2030-01-03", 3).stderr
        assert re.search(r"step check: .* validation_rmse is 1\.\d+ and must be at most 0\.\d+", error)
        record = last_record()
        assert (record["status"], record["exit_status"], published()) == ("gate failed", 3, 9000)
    # A run that names the file tries it again.
    assert statuses(record) == {"store": "done", "model": "done", "check": "gate failed"}
    assert hdscale.open_matrix("recommender/work/ratings.zarr").attrs["entries"] == 9000


STEPS = """\
steps:
  data:
    run: simulate ratings
    rows: 200
    columns: 50
    entries: 4000
    out: r.zarr
    held_out_to: t.zarr
  model:
    run: complete
    data: ${data}
    out: m.zarr
"""
PUBLISH = "  release:\n    run: publish\n    outputs: ${model}\n    to: shelf\n"


@pytest.mark.parametrize(
    ("more", "status", "said"),
    [
        ("    max_iter: 2\n    penalty: 1\n", 3, "Did not converge"),
        ("    max_rank: 1\n    penalty: 1\n  g: {run: gate, fit: m.zarr, certified: true}\n", 3, "rank cap"),
        ("  g: {run: gate, fit: m.zarr, at_least: {row: 201}}\n", 3, "row is 200 and must be at least 201"),
        ("  g: {run: gate, fit: m.zarr, data: t.zarr, at_most: {rmse: 0.5}}\n", 3, "rmse is 0."),
        ("  g: {run: gate, fit: m.zarr, data: t.zarr, at_most: {rmse: 1.5}, no_worse_than: m.zarr}\n", 0, "Passed"),
        ("  g: {run: gate, fit: m.zarr, at_most: {rmse: 1}}\n", 2, "no metric 'rmse'"),
        ("  g: {run: gate, fit: m.zarr, no_worse_than: misspelt.zarr}\n", 2, "misspelt.zarr does not exist"),
    ],
)
def test_gates_block_publishing(more, status, said):
    Path("p.yaml").write_text(STEPS + more + PUBLISH)
    for _ in range(1 + bool(status)):
        assert said in command("run p.yaml", status).output
    assert Path("shelf/current/m.zarr").exists() == (status == 0)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (STEPS + "    max_rnak: 3\n", "line 13: unknown key 'max_rnak'; did you mean 'max_rank'"),
        (STEPS + "    max_rank: many\n", "line 13: max_rank must be a whole number, at least 1, not 'many'"),
        (STEPS + "    method: magic\n", "line 13: method must be one of"),
        (STEPS + "    penalty: -1\n", "line 13: penalty"),
        (STEPS + "    out: other.zarr\n", "line 13: the key 'out' is given twice"),
        (STEPS + "    warm_start: ${later}\n", "line 13: ${later} is neither a parameter nor an earlier step"),
        (STEPS + "    warm_start: ${date\n", "line 13: a ${ is never closed"),
        (STEPS + "  x: {run: os.system}\n", "line 13: run must be one of"),
        (STEPS + "  x: {run: recommend, fit: m.zarr}\n", "line 13: the key 'out' is missing"),
        (STEPS + "  x: {run: svd, data: r.zarr, k: 1, out: m.zarr}\n", "line 13: an earlier step also writes"),
        (STEPS + "  x: {run: svd, data: absent.csv, k: 1}\n", "step x: absent.csv does not exist"),
        (STEPS + "stepz: 1\n", "line 13: unknown key 'stepz'"),
        (STEPS + "cluster: absent.yaml\n", "absent.yaml does not exist"),
        (STEPS + "\tout: tab\n", "line 13 is not valid YAML"),
        ("steps: {}", "no steps"),
        ("", "must hold keys and values"),
        pytest.param("steps: " + "[" * 5000, "nested", id="deep"),
        ("steps: &a {x: *a}", "nested up to"),
        pytest.param("#" * 2**21, "larger than the limit", id="large"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9)), "50,000 values"),
    ],
)
def test_a_bad_file_is_refused_before_any_step_runs(text, cause):
    Path("p.yaml").write_text(text)
    assert cause in command("run p.yaml", 2).stderr
    assert not Path("r.zarr").exists()


def test_parameters_and_dates():
    text = "parameters:\n  n: 007\n  rule: and\n  limit: ''\n  name: x-${n}-${date-1:%d.%m}-$$\nsteps:\n"
    text += "  s:\n    run: simulate ising\n    nodes: ${n}\n    out: ${name}.zarr\n"
    text += (
        "  g:\n    run: graph\n    data: ${s}\n    rule: ${rule}\n    max_iter: ${limit}\n    penalty: [0.2, 1e-1]\n"
    )
    # As an editor on Windows saves it.
    Path("p.yaml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    command("run p.yaml --date 2028-03-01 --set rule=or")
    assert hdscale.open_matrix("x-007-29.02-$.zarr").shape == (1000, 7)
    options = last_record("p.state")["steps"][1]["options"]
    assert options == {"data": "x-007-29.02-$.zarr", "rule": "or", "penalty": [0.2, 0.1]}
    assert "no parameter 'nn'" in command("run p.yaml --set nn=3", 2).stderr
    assert "YYYY-MM-DD" in command("run p.yaml --date 01/02/2028", 2).stderr


def test_a_pipeline_replaces_only_its_own_files():
    Path("p.yaml").write_text(STEPS + "  top: {run: recommend, fit: m.zarr, out: top.csv}\n")
    Path("top.csv").write_text("mine")
    for _ in range(2):
        assert "top.csv exists" in command("run p.yaml", 2).stderr
    Path("top.csv").rename("mine.csv")
    command("run p.yaml")
    command("run p.yaml --force")
    assert Path("mine.csv").read_text() == "mine"


def test_an_overlapping_run_is_refused():
    Path("p.yaml").write_text(STEPS)
    Path("p.state").mkdir()
    with hold_lock(Path("p.state/hdscale.lock"), "it"):
        assert "another run" in command("run p.yaml", 4).stderr
    assert not Path("r.zarr").exists()


def test_an_interrupted_run_is_recorded_and_picks_up(caplog):
    Path("p.yaml").write_text(STEPS)
    with pytest.raises(KeyboardInterrupt), at_event(5, interrupt, ["sweeps"]):
        hdscale.run_pipeline("p.yaml")
    assert statuses(last_record("p.state")) == {"data": "done", "model": "interrupted"}
    assert statuses(hdscale.run_pipeline("p.yaml")) == {"data": "skipped", "model": "done"}
    assert "resuming from a checkpoint" in caplog.text


def test_sigterm_saves_a_checkpoint_and_exits():
    hdscale.simulate.ratings(400, 100, 12_000, out="r.zarr")
    script = (
        "import os, signal; from hdscale.cli import launch; from hdscale.execution.progress import listen_to_progress\n"
        "with listen_to_progress(lambda event: event.done == 9 and os.kill(os.getpid(), signal.SIGTERM)): launch()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, *["complete", "r.zarr", "-q", "-o", "m.zarr"]], capture_output=True
    )
    assert (done.returncode, Path("m.zarr").exists()) == (128 + signal.SIGTERM, False)
    assert "resuming from a checkpoint" in command("complete r.zarr -o m.zarr").stderr
    # Another process may round differently; within one, test_resuming.py holds the two to 1e-11.
    resumed, whole = hdscale.open_result("m.zarr"), hdscale.complete("r.zarr")
    assert_same_fit(resumed, whole)
    np.testing.assert_allclose(resumed["history_objective"], whole["history_objective"], rtol=1e-6)


def test_the_schedules_give_commands_that_are_valid():
    folder = ROOT / "cluster_configs" / "schedules"
    pod = next(yaml.safe_load_all((folder / "cronjob.yaml").read_text()))["spec"]["jobTemplate"]["spec"]["template"]
    container = pod["spec"]["containers"][0]
    lines = [
        re.search(r"hdscale run ([^>\n]*)", (folder / name).read_text())[1]
        for name in ("crontab", "hdscale-nightly.service")
    ]
    for arguments in (*map(str.split, lines), container["command"][2:] + container["args"]):
        given = main.commands["run"].make_context("run", arguments).params
        text = (ROOT / given["path"].removeprefix("/opt/")).read_text()
        assert set(given["parameters"] or {}) <= set(yaml.safe_load(text)["parameters"])


def test_a_list_of_ids_is_not_taken_for_a_list_of_paths():
    Path("p.yaml").write_text(STEPS + "  x: {run: predict, fit: m.zarr, rows: [1, 2], columns: [3, 4], out: p.csv}\n")
    assert hdscale.run_pipeline("p.yaml")["steps"][-1]["figures"]["pairs"] == 2
