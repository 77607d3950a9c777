"""Work in progress, kept beside the output until that is written."""

import dataclasses
import hashlib
import logging
import os
import pickle
import re
import time
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import dask
import numpy as np

from hdscale import __version__

# Seconds between saves, unless they are so slow that they would take more than one part in `_RATIO` of the time.
INTERVAL, _RATIO = 5.0, 40
# A stream holds back no more than this before it saves.
_BACKLOG = 2**25
_PREFIX = "checkpoint-"
# The files of slots, and no others in the folder. A slot is named by a digest, or at the top by the release.
_SLOT_FILE = re.compile(rf"{_PREFIX}([0-9a-f]{{32}}|{re.escape(__version__)})\.(zip|draft)")
_log = logging.getLogger("hdscale")

Members = Callable[[], Iterable[tuple[str, Any]]]


class Pace:
    """What the slots of one job share: the time of the next save, and what it will write."""

    # By any job of this process.
    saves = 0

    def __init__(self) -> None:
        self.interval = float(dask.config.get("hdscale.checkpoint-interval", INTERVAL))
        self.due, self.broken = time.monotonic() + self.interval, False
        self.waiting: dict[str, Members] = {}


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """One slot in a folder, named by a hash of everything that its content depends on.

    Work from other data, options or releases has another name, so it is never used. With no folder, nothing is saved.
    """

    folder: Any = None
    name: str = __version__
    pace: Pace = dataclasses.field(default_factory=Pace, compare=False, repr=False)

    def __bool__(self) -> bool:
        return self.folder is not None

    def within(self, *inputs: Any) -> "Checkpoint":
        """The slot for work that also depends on `inputs`."""
        return dataclasses.replace(self, name=digest(self.name, inputs)) if self else self

    def members(self) -> list[str]:
        """The names of what the slot holds, in order. A damaged file is as good as none."""
        if not self:
            return []
        try:
            with self._path(self.name).open("rb") as file, zipfile.ZipFile(file) as archive:
                return [] if archive.testzip() else archive.namelist()
        except (OSError, zipfile.BadZipFile, EOFError, NotImplementedError, RuntimeError, ValueError):
            return []

    def read(self, names: Iterable[str]) -> Iterator[Any]:
        with self._path(self.name).open("rb") as file, zipfile.ZipFile(file) as archive:
            for name in names:
                with archive.open(name) as member:
                    yield _Unpickler(member).load()

    def load(self) -> Any:
        """The slot's first value, or None."""
        return next(self.read(names), None) if (names := self.members()) else None

    def offer(self, members: Members, *, now: bool = False) -> bool:
        """Have `members()` saved when a save is next due or the job is interrupted, and say whether that was now.

        They replace an earlier offer to this slot, and must not change while they wait.
        """
        if not self or self.pace.broken:
            return False
        self.pace.waiting[self.name] = members
        return (now or time.monotonic() >= self.pace.due) and self.flush()

    def keep(self, value: Any) -> bool:
        """Offer one value, for `load`."""
        return self.offer(lambda: [("value", value)])

    def resumed(
        self, produce: Callable[[int], Iterable[Any]], size: Callable[[Any], int] | None = None
    ) -> Iterator[Any]:
        """The items that an earlier run saved, then those of `produce(how many those were)`, which are saved too."""
        stream = Stream(self, _BACKLOG)
        yield from stream.saved()
        for item in produce(stream.count):
            stream.add(item, size(item) if size and self else 0)
            yield item

    def flush(self) -> bool:
        """Save what waits. A checkpoint that cannot be written costs the job its checkpoints, not its life."""
        pace, started = self.pace, time.monotonic()
        try:
            for name in list(pace.waiting):
                _write(self._path(name), pace.waiting[name]())
                del pace.waiting[name]
                Pace.saves += 1
        except OSError as error:
            _log.warning("going on without checkpoints, which cannot be written to %s: %s", self.folder, error)
            pace.broken = True
            pace.waiting.clear()
            return False
        now = time.monotonic()
        pace.due = now + (pace.interval and max(pace.interval, _RATIO * (now - started)))
        return True

    def remove(self) -> None:
        if self:
            self.pace.waiting.pop(self.name, None)
            _delete(self._path(self.name))

    def clear(self) -> None:
        """Remove every slot of the folder."""
        self.pace.waiting.clear()
        if self and self.folder.is_dir():
            for path in list(self.folder.iterdir()):
                if _SLOT_FILE.fullmatch(path.name):
                    _delete(path)

    def _path(self, name: str) -> Any:
        return self.folder / f"{_PREFIX}{name}.zip"


