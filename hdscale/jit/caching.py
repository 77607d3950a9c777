"""Numba's cache of machine code, adapted so that a full disk or a damaged file costs only the time to compile."""

import logging
import pickle
import zlib
from collections.abc import Callable, Hashable
from contextlib import suppress

import numba
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps


class _ChecksummedFiles:
    """Numba's files for one kernel, with a checksum on each entry, since damaged machine code would crash the process.

    An entry also holds its own key. Numba writes its index before the entry, so after a failed save the index can point
    to an older entry that was compiled for other argument types.
    """

    def __init__(self, files: IndexDataCacheFile) -> None:
        self._files = files

    def save(self, key: Hashable, code: object) -> None:
        entry = dumps((numba.__version__, key, code))
        self._files.save(key, (zlib.crc32(entry), entry))

    def load(self, key: Hashable) -> object | None:
        checksum, entry = self._files.load(key) or (None, b"")
        if checksum != zlib.crc32(entry):
            return None
        version, saved_key, code = pickle.loads(entry)
        return code if (version, saved_key) == (numba.__version__, key) else None

    def flush(self) -> None:
        self._files.flush()


class KernelCache(FunctionCache):
    """The cached machine code of one kernel. Making one raises RuntimeError if no cache folder is writable."""

    _has_warned = False

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self._cache_file: _ChecksummedFiles = _ChecksummedFiles(self._cache_file)

    def load_overload(self, signature: Hashable, context: BaseContext) -> CompileResult | None:
        try:
            return super().load_overload(signature, context)
        except Exception:
            # Unpickling a damaged file can raise anything. Flushing empties the index, so the kernel is saved afresh.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Hashable, compiled: CompileResult) -> None:
        try:
            super().save_overload(signature, compiled)
        except Exception as error:
            if not KernelCache._has_warned:
                KernelCache._has_warned = True
                logging.getLogger("hdscale.compiling").warning(
                    "kernels cannot be saved in %s (%s), so the next run compiles them again; NUMBA_CACHE_DIR chooses "
                    "another folder",
                    self.cache_path,
                    error,
                    extra={"is_progress": True},
                )
