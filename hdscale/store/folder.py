"""A store as a whole: opening one with its checks, and what may be replaced."""

import json
import re
import zlib
from pathlib import Path
from typing import Any

from hdscale.errors import InputError, StoreError, listing
from hdscale.store.arrays import StoredArray
from hdscale.store.locations import (
    is_place,
    is_url,
    is_web,
    reaching,
    read_file,
    read_files,
    resolved,
)
from hdscale.store.workspace import ROOT, stand_in

FORMAT_VERSION = 1
_FILE_SUFFIX = re.compile(r"\.(csv|tsv|txt|xlsx|parquet|graphml|json|np[yz]|nc|html|png|svg|pdf|mp4|avi)")


def _opened(given: Any) -> tuple[Any, bytes, dict[str, Any]]:
    """Where the store's files are, its root document, and the attributes in that."""
    path = resolved(given)
    if (root := read_file(path, ROOT)) is None and (draft := stand_in(path)):
        path, root = draft, read_file(draft, ROOT)
    try:
        return path, root or b"", dict(json.loads(root or b"")["attributes"])
    except (ValueError, KeyError, TypeError):
        return path, b"", {}


def attributes_of(given: Any) -> dict[str, Any]:
    """The attributes of a finished hdscale store, or none if there is no such store."""
    attributes = {} if is_web(given) else _opened(given)[2]
    return attributes if "hdscale_format" in attributes else {}


def kind_of(given: Any) -> str | None:
    """ "matrix" or a kind of result, if there is a finished hdscale store."""
    return attributes_of(given).get("kind")


def checksum(attributes: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(attributes, sort_keys=True).encode())


class Folder:
    """A finished store, opened for reading."""

    def __init__(self, given: Any) -> None:
        self.path, root, self.attrs = _opened(given)
        if not root and not self.path.exists():
            raise StoreError(f"{given} does not exist")
        if not root and self.path.is_file():
            raise StoreError(f"{given} is a file, not an hdscale store; ingest makes a store from it")
        version = self.attrs.get("hdscale_format")
        if not isinstance(version, int):
            raise StoreError(f"{given} is not an hdscale store, or its writing never finished")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{given} has format {version} but this release reads up to {FORMAT_VERSION}; upgrade hdscale"
            )
        if self.attrs.pop("hdscale_checksum", None) != checksum(self.attrs):
            raise StoreError(f"{given} is damaged: {ROOT} fails its checksum")
        self.attrs.pop("hdscale_id", None)
        self.arrays, checksums = {}, self.attrs.pop("hdscale_arrays")
        documents = read_files(self.path, [f"{name}/{ROOT}" for name in checksums])
        for (name, expected), text in zip(checksums.items(), documents, strict=True):
            if text is None:
                raise StoreError(f"{self.path} is incomplete: array {name} is missing")
            if zlib.crc32(text) != expected:
                raise StoreError(f"{self.path} is damaged: {name}/{ROOT} fails its checksum")
            self.arrays[name] = StoredArray(self.path, name, json.loads(text), zlib.crc32(root))


def check_apart(out: Any, inputs: tuple[Any, ...]) -> Any:
    """The output's location, unless writing there would destroy one of the inputs."""
    if is_web(out):
        raise InputError("an output cannot be written to an http URL")
    path = resolved(out)
    for source in (item for given in inputs for item in (given if isinstance(given, list) else [given])):
        if is_place(source) and is_url(source) == is_url(path) and not is_web(source):
            source = resolved(source)
            if source.is_relative_to(path) or (path.is_relative_to(source) and kind_of(source)):
                raise InputError(f"the output {out} would overwrite the input; choose another path")
    if isinstance(path, Path) and any(parent.is_file() for parent in path.parents):
        raise InputError(f"the output {out} lies under a file, not a folder")
    return path


def check_target(out: Any, *, matrix: bool, inputs: tuple[Any, ...] = ()) -> Any:
    """Refuse a destination whose replacement would lose anything but an earlier output of the same sort."""
    path = check_apart(out, inputs)
    with reaching(path):
        attributes = attributes_of(path)
        entries = {entry.name for entry in path.iterdir()} if path.is_dir() else set()
        if not attributes and not entries and not path.is_file():
            _refuse_file_name(path)
            return path
        if not attributes or (attributes.get("kind") == "matrix") != matrix:
            sort = "matrix" if matrix else "result"
            raise InputError(f"{out} exists and is not an hdscale {sort}; choose another path")
    own = {name.split("/")[0] for name in attributes.get("hdscale_arrays", ())} | {ROOT, ".DS_Store"}
    if ROOT in entries and (foreign := sorted(entries - own)):
        raise InputError(
            f"{out} holds files that hdscale did not write ({listing(foreign)}); move them or choose another path"
        )
    return path


def _refuse_file_name(path: Any) -> None:
    if _FILE_SUFFIX.fullmatch(path.suffix.lower()):
        raise InputError(
            f"the output is a Zarr store, not a {path.suffix} file: name it {path.stem}.zarr, and then make files from "
            "it with export or report"
        )
