"""The manifest of a sparse store: its parts, the files that they were read from, and the parts that were set aside.

The fields of these classes are written to the store's root document under their own names.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal, NamedTuple

from hdscale.declarations.shared import Location
from hdscale.errors import InputError
from hdscale.store.format.opening import Attributes, Store, is_appended
from hdscale.store.format.stored_arrays import StoredArray

# Why a part was set aside: it failed a pipeline's check of quality, called a gate, or the user rolled it back.
type Reason = Literal["gate", "rollback"]


class SourceFile(NamedTuple):
    """A file that was read into a store."""

    # A URL without its secrets, or a path from the folder that holds the store.
    name: str
    # A hash of its location, size and times. While that is unchanged, the file need not be read to know its digest.
    stamp: str
    # A hash of its content. It is None in a dense store, which is never appended to.
    digest: str | None


@dataclass(frozen=True)
class Part:
    """The entries of one append, kept as a sparse store whose labels are positions in the whole matrix."""

    # A part keeps its id when it is written again to another folder.
    id: str
    folder: str
    files: tuple[SourceFile, ...]
    entries: int
    dtype: str
    # The shape of the whole matrix once this part was added, and the dtypes of its row and column labels then.
    shape: tuple[int, int]
    label_dtypes: tuple[str, str]
    # What the store held before its first append keeps its real labels, which are the first of the whole matrix.
    has_own_labels: bool = False
    # The date in its file's name. Of two dated parts, that with the later date wins, whichever arrived first.
    date: str | None = None
    # Whether it has yet to pass the gates of a pipeline that appends to the store.
    pending: bool = False


@dataclass(frozen=True)
class Withdrawal:
    """A part that was set aside. Its entries and its files are kept in `folder`, a path from beside the store."""

    id: str
    files: tuple[SourceFile, ...]
    date: str | None
    reason: Reason
    folder: str


@dataclass(frozen=True)
class Contents:
    """The manifest of an appended store. Its parts are in order of arrival."""

    # What an entry that is not stored means: "missing" or "zero".
    absent: str
    # The folder within the store that holds the labels of the whole matrix.
    labels: str = ""
    parts: tuple[Part, ...] = ()
    withdrawn: tuple[Withdrawal, ...] = ()
    # The digests of files that a pipeline could not read, and has reported.
    unreadable: tuple[str, ...] = ()
    # How many of the last parts readers leave out, while a pipeline finds which of them fails its gate.
    hidden: int = 0
    # How many parts have failed a gate since one last passed.
    failures: int = 0
    # The number of distinct pairs. It is None if counting them would have meant reading a large store.
    entries: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def visible_parts(self) -> tuple[Part, ...]:
        """The parts that readers see."""
        return self.parts[: len(self.parts) - self.hidden]

    @property
    def shape(self) -> tuple[int, int]:
        return self.visible_parts[-1].shape if self.visible_parts else (0, 0)

    @property
    def files(self) -> list[SourceFile]:
        return [file for part in self.parts for file in part.files]

    def to_attributes(self) -> Attributes:
        """The attributes of the store's root."""
        return {"kind": "matrix", "shape": self.shape} | asdict(self)

    @classmethod
    def from_attributes(cls, attributes: Attributes) -> Contents:
        """The inverse of `to_attributes`."""
        values = _restore_tuples({field.name: attributes[field.name] for field in fields(cls)})
        values["parts"] = tuple(Part(**_restore_tuples(part)) for part in values["parts"])
        values["withdrawn"] = tuple(Withdrawal(**_restore_tuples(part)) for part in values["withdrawn"])
        return cls(**values)


def read_contents(path: Location) -> Contents:
    """Read the manifest of a sparse store. One that has never been appended to counts as its own single part."""
    store = Store(path)
    if is_appended(store.attrs):
        return Contents.from_attributes(store.attrs)
    if "X/data" not in store.arrays:
        raise InputError(f"{path} is not a sparse store, so nothing can be appended to it")
    data, rows, columns = (store.arrays[name] for name in ("X/data", "obs/_index", "var/_index"))
    whole = Part(
        id=store.id,
        folder="",
        files=parse_source_files(store.attrs),
        entries=len(data),
        dtype=data.dtype.name,
        shape=(len(rows), len(columns)),
        label_dtypes=(_name_label_dtype(rows), _name_label_dtype(columns)),
        has_own_labels=True,
    )
    return Contents(store.attrs["absent"], parts=(whole,), entries=len(data), notes=tuple(store.attrs["notes"]))


def parse_source_files(attributes: Mapping[str, Any]) -> tuple[SourceFile, ...]:
    """The files that are listed in the stored attributes of a matrix or of a part."""
    return tuple(SourceFile(*file) for file in attributes.get("files", ()))


def _name_label_dtype(labels: StoredArray) -> str:
    return "str" if labels.dtype == object else labels.dtype.name


def _restore_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has turned every tuple into a list."""
    values = {name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()}
    if "files" in stored:
        values["files"] = parse_source_files(stored)
    return values
