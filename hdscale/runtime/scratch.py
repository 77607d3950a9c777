"""Temporary files that last as long as the object that made them."""

import os
import pickle
import tempfile
import weakref
from pathlib import Path
from typing import Any

import dask


def scratch_file(owner: object) -> Path:
    """An empty private file in Dask's `temporary-directory`, removed with `owner`."""
    handle, name = tempfile.mkstemp(prefix="hdscale-", dir=dask.config.get("temporary-directory", None))
    os.close(handle)
    weakref.finalize(owner, Path(name).unlink, missing_ok=True)
    return Path(name)


class Spilled:
    """A value parked on disk. Call it to read the value back."""

    def __init__(self, value: Any) -> None:
        self._path = scratch_file(self)
        with self._path.open("wb") as file:
            pickle.dump(value, file, protocol=5)

    def __call__(self) -> Any:
        with self._path.open("rb") as file:
            return pickle.load(file)

    def __reduce__(self) -> tuple[Any, ...]:
        # Another worker may not see this disk, so the value itself travels.
        return Spilled, (self(),)
