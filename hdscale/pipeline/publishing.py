"""Publishing a pipeline's outputs as a release."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import xarray as xr

from hdscale.errors import Busy, InputError
from hdscale.pipeline.gates import require_converged
from hdscale.pipeline.releases import INVENTORY, MANIFEST, Manifest, Releases, lock_releases
from hdscale.store.appended.contents import read_contents
from hdscale.store.files.locations import (
    CURRENT_RELEASE,
    make_folder,
    parse_location,
    resolve_location,
    translate_storage_errors,
)
from hdscale.store.format.opening import read_attributes
from hdscale.store.identity import identify_all_files


class Provenance(NamedTuple):
    """What a run's outputs were made from."""

    # A hash of the options and inputs of the steps that led to them.
    origin: str
    # For each store that the pipeline appends to, the ids of its parts.
    parts: Mapping[str, list[str]]
    # The steps were run again although nothing had changed, so their outputs are new whatever their origin.
    is_forced: bool


def publish(provenance: Provenance, /, outputs: str | list[str], to: str, *, keep: int = 3) -> xr.Dataset:
    """Copy files and stores into a new release, and make it current. The options are declared in `PUBLISH`."""
    paths = [outputs] if isinstance(outputs, str) else outputs
    sources = {resolve_location(path).name: resolve_location(path) for path in paths}
    if len(sources) < len(paths) or not paths or {MANIFEST, INVENTORY} & set(sources):
        raise InputError(f"outputs must be one or more paths whose names differ, and none may be named {MANIFEST}")
    identities = {name: identify_all_files(source) for name, source in sources.items()}
    for name, source in sources.items():
        if identities[name] is None:
            raise InputError(f"{source} does not exist")
        require_converged(xr.Dataset(attrs=read_attributes(source)), source)
    with translate_storage_errors(to):
        folder = parse_location(to)
        make_folder(folder)

    with lock_releases(folder) as releases:
        previous = releases.current
        for store, ids in provenance.parts.items():
            if set(ids) - {part.id for part in read_contents(store).parts}:
                raise Busy(f"{folder} was rolled back during this run, so its outputs are out of date; run again")
        manifest = Manifest(
            outputs=identities,
            published=False,
            previous=previous or "",
            origin=provenance.origin,
            parts={releases.name_store(store): ids for store, ids in provenance.parts.items()},
        )
        number = _find_same_release(releases, manifest, provenance.is_forced) or releases.add(sources, manifest)
        if not releases.manifests[number].published:
            releases.make_current(number)
            releases.write_manifest(number, replace(releases.manifests[number], published=True))
        releases.keep_last(keep)

    if releases.current != previous:
        summary = f"Published release {number} as {folder / CURRENT_RELEASE}."
    else:
        summary = f"Release {number} holds these; {previous} stays {folder / CURRENT_RELEASE}."
    return xr.Dataset(attrs={"summary": [summary], "release": number})


def _find_same_release(releases: Releases, new: Manifest, is_forced: bool) -> str | None:
    """A release that is the same as the new one, and is current, was rolled back, or was never made current."""
    for number, manifest in releases.manifests.items():
        if manifest.published:
            is_candidate = releases.current is not None and int(number) >= int(releases.current)
        else:
            is_candidate = manifest.previous == new.previous or number == releases.current
        is_same = manifest.outputs == new.outputs or (manifest.origin == new.origin and not is_forced)
        if is_candidate and is_same:
            return number
    return None
