"""The one decorator that every kernel is compiled with."""

import logging
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

from hdscale.jit.caching import KernelCache

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz", "arcp"}, "error_model": "numpy"}


class _Announcer(event.Listener):
    """Says once why the first run is slow."""

    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and started.data["dispatcher"].py_func.__module__.startswith("hdscale"):
            self.announced = True
            logging.getLogger("hdscale.compiling").warning(
                "compiling kernels for this machine, which takes some seconds; later runs will not need to"
            )

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, and keep the machine code on disk where a folder is writable."""
    # Numba's cache watches only the function's own file, so the name that it is filed under must show the others.
    function.__qualname__ += f"_{_source_hash(function.__module__):08x}"
    compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):
        # This is what `cache=True` does, with Numba's own class.
        compiled._cache = KernelCache(function)
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only kernels call. It needs no Python wrapper, which halves its compile time."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


@cache
def _source_hash(module: str) -> int:
    """A hash of a module's source, and of the source of every module of kernels that it imports."""
    source = Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py").read_bytes()
    imported = re.findall(rb"(?m)^from (hdscale\.(?:jit|\w+\.kernels)\.\w+) import", source)
    return zlib.crc32(repr([_source_hash(name.decode()) for name in imported]).encode() + source)
