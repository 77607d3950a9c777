"""A mark that changes whenever a file, a folder or a store does, found without reading the data."""

import uuid
from collections.abc import Sequence
from typing import Any

from hdscale.execution.checkpoint import digest
from hdscale.store.folder import attributes_of
from hdscale.store.listing import InputFile, input_files, stamps_under
from hdscale.store.locations import is_web, reaching, resolved


def identity(given: Any) -> str | None:
    """The mark of the data that would be read from an input, or None if there are none."""
    return files_identity(input_files(given))


def files_identity(files: Sequence[InputFile]) -> str | None:
    if len(files) == 1 and files[0].is_store:
        return whole_identity(files[0].place)
    marks = [
        whole_identity(file.place) if file.is_store else (str(file.place), file.partition, _known(file.version))
        for file in files
    ]
    return digest(marks) if marks else None


def whole_identity(given: Any) -> str | None:
    """As `identity`, but for all that a folder holds, whether data or not: the mark of what a copy would take."""
    if attributes := attributes_of(given):
        return digest(attributes)
    with reaching(given):
        if is_web(given) or not (folder := resolved(given)).is_dir():
            return identity(given)
        marks = [(name, _known(stamp.version)) for name, stamp in sorted(stamps_under(folder).items())]
    return digest(str(folder), marks) if marks else None


def _known(version: str | None) -> str:
    """Where a server does not say which version it holds, no two marks agree."""
    return version or uuid.uuid4().hex
