"""The files that an input covers, whether it is a path, a folder, a pattern or a URL. Listing downloads nothing."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from hdscale.errors import InputError, listing, redacted
from hdscale.execution.scratch import scratch_folder
from hdscale.store.file_names import (
    STORE_MARKERS,
    Name,
    Partition,
    data_names,
    is_data_file,
    is_data_folder,
    is_pattern,
    movielens_extras,
    partition_of,
)
from hdscale.store.locations import is_url, is_web, located, reaching, resolved
from hdscale.store.remote import download, web_details
from hdscale.store.workspace import find_finished_draft

_VERSIONS = ("ETag", "etag", "md5Hash", "generation", "LastModified", "Last-Modified", "last_modified", "mtime")


@dataclass(frozen=True)
class InputFile:
    """One file of an input, or a Zarr store, which counts as one file of unknown size and version."""

    # An absolute Path, a UPath, or the text of an http URL.
    place: Any
    # The `key=value` folders between the source and the file.
    partition: Partition
    size: int | None
    # It changes whenever the file does, and is found without reading it. None if a server does not say.
    version: str | None
    # The file as the user would name it, without any secret.
    shown: str = field(default="", compare=False)
    is_store: bool = False
    # For the summary: what was left out in favour of this file.
    notes: tuple[str, ...] = field(default=(), compare=False)
    # Files that were listed together are downloaded to one folder, because one may refer to another.
    _scratch: Callable[[], Path] = field(default=scratch_folder, compare=False, repr=False)
    _copies: list[Path] = field(default_factory=list, init=False, compare=False, repr=False)

    def __str__(self) -> str:
        return self.shown or redacted(self.place)

    def local(self) -> Path:
        """The file itself, or a copy under the same name that is downloaded once. A store is read where it is."""
        if self.is_store or not is_url(self.place):
            return self.place
        if not self._copies:
            self._copies.append(download(self.place, self._scratch(), self.size))
        return self._copies[0]


class Stamp(NamedTuple):
    size: int | None
    version: str | None


def input_files(source: Any) -> list[InputFile]:
    """The data files of a source in natural order, or none if nothing is there."""
    if is_web(source):
        details = web_details(source)
        return [] if details is None else [InputFile(source, (), *_remote_stamp(details))]
    path = resolved(source) if is_url(source) else located(source)
    with reaching(path):
        if is_zarr(path):
            return [InputFile(resolved(path), (), None, None, str(path), is_store=True)]
        if stamp := _file_stamp(path):
            # A link keeps its own name, whose suffix says how to read it.
            place = path if is_url(path) else path.parent.resolve() / path.name
            return [InputFile(place, (), *stamp, str(path))]
        return _files_in(*_split_pattern(path))


def absence(source: Any) -> str:
    """What to say of a source that has no files."""
    is_folder = not is_web(source) and located(source).is_dir()
    return f"{redacted(source)} {'holds no files' if is_folder else 'does not exist'}"


def names_file(source: Any, file: InputFile) -> bool:
    """Whether a source is this very file, as against a folder or a pattern that covers it."""
    return is_web(source) or resolved(source) == resolved(file.place)


def listed_files(sources: Sequence[Any]) -> list[InputFile]:
    """The files of several sources in turn, each only once. A source that holds none is an error."""
    files: dict[str, InputFile] = {}
    for source, partition in zip(sources, _partitions_between(sources), strict=True):
        found = [source] if isinstance(source, InputFile) else input_files(source)
        if not found:
            raise InputError(absence(source))
        for file in found:
            file = replace(file, partition=partition + file.partition) if partition else file
            first = files.setdefault(str(file.place), file)
            if first is not file:
                files[str(file.place)] = replace(first, notes=(*first.notes, "a file named twice was read once"))
    return list(files.values())


def _partitions_between(sources: Sequence[Any]) -> list[Partition]:
    """For each source, the `key=value` folders below the one that all share, as after a shell expands `date=*/*`."""
    if any(isinstance(source, InputFile) or is_web(source) for source in sources):
        return [()] * len(sources)
    paths = [located(source) for source in sources]
    folders = [path if is_url(path) else Path(os.path.abspath(path)) for path in paths]
    if len(folders) < 2 or not any(partition_of(folder.parts) for folder in folders):
        return [()] * len(sources)
    parts = [_split_pattern(folder.parent if folder.is_file() else folder)[0].parts for folder in folders]
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*parts, strict=False))))
    return [partition_of(own[shared:]) for own in parts]


@contextmanager
def named_as_given(files: Iterable[InputFile]) -> Iterator[None]:
    """Make errors name these files as the user does, and not by their absolute paths or their downloaded copies."""
    try:
        yield
    except InputError as error:
        message = str(error)
        for file in files:
            for path in file._copies or [file.place]:
                # The user's path may itself end with the absolute one, if it leads through a link.
                if str(file) not in message or str(file) in str(path):
                    message = message.replace(str(path), str(file))
        error.args = (message,)
        raise


def is_zarr(path: Any) -> bool:
    with reaching(path):
        if not path.is_dir():
            return bool(find_finished_draft(path))
        return path.suffix == ".zarr" or any((path / name).exists() for name in STORE_MARKERS)


def stamps_under(folder: Any, *, data_only: bool = False) -> dict[Name, Stamp]:
    """Every file in a folder and below it. With `data_only`, local folders that hold no data are not entered."""
    if is_url(folder):
        return _remote_stamps(folder, folder.fs.find(folder.path, detail=True))
    return dict(_walk(str(folder), (), data_only, set()))


def _split_pattern(path: Any) -> tuple[Any, Name]:
    """The folder in which a pattern begins, and the components after it. What exists is no pattern."""
    folder, rest = path, list[str]()
    while is_pattern(str(folder)) and folder.name and not folder.is_dir():
        rest.insert(0, folder.name)
        folder = folder.parent
    return folder, tuple(rest)


def _files_in(folder: Any, pattern: Name) -> list[InputFile]:
    if not folder.is_dir():
        return []
    top = folder if is_url(folder) else folder.resolve()
    stamps = _matches(top, pattern) if pattern else stamps_under(top, data_only=True)
    names = data_names(stamps, pattern)
    if not is_url(top):
        names = _without_aliases(top, names)
    extras = set() if pattern else movielens_extras(names)
    notes = (f"MovieLens's other files were not read: {listing(sorted(map('/'.join, extras)))}",) if extras else ()
    scratch = cache(scratch_folder)
    return [
        InputFile(
            top.joinpath(*name),
            partition_of(name[:-1]),
            *stamps[name],
            shown=str(folder.joinpath(*name)),
            notes=notes,
            _scratch=scratch,
        )
        for name in names
        if name not in extras
    ]


def _matches(top: Any, pattern: Name) -> dict[Name, Stamp]:
    """The files that match, and those in the partitions that match, as with `date=2027-01-*`."""
    if is_url(top):
        found = top.fs.glob("/".join([glob.escape(top.path), *pattern]), detail=True)
        stamps = _remote_stamps(top, found)
        names = [_name_below(top, path) for path in found]
    else:
        names = [Path(path).parts for path in glob.glob("/".join(pattern), root_dir=top, recursive=True)]
        stamps = {name: stamp for name in names if (stamp := _file_stamp(top.joinpath(*name)))}
    if pattern[-1] != "**":
        for name in names:
            if name not in stamps and partition_of(name[-1:]):
                below = stamps_under(top.joinpath(*name), data_only=True)
                stamps.update({(*name, *rest): stamp for rest, stamp in below.items()})
    return stamps


def _file_stamp(path: Any) -> Stamp | None:
    """None if this is no file."""
    if not path.is_file():
        return None
    if not is_url(path):
        return _local_stamp(path.stat())
    stamp = _remote_stamp(path.fs.info(path.path))
    # Some tools mark a folder with an empty object of the same name.
    return stamp if stamp.size or not stamps_under(path) else None


def _local_stamp(status: os.stat_result) -> Stamp:
    # Copying tools can set a file's time of modification, but not its time of change.
    return Stamp(status.st_size, f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}")


def _walk(folder: str, name: Name, data_only: bool, above: set[str]) -> Iterator[tuple[Name, Stamp]]:
    """Links are followed, except back to a folder `above`."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as scan:
        entries = list(scan)
    if data_only and name and any(entry.name in STORE_MARKERS for entry in entries):
        return
    for entry in entries:
        if entry.is_dir():
            if not data_only or is_data_folder(entry.name):
                yield from _walk(entry.path, (*name, entry.name), data_only, above | {real})
        elif data_only and not is_data_file(entry.name):
            continue
        elif entry.is_file():
            yield (*name, entry.name), _local_stamp(entry.stat())
        elif data_only and not os.path.exists(entry.path):
            raise InputError(f"{entry.path} is a link to a file that does not exist; mend the link or remove it")


