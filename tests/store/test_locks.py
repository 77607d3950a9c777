"""Locks between processes, between hosts, and on file systems that have none."""

import errno
import fcntl
import os
import subprocess
import sys
import time

import dask
import numpy as np
import pytest

import hdscale
from hdscale.execution import scratch

# Forks writers that each take the lock for a second, over and over, and print how each attempt ended.
WRITERS = """
import collections, multiprocessing, os, sys, time
import filelock
from hdscale.store.files.workspace import lock_output

def write(out):
    outcomes, end = collections.Counter(), time.monotonic() + 1
    while time.monotonic() < end:
        try:
            with lock_output(out):
                os.mkdir(out + ".held")
                time.sleep(0)
                os.rmdir(out + ".held")
            outcomes["done"] += 1
        except Exception as error:
            outcomes[type(error).__name__] += 1
    return outcomes

with multiprocessing.get_context("fork").Pool(4) as pool:
    print(*sorted(sum(pool.map(write, [sys.argv[1]] * 4), collections.Counter())))
"""


def test_concurrent_writers_succeed_one_at_a_time_or_are_told_busy(tmp_path):
    ended = subprocess.run([sys.executable, "-c", WRITERS, tmp_path / "m.zarr"], capture_output=True, text=True)
    assert ended.stdout.split() == ["Busy", "done"], ended.stderr


def test_a_lock_on_a_file_that_was_removed_meanwhile_is_not_held(tmp_path, monkeypatch):
    lock, flock = tmp_path / "m.zarr.partial" / "hdscale.lock", fcntl.flock

    def after_another_writer(*arguments):
        # As on NFS, the removed file lives on under another name while it is open.
        lock.replace(tmp_path / ".nfs0001")
        lock.touch()
        flock(*arguments)

    monkeypatch.setattr(fcntl, "flock", after_another_writer)
    with pytest.raises(hdscale.Busy):
        hdscale.ingest(np.ones((3, 4)), tmp_path / "m.zarr")


def without_locks(monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS])
def test_an_output_that_cannot_be_locked_is_refused_with_the_cause(tmp_path, monkeypatch, number):
    without_locks(monkeypatch, number)
    with pytest.raises(hdscale.InputError, match=r"m\.zarr.* cannot be locked .*another file system"):
        hdscale.ingest(np.ones((3, 4)), tmp_path / "m.zarr")


def new_run(space):
    """A file in the scratch folder that a new process would make, whose lock then ages and is let go."""
    scratch._own_folder.cache_clear()
    with dask.config.set({"temporary-directory": str(space)}):
        file = scratch.make_scratch_folder() / "blocks"
    file.touch()
    scratch._own_folder(str(space), os.getpid())[1].release()
    for lock in file.parents[1].glob("lock*"):
        os.utime(lock, (time.time() - 60,) * 2)
    return file


@pytest.fixture
def space(tmp_path, monkeypatch):
    """Scratch space, used without disturbing this process's own folder."""
    monkeypatch.setattr(scratch, "_own_folder", scratch.cache(scratch._own_folder.__wrapped__))
    return tmp_path


@pytest.mark.parametrize("difference", ["name", "boot id"])
def test_only_this_hosts_dead_runs_lose_their_scratch(space, monkeypatch, difference):
    with monkeypatch.context() as other_host:
        if difference == "name":
            other_host.setattr("socket.gethostname", lambda: "another-host")
        else:
            (space / "boot_id").write_text("another host of the same name")
            other_host.setattr(scratch, "_BOOT_ID", space / "boot_id", raising=False)
        theirs = new_run(space)
    killed = new_run(space)
    new_run(space)
    assert (theirs.exists(), killed.exists()) == (True, False)


def test_scratch_space_without_locks_is_used_and_never_removed_by_others(space, monkeypatch):
    with monkeypatch.context() as patch:
        without_locks(patch, errno.ENOLCK)
        unlocked = new_run(space)
    new_run(space)
    assert unlocked.exists()
