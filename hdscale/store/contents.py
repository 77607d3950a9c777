"""What a sparse store holds: its parts, the files that they were read from, and what was taken out again."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple

from hdscale.errors import InputError
from hdscale.store.folder import Folder

Reason = Literal["gate", "rollback"]


class SourceFile(NamedTuple):
    """A file that was read into a store."""

    # A URL without its secrets, or a path from the folder that holds the store.
    name: str
    # A hash of its place, size and times. While that holds, the file need not be read to know its digest.
    stamp: str
    # A hash of its content. A dense store, which is never appended to, does without.
    digest: str | None


@dataclass(frozen=True)
class Part:
    """The entries of one append, as a sparse store whose labels are positions in the whole."""

    # It keeps its id when it is written again, to another folder.
    id: str
    folder: str
    files: tuple[SourceFile, ...]
    entries: int
    dtype: str
    # The shape of the whole store once this part was added, and the dtypes of its row and column labels.
    shape: tuple[int, int]
    label_dtypes: tuple[str, str]
    # The store that was first appended to has its own labels still. They are the first of the whole.
    has_own_labels: bool = False
    # The date in its file's name. Between two dated parts the later date prevails, whichever came first.
    date: str | None = None
    # It has yet to pass the gates of a pipeline, if any appends to the store.
    pending: bool = False


@dataclass(frozen=True)
class Withdrawal:
    """A part that was taken out. Its entries and its files are kept in `folder`, a path from beside the store."""

    id: str
    files: tuple[SourceFile, ...]
    date: str | None
    reason: Reason
    folder: str


@dataclass(frozen=True)
class Contents:
    """The root document of an appended store. Folders are paths within the store, and parts are in order of arrival."""

    absent: str
    labels: str = ""
    parts: tuple[Part, ...] = ()
    withdrawn: tuple[Withdrawal, ...] = ()
    # The digests of files that a pipeline could not read, and has said so.
    unreadable: tuple[str, ...] = ()
    # So many of the last parts are left out for now, while a pipeline finds which of them fails its gate.
    hidden: int = 0
    # The parts that have failed a gate since one last passed.
    failures: int = 0
    # With each pair counted once. None if finding that out would have meant reading a large store.
    entries: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def shown(self) -> tuple[Part, ...]:
        return self.parts[: len(self.parts) - self.hidden]

    @property
    def shape(self) -> tuple[int, int]:
        return self.shown[-1].shape if self.shown else (0, 0)

    @property
    def files(self) -> list[SourceFile]:
        return [file for part in self.parts for file in part.files]

    def attributes(self) -> dict[str, Any]:
        return {"kind": "matrix", "shape": self.shape} | asdict(self)


def read_contents(path: Any) -> Contents:
    """A store that has never been appended to is its own one part."""
    folder = Folder(path)
    attrs = folder.attrs
    if "parts" in attrs:
        listed = Contents(**_fields({name: attrs[name] for name in Contents.__dataclass_fields__}))
        parts = tuple(Part(**_fields(part)) for part in attrs["parts"])
        return replace(listed, parts=parts, withdrawn=tuple(Withdrawal(**_fields(one)) for one in attrs["withdrawn"]))
    if "X/data" not in folder.arrays:
        raise InputError(f"{path} is not a sparse store, so nothing can be appended to it")
    data, rows, columns = (folder.arrays[name] for name in ("X/data", "obs/_index", "var/_index"))
    label_dtypes = (
        "str" if rows.dtype == object else rows.dtype.name,
        "str" if columns.dtype == object else columns.dtype.name,
    )
    shape = (len(rows), len(columns))
    whole = Part(
        folder.id, "", source_files(attrs), len(data), data.dtype.name, shape, label_dtypes, has_own_labels=True
    )
    return Contents(attrs["absent"], parts=(whole,), entries=len(data), notes=tuple(attrs["notes"]))


def source_files(attributes: Mapping[str, Any]) -> tuple[SourceFile, ...]:
    return tuple(SourceFile(*file) for file in attributes.get("files", ()))


def _fields(stored: Mapping[str, Any]) -> dict[str, Any]:
    """JSON's lists as the tuples that they were."""
    fields = {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}
    return fields | ({"files": source_files(stored)} if "files" in stored else {})
