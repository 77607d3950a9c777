"""Opening a store as a whole: its attributes, its arrays, and the checksums that show it to be complete."""

import json
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from hdscale.declarations.shared import Location
from hdscale.errors import StoreError
from hdscale.store.files.locations import Place, is_web, list_files_under, read_file, read_files, resolve_location
from hdscale.store.files.workspace import METADATA_FILE, find_finished_draft
from hdscale.store.format.stored_arrays import StoredArray

# A store has the lowest format that can hold it, so that as many releases as possible can read it.
FIRST_FORMAT = 1
FORMAT_VERSION = 2

# The attributes of a store, a group or an array, which may be any JSON.
type Attributes = dict[str, Any]


class _Root(NamedTuple):
    """Where a store's files are, its root document, and the attributes in that. The last two may be empty."""

    path: Place
    document: bytes
    attributes: Attributes


def _read_root(location: Location) -> _Root:
    path = resolve_location(location)
    document = read_file(path, METADATA_FILE)
    if document is None:
        # A writer is perhaps replacing the store, and may have finished since the first look.
        path = find_finished_draft(path) or path
        document = read_file(path, METADATA_FILE) or b""
    try:
        return _Root(path, document, dict(json.loads(document)["attributes"]))
    except ValueError, KeyError, TypeError:
        return _Root(path, b"", {})


def read_attributes(location: Location) -> Attributes:
    """Read the attributes of a finished hdscale store. They are empty if there is no such store."""
    attributes = {} if is_web(location) else _read_root(location).attributes
    return attributes if "hdscale_format" in attributes else {}


def read_kind(location: Location) -> str | None:
    """Read what a finished hdscale store holds, which is "matrix" or a kind of result. None if there is no store."""
    return read_attributes(location).get("kind")


def is_sealed(attributes: Mapping[str, Any]) -> bool:
    """Whether these are the attributes of a store with checksums, and not of a result that xarray has saved."""
    return "hdscale_checksum" in attributes or "hdscale_arrays" in attributes


def is_appended(attributes: Mapping[str, Any]) -> bool:
    """Whether these are the attributes of a matrix that has been appended to, and so is made of parts."""
    return attributes.get("kind") == "matrix" and "parts" in attributes


def checksum_attributes(attributes: Attributes) -> int:
    """The CRC-32 of the attributes as JSON with sorted keys."""
    return zlib.crc32(json.dumps(attributes, sort_keys=True).encode())


def check_format(location: Location, version: int) -> None:
    """Refuse a store that a later release has written."""
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{location} has format {version} but this release reads up to {FORMAT_VERSION}; upgrade hdscale"
        )


class Store:
    """A finished store, opened for reading. All its metadata are checked at once, and each chunk when it is read."""

    def __init__(self, location: Location) -> None:
        root = _read_root(location)
        _check_root(location, root)
        # Messages name the store as the user did. Its files are at `path`, with any links followed.
        self.location = location
        self.path = root.path
        self.attrs = dict(root.attributes)
        del self.attrs["hdscale_checksum"]
        self.id: str = self.attrs.pop("hdscale_id", "")
        self.arrays = _open_arrays(root, self.attrs.pop("hdscale_arrays"))


def _check_root(location: Location, root: _Root) -> None:
    if not root.document and not root.path.exists():
        raise StoreError(f"{location} does not exist")
    if not root.document and root.path.is_file():
        raise StoreError(f"{location} is a file, not an hdscale store; ingest makes a store from it")
    version = root.attributes.get("hdscale_format")
    if not isinstance(version, int):
        raise StoreError(f"{location} is not an hdscale store, or its writing never finished")
    check_format(location, version)
    others = dict(root.attributes)
    if others.pop("hdscale_checksum", None) != checksum_attributes(others):
        raise StoreError(f"{location} is damaged: {METADATA_FILE} fails its checksum")


def _open_arrays(root: _Root, checksums: Mapping[str, int]) -> dict[str, StoredArray]:
    arrays = {}
    root_checksum = zlib.crc32(root.document)
    documents = read_files(root.path, [f"{name}/{METADATA_FILE}" for name in checksums])
    for (name, checksum), document in zip(checksums.items(), documents, strict=True):
        if document is None:
            raise StoreError(f"{root.path} is incomplete: array {name} is missing")
        if zlib.crc32(document) != checksum:
            raise StoreError(f"{root.path} is damaged: {name}/{METADATA_FILE} fails its checksum")
        arrays[name] = StoredArray(root.path, name, document, root_checksum)
    return arrays


def verify_store(location: Location, *, read: bool) -> None:
    """Raise unless every chunk of a store and of its parts is there, and with `read` also passes its checksum."""
    store = Store(location)
    present = set() if read or not store.arrays else set(list_files_under(store.path))
    for array in store.arrays.values():
        if read or not present.issuperset(array.chunk_files()):
            array.verify()
    if is_appended(store.attrs) and store.attrs["parts"]:
        for folder in (store.attrs["labels"], *(part["folder"] for part in store.attrs["parts"])):
            verify_store(store.path / folder, read=read)
