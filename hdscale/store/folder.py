"""A store as a whole: built under another name, marked complete last, and only then moved into place."""

import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hdscale.errors import InputError, StoreError, listing
from hdscale.store.arrays import StoredArray

FORMAT_VERSION = 1
_ROOT = "zarr.json"


def local_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected a path, not {type(path).__name__}")
    if "://" in os.fspath(path):
        raise InputError("URLs are not supported; give a path on a local or mounted file system")
    return Path(path).expanduser()


def _attributes(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((path / _ROOT).read_bytes())["attributes"])
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def kind_of(path: Path) -> str | None:
    """ "matrix" or a kind of result, if `path` is a finished hdscale store."""
    attributes = _attributes(path)
    return attributes.get("kind") if "hdscale_format" in attributes else None


def _checksum(attributes: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(attributes, sort_keys=True).encode())


class Folder:
    """A finished store, opened for reading."""

    def __init__(self, path: Any) -> None:
        self.path = local_path(path).absolute()
        if not self.path.exists():
            raise StoreError(f"{path} does not exist")
        self.attrs = _attributes(self.path)
        version = self.attrs.get("hdscale_format")
        if not isinstance(version, int):
            raise StoreError(f"{path} is not an hdscale store, or its writing never finished")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"{path} has format {version} but this release reads up to {FORMAT_VERSION}; upgrade hdscale"
            )
        if self.attrs.pop("hdscale_checksum", None) != _checksum(self.attrs):
            raise StoreError(f"{path} is damaged: {_ROOT} fails its checksum")
        self.arrays = {name: self._array(name, checksum) for name, checksum in self.attrs.pop("hdscale_arrays").items()}

    def _array(self, name: str, checksum: int) -> StoredArray:
        try:
            text = (self.path / name / _ROOT).read_bytes()
        except OSError:
            raise StoreError(f"{self.path} is incomplete: array {name} is missing") from None
        if zlib.crc32(text) != checksum:
            raise StoreError(f"{self.path} is damaged: {name}/{_ROOT} fails its checksum")
        return StoredArray(self.path, name, json.loads(text))


def check_target(out: Any, *, matrix: bool, inputs: tuple[Any, ...] = ()) -> Path:
    """Refuse a destination whose replacement would lose anything but an earlier output of the same sort."""
    path = local_path(out).resolve()
    for source in (item for given in inputs for item in (given if isinstance(given, list) else [given])):
        if isinstance(source, str | os.PathLike) and "://" not in os.fspath(source):
            source = local_path(source).resolve()
            if source.is_relative_to(path) or (path.is_relative_to(source) and kind_of(source)):
                raise InputError(f"the output {out} would overwrite the input; choose another path")
    if any(parent.is_file() for parent in path.parents):
        raise InputError(f"the output {out} lies under a file, not a folder")
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return path
    kind = kind_of(path)
    if kind is None or (kind == "matrix") != matrix:
        raise InputError(f"{out} exists and is not an hdscale {'matrix' if matrix else 'result'}; choose another path")
    own = {name.split("/")[0] for name in _attributes(path).get("hdscale_arrays", ())} | {_ROOT, ".DS_Store"}
    if foreign := sorted({entry.name for entry in path.iterdir()} - own):
        raise InputError(
            f"{out} holds files that hdscale did not write ({listing(foreign)}); move them or choose another path"
        )
    return path


@contextmanager
def building(out: Any, attributes: dict[str, Any]) -> Iterator[Any]:
    """An empty Zarr group to fill. If the block succeeds it replaces `out`, carrying `attributes` as they then are."""
    import zarr

    path = check_target(out, matrix=attributes["kind"] == "matrix")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.partial-", dir=path.parent) as workspace:
        new, old = Path(workspace, "new"), Path(workspace, "old")
        group = zarr.open_group(new, mode="w", zarr_format=3)
        yield group
        documents = {file.parent.relative_to(new).as_posix(): file.read_bytes() for file in sorted(new.rglob(_ROOT))}
        arrays = {
            name: zlib.crc32(text) for name, text in documents.items() if json.loads(text)["node_type"] == "array"
        }
        marked = json.loads(json.dumps(attributes | {"hdscale_format": FORMAT_VERSION, "hdscale_arrays": arrays}))
        group.attrs.update(marked | {"hdscale_checksum": _checksum(marked)})
        _sync(new)
        if path.exists():
            path.rename(old)
        try:
            new.rename(path)
        except BaseException:
            if old.exists() and not path.exists():
                shutil.move(old, path)
            raise


def _sync(folder: Path) -> None:
    for file in folder.rglob("*"):
        if file.is_file():
            with file.open("r+b") as handle:
                os.fsync(handle.fileno())
