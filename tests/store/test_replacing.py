"""An output replaces nothing that would be lost."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import hdscale
from hdscale.cli import main
from tests.inputs import saved

TABLE = np.random.default_rng(0).normal(size=(30, 8))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for at, day in enumerate(("mon", "tue")):
        saved(Path(f"{day}.csv"), f"user,item,rating\n{day},x,{at + 2}\n")


def users(store="history.zarr"):
    return hdscale.open_matrix(store)["row"].values.tolist()


@pytest.mark.parametrize("name", ["notes.txt", "u/notes.txt", "u/c/0/notes.txt", "u/old/zarr.json", "uu/c/0"])
def test_a_refit_spares_a_users_file_anywhere_in_the_store(name):
    hdscale.partial_svd(TABLE, 2, out="s.zarr")
    (mine := Path("s.zarr", name)).parent.mkdir(parents=True, exist_ok=True)
    mine.write_text("mine")
    with pytest.raises(hdscale.InputError, match=f"did not write .'{name}'"):
        hdscale.partial_svd(TABLE, 3, out="s.zarr")
    assert mine.read_text() == "mine"


def test_an_append_spares_a_users_files_and_keeps_the_stores_mode():
    hdscale.ingest("mon.csv", "history.zarr")
    Path("history.zarr").chmod(0o700)
    mine = saved(Path("history.zarr/X/data/notes.txt"), "mine")
    hdscale.ingest("tue.csv", "history.zarr", append=True)
    assert (users(), mine.read_text(), Path("history.zarr").stat().st_mode & 0o777) == (["mon", "tue"], "mine", 0o700)


def test_a_forgotten_append_does_not_replace_the_history():
    hdscale.ingest("mon.csv", "history.zarr")
    refused = CliRunner().invoke(main, "ingest tue.csv -o history.zarr")
    assert (refused.exit_code, users()) == (2, ["mon"])
    assert "--append, or replace it with --overwrite" in refused.stderr
    assert CliRunner().invoke(main, "ingest tue.csv -o history.zarr --overwrite").exit_code == 0
    assert users() == ["tue"]
    with pytest.raises(hdscale.InputError, match="only one of the two"):
        hdscale.ingest("mon.csv", "history.zarr", append=True, overwrite=True)


def test_a_store_is_replaced_unasked_by_its_own_data():
    for _ in range(2):
        hdscale.ingest(TABLE, "dense.zarr")
    with pytest.raises(hdscale.InputError, match="other data"):
        hdscale.ingest(TABLE + 1, "dense.zarr")
    hdscale.ingest("mon.csv", "history.zarr", transpose=True)
    hdscale.ingest("mon.csv", "history.zarr")
    hdscale.ingest("tue.csv", "history.zarr", append=True)
    with pytest.raises(hdscale.InputError, match="other data"):
        hdscale.ingest("mon.csv", "history.zarr")
    saved(Path("wed.csv"), "user,item,rating\nwed,x,1\n")
    hdscale.ingest("*.csv", "history.zarr")
    assert users() == ["mon", "tue", "wed"]


def test_simulated_data_replace_only_their_like():
    hdscale.ingest("mon.csv", "history.zarr")
    with pytest.raises(hdscale.InputError, match="other data"):
        hdscale.simulate.gaussian(20, 4, out="history.zarr")
    assert users() == ["mon"]
    for samples in (20, 30):
        assert hdscale.simulate.gaussian(samples, 4, out="made.zarr").data.shape == (samples, 4)


def test_a_pipeline_replaces_its_own_store_but_not_one_that_was_appended_to():
    step = "{run: ingest, source: '${day}.csv', append: '${append}', out: history.zarr}"
    saved(Path("p.yaml"), "parameters: {day: , append: no}\nsteps:\n  s: " + step)
    for day in ("tue", "mon"):
        hdscale.run_pipeline("p.yaml", parameters={"day": day})
    hdscale.run_pipeline("p.yaml", parameters={"day": "tue", "append": True})
    with pytest.raises(hdscale.InputError, match="other data"):
        hdscale.run_pipeline("p.yaml", parameters={"day": "tue"})
    assert users() == ["mon", "tue"]
