"""Knowing a file again by its content, whatever its name, its times or its compression."""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hdscale.errors import HdscaleError, InputError, redacted
from hdscale.execution.checkpoint import digest
from hdscale.readers.files import PACKED, open_bytes
from hdscale.readers.options import ReadOptions
from hdscale.store.contents import SourceFile
from hdscale.store.identity import whole_identity
from hdscale.store.listing import InputFile, input_files
from hdscale.store.locations import is_url
from hdscale.store.withdrawing import name_beside, place_beside

# A file with the record that a store keeps of it.
Recorded = tuple[InputFile, SourceFile]


def record_of(file: InputFile, store: Any, options: ReadOptions, *, read: bool = True) -> SourceFile:
    """Unless told to `read` the file, the record has no digest."""
    # One file holds different data in another partition, or for another choice of its sheet or columns.
    choice = (file.partition, options.sheet and str(options.sheet), tuple(map(str, options.select)))
    name, content = redacted(name_beside(store, file.place)), None
    if read:
        content = _content(file)
        content = f"{content}-{digest(choice)}" if any(choice) else content
    return SourceFile(name, digest(name, _version(file), choice), content)


@contextmanager
def recording(
    files: Sequence[InputFile], store: Any, options: ReadOptions
) -> Iterator[Callable[[bool], list[SourceFile]]]:
    """Yields a function that gives the records of files once the block has read them, with digests if it is asked to.

    Unpacking a file keeps one thread busy and leaves others idle, so packed files are hashed meanwhile.
    """
    pool = ThreadPoolExecutor(1)
    packed = (file for file in files if not is_url(file.place) and file.place.suffix.lower() in PACKED)
    begun = {file: pool.submit(record_of, file, store, options) for file in packed}

    def recorded(digests: bool) -> list[SourceFile]:
        records = [
            begun[file].result() if file in begun else record_of(file, store, options, read=digests) for file in files
        ]
        if digests:
            check_unchanged(files)
        return records

    try:
        yield recorded
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def new_files(
    files: Iterable[InputFile], known: Sequence[SourceFile], store: Any, options: ReadOptions
) -> list[Recorded]:
    """The files whose content is not among those `known`, each only once. One with a known stamp is not even read."""
    stamps, digests = {file.stamp for file in known}, {file.digest for file in known}
    found = []
    for file in files:
        if record_of(file, store, options, read=False).stamp not in stamps:
            record = record_of(file, store, options)
            if record.digest not in digests:
                digests.add(record.digest)
                found.append((file, record))
    return found


def check_unchanged(files: Iterable[InputFile]) -> None:
    """A file that is still being written would be recorded under content that was never read."""
    for file in files:
        if not (file.is_store or is_url(file.place)) and [now.version for now in input_files(file.place)] != [
            file.version
        ]:
            raise HdscaleError(f"{file} changed while it was being read; run again when it is complete")


def original(record: SourceFile, store: Any) -> Path | None:
    """The file that a record was made from, if it is still there with the same content."""
    try:
        found = [] if "***" in record.name else input_files(place_beside(store, record.name))
        same = [file for file in found if not file.is_store and (record.digest or "").startswith(_content(file))]
        return same[0].local() if same else None
    except (HdscaleError, OSError):
        return None


def _version(file: InputFile) -> str | None:
    return whole_identity(file.place) if file.is_store else file.version or uuid.uuid4().hex


def _content(file: InputFile) -> str:
    if file.is_store:
        return str(whole_identity(file.place))
    try:
        with open_bytes(file.local()) as stream:
            return _hashed(stream)
    except InputError:
        # A damaged archive is known by its own bytes. Reading it will say what is wrong.
        with file.local().open("rb") as stream:
            return _hashed(stream)


def _hashed(stream: Any) -> str:
    hashed = hashlib.sha256()
    while piece := stream.read(2**20):
        hashed.update(piece)
    return hashed.hexdigest()
