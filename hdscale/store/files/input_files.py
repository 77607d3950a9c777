"""The files that an input covers, whether it is a path, a folder, a pattern or a URL. Listing downloads nothing."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hdscale.declarations.shared import Location
from hdscale.errors import InputError, quote_some, redact_urls
from hdscale.execution.scratch import make_scratch_folder
from hdscale.store.files.downloads import download, fetch_web_details
from hdscale.store.files.file_names import (
    STORE_MARKERS,
    Name,
    Partition,
    find_movielens_extras,
    is_data_file,
    is_data_folder,
    is_pattern,
    parse_partition,
    select_data_files,
)
from hdscale.store.files.locations import (
    Place,
    is_url,
    is_web,
    parse_location,
    resolve_location,
    translate_storage_errors,
)
from hdscale.store.files.workspace import find_finished_draft

if TYPE_CHECKING:
    from upath import UPath

# The names under which servers of various kinds give the version of a file.
_VERSION_FIELDS = ("ETag", "etag", "md5Hash", "generation", "LastModified", "Last-Modified", "last_modified", "mtime")


@dataclass(frozen=True)
class InputFile:
    """One file of an input, or a Zarr store, which counts as one file of unknown size and version."""

    # An absolute path, a file in object storage, or the text of an http URL.
    place: Any
    # The `key=value` folders between the source and the file.
    partition: Partition
    size: int | None
    # It changes whenever the file does, and is found without reading it. None if a server does not say.
    version: str | None
    # The file as the user would name it, without any secret.
    shown: str = field(default="", compare=False)
    is_store: bool = False
    # Notes for the summary, on what was left out in favour of this file.
    notes: tuple[str, ...] = field(default=(), compare=False)
    # Files that were listed together are downloaded to one folder, because one may refer to another.
    _get_download_folder: Callable[[], Path] = field(default=make_scratch_folder, compare=False, repr=False)
    _copies: list[Path] = field(default_factory=list, init=False, compare=False, repr=False)

    def __str__(self) -> str:
        return self.shown or redact_urls(self.place)

    def fetch_local(self) -> Path:
        """Return the file itself, or a copy under the same name that is downloaded once. A store stays where it is."""
        if self.is_store or not is_url(self.place):
            return self.place
        if not self._copies:
            self._copies.append(download(self.place, self._get_download_folder(), self.size))
        return self._copies[0]


class Stamp(NamedTuple):
    """A file's size in bytes, and a text that changes whenever the file does. A server may give neither."""

    size: int | None
    version: str | None


def list_source(source: Location) -> list[InputFile]:
    """List the data files of a source in natural order. There are none if nothing is there."""
    if is_web(source):
        details = fetch_web_details(str(source))
        return [] if details is None else [InputFile(str(source), (), *_stamp_remote(details))]
    path = resolve_location(source) if is_url(source) else parse_location(source)
    with translate_storage_errors(path):
        if is_zarr(path):
            return [InputFile(resolve_location(path), (), size=None, version=None, shown=str(path), is_store=True)]
        if stamp := _stamp_file(path):
            # A link keeps its own name, whose suffix says how to read it.
            place = path.parent.resolve() / path.name if isinstance(path, Path) else path
            return [InputFile(place, (), *stamp, shown=str(path))]
        return _list_folder(*_split_pattern(path))


def describe_empty_source(source: Location) -> str:
    """Say why a source has no files."""
    is_folder = not is_web(source) and parse_location(source).is_dir()
    return f"{redact_urls(source)} {'holds no files' if is_folder else 'does not exist'}"


def is_single_file(source: Location, file: InputFile) -> bool:
    """Whether a source is this very file, and not a folder or a pattern that covers it."""
    return is_web(source) or resolve_location(source) == resolve_location(file.place)


def list_sources(sources: Sequence[Location | InputFile]) -> list[InputFile]:
    """List the files of several sources in turn, each only once. A source that holds none is an error."""
    files: dict[str, InputFile] = {}
    for source, partition in zip(sources, _find_partitions(sources), strict=True):
        for file in [source] if isinstance(source, InputFile) else _require_files(source):
            file = replace(file, partition=partition + file.partition) if partition else file
            first = files.setdefault(str(file.place), file)
            if first is not file:
                files[str(file.place)] = replace(first, notes=(*first.notes, "a file named twice was read once"))
    return list(files.values())


def _require_files(source: Location) -> list[InputFile]:
    files = list_source(source)
    if not files:
        raise InputError(describe_empty_source(source))
    return files


def _find_partitions(sources: Sequence[Location | InputFile]) -> list[Partition]:
    """For each source, the `key=value` folders below the one that all share, as after a shell expands `date=*/*`."""
    no_partitions: list[Partition] = [()] * len(sources)
    locations = [source for source in sources if not isinstance(source, InputFile) and not is_web(source)]
    if len(locations) < len(sources):
        return no_partitions
    paths = [Path(os.path.abspath(path)) if isinstance(path, Path) else path for path in map(parse_location, locations)]
    if len(paths) < 2 or not any(parse_partition(path.parts) for path in paths):
        return no_partitions
    folders = [_split_pattern(path.parent if path.is_file() else path)[0].parts for path in paths]
    shared_depth = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*folders, strict=False))))
    return [parse_partition(folder[shared_depth:]) for folder in folders]