class Stream:
    """Items saved in order, several to a slot, which is named by the `count` of parts before them.

    No more than `backlog` bytes of them wait for a save.
    """

    def __init__(self, checkpoint: Checkpoint, backlog: int) -> None:
        self._checkpoint, self._backlog, self.count = checkpoint, backlog, 0
        self._first = self._held = 0

    def saved(self) -> Iterator[Any]:
        """What an earlier run saved, all of which must be taken before anything is added."""
        while names := (slot := self._checkpoint.within(self.count)).members():
            yield from slot.read(names)
            self.count = int(names[-1])
        if self.count:
            _log.warning("resuming from a checkpoint, after %d finished parts", self.count)

    def add(self, item: Any, size: int, parts: int = 1) -> None:
        if not self._checkpoint:
            return
        # Only the offer holds the items, so that they are freed when it is written.
        earlier = self._checkpoint.pace.waiting.get(self._checkpoint.within(self._first).name)
        if earlier is None:
            self._first, self._held = self.count, 0
        self.count, self._held = self.count + parts, self._held + size
        members = [*(earlier() if earlier else ()), (str(self.count), item)]
        self._checkpoint.within(self._first).offer(members.copy, now=self._held > self._backlog)


def _write(path: Any, members: Iterable[tuple[str, Any]]) -> None:
    draft = path.with_suffix(".draft")
    try:
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                for name, value in members:
                    with archive.open(name, "w", force_zip64=True) as member:
                        pickle.dump(value, _Bytes(member), protocol=5)
            if isinstance(path, Path):
                file.flush()
                os.fsync(file.fileno())
        if isinstance(path, Path):
            draft.replace(path)
        else:
            draft.fs.cp_file(draft.path, path.path)
            _delete(draft)
    except BaseException:
        with suppress(OSError):
            _delete(draft)
        raise


def _delete(path: Any) -> None:
    """Remove a file if it is there. At a URL, `unlink` and `mv` would take the path for a pattern."""
    with suppress(FileNotFoundError):
        if isinstance(path, Path):
            path.unlink()
        else:
            path.fs.rm_file(path.path)


class _Bytes:
    """Pickle hands over an array's buffer in the array's own order and shape, which `zipfile` cannot take."""

    def __init__(self, file: Any) -> None:
        self.write = lambda data: file.write(data.raw() if isinstance(data, pickle.PickleBuffer) else data)


class _Unpickler(pickle.Unpickler):
    """Builds arrays and hdscale's named tuples and nothing else, since others may be able to write to the folder."""

    _PLAIN = frozenset(
        {"dtype", "ndarray", "_reconstruct", "_frombuffer", "scalar", "float32", "float64", "csr_array", "slice"}
    )

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if package in ("numpy", "scipy", "builtins") and name in self._PLAIN and "__main__" not in module:
            return super().find_class(module, name)
        if package == "hdscale" and "__main__" not in module and "." not in name:
            found = super().find_class(module, name)
            if isinstance(found, type) and issubclass(found, tuple):
                return found
        raise pickle.UnpicklingError(f"a checkpoint may not hold {module}.{name}")


def digest(*values: Any) -> str:
    """A hash of nested dataclasses, sequences, mappings, arrays and plain values."""
    hashed = hashlib.sha256()

    def feed(value: Any) -> None:
        if dataclasses.is_dataclass(value):
            value = (type(value).__name__, *vars(value).values())
        if isinstance(value, dict):
            value = sorted(value.items(), key=lambda pair: str(pair[0]))
        if isinstance(value, tuple | list):
            hashed.update(f"({len(value)}".encode())
            for item in value:
                feed(item)
        elif isinstance(value, np.ndarray):
            hashed.update(f"{value.dtype}{value.shape}".encode())
            hashed.update(np.ascontiguousarray(value).data)
        else:
            hashed.update(f"{value!r},".encode())

    feed(values)
    return hashed.hexdigest()[:32]
