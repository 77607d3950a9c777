"""Numbered releases of a pipeline's outputs, of which one step makes one `current`."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xarray as xr

from hdscale.errors import InputError, check_count, listing
from hdscale.pipeline.gates import require_converged
from hdscale.store.folder import attributes_of
from hdscale.store.identity import identity
from hdscale.store.locations import (
    CURRENT,
    copy_file,
    copy_files,
    files_under,
    located,
    make_folder,
    reaching,
    read_file,
    remove,
    resolved,
    sync,
    sync_entry,
    write_file,
)
from hdscale.store.locks import locked
from hdscale.store.workspace import ROOT

_RELEASES, _MANIFEST = "releases", "release.json"


class _Shelf:
    """A release counts once it has its manifest, which is written last and removed first."""

    def __init__(self, folder: Any, check_lock: Callable[[], None]) -> None:
        self.folder, self.releases, self._check_lock = folder, folder / _RELEASES, check_lock
        entries = self.releases.iterdir() if self.releases.is_dir() else ()
        self.names = sorted((entry.name for entry in entries if re.fullmatch(r"[0-9]{6,}", entry.name)), key=int)
        self.manifests = {
            name: json.loads(text) for name in self.names if (text := read_file(self.releases / name, _MANIFEST))
        }

    @property
    def current(self) -> str | None:
        link = self.folder / CURRENT
        if isinstance(link, Path) and link.is_symlink():
            return link.readlink().name
        if link.exists() and (isinstance(link, Path) or link.is_dir()):
            raise InputError(f"{link} exists and was not made by hdscale; publish to another folder")
        return link.read_text().strip().rpartition("/")[2] if link.exists() else None

    def describe(self, name: str, manifest: dict[str, Any]) -> None:
        self.manifests[name] = manifest
        write_file(self.releases / name / _MANIFEST, json.dumps(manifest, indent=1).encode())

    def switch(self, name: str) -> None:
        self._check_lock()
        link = self.folder / CURRENT
        if isinstance(link, Path):
            draft = self.releases / f".{CURRENT}"
            draft.unlink(missing_ok=True)
            draft.symlink_to(Path(_RELEASES, name))
            draft.replace(link)
            sync_entry(self.folder)
        else:
            write_file(link, f"{_RELEASES}/{name}\n".encode())

    def drop(self, name: str) -> None:
        for path in (self.releases / name / _MANIFEST, self.releases / name):
            remove(path)


@contextmanager
def _shelf(folder: Any) -> Iterator[_Shelf]:
    with reaching(folder), locked(folder / "hdscale.lock", folder) as check:
        yield _Shelf(folder, check)


def publish(outputs: list[str], to: str, *, keep: int = 3) -> xr.Dataset:
    """Copy files and stores into a new release under `to`, make it `to/current`, and keep the last `keep`."""
    check_count("keep", keep)
    sources = {resolved(output).name: resolved(output) for output in outputs}
    if len(sources) < len(outputs) or not outputs or _MANIFEST in sources:
        raise InputError(f"outputs must be one or more paths whose names differ, and none {_MANIFEST}")
    marks = {name: identity(source) for name, source in sources.items()}
    for name, source in sources.items():
        if marks[name] is None:
            raise InputError(f"{source} does not exist")
        require_converged(xr.Dataset(attrs=attributes_of(source)), source)
    with reaching(to):
        make_folder(folder := located(to))
    with _shelf(folder) as shelf:
        before = shelf.current
        name = next((name for name, manifest in shelf.manifests.items() if manifest["outputs"] == marks), None)
        if name is None:
            name = f"{int((shelf.names or [0])[-1]) + 1:06d}"
            _fill(shelf, name, sources)
            shelf.describe(name, {"outputs": marks, "published": False})
        # One that was published before is not made current again, which would undo a rollback.
        if not shelf.manifests[name]["published"]:
            shelf.switch(name)
            shelf.describe(name, {"outputs": marks, "published": True})
        current = shelf.current
        kept = {*list(shelf.manifests)[-keep:], current}
        for old in (old for old in shelf.names if old not in kept):
            shelf.drop(old)
    said = f"Published release {name} as" if current != before else f"Release {name} holds these; {current} stays"
    return xr.Dataset(attrs={"summary": [f"{said} {folder / CURRENT}."], "release": name})


def _fill(shelf: _Shelf, name: str, sources: dict[str, Any]) -> None:
    release = shelf.releases / name
    try:
        make_folder(release)
        for own, source in sources.items():
            if source.is_dir():
                # A store opens only once it has its root document.
                files = files_under(source)
                for root in (False, True):
                    copy_files(source, release / own, [file for file in files if (file == ROOT) == root])
            else:
                draft = release / (f".{own}" if isinstance(release, Path) else own)
                copy_file(source, draft)
                if isinstance(draft, Path):
                    draft.replace(release / own)
        sync(release)
    except OSError:
        shelf.drop(name)
        raise


def rollback(folder: Any, *, to: str | int | None = None) -> str:
    """Make the release before the current one current, or the one numbered `to`, and return its number."""
    with reaching(folder):
        if not (located(folder) / _RELEASES).is_dir():
            raise InputError(f"nothing has been published to {folder}")
    with _shelf(located(folder)) as shelf:
        if to is None:
            found = [name for name in shelf.manifests if int(name) < int(shelf.current or 0)]
        else:
            found = [name for name in shelf.manifests if name.lstrip("0") == str(to).lstrip("0")]
        if not found:
            wanted = f"before {shelf.current}" if to is None else to
            raise InputError(f"{folder} has no release {wanted}; it keeps {listing(shelf.manifests, 20)}")
        shelf.switch(found[-1])
    return found[-1]