@contextmanager
def use_given_names_in_errors(files: Iterable[InputFile]) -> Iterator[None]:
    """Make errors name these files as the user does, and not by their absolute paths or their downloaded copies."""
    try:
        yield
    except InputError as error:
        message = str(error)
        for file in files:
            for path in [str(copy) for copy in file._copies] or [str(file.place)]:
                # The user's path may itself end with the absolute one, if it leads through a link.
                if str(file) not in message or str(file) in path:
                    message = message.replace(path, str(file))
        error.args = (message,)
        raise


def is_zarr(path: Place) -> bool:
    """Whether this is a Zarr store, by hdscale or by any other program."""
    with translate_storage_errors(path):
        if not path.is_dir():
            return bool(find_finished_draft(path))
        return path.suffix == ".zarr" or any((path / name).exists() for name in STORE_MARKERS)


def stamp_files_under(folder: Place, *, data_only: bool = False) -> dict[Name, Stamp]:
    """Stamp every file in and below a folder. With `data_only`, local folders that hold no data are not entered."""
    if not isinstance(folder, Path):
        return _stamp_remote_listing(folder, folder.fs.find(folder.path, detail=True))
    return dict(_walk(str(folder), (), data_only, set()))


def _split_pattern(path: Place) -> tuple[Place, Name]:
    """The folder in which a pattern begins, and the components after it. A folder that exists is not a pattern."""
    folder = path
    rest: list[str] = []
    while is_pattern(str(folder)) and folder.name and not folder.is_dir():
        rest.insert(0, folder.name)
        folder = folder.parent
    return folder, tuple(rest)


def _list_folder(folder: Place, pattern: Name) -> list[InputFile]:
    if not folder.is_dir():
        return []
    top = folder.resolve() if isinstance(folder, Path) else folder
    stamps = _match_pattern(top, pattern) if pattern else stamp_files_under(top, data_only=True)
    names = select_data_files(stamps, pattern)
    if isinstance(top, Path):
        names = _drop_aliases(top, names)
    extras = set() if pattern else find_movielens_extras(names)
    notes = (f"MovieLens's other files were not read: {quote_some(sorted(map('/'.join, extras)))}",) if extras else ()
    get_download_folder = cache(make_scratch_folder)
    return [
        InputFile(
            top.joinpath(*name),
            parse_partition(name[:-1]),
            *stamps[name],
            shown=str(folder.joinpath(*name)),
            notes=notes,
            _get_download_folder=get_download_folder,
        )
        for name in names
        if name not in extras
    ]


def _match_pattern(top: Place, pattern: Name) -> dict[Name, Stamp]:
    """The files that match, and those in the partitions that match, as with `date=2027-01-*`."""
    if not isinstance(top, Path):
        found = top.fs.glob("/".join([glob.escape(top.path), *pattern]), detail=True)
        stamps = _stamp_remote_listing(top, found)
        names = [_name_below(top, path) for path in found]
    else:
        names = [Path(path).parts for path in glob.glob("/".join(pattern), root_dir=top, recursive=True)]
        candidates = {name: _stamp_file(top.joinpath(*name)) for name in names}
        stamps = {name: stamp for name, stamp in candidates.items() if stamp}
    if pattern[-1] != "**":
        for name in names:
            if name not in stamps and parse_partition(name[-1:]):
                below = stamp_files_under(top.joinpath(*name), data_only=True)
                stamps.update({(*name, *rest): stamp for rest, stamp in below.items()})
    return stamps


def _stamp_file(path: Place) -> Stamp | None:
    """The stamp is None if there is no file at the path."""
    if not path.is_file():
        return None
    if isinstance(path, Path):
        return _stamp_local(path.stat())
    stamp = _stamp_remote(path.fs.info(path.path))
    # Some tools mark a folder with an empty object of the same name.
    return stamp if stamp.size or not stamp_files_under(path) else None


def _stamp_local(status: os.stat_result) -> Stamp:
    # Copying tools can set a file's time of modification, but not its time of change.
    return Stamp(status.st_size, f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}")


def _walk(folder: str, name: Name, data_only: bool, above: set[str]) -> Iterator[tuple[Name, Stamp]]:
    """Links are followed, except back to one of the folders `above`, which would never end."""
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
            yield (*name, entry.name), _stamp_local(entry.stat())
        elif data_only and not os.path.exists(entry.path):
            raise InputError(f"{entry.path} is a link to a file that does not exist; mend the link or remove it")


def _drop_aliases(top: Path, names: list[Name]) -> list[Name]:
    """Leave out the links, such as `latest.csv`, to files that are listed under their own names."""
    paths = [os.path.join(top, *name) for name in names]
    targets = map(os.path.realpath, paths)
    listed = set(paths)
    return [
        name for name, path, target in zip(names, paths, targets, strict=True) if target == path or target not in listed
    ]


def _stamp_remote(details: dict[str, Any]) -> Stamp:
    version = "".join(str(details[key]) for key in _VERSION_FIELDS if details.get(key))
    return Stamp(details.get("size"), f"{details.get('size')}-{version}" if version else None)


def _name_below(folder: UPath, path: str) -> Name:
    return tuple(path[len(folder.path) :].strip("/").split("/"))


def _stamp_remote_listing(folder: UPath, found: dict[str, dict[str, Any]]) -> dict[Name, Stamp]:
    """Leave out the empty objects by which consoles and Hadoop mark folders."""
    stamps = {
        _name_below(folder, path): _stamp_remote(details)
        for path, details in found.items()
        if details["type"] == "file" and path != folder.path and not path.endswith(("/", "_$folder$"))
    }
    folders = {name[:depth] for name in stamps for depth in range(1, len(name))}
    return {name: stamp for name, stamp in stamps.items() if stamp.size or name not in folders}
