"""Fits, stores and locks in object storage, and inputs from the web."""

import functools
import http.server
import logging
import os
import shutil
import threading
import uuid
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pytest
import services
import xarray as xr
from click.testing import CliRunner

import hdscale
from hdscale.cli import main
from hdscale.errors import redact_urls
from hdscale.execution.clusters import connect_to_cluster
from hdscale.store.files import workspace
from hdscale.store.files.locations import list_files_under, parse_location
from hdscale.store.files.workspace import lock_output
from tests.fits import FITS, assert_same_fit, at_event, interrupt
from tests.references import holey

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def s3():
    with services.s3_server() as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        yield environment


@pytest.fixture
def bucket(s3):
    return f"s3://bucket/{uuid.uuid4().hex}"


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path):
    return str(tmp_path) if request.param == "disk" else request.getfixturevalue("bucket")


class Silent(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path):
    """A folder, and the URL at which it is served."""
    (folder := tmp_path / "site").mkdir()
    handler = functools.partial(Silent, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def long_table(seed=0, count=3000):
    made = hdscale.simulate.ratings(150, 60, 4000, rank=2).data.to_pandas().stack().dropna()
    return made.rename_axis(["user", "item"]).rename("rating").reset_index().sample(count, random_state=seed)


@pytest.mark.parametrize("name", FITS)
def test_each_solver_gives_the_local_answer_on_s3(bucket, name):
    make, fit, options = FITS[name]
    make(out=f"{bucket}/data.zarr")
    fit(f"{bucket}/data.zarr", out=f"{bucket}/fit.zarr", **options)
    stored = hdscale.open_result(f"{bucket}/fit.zarr")
    assert_same_fit(stored, fit(make().data, **options))
    assert xr.open_zarr(f"{bucket}/fit.zarr", consolidated=False).sizes == stored.sizes
    assert {name.partition("/")[0] for name in list_files_under(parse_location(bucket))} == {"data.zarr", "fit.zarr"}


def test_workers_read_a_store_on_s3(bucket):
    make, fit, _ = FITS["decomposition"]
    make(out=f"{bucket}/data.zarr")
    expected = fit(f"{bucket}/data.zarr")
    with connect_to_cluster(ROOT / "cluster_configs" / "local.yaml"):
        assert_same_fit(fit(f"{bucket}/data.zarr"), expected)


def test_files_and_other_peoples_stores_are_read_from_s3_and_tables_written_there(bucket):
    table = long_table()
    for at in range(3):
        table[at::3].to_csv(f"{bucket}/parts/day-{at}.csv.gz", index=False)
    expected = hdscale.complete(table, penalty=3)
    for source in (f"{bucket}/parts", f"{bucket}/parts/day-?.csv.gz"):
        assert hdscale.complete(source, penalty=3).attrs["fingerprint"] == expected.attrs["fingerprint"]
    hdscale.recommend(expected, 2, out=f"{bucket}/top.parquet")
    assert len(pd.read_parquet(f"{bucket}/top.parquet")) == 2 * expected.sizes["row"]
    with pytest.raises(hdscale.InputError, match="exists"):
        hdscale.recommend(expected, 2, out=f"{bucket}/top.parquet")
    values = np.random.default_rng(0).random((30, 8))
    xr.DataArray(values, name="x").to_zarr(f"{bucket}/theirs.zarr", consolidated=False)
    assert hdscale.partial_svd(f"{bucket}/theirs.zarr", 1)["s"].item() == pytest.approx(np.linalg.norm(values, 2))
    with pytest.raises(hdscale.InputError, match="not an hdscale result"):
        hdscale.partial_svd(values, 1, out=f"{bucket}/parts")


def test_damage_on_s3_names_the_chunk(bucket):
    hdscale.ingest(holey(), f"{bucket}/m.zarr")
    parse_location(f"{bucket}/m.zarr/X/c/0/0").unlink()
    with pytest.raises(hdscale.StoreError, match=r"m\.zarr is incomplete: chunk X/c/0/0"):
        hdscale.open_matrix(f"{bucket}/m.zarr").compute()


def test_a_misspelt_bucket_is_not_made(s3):
    with pytest.raises(hdscale.InputError, match="bucket that does not exist"):
        hdscale.ingest(holey(), "s3://buckit/m.zarr")


def test_a_fit_resumes_from_a_checkpoint_on_s3(bucket, caplog):
    table = holey(60, 50)
    with pytest.raises(KeyboardInterrupt), at_event(8, interrupt, ["sweeps"]):
        hdscale.complete(table, out=f"{bucket}/m.zarr")
    xr.testing.assert_identical(hdscale.complete(table, out=f"{bucket}/m.zarr"), hdscale.complete(table))
    assert "resuming" in caplog.text


def test_a_store_opens_whole_wherever_its_replacement_is_cut_off(place, monkeypatch):
    out, tables, cut_off = f"{place}/m.zarr", [np.full((3, 4), value) for value in (1.0, 2.0, 3.0)], 0
    calls = []

    def dying(real):
        def call(*arguments):
            calls.append(real)
            if len(calls) == cut_off:
                raise MemoryError
            return real(*arguments)

        return call

    for owner, name in ((workspace, "remove"), (workspace, "copy_files"), (Path, "rename")):
        monkeypatch.setattr(owner, name, dying(getattr(owner, name)))
    seen = []
    for step in range(1, 7):
        cut_off = 0
        hdscale.ingest(tables[0], out, overwrite=True)
        calls.clear()
        cut_off = step
        with pytest.raises((MemoryError, hdscale.HdscaleError)):
            hdscale.ingest(tables[1], out, overwrite=True)
        (value,) = np.unique(hdscale.open_matrix(out).values)
        assert hdscale.partial_svd(out, 1)["s"].item() == pytest.approx(value * 12**0.5)
        seen.append(value)
    assert seen == sorted(seen)
    assert set(seen) == {1, 2}


def test_a_second_writer_is_refused(place):
    outcome = []

    def second():
        with pytest.raises(hdscale.Busy, match=r"another run is writing .*m\.zarr"):
            hdscale.ingest(holey(), f"{place}/m.zarr")
        outcome.append("refused")

    with dask.config.set({"hdscale.lease": 6}), lock_output(f"{place}/m.zarr"):
        (thread := threading.Thread(target=second)).start()
        thread.join()
    assert outcome == ["refused"]
    assert hdscale.ingest(holey(), f"{place}/m.zarr").shape == holey().shape


def test_a_dead_writers_lease_lapses_and_a_lapsed_writer_cannot_commit(bucket):
    lock = parse_location(f"{bucket}/m.zarr.partial/hdscale.lock")
    lock.write_bytes(b"someone else")
    with dask.config.set({"hdscale.lease": 0.3}):
        hdscale.ingest(np.ones((3, 4)), f"{bucket}/m.zarr")
    with pytest.raises(hdscale.Busy), at_event(1, lambda: lock.write_bytes(b"a new holder")):
        hdscale.ingest(np.zeros((3, 4)), f"{bucket}/m.zarr", overwrite=True)
    assert hdscale.open_matrix(f"{bucket}/m.zarr").values.all()


def test_the_nightly_pipeline_runs_on_s3_and_keeps_no_credential(bucket, s3, site, caplog):
    caplog.set_level(logging.INFO)
    folder, url = site
    printed = ""
    for day, status in ((0, 0), (1, 0), (2, 2)):
        if not status:
            long_table(day).to_csv(folder / f"{day}.csv", index=False)
        signed = url.replace("://", "://me:hunter2hunter2@") + f"/{day}.csv?X-Signature=opensesame"
        line = ["run", f"{ROOT}/pipelines/nightly.yaml", f"--set=folder={bucket}", f"--set=ratings={signed}"]
        result = CliRunner().invoke(main, line)
        assert result.exit_code == status, result.output
        printed += result.output
    assert "2.csv?*** does not exist" in printed
    second = hdscale.open_result(f"{bucket}/current/model.zarr")
    assert hdscale.rollback(bucket) == "000001"
    assert hdscale.open_result(f"{bucket}/current/model.zarr").sizes["entry"] == 3000 < second.sizes["entry"]
    top = parse_location(bucket)
    kept = "".join((top / name).read_text() for name in list_files_under(top) if name.endswith(".json"))
    for secret in ("hunter2", "opensesame", s3["AWS_SECRET_ACCESS_KEY"], s3["AWS_ACCESS_KEY_ID"]):
        assert secret not in kept + printed + caplog.text


def test_a_nightly_job_asks_a_web_server_for_late_and_completed_files(site, tmp_path):
    folder, url = site
    step = f"{{run: ingest, source: '{url}/${{date}}.csv', append: true, out: {tmp_path}/r.zarr}}"
    (tmp_path / "p.yaml").write_text(f"state: {tmp_path}/state\nsteps:\n  store: {step}")
    for today, files in (("01", {"01": "a"}), ("03", {"01": "ab", "02": "c", "03": "d"})):
        for day, users in files.items():
            (folder / f"2030-01-{day}.csv").write_text(
                "user,item,rating\n" + "".join(f"{user},x,3\n" for user in users)
            )
        hdscale.run_pipeline(tmp_path / "p.yaml", date=f"2030-01-{today}")
    assert hdscale.open_matrix(tmp_path / "r.zarr")["row"].values.tolist() == list("abcd")


def test_a_store_url_may_not_carry_a_password():
    with pytest.raises(hdscale.InputError, match="may not carry a password") as caught:
        hdscale.open_matrix("s3://key:sec/ret@bucket/m.zarr")
    assert "sec/ret" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("see 'https://tok3n@host/a.csv?sig=1&b=2' now", "see 'https://***@host/a.csv?***' now"),
        ("abfs://container@account/part-?.csv", "abfs://container@account/part-?.csv"),
        ("tcp://127.0.0.1:8786 and me@example.org", "tcp://127.0.0.1:8786 and me@example.org"),
    ],
)
def test_only_secrets_are_redacted(text, shown):
    assert redact_urls(text) == shown


