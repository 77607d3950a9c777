"""The two decorators that compile a function with Numba.

A *kernel* is a compiled function that Python calls. It takes and returns plain arrays, numbers and named tuples of
them, runs on one thread, and releases the GIL so that Dask can run several at once. A *helper* is a compiled function
that only other compiled functions call.
"""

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

_OPTIONS = {
    "nogil": True,
    # Sums may be reordered and fused so that they vectorise, but NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    # Division by zero gives infinity or NaN, and does not raise.
    "error_model": "numpy",
    # Nothing is called through a C function pointer, so the wrapper for that need not be compiled.
    "no_cfunc_wrapper": True,
}
_SOURCE_ROOT = Path(__file__).parents[2]
# Matches a top-level import from this package, and captures the module and any names taken from it.
_IMPORT = re.compile(r"^(?:from|import) (hdscale[\w.]*)(?: import (\([^)]*\)|.*))?", re.MULTILINE)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` at its first call, and keep the machine code on disk for later runs if a folder is writable.

    It is compiled once for each combination of argument types. Array indices are not checked.
    """
    # Numba notices edits only to the function's own file. It files machine code under the function's name, so a hash
    # in the name makes it notice edits to the helpers and constants that come from other files.
    function.__qualname__ += f"_{_source_hash(function.__module__):08x}"
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):
        # Numba's `cache=True` sets the same attribute, but raises if no folder is writable.
        compiled._cache = KernelCache(function)
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` as part of each kernel that calls it. It must never be called from Python.

    It gets no wrapper that converts Python objects, which halves its compile time. It may take and return vectors and
    pointers, and its machine code is cached with the kernel's.
    """
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


@cache
def _source_hash(module: str) -> int:
    """Hash the source of a module and of every hdscale module that it imports, directly or through others."""
    checksums: dict[str, int] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in checksums:
            checksums[name], imported = _scan_module(name)
            pending += imported
    return zlib.crc32(repr(sorted(checksums.items())).encode())


@cache
def _scan_module(module: str) -> tuple[int, list[str]]:
    """Return a checksum of a module's source, and the hdscale modules that it imports at its top level."""
    source = _source_path(module).read_bytes()
    imported = []
    for origin, names in _IMPORT.findall(source.decode()):
        imported.append(origin)
        if _source_path(origin).name == "__init__.py":
            # A name that is taken from a package may itself be a module.
            members = [f"{origin}.{name}" for name in re.findall(r"\w+", names)]
            imported += [member for member in members if _source_path(member).is_file()]
    return zlib.crc32(source), imported


def _source_path(module: str) -> Path:
    path = _SOURCE_ROOT.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


class _FirstCompilationNotice(event.Listener):
    """Logs once why the first run is slow."""

    has_logged = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.has_logged and compilation.data["dispatcher"].py_func.__module__.startswith("hdscale"):
            self.has_logged = True
            logging.getLogger("hdscale.compiling").warning(
                "compiling kernels for this machine, which takes some seconds; later runs will not need to",
                extra={"is_progress": True},
            )

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _FirstCompilationNotice())
