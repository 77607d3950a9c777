"""Identities: hashes that change whenever a file, a folder or a store does, and are found without reading the data.

Pipelines use them to skip steps whose inputs are unchanged, and ingest to recognise a write that it can resume.
"""

import uuid
from collections.abc import Sequence

from hdscale.declarations.shared import Location
from hdscale.execution.checkpoint import digest
from hdscale.store.contents import Contents
from hdscale.store.folder import attributes_of, is_appended
from hdscale.store.listing import InputFile, input_files, stamps_under
from hdscale.store.locations import is_web, reaching, resolved


def identity(location: Location) -> str | None:
    """Compute the identity of the data that would be read from an input. It is None if there are none."""
    return files_identity(input_files(location))


def files_identity(files: Sequence[InputFile]) -> str | None:
    """Compute the identity of the data in files that have been listed already."""
    if len(files) == 1 and files[0].is_store:
        return _identify_store(files[0].place)
    marks = [
        _identify_store(file.place) if file.is_store else (str(file.place), file.partition, _or_random(file.version))
        for file in files
    ]
    return digest(marks) if marks else None


def whole_identity(location: Location) -> str | None:
    """Compute the identity of all that a copy of a file, a folder or a store would take, whether data or not."""
    if attributes := attributes_of(location):
        return digest(attributes)
    if is_web(location):
        return identity(location)
    with reaching(location):
        folder = resolved(location)
        if not folder.is_dir():
            return identity(location)
        marks = [(name, _or_random(stamp.version)) for name, stamp in sorted(stamps_under(folder).items())]
    return digest(str(folder), marks) if marks else None


def _identify_store(location: Location) -> str | None:
    """An appended store is known by the parts that it shows, so that a note on one of them is no change of data."""
    attributes = attributes_of(location)
    if is_appended(attributes):
        return digest([part.id for part in Contents.from_attributes(attributes).shown])
    return digest(attributes) if attributes else whole_identity(location)


def _or_random(version: str | None) -> str:
    """Where a server does not say which version it holds, no two identities may agree."""
    return version or uuid.uuid4().hex
