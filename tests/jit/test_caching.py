"""Whatever becomes of the cache of machine code, a kernel gives its answer."""

import errno
import types

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from hdscale.jit.compiling import kernel


def add_one(value):
    return value + 1


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Gives the kernel as a new process would find it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    return lambda: kernel(types.FunctionType(add_one.__code__, {"__name__": "hdscale.jit.vectors"}))


def fill_the_disk(monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_save_data", refuse)


def test_a_kernel_runs_when_it_cannot_be_saved(load, monkeypatch):
    fill_the_disk(monkeypatch)
    assert load()(1) == 2


def cut_short(content):
    return content[: len(content) // 2]


def with_zeros_in_the_code(content):
    start = content.index(b"\x7fELF") + 64
    return content[:start] + bytes(64) + content[start + 64 :]


@pytest.mark.parametrize(
    ("suffix", "damage"), [("nbi", cut_short), ("nbc", cut_short), ("nbc", with_zeros_in_the_code)]
)
def test_a_damaged_file_is_compiled_again_and_replaced(load, tmp_path, suffix, damage):
    load()(1)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    for hits in (0, 1):
        compiled = load()
        assert compiled(1) == 2
        assert compiled.stats.cache_hits.total() == hits


def test_a_failed_save_does_not_leave_other_code_in_its_place(load, tmp_path, monkeypatch):
    load()(1)
    next(tmp_path.rglob("*.nbi")).unlink()
    fill_the_disk(monkeypatch)
    assert [load()(0.5), load()(0.5)] == [1.5, 1.5]
