"""File URLs, loops of links and full disks."""

import resource
import sys
from contextlib import contextmanager

import dask
import numpy as np
import pytest
from click.testing import CliRunner

import hdscale
from hdscale.cli import main
from hdscale.execution.checkpoint import Checkpoint
from hdscale.execution.running import choose_runtime
from hdscale.store.scratch_arrays import FileArray

TABLE = np.random.default_rng(0).random((3000, 8))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("table.npy", TABLE)


def error_of(line, status):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == status
    (message,) = result.stderr.splitlines()
    return message


@pytest.mark.parametrize("host", ["", "localhost"])
def test_a_file_url_is_decoded(tmp_path, host):
    folder = tmp_path / "my données"
    folder.mkdir()
    np.save(folder / "a b.npy", TABLE)
    url = folder.as_uri().replace("file://", f"file://{host}")
    hdscale.ingest(f"{url}/a%20b.npy", f"{url}/m%201.zarr")
    np.testing.assert_array_equal(hdscale.open_matrix(folder / "m 1.zarr"), TABLE)
    assert hdscale.ingest(TABLE, "plain%20path.zarr").shape == TABLE.shape
    assert (tmp_path / "plain%20path.zarr").is_dir()


@pytest.mark.parametrize(
    ("link", "line"),
    [
        ("loop", "ingest table.npy -o loop"),
        ("loop", "ingest table.npy -o loop/m.zarr"),
        ("m.zarr.partial", "ingest table.npy -o m.zarr"),
        ("loop.csv", "ingest loop.csv -o m.zarr"),
        ("loop.csv", "graph loop.csv"),
        ("loop.zarr", "info loop.zarr"),
    ],
)
def test_a_loop_of_links_is_named(tmp_path, link, line):
    (tmp_path / link).symlink_to(link)
    message = error_of(line, 2)
    assert link in message
    assert "symbolic links" in message


@contextmanager
def no_room():
    """No file can grow past 4 KiB, and a write then fails as it does on a full disk, with no file's name."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    ("line", "out"), [("ingest table.npy", "m.zarr"), ("export fit.zarr", "u.csv"), ("export fit.zarr", "u.parquet")]
)
def test_an_output_with_no_room_is_named_and_nothing_is_left(tmp_path, line, out):
    hdscale.partial_svd(TABLE, 2, out="fit.zarr")
    part = "" if out == "m.zarr" else " --part rows"
    with no_room():
        message = error_of(f"{line}{part} -o {out}", 1)
    assert out in message
    assert "cannot be written" in message
    assert {path.name for path in tmp_path.iterdir()} == {"table.npy", "fit.zarr"}


def test_scratch_space_with_no_room_is_named(tmp_path):
    space = dask.config.set({"temporary-directory": str(tmp_path)})
    with space, pytest.raises(OSError) as caught, no_room(), choose_runtime():
        FileArray(TABLE.shape, TABLE.dtype)[:] = TABLE
    assert caught.value.filename == str(tmp_path)


def test_a_checkpoint_with_no_room_is_one_warning_that_names_its_folder(tmp_path, caplog):
    slot = Checkpoint(tmp_path).slot_for("slot")
    with no_room():
        saved = [slot.offer(lambda: [("value", TABLE)], now=True) for _ in range(2)]
    assert saved == [False, False]
    (warning,) = caplog.messages
    assert str(tmp_path) in warning
    assert not list(tmp_path.glob("checkpoint-*"))
