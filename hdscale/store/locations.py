"""Where things are: a local path or an fsspec URL, used alike."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hdscale.errors import HdscaleError, InputError, optional, redacted
from hdscale.runtime.executor import allotted_cpus

# Names the published release: a link on a file system, and in object storage a file that holds its path.
CURRENT = "current"
# Requests to object storage that are made at once.
BATCH = 16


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
        return Path(os.fspath(given).removeprefix("file://")).expanduser()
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
    """Turn what a storage library raises into a plain error that names the place and no secret."""
    if not is_url(place):
        yield
        return
    if str(place).startswith("s3"):
        optional("s3fs", "s3", "S3")
    try:
        yield
    except (HdscaleError, Warning):
        raise
    except FileNotFoundError:
        raise InputError(f"{redacted(place)} does not exist") from None
    except (ImportError, ValueError, PermissionError) as error:
        raise InputError(redacted(f"{place} cannot be used: {error}")) from None
    except Exception as error:
        raise HdscaleError(redacted(f"{place} cannot be reached: {error or type(error).__name__}")) from None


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
    if isinstance(path, Path):
        draft = path.with_name(f".{path.name}.draft")
        draft.write_bytes(content)
        sync(draft)
        draft.replace(path)
    else:
        with reaching(path):
            path.fs.pipe_file(path.path, content)


def write_files(folder: Any, files: Mapping[str, Callable[[], bytes]]) -> None:
    """Write what each function returns, several at once. Nothing is forced to the disk yet."""
    if isinstance(folder, Path):
        for parent in {name.rpartition("/")[0] for name in files}:
            (folder / parent).mkdir(parents=True, exist_ok=True)
        _at_once(lambda name: (folder / name).write_bytes(files[name]()), list(files), allotted_cpus())
        return
    with reaching(folder):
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
    return sorted(name[len(folder.path) + 1 :] for name in folder.fs.find(folder.path) if name != folder.path)


def make_folder(folder: Any) -> None:
    # Storage libraries would make a bucket too, and a misspelt one should be an error.
    if not isinstance(folder, Path) and not folder.fs.exists(folder.anchor.partition("://")[2] or folder.anchor or "/"):
        raise InputError(f"{folder} lies in a bucket that does not exist")
    folder.mkdir(parents=True, exist_ok=True) if isinstance(folder, Path) else folder.fs.makedirs(folder.path, True)


def remove(path: Any) -> None:
    """A file, or a folder with all that it holds, if it is there."""
    if isinstance(path, Path):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
    elif path.exists():
        path.fs.rm(path.path, recursive=True)


def copy_files(source: Any, target: Any, names: Sequence[str]) -> None:
    """Copy the named files from one folder to another, inside the storage where both share one."""
    for parent in {(target / name).parent for name in names}:
        make_folder(parent)
    if is_url(source) and is_url(target) and source.fs == target.fs:
        for at in range(0, len(names), 1024):
            source.fs.copy(*([(side / name).path for name in names[at : at + 1024]] for side in (source, target)))
        return
    for name in names:
        copy_file(source / name, target / name)


def copy_file(source: Any, target: Any) -> None:
    with source.open("rb") as reader, target.open("wb") as writer:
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
            os.fsync(handle)
        finally:
            os.close(handle)
