"""Where things are: a local path or an fsspec URL, used alike."""

import errno
import glob
import os
import re
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from hdscale.errors import NO_ROOM, HdscaleError, InputError, naming, optional, redacted
from hdscale.execution.executor import allotted_cpus
from hdscale.store.permissions import copy_permissions

# Names the published release: a link on a file system, and in object storage a file that holds its path.
CURRENT = "current"
# Requests to object storage that are made at once.
BATCH = 16
_FILE_URL = re.compile(r"file:(//(localhost(?=/))?|(?=/))")


def is_url(given: Any) -> bool:
    return hasattr(given, "fs") or (isinstance(given, str) and bool(re.match(r"(?!file:)[a-zA-Z][\w+.-]+://", given)))


def is_web(given: Any) -> bool:
    """A web server's files can be downloaded, but not listed or written."""
    return str(given).startswith(("http://", "https://"))


def is_place(given: Any) -> bool:
    return isinstance(given, str | os.PathLike) or hasattr(given, "fs")


def located(given: Any) -> Any:
    """A `Path`, or for a URL a `UPath`, which has the same methods."""
    if not is_place(given):
        raise InputError(f"expected a path, not {type(given).__name__}")
    if hasattr(given, "fs"):
        return given
    if not is_url(given):
        return _local_path(os.fspath(given))
    if redacted(given) != given:
        raise InputError(
            f"{redacted(given)} may not carry a password or a query; give credentials as the storage's own library "
            "takes them, such as in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    from upath import UPath

    with reaching(given):
        path = UPath(given.rstrip("/"), use_listings_cache=False)
        path.fs  # noqa: B018  (a missing library shows here)
    return path


def _local_path(text: str) -> Path:
    if scheme := _FILE_URL.match(text):
        text = unquote(text[scheme.end() :], errors="surrogateescape")
    path = Path(text).expanduser()
    try:
        path.stat()
    except OSError as error:
        # Left alone, a loop would pass for a missing file, or raise what differs between versions of Python.
        if error.errno == errno.ELOOP:
            raise InputError(f"{path} leads into a loop of symbolic links; mend or remove the link") from None
    return path


def resolved(given: Any) -> Any:
    """The location with its links followed, so that it names the same thing after another release is published."""
    path = located(given)
    if isinstance(path, Path):
        return path.resolve()
    for link in (parent for parent in path.parents if parent.name == CURRENT):
        with reaching(path):
            if link.is_file():
                return link.parent / link.read_text().strip() / path.path[len(link.path) :].lstrip("/")
    return path


@contextmanager
def reaching(place: Any) -> Iterator[None]:
    """Turn what a storage library raises into a plain error that names the place and no secret.

    On a disk an OSError stays one, and is given the place as its file name if it has none.
    """
    if not is_url(place):
        with naming(place):
            yield
        return
    if str(place).startswith("s3"):
        optional("s3fs", "s3", "S3")
    try:
        yield
    except (HdscaleError, Warning):
        raise
    except FileNotFoundError as error:
        if server_reply(error).get("Error", {}).get("Code") == "NoSuchBucket":
            raise InputError(f"{redacted(place)} lies in a bucket that does not exist") from None
        raise InputError(f"{redacted(place)} does not exist") from None
    except (ImportError, ValueError, PermissionError) as error:
        raise InputError(redacted(f"{place} cannot be used: {error}")) from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno in NO_ROOM:
            # It is the local copy that has failed.
            raise
        raise HdscaleError(redacted(f"{place} cannot be reached: {str(error) or type(error).__name__}")) from None


def server_reply(error: BaseException) -> Mapping[str, Any]:
    """The reply from S3 that s3fs turned into this error, as botocore gives it, or nothing."""
    reply = getattr(error.__cause__, "response", None)
    return reply if isinstance(reply, Mapping) else {}


def read_files(folder: Any, names: Sequence[str]) -> Iterator[bytes | None]:
    """The content of each file, or None if it is absent."""
    for at in range(0, len(names), BATCH):
        if isinstance(folder, Path):
            yield from (_read(folder / name) for name in names[at : at + BATCH])
            continue
        paths = [f"{folder.path}/{name}" for name in names[at : at + BATCH]]
        with reaching(folder):
            found = folder.fs.cat_ranges(paths, [None] * len(paths), [None] * len(paths), on_error="return")
            for content in found:
                if isinstance(content, Exception) and not isinstance(content, FileNotFoundError):
                    raise content
        yield from (None if isinstance(content, Exception) else content for content in found)


def read_file(folder: Any, name: str) -> bytes | None:
    return next(read_files(folder, [name]))


def write_file(path: Any, content: bytes) -> None:
    """Replace a small file in one step. Only the holder of its folder's lock may."""
    with reaching(path):
        if isinstance(path, Path):
            draft = path.with_name(f".{path.name}.draft")
            with draft.open("wb") as file:
                copy_permissions(path, draft)
                file.write(content)
            sync(draft)
            draft.replace(path)
        else:
            path.fs.pipe_file(path.path, content)


def write_files(folder: Any, files: Mapping[str, Callable[[], bytes]]) -> None:
    """Write what each function returns, several at once. Nothing is forced to the disk yet."""
    with reaching(folder):
        if isinstance(folder, Path):
            for parent in {name.rpartition("/")[0] for name in files}:
                (folder / parent).mkdir(parents=True, exist_ok=True)
            _at_once(lambda name: (folder / name).write_bytes(files[name]()), list(files), allotted_cpus())
            return
        for names in (list(files)[at : at + BATCH] for at in range(0, len(files), BATCH)):
            contents = _at_once(lambda name: files[name](), names, allotted_cpus())
            folder.fs.pipe({f"{folder.path}/{name}": content for name, content in zip(names, contents, strict=True)})


def _at_once(function: Callable[[Any], Any], items: Sequence[Any], threads: int) -> list[Any]:
    if len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def files_under(folder: Any) -> list[str]:
    """The relative names of the files in a folder and below it."""
    if isinstance(folder, Path):
        return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())
    # A name that ends in a slash only marks a folder.
    found = (name for name in folder.fs.find(folder.path) if name != folder.path and not name.endswith("/"))
    return sorted(name[len(folder.path) + 1 :] for name in found)


