"""Numba's cache of machine code, made so that a full folder or a damaged file costs only the time to compile."""

import logging
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps


class _CheckedFiles:
    """Numba's files for one kernel, with a checksum on each entry, since damaged machine code would crash the process.

    An entry also holds its own key. Numba writes the index first, so after a failed save it can name an older entry.
    """

    def __init__(self, files: Any) -> None:
        self._files = files

    def save(self, key: Any, code: Any) -> None:
        entry = dumps((numba.__version__, key, code))
        self._files.save(key, (zlib.crc32(entry), entry))

    def load(self, key: Any) -> Any:
        checksum, entry = self._files.load(key) or (None, b"")
        if checksum != zlib.crc32(entry):
            return None
        version, saved_key, code = pickle.loads(entry)
        return code if (version, saved_key) == (numba.__version__, key) else None

    def flush(self) -> None:
        self._files.flush()


class KernelCache(FunctionCache):
    """Raises RuntimeError if there is no folder that can be written to."""

    _warned = False

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file: Any = _CheckedFiles(self._cache_file)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:
            # Unpickling a damaged file can raise anything. An empty index lets the kernel be saved afresh.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception as error:
            if not KernelCache._warned:
                KernelCache._warned = True
                logging.getLogger("hdscale.compiling").warning(
                    "kernels cannot be saved in %s (%s), so the next run compiles them again; NUMBA_CACHE_DIR chooses "
                    "another folder",
                    self.cache_path,
                    error,
                )
