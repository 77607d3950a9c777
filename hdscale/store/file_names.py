"""What the names of the files in a folder or a zip say: which hold data, in what order, and of which partition.

A name here is a file's path below the folder, as a tuple of its components.
"""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from urllib.parse import unquote

Name = tuple[str, ...]
Partition = tuple[tuple[str, str], ...]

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
    """False for a hidden folder, another program's working folder, a store, and a store that is being written."""
    hidden = folder.startswith((".", "_")) and not _PARTITION.fullmatch(folder)
    return not hidden and not folder.endswith((".zarr", ".partial", ".set-aside")) and folder != "lost+found"


def is_data_file(file: str) -> bool:
    return not file.startswith((".", "_")) and not _NOT_DATA.fullmatch(file)


def data_names(names: Iterable[Name], pattern: Sequence[str] = ()) -> list[Name]:
    """Those that hold data, in natural order. A hidden component counts if the `pattern` that found it spells it so."""
    names = list(names)
    stores = {name[:-1] for name in names if name[-1] in STORE_MARKERS}
    spelt = [part for part in pattern if part.startswith((".", "_")) or not is_pattern(part)]

    def is_asked_for(component: str) -> bool:
        return any(fnmatchcase(component, part) for part in spelt)

    def holds_data(name: Name) -> bool:
        return (
            (is_data_file(name[-1]) or is_asked_for(name[-1]))
            and all(is_data_folder(folder) or is_asked_for(folder) for folder in name[:-1])
            and not any(name[:depth] in stores for depth in range(1, len(name)))
        )

    return sorted(filter(holds_data, names), key=_natural_key)


def is_pattern(text: str) -> bool:
    return any(mark in text for mark in "*?[")


def _natural_key(name: Name) -> list[int | str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", "/".join(name)))]


def movielens_extras(names: Sequence[Name]) -> set[Name]:
    """The files that lie beside the ratings in a MovieLens folder, such as its films, tags and ready-made splits."""
    present, extras = set(names), set[Name]()
    for ratings in names:
        folder, file = ratings[:-1], ratings[-1]
        if file in _RATINGS and any((*folder, films) in present for films in _FILMS):
            more_ratings = file.replace(".", "*.")
            inside = (name for name in names if name[: len(folder)] == folder)
            extras.update(name for name in inside if not fnmatchcase(name[-1], more_ratings))
    return extras


def partition_of(folders: Iterable[str]) -> Partition:
    """The key and value of each `key=value` folder, percent-decoded. Hive's mark for a missing value becomes ""."""
    matches = filter(None, map(_PARTITION.fullmatch, folders))
    pairs = ((unquote(match[1]), unquote(match[2])) for match in matches)
    return tuple((key, "" if value == "__HIVE_DEFAULT_PARTITION__" else value) for key, value in pairs)