def make_folder(folder: Any) -> None:
    """Object storage needs none. Its libraries would look at the bucket, which keys may not allow, or make it."""
    if isinstance(folder, Path):
        folder.mkdir(parents=True, exist_ok=True)
        return
    from upath.implementations.cloud import CloudPath

    if not isinstance(folder, CloudPath):
        folder.fs.makedirs(folder.path, exist_ok=True)


def remove(path: Any) -> None:
    """A file, or a folder with all that it holds, if it is there. The path is never a pattern."""
    if isinstance(path, Path):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    elif glob.has_magic(path.path):
        # `rm` deletes many files in one request, but would expand the path.
        _at_once(path.fs.rm_file, path.fs.find(path.path), BATCH)
    elif path.exists():
        path.fs.rm(path.path, recursive=True)


def remove_files(folder: Any, names: Collection[str]) -> None:
    """Remove these files, and then whichever of the folders that held them are empty."""
    if not isinstance(folder, Path):
        _at_once(folder.fs.rm_file, [f"{folder.path}/{name}" for name in names], BATCH)
        return
    for name in names:
        (folder / name).unlink(missing_ok=True)
    for parent in sorted({parent for name in names for parent in Path(name).parents}, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()


def copy_files(source: Any, target: Any, names: Sequence[str]) -> None:
    """Copy the named files from one folder to another, inside the storage where both share one."""
    for parent in {(target / name).parent for name in names}:
        make_folder(parent)
    if is_url(source) and is_url(target) and source.fs == target.fs:
        for at in range(0, len(names), 1024):
            # Given two lists, `copy` expands no pattern.
            source.fs.copy(*([(side / name).path for name in names[at : at + 1024]] for side in (source, target)))
        return
    for name in names:
        copy_file(source / name, target / name)


def copy_file(source: Any, target: Any) -> None:
    with naming(target, only=NO_ROOM), source.open("rb") as reader, target.open("wb") as writer:
        shutil.copyfileobj(reader, writer, 2**23)


def sync(path: Any) -> None:
    """Force a local file, or a folder and all below it, to the disk."""
    if isinstance(path, Path):
        # The disk serves requests that wait together in one flush.
        _at_once(sync_entry, [*path.rglob("*"), path] if path.is_dir() else [path], 8)


def sync_entry(path: Any) -> None:
    if isinstance(path, Path) and (os.name == "posix" or path.is_file()):
        handle = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            with naming(path):
                os.fsync(handle)
        finally:
            os.close(handle)
