"""Recognizes a file by its content, whatever its name, its times or its compression, so that none is appended twice.

A store keeps a `SourceFile` record of each file that went into it. The record's stamp comes from the file's name and
version, and is cheap. Its digest comes from the uncompressed content, and takes a read of the whole file.
"""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from hdscale.errors import HdscaleError, InputError, redact_urls
from hdscale.execution.checkpoint import hash_values
from hdscale.readers.formats.compression import COMPRESSED_SUFFIXES, open_bytes
from hdscale.readers.options import ReadOptions
from hdscale.store.appended.contents import SourceFile
from hdscale.store.appended.withdrawing import from_relative_name, to_relative_name
from hdscale.store.files.input_files import InputFile, list_source
from hdscale.store.files.locations import Place, is_url
from hdscale.store.identity import identify_all_files

# A file with the record that a store keeps of it.
type RecordedFile = tuple[InputFile, SourceFile]


def make_record(file: InputFile, store: Place, options: ReadOptions, *, read: bool = True) -> SourceFile:
    """Make the record that `store` would keep of a file. Without `read`, it has a stamp but no digest."""
    # One file holds different data in another partition, or for another choice of its sheet or columns.
    choice = (file.partition, options.sheet and str(options.sheet), tuple(map(str, options.select)))
    name = redact_urls(to_relative_name(store, file.place))
    content = None
    if read:
        content = _hash_content(file)
        content = f"{content}-{hash_values(choice)}" if any(choice) else content
    return SourceFile(name, hash_values(name, _find_version(file), choice), content)


@contextmanager
def record_files(
    files: Sequence[InputFile], store: Place, options: ReadOptions
) -> Iterator[Callable[[bool], list[SourceFile]]]:
    """Yield a function to call once the files have been read. It gives their records, with digests if passed True.

    Decompressing a file keeps one thread busy and leaves the others idle, so compressed files are hashed meanwhile.
    """
    pool = ThreadPoolExecutor(1)
    compressed = (file for file in files if not is_url(file.place) and file.place.suffix.lower() in COMPRESSED_SUFFIXES)
    started = {file: pool.submit(make_record, file, store, options) for file in compressed}

    def finish_records(digests: bool) -> list[SourceFile]:
        records = [
            started[file].result() if file in started else make_record(file, store, options, read=digests)
            for file in files
        ]
        if digests:
            check_unchanged(files)
        return records

    try:
        yield finish_records
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def find_new_files(
    files: Iterable[InputFile], known: Sequence[SourceFile], store: Place, options: ReadOptions
) -> list[RecordedFile]:
    """The files whose content is not among those `known`, each only once. One with a known stamp is not even read."""
    stamps, digests = {file.stamp for file in known}, {file.digest for file in known}
    found = []
    for file in files:
        if make_record(file, store, options, read=False).stamp not in stamps:
            record = make_record(file, store, options)
            if record.digest not in digests:
                digests.add(record.digest)
                found.append((file, record))
    return found


def check_unchanged(files: Iterable[InputFile]) -> None:
    """Refuse a file that is still being written, which would be recorded under content that was never read."""
    for file in files:
        if file.is_store or is_url(file.place):
            continue
        if [current.version for current in list_source(file.place)] != [file.version]:
            raise HdscaleError(f"{file} changed while it was being read; run again when it is complete")


def find_original(record: SourceFile, store: Place) -> Path | None:
    """The file that a record was made from, if it is still there with the same content."""
    try:
        # A URL whose secret was redacted cannot be opened again.
        found = [] if "***" in record.name else list_source(from_relative_name(store, record.name))
        matches = [
            file for file in found if not file.is_store and (record.digest or "").startswith(_hash_content(file))
        ]
        return matches[0].fetch_local() if matches else None
    except HdscaleError, OSError:
        return None


def _find_version(file: InputFile) -> str | None:
    return identify_all_files(file.place) if file.is_store else file.version or uuid.uuid4().hex


def _hash_content(file: InputFile) -> str:
    if file.is_store:
        return str(identify_all_files(file.place))
    try:
        with open_bytes(file.fetch_local()) as stream:
            return _hash_stream(stream)
    except InputError:
        # A damaged archive is known by its own bytes. Reading it will say what is wrong.
        with file.fetch_local().open("rb") as stream:
            return _hash_stream(stream)


def _hash_stream(stream: IO[bytes]) -> str:
    sha256 = hashlib.sha256()
    while piece := stream.read(2**20):
        sha256.update(piece)
    return sha256.hexdigest()
