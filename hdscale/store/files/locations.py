"""Local paths and fsspec URLs, and the operations on files that work alike for both.

A `Location` is what the user gives, such as text. Once parsed it is a `Place`: a `Path`, or for a URL a `UPath`.
"""

import errno
import glob
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard
from urllib.parse import unquote

from hdscale.declarations.shared import Location
from hdscale.errors import NO_ROOM, HdscaleError, InputError, import_optional, name_file_in_errors, redact_urls
from hdscale.store.files.permissions import copy_permissions

if TYPE_CHECKING:
    from upath import UPath

type Place = Path | UPath

# The name of a pipeline's published release: a link on a file system, and in object storage a file that holds its path.
CURRENT_RELEASE = "current"
# The number of requests to object storage that are made at once.
REQUESTS_AT_ONCE = 16
_LARGE_FILE_BYTES = 2**16
# The disk serves requests that wait together in one flush, so this many files are synced at once.
_SYNCS_AT_ONCE = 8
_COPIES_AT_ONCE = 1024
_URL = re.compile(r"(?!file:)[a-zA-Z][\w+.-]+://")
_FILE_URL = re.compile(r"file:(//(localhost(?=/))?|(?=/))")


def is_url(value: object) -> bool:
    """Whether this is a `UPath` or the text of a URL. A `file:` URL counts as a local path."""
    return hasattr(value, "fs") or (isinstance(value, str) and bool(_URL.match(value)))


def is_web(value: object) -> bool:
    """Whether this is an http URL. A web server's files can be downloaded, but not listed or written."""
    return str(value).startswith(("http://", "https://"))


def is_location(value: object) -> TypeGuard[Location]:
    """Whether this is a path or a URL, and not data in memory."""
    return isinstance(value, str | os.PathLike) or hasattr(value, "fs")


