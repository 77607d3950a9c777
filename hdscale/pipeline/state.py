"""What earlier runs of a pipeline finished, so that unchanged steps are skipped."""

import json
import os
from pathlib import Path
from typing import Any

from hdscale import __version__
from hdscale.errors import redacted
from hdscale.pipeline.spec import Step, texts
from hdscale.pipeline.steps import PRECEDENTS
from hdscale.readers.rollcalls import beside
from hdscale.runtime.checkpoint import digest
from hdscale.store.identity import identity
from hdscale.store.locations import is_url, read_file, resolved, write_file

_FILE, _REMEMBERED = "steps.json", 2000


def signature(step: Step) -> str:
    """A hash of all that the step's answer depends on. Any option that names a file counts as an input."""
    options = {key: value for key, value in step.options.items() if key not in (*PRECEDENTS, "memory_limit")}
    named = [text for value in options.values() for text in texts(value) if text not in step.outputs]
    files = [text for text in named if text in step.inputs or is_url(text) or _is_file(text)]
    local = [Path(text).expanduser() for text in files if not is_url(text)]
    files += [str(path) for file in local for name in ("members", "rollcalls") for path in beside(file, name)]
    # A signed URL changes from run to run while its file does not.
    shown = {key: redacted(value) for key, value in options.items()}
    return digest(__version__, step.kind, shown, list(map(identity, files)))


def _is_file(text: str) -> bool:
    return os.path.isfile(os.path.expanduser(text)) or os.path.isfile(os.path.join(text, "zarr.json"))


class State:
    """For each step and destination: the marks of what it wrote, its signatures, and what it reported."""

    def __init__(self, folder: Any) -> None:
        self._folder = folder
        try:
            self._entries: dict[str, Any] = json.loads(read_file(folder, _FILE) or b"{}")
        except ValueError:
            self._entries = {}

    def _key(self, step: Step) -> str:
        return digest(step.name, [str(resolved(output)) for output in step.outputs])

    def _intact(self, step: Step) -> dict[str, Any]:
        """The step's entry, if its outputs are still as it left them."""
        entry = self._entries.get(self._key(step), {})
        return entry if entry.get("outputs") == list(map(identity, step.outputs)) else {}

    def finished(self, step: Step, signed: str) -> dict[str, Any] | None:
        """What the step reported, if it need not run again."""
        entry = self._intact(step)
        return entry["report"] if signed in entry.get("signatures", ()) else None

    def begin(self, step: Step) -> tuple[bool, list[str]]:
        """Whether the step's outputs are the pipeline's own to replace, and the signatures that will still hold."""
        key = self._key(step)
        own = key in self._entries or not any(map(identity, step.outputs))
        # What was appended is still in the store, and must not be appended again over later values.
        holding = self._intact(step).get("signatures", []) if step.options.get("append") else []
        if own and key not in self._entries:
            self._save(key, {})
        return own, holding

    def finish(self, step: Step, signatures: list[str], report: dict[str, Any]) -> None:
        outputs = list(map(identity, step.outputs))
        self._save(self._key(step), {"outputs": outputs, "signatures": signatures, "report": report})

    def _save(self, key: str, entry: dict[str, Any]) -> None:
        others = [pair for pair in self._entries.items() if pair[0] != key]
        self._entries = dict([*others[-_REMEMBERED:], (key, entry)])
        write_file(self._folder / _FILE, json.dumps(self._entries).encode())
