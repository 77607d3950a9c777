"""A store as a whole: opening one with its checks."""

import json
import zlib
from collections.abc import Mapping
from typing import Any

from hdscale.errors import StoreError
from hdscale.store.arrays import StoredArray
from hdscale.store.locations import (
    files_under,
    is_web,
    read_file,
    read_files,
    resolved,
)
from hdscale.store.workspace import ROOT, stand_in

# A store has the lowest format that can hold it, so that as many releases as possible read it.
FIRST_FORMAT, FORMAT_VERSION = 1, 2


def _opened(given: Any) -> tuple[Any, bytes, dict[str, Any]]:
    """Where the store's files are, its root document, and the attributes in that."""
    path = resolved(given)
    if (root := read_file(path, ROOT)) is None:
        # A writer may have put its draft in place since the first look.
        path = stand_in(path) or path
        root = read_file(path, ROOT)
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


def check_format(given: Any, version: int) -> None:
    if version > FORMAT_VERSION:
        raise StoreError(f"{given} has format {version} but this release reads up to {FORMAT_VERSION}; upgrade hdscale")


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
        check_format(given, version)
        if self.attrs.pop("hdscale_checksum", None) != checksum(self.attrs):
            raise StoreError(f"{given} is damaged: {ROOT} fails its checksum")
        self.id: str = self.attrs.pop("hdscale_id", "")
        self.arrays, checksums = {}, self.attrs.pop("hdscale_arrays")
        documents = read_files(self.path, [f"{name}/{ROOT}" for name in checksums])
        for (name, expected), text in zip(checksums.items(), documents, strict=True):
            if text is None:
                raise StoreError(f"{self.path} is incomplete: array {name} is missing")
            if zlib.crc32(text) != expected:
                raise StoreError(f"{self.path} is damaged: {name}/{ROOT} fails its checksum")
            self.arrays[name] = StoredArray(self.path, name, json.loads(text), zlib.crc32(root))


def is_sealed(attributes: Mapping[str, Any]) -> bool:
    """Whether these are the attributes of a store with checksums, as against a copy that xarray made of a result."""
    return "hdscale_checksum" in attributes or "hdscale_arrays" in attributes


def verify(given: Any, *, read: bool) -> None:
    """Raise unless every chunk of a store and of its parts is there, and with `read` also passes its checksum."""
    folder = Folder(given)
    present = set() if read or not folder.arrays else set(files_under(folder.path))
    for array in folder.arrays.values():
        if read or not present.issuperset(array.files()):
            array.verify()
    if folder.attrs["kind"] == "matrix" and (parts := folder.attrs.get("parts")):
        for name in (folder.attrs["labels"], *(part["folder"] for part in parts)):
            verify(folder.path / name, read=read)