def _without_aliases(top: Path, names: list[Name]) -> list[Name]:
    """Less the links, such as `latest.csv`, to files that are listed under their own names."""
    paths = [os.path.join(top, *name) for name in names]
    targets, listed = map(os.path.realpath, paths), set(paths)
    return [
        name for name, path, target in zip(names, paths, targets, strict=True) if target == path or target not in listed
    ]


def _remote_stamp(details: dict[str, Any]) -> Stamp:
    version = "".join(str(details[key]) for key in _VERSIONS if details.get(key))
    return Stamp(details.get("size"), f"{details.get('size')}-{version}" if version else None)


def _name_below(folder: Any, path: str) -> Name:
    return tuple(path[len(folder.path) :].strip("/").split("/"))


def _remote_stamps(folder: Any, found: dict[str, dict[str, Any]]) -> dict[Name, Stamp]:
    """Less the empty objects by which consoles and Hadoop mark folders."""
    stamps = {
        _name_below(folder, path): _remote_stamp(details)
        for path, details in found.items()
        if details["type"] == "file" and path != folder.path and not path.endswith(("/", "_$folder$"))
    }
    folders = {name[:depth] for name in stamps for depth in range(1, len(name))}
    return {name: stamp for name, stamp in stamps.items() if stamp.size or name not in folders}
