"""The numbered releases in a published folder, and the link that makes one of them `current`."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from hdscale.errors import InputError, StoreError
from hdscale.store.appended.withdrawing import from_relative_name, to_relative_name
from hdscale.store.files.locations import (
    CURRENT_RELEASE,
    copy_file,
    copy_files,
    list_files_under,
    make_folder,
    read_file,
    remove,
    remove_files,
    resolve_location,
    sync,
    sync_entry,
    translate_storage_errors,
    write_file,
)
from hdscale.store.files.locks import hold_lock
from hdscale.store.files.workspace import METADATA_FILE
from hdscale.store.format.opening import is_sealed, read_attributes, verify_store
from hdscale.store.format.ownership import select_own_files

RELEASES = "releases"
MANIFEST = "release.json"
# Lists the files that hdscale puts into a release. It is written before them and removed after them.
INVENTORY = ".hdscale-files.json"
_NUMBER = r"[0-9]{6,}"


@dataclass(frozen=True)
class Manifest:
    """A release counts once it has its manifest."""

    # The identity of each output, by its name.
    outputs: dict[str, str | None]
    # It has been current at some time.
    published: bool
    # The release that was current before it, or "" for none. hdscale 0.1.0 did not record that.
    previous: str | None = None
    # A hash of the pipeline's options and inputs.
    origin: str | None = None
    # The ids of the parts that each appended store held, by the store's path from the folder of releases.
    parts: dict[str, list[str]] = field(default_factory=dict)


class Releases:
    """The releases of one published folder, each named by its number.

    Folders with a number for a name that hdscale did not make are no releases, and are never touched."""

    def __init__(self, folder: Any, check_lock: Callable[[], None]) -> None:
        self.folder = folder
        self.path = folder / RELEASES
        self._check_lock = check_lock
        entries = self.path.iterdir() if self.path.is_dir() else ()
        self._numbered = sorted((entry.name for entry in entries if re.fullmatch(_NUMBER, entry.name)), key=int)
        self.manifests = {name: manifest for name in self._numbered if (manifest := self._read_manifest(name))}
        self.current = self._read_current()

    def name_store(self, store: str) -> str:
        """The name under which a manifest lists a store: its path from the published folder, so that both can move."""
        return to_relative_name(resolve_location(self.folder) / RELEASES, resolve_location(store))

    def locate_store(self, name: str) -> Any:
        """The inverse of `name_store`."""
        return from_relative_name(resolve_location(self.folder) / RELEASES, name)

    def predecessor_of(self, name: str) -> str | None:
        """The release that was current when this one was published, if it is still kept."""
        previous = self.manifests[name].previous
        if previous is None:
            lower = (
                other for other, manifest in self.manifests.items() if int(other) < int(name) and manifest.published
            )
            previous = max(lower, key=int, default="")
        return previous if previous in self.manifests else None

    def add(self, sources: Mapping[str, Any], manifest: Manifest) -> str:
        """Copy files and folders into a new release, check the stores among them, and return its number."""
        number = max(map(int, self.manifests), default=0) + 1
        while f"{number:06d}" in self._numbered:
            number += 1
        name = f"{number:06d}"
        folders = {output: list_files_under(source) for output, source in sources.items() if source.is_dir()}
        planned = [f"{output}/{file}" for output, files in folders.items() for file in files]
        planned += [path for output in sources if output not in folders for path in (output, f".{output}")]
        make_folder(self.path / name)
        self._numbered.append(name)
        try:
            write_file(self.path / name / INVENTORY, json.dumps(planned).encode())
            for output, source in sources.items():
                _copy(source, self.path / name / output, folders.get(output))
            sync(self.path / name)
        except Exception:
            self._drop(name)
            raise
        self.write_manifest(name, manifest)
        return name

    def write_manifest(self, name: str, manifest: Manifest) -> None:
        self.manifests[name] = manifest
        write_file(self.path / name / MANIFEST, json.dumps(asdict(manifest), indent=1).encode())

    def verify(self, name: str) -> None:
        """Raise unless a release still has all its outputs, and its stores are whole."""
        for output_name in self.manifests[name].outputs:
            output = self.path / name / output_name
            if not output.exists():
                raise StoreError(f"{output} is missing, so the release cannot be made current")
            if is_sealed(read_attributes(output)):
                verify_store(output, read=True)

    def make_current(self, name: str) -> None:
        """Point `current` at a release in one step. It is a symbolic link on a disk, and a small file elsewhere."""
        self._check_lock()
        link = self.folder / CURRENT_RELEASE
        if isinstance(link, Path):
            draft = self.path / f".{CURRENT_RELEASE}"
            draft.unlink(missing_ok=True)
            draft.symlink_to(Path(RELEASES, name))
            draft.replace(link)
            sync_entry(self.folder)
        else:
            write_file(link, f"{RELEASES}/{name}\n".encode())
        self.current = name

    def keep_last(self, count: int) -> None:
        """Drop all but the last releases, the current one, and with room for two the one that a rollback would need."""
        kept = {*list(self.manifests)[-count:], self.current}
        if count > 1 and self.current:
            kept.add(self.predecessor_of(self.current))
        for name in set(self._numbered) - kept:
            self._drop(name)

    def _drop(self, name: str) -> None:
        release = self.path / name
        inventory = read_file(release, INVENTORY)
        if inventory is None and name in self.manifests:
            inventory = json.dumps(_list_files_without_inventory(release, self.manifests[name])).encode()
            write_file(release / INVENTORY, inventory)
        if inventory is None:
            return
        self.manifests.pop(name, None)
        remove(release / MANIFEST)
        listed = {*_parse_json(release / INVENTORY, inventory), f".{MANIFEST}.draft"}
        remove_files(release, listed.intersection(list_files_under(release)))
        remove_files(release, [INVENTORY])

    def _read_manifest(self, name: str) -> Manifest | None:
        if (text := read_file(self.path / name, MANIFEST)) is None:
            return None
        fields = _parse_json(self.path / name / MANIFEST, text)
        is_ours = isinstance(fields, dict) and {"outputs", "published"} <= set(fields) <= set(
            Manifest.__dataclass_fields__
        )
        return Manifest(**fields) if is_ours and isinstance(fields["outputs"], dict) else None

    def _read_current(self) -> str | None:
        link = self.folder / CURRENT_RELEASE
        target = ""
        if isinstance(link, Path) and link.is_symlink():
            target = os.path.relpath(os.path.realpath(link), os.path.realpath(self.folder))
        elif not link.exists():
            return None
        elif not isinstance(link, Path) and link.is_file():
            target = link.read_text().strip()
        name = target.removeprefix(f"{RELEASES}/")
        if name in self.manifests:
            return name
        # A link to a release that its user has removed leads nowhere, and may be replaced.
        if re.fullmatch(_NUMBER, name) and name not in self._numbered:
            return None
        raise InputError(f"{link} exists and is not a release made by hdscale; publish to another folder")


@contextmanager
def lock_releases(folder: Any) -> Iterator[Releases]:
    """Open a published folder's releases, which no other run can change meanwhile."""
    with translate_storage_errors(folder), hold_lock(folder / "hdscale.lock", folder) as check:
        yield Releases(folder, check)


