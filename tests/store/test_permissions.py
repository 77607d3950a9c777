"""An output that is replaced stays open to the same people, and what others keep beside it stays."""

import os
import stat
import struct

import numpy as np
import pytest

import hdscale
from hdscale.store.files.workspace import lock_output
from tests.fits import at_event, interrupt

TABLE = np.random.default_rng(0).random((30, 8))


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def store(tmp_path):
    hdscale.partial_svd(TABLE, 1, out=tmp_path / "fit.zarr")
    return tmp_path / "fit.zarr"


def test_a_private_store_and_its_draft_stay_private(store):
    store.chmod(0o700)
    with pytest.raises(KeyboardInterrupt), lock_output(store) as workspace:
        workspace.checkpoint.slot_for("slot").offer_value(1)
        interrupt()
    assert mode(workspace.folder) == 0o700
    assert hdscale.partial_svd(TABLE, 2, out=store).sizes["component"] == 2
    assert (mode(store), mode(store / "s"), mode(store / "zarr.json")) == (0o700, 0o755, 0o644)


def test_a_store_keeps_its_group_and_the_modes_of_its_parts(store):
    groups = {4711} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("this user is in one group only")
    group = groups.pop()
    for path in (store, *store.rglob("*")):
        os.chown(path, -1, group)
        path.chmod(0o2750 if path.is_dir() else 0o640)
    seen = []
    with at_event(1, lambda: seen.append(mode(store.with_name("fit.zarr.partial")))):
        hdscale.decompose(TABLE, out=store)
    # The workspace belongs to another group, which may not read the store.
    assert seen == [0o700]
    found = {(path.is_dir(), mode(path), path.stat().st_gid) for path in (store, *store.rglob("*"))}
    assert found == {(True, 0o2750, group), (False, 0o640, group)}


def test_a_store_keeps_its_access_list(store):
    # The kinds of entry are the owner, a named user, the group, the mask and others.
    entries = [(1, 7, -1), (2, 5, 4711), (4, 0, -1), (16, 5, -1), (32, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(store, "system.posix_acl_access", access)
    except OSError, AttributeError:
        pytest.skip("this file system has no access lists")
    hdscale.partial_svd(TABLE, 2, out=store)
    assert os.getxattr(store, "system.posix_acl_access") == access


def test_an_overwritten_file_keeps_its_mode(store, tmp_path):
    out = tmp_path / "vectors.csv"
    out.write_text("old")
    out.chmod(0o600)
    with lock_output(out) as workspace:
        assert mode(workspace.folder) == 0o700
    hdscale.export(store, out, overwrite=True)
    assert "component_1" in out.read_text()
    assert mode(out) == 0o600


def test_other_files_in_the_workspace_are_kept(tmp_path):
    folder = tmp_path / "fit.zarr.partial"
    folder.mkdir()
    names = {"checkpoint-notes.txt", "checkpoint-final.zip", "notes.txt"}
    for name in names:
        (folder / name).write_text("mine")
    with pytest.raises(KeyboardInterrupt), at_event(2, interrupt):
        hdscale.decompose(TABLE, out=tmp_path / "fit.zarr")
    assert len(list(folder.iterdir())) > len(names)
    hdscale.decompose(TABLE, out=tmp_path / "fit.zarr")
    assert {path.name for path in folder.iterdir()} == names


def test_a_finished_draft_does_not_replace_a_folder_made_since(store):
    folder = store.with_name("fit.zarr.partial")
    folder.mkdir()
    store.rename(folder / "hdscale-new")
    store.mkdir()
    (store / "thesis.tex").write_text("mine")
    with pytest.raises(hdscale.InputError, match="is not an hdscale result"):
        hdscale.partial_svd(TABLE, 1, out=store)
    assert (store / "thesis.tex").read_text() == "mine"
