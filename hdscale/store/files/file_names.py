"""What the names of the files in a folder or a zip say: which hold data, in what order, and of which partition.

A partition is a subset of a table, kept in a folder named `key=value` as Hive and Spark write them.
A name here is a file's path below the folder, as a tuple of its components.
"""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from urllib.parse import unquote

type Name = tuple[str, ...]
# The key and the value of each such folder above a file.
type Partition = tuple[tuple[str, str], ...]

# A folder that holds one of these files is a Zarr store.
STORE_MARKERS = ("zarr.json", ".zgroup", ".zarray")
_PARTITION = re.compile(r"([^=.][^=]*)=(.*)")
# Pages for people, what Office and Windows leave in a folder, and files that are still being uploaded.
_NOT_DATA = re.compile(
    r"(readme[^.]*|licen[sc]e(-[^.]*)?)(\.(txt|md|rst|html?|pdf|docx?|rtf))?|~\$.*|thumbs\.db|desktop\.ini"
    r"|.*\.(tmp|crdownload|filepart|_copying_)",
    re.IGNORECASE,
)
# Each edition of MovieLens has a file of ratings and a file of films.
_RATINGS = ("ratings.csv", "ratings.dat", "u.data")
_FILMS = ("movies.csv", "movies.dat", "u.item")


def is_data_folder(folder: str) -> bool:
    """Whether a folder may hold data.

    It is false for a hidden folder, another program's working folder, a store, and a store that is being written.
    """
    is_hidden = folder.startswith((".", "_")) and not _PARTITION.fullmatch(folder)
    return not is_hidden and not folder.endswith((".zarr", ".partial", ".set-aside")) and folder != "lost+found"


def is_data_file(file: str) -> bool:
    """Whether a file may hold data, to judge by its own name."""
    return not file.startswith((".", "_")) and not _NOT_DATA.fullmatch(file)


def select_data_files(names: Iterable[Name], pattern: Sequence[str] = ()) -> list[Name]:
    """Select the files that hold data, in natural order, in which `day-2` comes before `day-10`.

    A file or folder that would be skipped counts after all if the `pattern` that found it asks for it explicitly.
    """
    names = list(names)
    stores = {name[:-1] for name in names if name[-1] in STORE_MARKERS}
    explicit_parts = [part for part in pattern if part.startswith((".", "_")) or not is_pattern(part)]

    def is_asked_for(component: str) -> bool:
        return any(fnmatchcase(component, part) for part in explicit_parts)

    def holds_data(name: Name) -> bool:
        return (
            (is_data_file(name[-1]) or is_asked_for(name[-1]))
            and all(is_data_folder(folder) or is_asked_for(folder) for folder in name[:-1])
            and not any(name[:depth] in stores for depth in range(1, len(name)))
        )

    return sorted(filter(holds_data, names), key=_natural_key)


def is_pattern(text: str) -> bool:
    """Whether a path has wildcards."""
    return any(mark in text for mark in "*?[")


def _natural_key(name: Name) -> list[int | str]:
    # The split leaves the runs of digits at the odd positions.
    parts = re.split(r"([0-9]+)", "/".join(name))
    return [int(part) if position % 2 else part for position, part in enumerate(parts)]


def find_movielens_extras(names: Sequence[Name]) -> set[Name]:
    """Find the files beside the ratings in a MovieLens folder, such as its films, tags and ready-made splits."""
    present = set(names)
    extras: set[Name] = set()
    for ratings in names:
        folder = ratings[:-1]
        file = ratings[-1]
        if file in _RATINGS and any((*folder, films) in present for films in _FILMS):
            ratings_pattern = file.replace(".", "*.")
            inside = (name for name in names if name[: len(folder)] == folder)
            extras.update(name for name in inside if not fnmatchcase(name[-1], ratings_pattern))
    return extras


def parse_partition(folders: Iterable[str]) -> Partition:
    """Parse each `key=value` folder, with percent-decoding. Hive's mark for a missing value becomes empty text."""
    matches = filter(None, map(_PARTITION.fullmatch, folders))
    pairs = ((unquote(match[1]), unquote(match[2])) for match in matches)
    return tuple((key, "" if value == "__HIVE_DEFAULT_PARTITION__" else value) for key, value in pairs)
