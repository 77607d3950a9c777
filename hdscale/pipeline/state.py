"""What earlier runs of a pipeline finished, so that unchanged steps are skipped."""

import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from hdscale import __version__
from hdscale.errors import StoreError, redacted
from hdscale.execution.checkpoint import digest
from hdscale.pipeline.spec import Step, texts
from hdscale.pipeline.steps import PRECEDENTS
from hdscale.readers.rollcalls import beside
from hdscale.store.contents import read_contents
from hdscale.store.folder import attributes_of, is_sealed, verify
from hdscale.store.identity import identity
from hdscale.store.locations import is_url, read_file, resolved, write_file
from hdscale.store.withdrawing import name_beside

_FILE, _REMEMBERED = "steps.json", 2000


def signature(step: Step, ignored: Collection[str] = ()) -> str:
    """A hash of all that the step's answer depends on. Any file that an option names counts, unless `ignored`."""
    options = {key: value for key, value in step.options.items() if key not in (*PRECEDENTS, "memory_limit")}
    named = [text for value in options.values() for text in texts(value) if text not in (*step.outputs, *ignored)]
    files = [text for text in named if text in step.inputs or is_url(text) or _is_file(text)]
    local = [Path(text).expanduser() for text in files if not is_url(text)]
    files += [str(path) for file in local for name in ("members", "rollcalls") for path in beside(file, name)]
    # A signed URL changes from run to run while its file does not.
    shown = {key: redacted(value) for key, value in options.items()}
    return digest(__version__, step.kind, shown, list(map(_mark, files)))


def _mark(path: str) -> Any:
    """An appended store is known by the parts that it shows, so that a note on one of them is no change of data."""
    if "parts" in attributes_of(path):
        return [part.id for part in read_contents(path).shown]
    return identity(path)


def _is_whole(output: str) -> bool:
    try:
        if is_sealed(attributes_of(output)):
            verify(output, read=False)
    except StoreError:
        return False
    return True


def _is_file(text: str) -> bool:
    return os.path.isfile(os.path.expanduser(text)) or os.path.isfile(os.path.join(text, "zarr.json"))


class State:
    """For each step and destination: the marks of what it wrote, its signature, and what it reported."""

    def __init__(self, folder: Any) -> None:
        self._folder = folder
        try:
            self._entries: dict[str, Any] = json.loads(read_file(folder, _FILE) or b"{}")
        except ValueError:
            self._entries = {}

    def _key(self, step: Step) -> str:
        """By the outputs' paths from beside the state, so that the two can be moved together."""
        return digest(step.name, [name_beside(resolved(self._folder), resolved(output)) for output in step.outputs])

    def finished(self, step: Step, signed: str) -> dict[str, Any] | None:
        """What the step reported, if it need not run again: nothing has changed, and its outputs are whole."""
        entry = self._entries.get(self._key(step), {})
        if entry.get("signature") != signed or entry["outputs"] != list(map(identity, step.outputs)):
            return None
        return entry["report"] if all(map(_is_whole, step.outputs)) else None

    def begin(self, step: Step) -> bool:
        """Whether the step's outputs are the pipeline's own to replace. A store that was appended to never is."""
        # hdscale 0.1.0 went by absolute paths.
        key, first_key = self._key(step), digest(step.name, [str(resolved(output)) for output in step.outputs])
        own = key in self._entries or first_key in self._entries or not any(map(identity, step.outputs))
        if own and key not in self._entries:
            self._save(key, {})
        return own and not any("parts" in attributes_of(output) for output in step.outputs)

    def finish(self, step: Step, signed: str, report: dict[str, Any]) -> None:
        outputs = list(map(identity, step.outputs))
        self._save(self._key(step), {"outputs": outputs, "signature": signed, "report": report})

    def forget(self, step: Step) -> None:
        """Have the step run again."""
        if self._key(step) in self._entries:
            self._save(self._key(step), {})

    def _save(self, key: str, entry: dict[str, Any]) -> None:
        others = [pair for pair in self._entries.items() if pair[0] != key]
        self._entries = dict([*others[-_REMEMBERED:], (key, entry)])
        write_file(self._folder / _FILE, json.dumps(self._entries).encode())
