"""Finished pieces of work, kept beside the output until it is written."""

import dataclasses
import hashlib
import os
import shutil
import time
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from hdscale import __version__

# Work that ends sooner than this is cheaper to repeat than to save.
PATIENCE = 2.0
_PATTERN = "hdscale-*"


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """One slot in a folder, named by a hash of everything that its content depends on.

    Work from other data, options or releases has another name, so it is never used. With no folder, nothing is saved.
    """

    folder: Path | None = None
    name: str = __version__
    started: float = dataclasses.field(default_factory=time.monotonic)

    def within(self, *inputs: Any) -> "Checkpoint":
        """The slot for work that also depends on `inputs`."""
        if self.folder is None:
            return self
        digest = hashlib.sha256(self.name.encode())
        _feed(digest, inputs)
        return dataclasses.replace(self, name=digest.hexdigest()[:32])

    @property
    def _path(self) -> Path:
        return Path(self.folder or "", f"hdscale-{self.name}.npz")

    def exists(self) -> bool:
        """Whether the slot holds a whole file; a damaged one is as good as none."""
        if self.folder is None:
            return False
        try:
            with zipfile.ZipFile(self._path) as archive:
                return archive.testzip() is None
        except (OSError, zipfile.BadZipFile):
            return False

    def load(self) -> dict[str, np.ndarray]:
        with np.load(self._path) as archive:
            return dict(archive)

    def save(self, arrays: dict[str, Any]) -> None:
        if self.folder is None or time.monotonic() - self.started < PATIENCE:
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self._path.with_suffix(".partial")
        with partial.open("wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self._path)

    def clear(self) -> None:
        """Remove every slot, and the folder unless it holds something else."""
        if self.folder and self.folder.is_dir():
            for path in self.folder.glob(_PATTERN):
                path.unlink()
            if not any(self.folder.iterdir()):
                shutil.rmtree(self.folder)


def _feed(digest: Any, value: Any) -> None:
    if dataclasses.is_dataclass(value):
        value = (type(value).__name__, *vars(value).values())
    if isinstance(value, tuple | list):
        digest.update(f"({len(value)}".encode())
        for item in value:
            _feed(digest, item)
    elif isinstance(value, np.ndarray):
        digest.update(f"{value.dtype}{value.shape}".encode())
        digest.update(np.ascontiguousarray(value).data)
    else:
        digest.update(f"{value!r},".encode())
