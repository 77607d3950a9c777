"""Checking an output before it is written: hdscale replaces or removes only files that it can show that it wrote."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hdscale.declarations.shared import Location
from hdscale.errors import InputError, quote_some
from hdscale.store.files.locations import (
    Place,
    is_location,
    is_url,
    is_web,
    list_files_under,
    resolve_location,
    translate_storage_errors,
)
from hdscale.store.files.workspace import METADATA_FILE, lock_output
from hdscale.store.format.opening import is_appended, read_attributes, read_kind

# The folder of an appended store that holds its parts and its labels, each a store of its own, and their names.
PARTS = "parts"
PART_NAME = re.compile(r"hdscale-[0-9a-f]{32}")
SPARSE_ARRAYS = ("X/indptr", "X/indices", "X/data", "X/times", "obs/_index", "var/_index")
_CHUNK_FILE = re.compile(r"(.+)/c(/[0-9]+)*")
# The draft of a root document, which a kill can leave, and what the Finder puts into any folder that it shows.
_HARMLESS_FILES = (f".{METADATA_FILE}.draft", ".DS_Store")
_FILE_SUFFIX = re.compile(r"\.(csv|tsv|txt|xlsx|parquet|graphml|json|np[yz]|nc|html|png|svg|pdf|mp4|avi)")


def select_own_files(names: Iterable[str], attributes: Mapping[str, Any]) -> list[str]:
    """Select the files of a store that hdscale wrote: the metadata and chunks of the arrays that its root lists."""
    listed = SPARSE_ARRAYS if is_appended(attributes) else attributes.get("hdscale_arrays", ())

    def is_own(name: str) -> bool:
        top, *below = name.split("/", 2)
        if top == PARTS and len(below) == 2 and PART_NAME.fullmatch(below[0]):
            return belongs_to(SPARSE_ARRAYS, below[1])
        return belongs_to(listed, name)

    return list(filter(is_own, names))


def belongs_to(arrays: Iterable[str], name: str) -> bool:
    """Whether a file is a chunk or the metadata of one of these arrays, or the metadata of a group above them."""
    folder, _, last = name.rpartition("/")
    if last == METADATA_FILE:
        return not folder or any(f"{array}/".startswith(f"{folder}/") for array in arrays)
    chunk = _CHUNK_FILE.fullmatch(name)
    return last in _HARMLESS_FILES or bool(chunk and chunk[1] in arrays)


def check_not_an_input(out: Location, inputs: tuple[object, ...]) -> Place:
    """Return where an output is, or raise if writing there would destroy one of the inputs."""
    if is_web(out):
        raise InputError("an output cannot be written to an http URL")
    path = resolve_location(out)
    for data in inputs:
        sources = data if isinstance(data, list) else [data]
        if any(_would_overwrite(path, source) for source in sources):
            raise InputError(f"the output {out} would overwrite the input; choose another path")
    if isinstance(path, Path) and any(parent.is_file() for parent in path.parents):
        raise InputError(f"the output {out} lies under a file, not a folder")
    return path


def _would_overwrite(output: Place, source: object) -> bool:
    """Whether the source lies within the output, or is a store within which the output lies."""
    if not is_location(source) or is_web(source) or is_url(source) != is_url(output):
        return False
    place = resolve_location(source)
    return _is_within(place, output) or (_is_within(output, place) and bool(read_kind(place)))


def _is_within(inner: Place, outer: Place) -> bool:
    if isinstance(inner, Path):
        return isinstance(outer, Path) and inner.is_relative_to(outer)
    return not isinstance(outer, Path) and inner.is_relative_to(outer)


def check_target(out: Location, *, matrix: bool, inputs: tuple[object, ...] = (), replacing: bool = True) -> Place:
    """Return where a store will be written, or raise if anything is there but an earlier output of the same sort.

    `matrix` says whether the sort is a matrix or a result. If the caller is appending and not `replacing`, the store
    may hold other files too, since they will stay.
    """
    path = check_not_an_input(out, inputs)
    with translate_storage_errors(path):
        if not path.exists() and not read_attributes(path):
            _refuse_file_name(path)
            return path
    try:
        _check_existing(out, path, matrix=matrix, replacing=replacing)
    except InputError, FileNotFoundError:
        # Another run may have been in the middle of replacing it, which the lock rules out.
        with lock_output(out):
            _check_existing(out, path, matrix=matrix, replacing=replacing)
    return path


def _check_existing(out: Location, path: Place, *, matrix: bool, replacing: bool) -> None:
    with translate_storage_errors(path):
        attributes = read_attributes(path)
        is_occupied = bool(attributes) or path.is_file() or (path.is_dir() and any(path.iterdir()))
        if not is_occupied:
            return
        if not attributes or (attributes.get("kind") == "matrix") != matrix:
            sort = "matrix" if matrix else "result"
            raise InputError(f"{out} exists and is not an hdscale {sort}; choose another path")
        names = list_files_under(path) if replacing and path.is_dir() else []
    if foreign := sorted(set(names) - set(select_own_files(names, attributes))):
        raise InputError(
            f"{out} holds files that hdscale did not write ({quote_some(foreign)}); move them or choose another path"
        )


def _refuse_file_name(path: Place) -> None:
    if _FILE_SUFFIX.fullmatch(path.suffix.lower()):
        raise InputError(
            f"the output is a Zarr store, not a {path.suffix} file: name it {path.stem}.zarr, and then make files from "
            "it with export or report"
        )
