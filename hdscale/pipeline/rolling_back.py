"""Going back to an earlier release, and to the data that it was made from."""

import logging
from dataclasses import replace
from functools import partial
from typing import Any

from hdscale.declarations.shared import Location
from hdscale.errors import InputError, StoreError, quote_some
from hdscale.matrices.ingestion import lock_for_appending
from hdscale.pipeline.releases import RELEASES, Releases, lock_releases
from hdscale.readers.provenance import find_original
from hdscale.store.appended.withdrawing import describe_withdrawal, restore, withdraw
from hdscale.store.files.locations import parse_location, translate_storage_errors
from hdscale.store.format.opening import read_kind

_log = logging.getLogger("hdscale")


def roll_back(folder: Location, to: str | int | None) -> str:
    """Make the release numbered `to` current, or else the one before the current one, and return its number."""
    with translate_storage_errors(folder):
        if not (parse_location(folder) / RELEASES).is_dir():
            raise InputError(f"nothing has been published to {folder}")
    with lock_releases(parse_location(folder)) as releases:
        current = releases.current
        number = _find_release(releases, to)
        if not number:
            wanted = f"before {current}" if to is None else to
            raise InputError(f"{folder} has no release {wanted}; it keeps {quote_some(releases.manifests, 20)}")
        target = releases.manifests[number]
        leaving = releases.manifests[current] if current else target
        releases.verify(number)
        if leaving.origin is None and leaving is not target:
            _log.warning(
                "release %s was made by hdscale 0.1.0, so any data appended for it stay in their store", current
            )
        # The data go first: were this cut off, the same command would still know which release it was leaving.
        for name in {**leaving.parts, **target.parts}:
            _match_parts(releases.locate_store(name), leaving.parts.get(name, []), target.parts.get(name))
        if current:
            releases.write_manifest(current, replace(leaving, published=True))
        releases.make_current(number)
        releases.write_manifest(number, replace(target, published=True))
    return number


def _find_release(releases: Releases, to: str | int | None) -> str | None:
    if to is None:
        return releases.current and releases.predecessor_of(releases.current)
    return next((name for name in releases.manifests if name.lstrip("0") == str(to).lstrip("0")), None)


def _match_parts(path: Any, leaving: list[str], wanted: list[str] | None) -> None:
    """Take out the parts that only the release being left had, and put back those that the release gone to had."""
    try:
        if not read_kind(path):
            raise StoreError(f"{path} does not exist")
        with lock_for_appending(path) as (store, runtime):
            if wanted is None:
                # A release that does not list its parts was made before the store had any but its first.
                wanted = [part.id for part in store.contents.parts[:1]]
            unwanted = set(leaving) - set(wanted)
            for withdrawal in withdraw(store, unwanted, "rollback", runtime.budget, partial(find_original, store=path)):
                _log.warning("%s", describe_withdrawal(withdrawal, path))
            for line in restore(store, wanted, pending=False):
                _log.warning("%s", line)
    except StoreError as error:
        # Going back to a good release is too urgent to wait for a store to be mended.
        _log.warning("the appended data could not be made to match the release: %s", error)
