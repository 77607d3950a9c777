"""A mark that changes whenever a file, a folder or a store does, found without reading the data."""

import glob
import uuid
from pathlib import Path
from typing import Any

from hdscale.runtime.checkpoint import digest
from hdscale.store.folder import attributes_of
from hdscale.store.locations import is_url, reaching
from hdscale.store.remote import remote_files

_VERSIONS = ("ETag", "etag", "md5Hash", "generation", "LastModified", "Last-Modified", "last_modified", "mtime")


def identity(given: Any) -> str | None:
    """None if nothing is there. Where a server does not say which version it holds, no two marks agree."""
    if attributes := attributes_of(given):
        return digest(attributes)
    if is_url(given):
        with reaching(given):
            found = remote_files(given)[1]
        marks: list[Any] = [(name, info.get("size"), _version(info)) for name, info in found.items()]
    else:
        marks = [(str(file), *_stamp(file)) for file in local_files(given)]
    return digest(marks) if marks else None


def local_files(given: Any) -> list[Path]:
    """Every file that a path, a folder or a pattern covers."""
    path = Path(given).expanduser()
    tops = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))
    return sorted(file.resolve() for top in tops for file in (top, *top.rglob("*")) if file.is_file())


def _stamp(file: Path) -> tuple[int, int, int]:
    # Copying tools can set a file's time of modification, but not its time of change.
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _version(info: dict[str, Any]) -> str:
    return "".join(str(info[key]) for key in _VERSIONS if info.get(key)) or uuid.uuid4().hex
