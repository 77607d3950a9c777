"""Checkpoints: work in progress, saved in a folder beside the output so that an interrupted job can resume.

The folder holds one *slot* for each piece of work. A slot is a zip file of named, pickled values, its *members*. Code
offers its latest values as often as it likes, and they are written only when a save is due or the job is interrupted.
"""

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
from typing import IO, TYPE_CHECKING, Any

import dask
import numpy as np

from hdscale import __version__

if TYPE_CHECKING:
    from upath import UPath

# The default number of seconds between saves.
INTERVAL = 5.0
# The interval is at least this many times as long as the last save took.
_WORK_PER_SAVE = 40
# A sequence is saved early when more than this many bytes of its items are waiting.
_MAX_PENDING_BYTES = 2**25
_PREFIX = "checkpoint-"
# Matches the files of slots and no others. The outermost slot is named by hdscale's version, and the rest by hashes.
_SLOT_FILE = re.compile(rf"{_PREFIX}([0-9a-f]{{32}}|{re.escape(__version__)})\.(zip|draft)")
_log = logging.getLogger("hdscale")

# A function that gives the name and the value of each member of a slot. It is called only if they are to be written.
type Members = Callable[[], Iterable[tuple[str, Any]]]


class SaveSchedule:
    """When a job's next save is due, and what it will write. All the slots of the job share one."""

    # The number of slots written by all jobs of this process, from which a restarted job can tell if it is advancing.
    saves = 0

    def __init__(self) -> None:
        self.interval = float(dask.config.get("hdscale.checkpoint-interval", INTERVAL))
        self.due = time.monotonic() + self.interval
        self.has_failed = False
        self.pending: dict[str, Members] = {}


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """One slot in a checkpoint folder, named by a hash of everything that its content depends on.

    Work on other data, with other options or by another release has another name, so it is never used by mistake. A
    checkpoint with no folder is false, and saves nothing.
    """

    folder: Path | UPath | None = None
    name: str = __version__
    schedule: SaveSchedule = dataclasses.field(default_factory=SaveSchedule, compare=False, repr=False)

    def __bool__(self) -> bool:
        return self.folder is not None

    def slot_for(self, *inputs: object) -> Checkpoint:
        """Return the slot for work that also depends on `inputs`."""
        return dataclasses.replace(self, name=hash_values(self.name, inputs)) if self else self

    def members(self) -> list[str]:
        """Return the names of the saved members in order, or an empty list if the file is missing or damaged."""
        if not self:
            return []
        try:
            with self._path(self.name).open("rb") as file, zipfile.ZipFile(file) as archive:
                return [] if archive.testzip() else archive.namelist()
        except OSError, zipfile.BadZipFile, EOFError, NotImplementedError, RuntimeError, ValueError:
            return []

    def read(self, names: Iterable[str]) -> Iterator[Any]:
        """Yield the values of the named members, one at a time."""
        with self._path(self.name).open("rb") as file, zipfile.ZipFile(file) as archive:
            for name in names:
                with archive.open(name) as member:
                    yield _RestrictedUnpickler(member).load()

    def load(self) -> Any:
        """Return the value of the first member, or None if nothing is saved."""
        names = self.members()
        return next(self.read(names)) if names else None

    def offer(self, members: Members, *, now: bool = False) -> bool:
        """Have `members()` written at the next save, and return whether that happened during this call.

        They replace any earlier offer to this slot, and their values must not be modified while they wait.
        """
        if not self or self.schedule.has_failed:
            return False
        self.schedule.pending[self.name] = members
        if now or time.monotonic() >= self.schedule.due:
            return self.flush()
        return False

    def offer_value(self, value: object) -> bool:
        """Offer a single value, which `load` will return."""
        return self.offer(lambda: [("value", value)])

    def resume_sequence[T](
        self, produce: Callable[[int], Iterable[T]], size: Callable[[T], int] | None = None
    ) -> Iterator[T]:
        """Yield the n items that an earlier run saved, and then yield and save those of `produce(n)`.

        `size` gives the bytes of an item, so that large items do not pile up in memory between saves.
        """
        stream = SavedSequence(self, _MAX_PENDING_BYTES)
        yield from stream.read_saved()
        for item in produce(stream.count):
            stream.add(item, size(item) if size and self else 0)
            yield item

    def flush(self) -> bool:
        """Write what has been offered to any of the job's slots, and return whether that worked.

        After a failure the job goes on without checkpoints.
        """
        schedule = self.schedule
        started = time.monotonic()
        try:
            for name in list(schedule.pending):
                _write(self._path(name), schedule.pending[name]())
                del schedule.pending[name]
                SaveSchedule.saves += 1
        except OSError as error:
            _log.warning("going on without checkpoints, which cannot be written to %s: %s", self.folder, error)
            schedule.has_failed = True
            schedule.pending.clear()
            return False
        now = time.monotonic()
        # An interval of zero asks for a save at every offer, however slow that is.
        wait = max(schedule.interval, _WORK_PER_SAVE * (now - started)) if schedule.interval else 0
        schedule.due = now + wait
        return True

    def remove(self) -> None:
        """Delete this slot, and withdraw any offer to it."""
        if self:
            self.schedule.pending.pop(self.name, None)
            _delete(self._path(self.name))

    def clear(self) -> None:
        """Delete every slot in the folder, and withdraw all offers."""
        self.schedule.pending.clear()
        if self.folder is not None and self.folder.is_dir():
            paths: list[Any] = list(self.folder.iterdir())
            for path in paths:
                if _SLOT_FILE.fullmatch(path.name):
                    _delete(path)

    def _path(self, name: str) -> Path | UPath:
        assert self.folder is not None
        return self.folder / f"{_PREFIX}{name}.zip"


