"""Publishing a pipeline's outputs as a release, and going back to an earlier one."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import xarray as xr

from hdscale.errors import Busy, InputError, StoreError, check_count, listing
from hdscale.matrices.ingestion import changing
from hdscale.pipeline.gates import require_converged
from hdscale.pipeline.releases import INVENTORY, MANIFEST, RELEASES, Manifest, Releases, releases_in
from hdscale.readers.provenance import original
from hdscale.store.contents import read_contents
from hdscale.store.folder import attributes_of, kind_of
from hdscale.store.identity import whole_identity
from hdscale.store.locations import CURRENT, located, make_folder, reaching, resolved
from hdscale.store.withdrawing import described, name_beside, place_beside, restore, withdraw

_log = logging.getLogger("hdscale")


class Provenance(NamedTuple):
    """What a run's outputs were made from."""

    # A hash of the options and inputs of the steps that led to them.
    origin: str
    # For each store that the pipeline appends to, the ids of its parts.
    parts: Mapping[str, list[str]]
    # The steps were run again although nothing had changed, so their outputs are new whatever their origin.
    forced: bool


def publish(provenance: Provenance, /, outputs: list[str], to: str, *, keep: int = 3) -> xr.Dataset:
    """Copy files and stores into a new release under `to`, make it `to/current`, and keep the last `keep`."""
    check_count("keep", keep)
    sources = {resolved(output).name: resolved(output) for output in outputs}
    if len(sources) < len(outputs) or not outputs or {MANIFEST, INVENTORY} & set(sources):
        raise InputError(f"outputs must be one or more paths whose names differ, and none {MANIFEST}")
    marks = {name: whole_identity(source) for name, source in sources.items()}
    for name, source in sources.items():
        if marks[name] is None:
            raise InputError(f"{source} does not exist")
        require_converged(xr.Dataset(attrs=attributes_of(source)), source)
    with reaching(to):
        make_folder(folder := located(to))
    with releases_in(folder) as releases:
        parts, before = {}, releases.current
        for store, ids in provenance.parts.items():
            if set(ids) - {part.id for part in read_contents(store).parts}:
                raise Busy(f"{folder} was rolled back during this run, so its outputs are out of date; run again")
            parts[name_beside(_anchor(folder), resolved(store))] = ids
        manifest = Manifest(marks, False, before or "", provenance.origin, parts)
        name = _already_made(releases, manifest, provenance.forced) or releases.add(sources, manifest)
        if not releases.manifests[name].published:
            releases.switch(name)
            releases.describe(name, replace(releases.manifests[name], published=True))
        releases.keep_last(keep)
    if releases.current != before:
        said = f"Published release {name} as {folder / CURRENT}."
    else:
        said = f"Release {name} holds these; {before} stays {folder / CURRENT}."
    return xr.Dataset(attrs={"summary": [said], "release": name})


def _already_made(releases: Releases, new: Manifest, forced: bool) -> str | None:
    """A release that is the same as the new one, and is current, was rolled back, or was cut off before its switch."""
    for name, made in releases.manifests.items():
        if made.published:
            counts = releases.current is not None and int(name) >= int(releases.current)
        else:
            counts = made.previous == new.previous or name == releases.current
        if counts and (made.outputs == new.outputs or (made.origin == new.origin and not forced)):
            return name
    return None


def rollback(folder: Any, *, to: str | int | None = None) -> str:
    """Make current the release that was so before this one, or the one numbered `to`, and return its number.

    Data that a pipeline appended after that release are taken out of their store, and a warning says where they are set
    aside. Going forward again with `to` puts them back.
    """
    with reaching(folder):
        if not (located(folder) / RELEASES).is_dir():
            raise InputError(f"nothing has been published to {folder}")
    with releases_in(located(folder)) as releases:
        current = releases.current
        if to is None:
            found = current and releases.before(current)
        else:
            found = next((name for name in releases.manifests if name.lstrip("0") == str(to).lstrip("0")), None)
        if not found:
            wanted = f"before {current}" if to is None else to
            raise InputError(f"{folder} has no release {wanted}; it keeps {listing(releases.manifests, 20)}")
        target = releases.manifests[found]
        left = releases.manifests[current] if current else target
        releases.verify(found)
        if left.origin is None and left is not target:
            _log.warning(
                "release %s was made by hdscale 0.1.0, so any data appended for it stay in their store", current
            )
        # The data go first: were this cut off, the same command would still know which release it was leaving.
        for name in {**left.parts, **target.parts}:
            _match_data(place_beside(_anchor(releases.folder), name), left.parts.get(name, []), target.parts.get(name))
        if current:
            releases.describe(current, replace(left, published=True))
        releases.switch(found)
        releases.describe(found, replace(target, published=True))
    return found


def _anchor(folder: Any) -> Any:
    """Stores are named by their paths from the published folder, in which this lies."""
    return resolved(folder) / RELEASES


def _match_data(path: Any, left: list[str], wanted: list[str] | None) -> None:
    """Take out the parts that only the release being left had, and put back those that the release gone to had."""
    try:
        if not kind_of(path):
            raise StoreError(f"{path} does not exist")
        with changing(path) as (store, runtime):
            if wanted is None:
                # A release that does not list its parts was made before the store had any but its first.
                wanted = [part.id for part in store.contents.parts[:1]]
            unwanted = set(left) - set(wanted)
            for one in withdraw(store, unwanted, "rollback", runtime.budget, partial(original, store=path)):
                _log.warning("%s", described(one, path))
            for line in restore(store, wanted, pending=False):
                _log.warning("%s", line)
    except StoreError as error:
        # Going back to a good release is too urgent to wait for a store to be mended.
        _log.warning("the appended data could not be made to match the release: %s", error)