def parse_location(location: Location) -> Any:
    """Parse a path or a URL. A URL that holds a secret is refused, since it would show in messages and in stores."""
    if not is_location(location):
        raise InputError(f"expected a path, not {type(location).__name__}")
    if hasattr(location, "fs"):
        return location
    if not isinstance(location, str) or not is_url(location):
        return _parse_local_path(os.fspath(location))
    if redact_urls(location) != location:
        raise InputError(
            f"{redact_urls(location)} may not carry a password or a query; give credentials as the storage's own "
            "library takes them, such as in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    from upath import UPath

    with translate_storage_errors(location):
        path = UPath(location.rstrip("/"), use_listings_cache=False)
        path.fs  # noqa: B018  (a missing library shows here)
    return path


def _parse_local_path(text: str) -> Path:
    if scheme := _FILE_URL.match(text):
        text = unquote(text[scheme.end() :], errors="surrogateescape")
    path = Path(text).expanduser()
    try:
        path.stat()
    except OSError as error:
        # Left alone, a loop would pass for a missing file, or raise an error that differs between versions of Python.
        if error.errno == errno.ELOOP:
            raise InputError(f"{path} leads into a loop of symbolic links; mend or remove the link") from None
    return path


def resolve_location(location: Location) -> Place:
    """Parse a location and follow its links, so that it names the same thing after another release is published."""
    path = parse_location(location)
    if isinstance(path, Path):
        return path.resolve()
    for link in (parent for parent in path.parents if parent.name == CURRENT_RELEASE):
        with translate_storage_errors(path):
            if link.is_file():
                return link.parent / link.read_text().strip() / path.path[len(link.path) :].lstrip("/")
    return path


@contextmanager
def translate_storage_errors(location: object) -> Iterator[None]:
    """Turn what a storage library raises in the block into a plain error that names the location and no secret.

    On a disk an OSError stays one, and is given the location as its file name if it has none.
    """
    if not is_url(location):
        with name_file_in_errors(location):
            yield
        return
    if str(location).startswith("s3"):
        import_optional("s3fs", "s3", "S3")
    try:
        yield
    except HdscaleError, Warning:
        raise
    except FileNotFoundError as error:
        if s3_reply(error).get("Error", {}).get("Code") == "NoSuchBucket":
            raise InputError(f"{redact_urls(location)} lies in a bucket that does not exist") from None
        raise InputError(f"{redact_urls(location)} does not exist") from None
    except (ImportError, ValueError, PermissionError) as error:
        raise InputError(redact_urls(f"{location} cannot be used: {error}")) from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            # It is the local copy that has failed.
            raise
        raise HdscaleError(redact_urls(f"{location} cannot be reached: {str(error) or type(error).__name__}")) from None


def s3_reply(error: BaseException) -> Mapping[str, Any]:
    """The reply from S3 that s3fs turned into this error, as botocore gives it. It is empty if there is none."""
    reply = getattr(error.__cause__, "response", None)
    return reply if isinstance(reply, Mapping) else {}


def read_file(folder: Place, name: str) -> bytes | None:
    """Read a file, or return None if it is absent."""
    if not isinstance(folder, Path):
        return _read_remote_files(folder, [name])[0]
    try:
        with open(os.path.join(folder, name), "rb", buffering=0) as file:
            return file.readall()
    except FileNotFoundError, NotADirectoryError, IsADirectoryError:
        return None


def read_files(folder: Place, names: Sequence[str]) -> Iterator[bytes | None]:
    """Yield the content of each file, or None if it is absent. Object storage is asked for several at once."""
    if isinstance(folder, Path):
        yield from (read_file(folder, name) for name in names)
    else:
        for first in range(0, len(names), REQUESTS_AT_ONCE):
            yield from _read_remote_files(folder, names[first : first + REQUESTS_AT_ONCE])


def _read_remote_files(folder: UPath, names: Sequence[str]) -> list[bytes | None]:
    paths = [f"{folder.path}/{name}" for name in names]
    with translate_storage_errors(folder):
        # Unlike `cat`, this does not take a path for a pattern.
        contents = folder.fs.cat_ranges(paths, [None] * len(paths), [None] * len(paths), on_error="return")
        for content in contents:
            if isinstance(content, Exception) and not isinstance(content, FileNotFoundError):
                raise content
    return [None if isinstance(content, Exception) else content for content in contents]


def write_file(path: Place, content: bytes) -> None:
    """Replace a small file in one step. The caller must hold the lock on its folder."""
    with translate_storage_errors(path):
        if isinstance(path, Path):
            draft = path.with_name(f".{path.name}.draft")
            with draft.open("wb") as file:
                copy_permissions(path, draft)
                file.write(content)
            sync_entry(draft)
            draft.replace(path)
        else:
            path.fs.pipe_file(path.path, content)


def write_new_file(path: Place, content: bytes | memoryview) -> None:
    """Write a file that nobody reads yet, and any folders above it. Nothing is forced to the disk."""
    with translate_storage_errors(path):
        if isinstance(path, Path):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with path.open("wb") as file:
                file.write(content)
                if len(content) > _LARGE_FILE_BYTES:
                    # This starts the write to the disk without waiting for it, so that `sync` has little left to do.
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        else:
            path.fs.pipe_file(path.path, bytes(content))


def list_files_under(folder: Place) -> list[str]:
    """List the files in a folder and below it, by their sorted relative names."""
    if isinstance(folder, Path):
        return sorted(_walk_files(os.fspath(folder), ""))
    # A name that ends in a slash only marks a folder.
    paths = (path for path in folder.fs.find(folder.path) if path != folder.path and not path.endswith("/"))
    return sorted(path[len(folder.path) + 1 :] for path in paths)


def _walk_files(folder: str, prefix: str) -> Iterator[str]:
    try:
        with os.scandir(folder) as scan:
            entries = list(scan)
    except FileNotFoundError, NotADirectoryError, PermissionError:
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from _walk_files(entry.path, f"{prefix}{entry.name}/")
        elif os.path.isfile(entry):
            yield prefix + entry.name


def make_folder(folder: Place) -> None:
    """Make a folder and those above it.

    Object storage needs none. Its libraries would look at the bucket, which the keys may not allow, or even create it.
    """
    if isinstance(folder, Path):
        folder.mkdir(parents=True, exist_ok=True)
        return
    from upath.implementations.cloud import CloudPath

    if not isinstance(folder, CloudPath):
        folder.fs.makedirs(folder.path, exist_ok=True)


def remove(path: Place) -> None:
    """Remove a file, or a folder with all that it holds, if it is there. The path is never taken for a pattern."""
    if isinstance(path, Path):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    elif glob.has_magic(path.path):
        # `rm` deletes many files in one request, but would expand the path.
        _call_in_threads(path.fs.rm_file, path.fs.find(path.path), REQUESTS_AT_ONCE)
    elif path.exists():
        path.fs.rm(path.path, recursive=True)


def remove_files(folder: Place, names: Collection[str]) -> None:
    """Remove these files, and then whichever of the folders that held them are empty."""
    if not isinstance(folder, Path):
        _call_in_threads(folder.fs.rm_file, [f"{folder.path}/{name}" for name in names], REQUESTS_AT_ONCE)
        return
    for name in names:
        (folder / name).unlink(missing_ok=True)
    for parent in sorted({parent for name in names for parent in Path(name).parents}, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()


def copy_files(source: Place, target: Place, names: Sequence[str]) -> None:
    """Copy the named files from one folder to another. Within one object storage, nothing is downloaded."""
    for parent in {(target / name).parent for name in names}:
        make_folder(parent)
    if isinstance(source, Path) or isinstance(target, Path) or source.fs != target.fs:
        for name in names:
            copy_file(source / name, target / name)
        return
    for first in range(0, len(names), _COPIES_AT_ONCE):
        batch = names[first : first + _COPIES_AT_ONCE]
        # Given two lists, `copy` expands no pattern.
        source.fs.copy([(source / name).path for name in batch], [(target / name).path for name in batch])


def copy_file(source: Place, target: Place) -> None:
    """Copy one file between any two places."""
    with name_file_in_errors(target, only=NO_ROOM), source.open("rb") as reader, target.open("wb") as writer:
        shutil.copyfileobj(reader, writer, 2**23)


def sync(path: Place) -> None:
    """Force a local file, or a folder and all below it, to the disk."""
    if isinstance(path, Path):
        below = [os.path.join(parent, name) for parent, folders, files in os.walk(path) for name in folders + files]
        _call_in_threads(_fsync, [*below, os.fspath(path)], _SYNCS_AT_ONCE)


def sync_entry(path: Place) -> None:
    """Force a local file to the disk, or a folder's list of names without what they name."""
    if isinstance(path, Path):
        _fsync(os.fspath(path))


def _fsync(path: str) -> None:
    is_posix = os.name == "posix"
    # Windows cannot sync a folder, and syncs a file only if that is open for writing.
    if is_posix or os.path.isfile(path):
        handle = os.open(path, os.O_RDONLY if is_posix else os.O_RDWR)
        try:
            with name_file_in_errors(path):
                os.fsync(handle)
        finally:
            os.close(handle)


def _call_in_threads(function: Callable[[str], object], paths: Sequence[str], threads: int) -> None:
    def call_on_each(share: Sequence[str]) -> None:
        for path in share:
            function(path)

    if len(paths) < 2:
        call_on_each(paths)
        return
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(call_on_each, [paths[first::threads] for first in range(min(threads, len(paths)))]))