class SavedSequence:
    """A sequence of items that is saved as it grows, so that a later run need produce only the rest.

    `count` is the number of finished parts of the work, of which an item may stand for several. The items added between
    two saves go in one slot, named by the count before them, and each is named by the count after it. A save comes
    early if more than `backlog` bytes of items are waiting.
    """

    def __init__(self, checkpoint: Checkpoint, backlog: int) -> None:
        self.count = 0
        self._checkpoint = checkpoint
        self._backlog = backlog
        self._slot_start = 0
        self._pending_bytes = 0

    def read_saved(self) -> Iterator[Any]:
        """Yield the items that an earlier run saved. They must all be consumed before any is added."""
        while True:
            slot = self._checkpoint.slot_for(self.count)
            names = slot.members()
            if not names:
                break
            yield from slot.read(names)
            self.count = int(names[-1])
        if self.count:
            _log.warning("resuming from a checkpoint, after %d finished parts", self.count)

    def add(self, item: object, size: int, parts: int = 1) -> None:
        """Append an item of `size` bytes that stands for `parts` parts of the work."""
        if not self._checkpoint:
            return
        # Only the offer refers to the unsaved items, so that they are freed as soon as it is written.
        unsaved = self._checkpoint.schedule.pending.get(self._checkpoint.slot_for(self._slot_start).name)
        if unsaved is None:
            self._slot_start = self.count
            self._pending_bytes = 0
        self.count += parts
        self._pending_bytes += size
        members = list(unsaved()) if unsaved else []
        members.append((str(self.count), item))
        self._checkpoint.slot_for(self._slot_start).offer(members.copy, now=self._pending_bytes > self._backlog)


def _write(path: Path | UPath, members: Iterable[tuple[str, object]]) -> None:
    """Write a slot to a draft file and then put that in place, so that a kill never leaves half of one."""
    draft = path.with_suffix(".draft")
    try:
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                for name, value in members:
                    with archive.open(name, "w", force_zip64=True) as member:
                        pickle.dump(value, _FlatWriter(member), protocol=5)
            if isinstance(path, Path):
                file.flush()
                os.fsync(file.fileno())
        _replace(path, draft)
    except BaseException:
        with suppress(OSError):
            _delete(draft)
        raise


def _replace(path: Any, draft: Any) -> None:
    """Put a draft in place. Both are local paths, or both are in object storage, which can copy but not rename."""
    if isinstance(path, Path):
        draft.replace(path)
    else:
        draft.fs.cp_file(draft.path, path.path)
        _delete(draft)


def _delete(path: Path | UPath) -> None:
    """Remove a file if it is there. At a URL, `unlink` and `mv` would treat the path as a glob pattern."""
    with suppress(FileNotFoundError):
        if isinstance(path, Path):
            path.unlink()
        else:
            path.fs.rm_file(path.path)


class _FlatWriter:
    """Passes pickle's output to a zip member, flattening the shaped buffers of arrays, which `zipfile` cannot take."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, data: bytes | pickle.PickleBuffer) -> int:
        return self._file.write(data.raw() if isinstance(data, pickle.PickleBuffer) else data)


class _RestrictedUnpickler(pickle.Unpickler):
    """Builds only arrays and hdscale's named tuples, so that someone who can write to the folder cannot run code."""

    _ALLOWED_NAMES = frozenset(
        {"dtype", "ndarray", "_reconstruct", "_frombuffer", "scalar", "float32", "float64", "csr_array", "slice"}
    )

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if package in ("numpy", "scipy", "builtins") and name in self._ALLOWED_NAMES and "__main__" not in module:
            return super().find_class(module, name)
        if package == "hdscale" and "__main__" not in module and "." not in name:
            found = super().find_class(module, name)
            if isinstance(found, type) and issubclass(found, tuple):
                return found
        raise pickle.UnpicklingError(f"a checkpoint may not hold {module}.{name}")


def hash_values(*values: object) -> str:
    """Return a hash of nested dataclasses, sequences, mappings, arrays and plain values."""
    hasher = hashlib.sha256()

    def feed(value: object) -> None:
        if dataclasses.is_dataclass(value):
            value = (type(value).__name__, *vars(value).values())
        if isinstance(value, dict):
            value = sorted(value.items(), key=lambda pair: str(pair[0]))
        if isinstance(value, tuple | list):
            hasher.update(f"({len(value)}".encode())
            for item in value:
                feed(item)
        elif isinstance(value, np.ndarray):
            hasher.update(f"{value.dtype}{value.shape}".encode())
            hasher.update(np.ascontiguousarray(value).data)
        else:
            hasher.update(f"{value!r},".encode())

    feed(values)
    return hasher.hexdigest()[:32]
