"""Identities: hashes that change whenever a file, a folder or a store does, and are found without reading the data.

Pipelines use them to skip steps whose inputs are unchanged, and ingest to recognise a write that it can resume.
"""

import uuid
from collections.abc import Sequence

from hdscale.declarations.shared import Location
from hdscale.execution.checkpoint import hash_values
from hdscale.store.appended.contents import Contents
from hdscale.store.files.input_files import InputFile, list_source, stamp_files_under
from hdscale.store.files.locations import is_web, resolve_location, translate_storage_errors
from hdscale.store.format.opening import is_appended, read_attributes


def identify_data(location: Location) -> str | None:
    """Compute the identity of the data that would be read from an input. It is None if there are none."""
    return identify_files(list_source(location))


def identify_files(files: Sequence[InputFile]) -> str | None:
    """Compute the identity of the data in files that have been listed already."""
    if len(files) == 1 and files[0].is_store:
        return _identify_store(files[0].place)
    marks = [
        _identify_store(file.place) if file.is_store else (str(file.place), file.partition, _or_random(file.version))
        for file in files
    ]
    return hash_values(marks) if marks else None


def identify_all_files(location: Location) -> str | None:
    """Compute the identity of all that a copy of a file, a folder or a store would take, whether data or not."""
    if attributes := read_attributes(location):
        return hash_values(attributes)
    if is_web(location):
        return identify_data(location)
    with translate_storage_errors(location):
        folder = resolve_location(location)
        if not folder.is_dir():
            return identify_data(location)
        marks = [(name, _or_random(stamp.version)) for name, stamp in sorted(stamp_files_under(folder).items())]
    return hash_values(str(folder), marks) if marks else None


def _identify_store(location: Location) -> str | None:
    """An appended store is known by the parts that it shows, so that a note on one of them is no change of data."""
    attributes = read_attributes(location)
    if is_appended(attributes):
        return hash_values([part.id for part in Contents.from_attributes(attributes).visible_parts])
    return hash_values(attributes) if attributes else identify_all_files(location)


def _or_random(version: str | None) -> str:
    """Where a server does not say which version it holds, no two identities may agree."""
    return version or uuid.uuid4().hex