def _parse_json(path: Any, text: bytes) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise StoreError(f"{path} is damaged; restore it, or move the folder that holds it out of {RELEASES}") from None


def _copy(source: Any, target: Any, files: list[str] | None) -> None:
    """Copy a folder's `files`, or else one file. The copy is no more open to others than the original."""
    is_local = isinstance(source, Path) and isinstance(target, Path)
    if files is None:
        draft = target.with_name(f".{target.name}") if isinstance(target, Path) else target
        if is_local:
            draft.touch(source.stat().st_mode & 0o777 | 0o200)
        copy_file(source, draft)
        if isinstance(draft, Path):
            draft.replace(target)
        return
    if is_local:
        target.mkdir(source.stat().st_mode & 0o777 | 0o700)
    # A store opens only once it has its root document.
    for is_root in (False, True):
        copy_files(source, target, [file for file in files if (file == METADATA_FILE) == is_root])
    if is_sealed(read_attributes(source)):
        try:
            verify_store(target, read=True)
        except StoreError as error:
            raise StoreError(str(error).replace(str(target.resolve() if is_local else target), str(source))) from None


def _list_files_without_inventory(release: Any, manifest: Manifest) -> list[str]:
    """What hdscale 0.1.0, which kept no inventory, put into a release."""
    names = []
    for output in manifest.outputs:
        inside = list_files_under(release / output)
        attributes = read_attributes(release / output)
        names += [
            output,
            *(f"{output}/{name}" for name in (select_own_files(inside, attributes) if attributes else inside)),
        ]
    return names