@pytest.mark.parametrize(("pipeline", "result"), [("senate", "network"), ("movielens", "model")])
def test_the_published_pipelines_download_or_take_a_local_path(data, site, tmp_path, monkeypatch, pipeline, result):
    monkeypatch.chdir(tmp_path)
    folder, url = site
    if pipeline == "senate":
        local = {name: data / "votes" / f"S109_{name}.csv" for name in ("votes", "members")}
        for name, path in local.items():
            (folder / name).mkdir()
            os.symlink(path, folder / name / path.name)
        remote = {"source": url}
    else:
        local = {"ratings": data / "ratings" / "ml-latest-small" / "ratings.csv"}
        shutil.make_archive(folder / "ml", "zip", data / "ratings", "ml-latest-small")
        remote = {"ratings": f"{url}/ml.zip"}
    for name, given in (("remote", remote), ("local", local)):
        record = hdscale.run_pipeline(ROOT / "pipelines" / f"{pipeline}.yaml", parameters=given | {"folder": name})
        assert {step["status"] for step in record["steps"]} == {"done"}
    one, other = (hdscale.open_result(f"{name}/{result}.zarr") for name in ("remote", "local"))
    assert_same_fit(one, other)
    assert pipeline != "senate" or "COLLINS" in Path("remote/edges.csv").read_text().upper()
    record = hdscale.run_pipeline(ROOT / "pipelines" / f"{pipeline}.yaml", parameters=remote | {"folder": "remote"})
    assert {step["status"] for step in record["steps"]} == {"skipped"}
