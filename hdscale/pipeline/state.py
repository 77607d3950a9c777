"""What earlier runs of a pipeline finished, so that unchanged steps are skipped."""

import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from hdscale import __version__
from hdscale.errors import StoreError, redact_urls
from hdscale.execution.checkpoint import hash_values
from hdscale.pipeline.definition import Step
from hdscale.pipeline.record import StepRecord
from hdscale.readers.layouts.rollcalls import list_companion_files
from hdscale.store.appended.withdrawing import to_relative_name
from hdscale.store.files.locations import is_url, read_file, resolve_location, write_file
from hdscale.store.format.opening import is_appended, is_sealed, read_attributes, verify_store
from hdscale.store.identity import identify_data

_FILE_NAME = "steps.json"
_MOST_ENTRIES = 2000


def hash_step(step: Step, ignored: Collection[str] = ()) -> str:
    """A hash of all that the step's answer depends on. Any file that an option names counts, unless `ignored`."""
    keys = [key for key in step.options if key not in (*step.earlier_results, "memory_limit")]
    texts = [text for text in step.texts(keys) if text not in (*step.outputs, *ignored)]
    files = [text for text in texts if text in step.inputs or is_url(text) or _is_file_or_store(text)]
    local = [Path(text).expanduser() for text in files if not is_url(text)]
    files += [str(path) for file in local for path in list_companion_files(file)]
    # A signed URL changes from run to run while its file does not.
    options = {key: redact_urls(step.options[key]) for key in keys}
    return hash_values(__version__, step.command, options, list(map(identify_data, files)))


def _is_whole(output: str) -> bool:
    try:
        if is_sealed(read_attributes(output)):
            verify_store(output, read=False)
    except StoreError:
        return False
    return True


def _is_file_or_store(text: str) -> bool:
    return os.path.isfile(os.path.expanduser(text)) or os.path.isfile(os.path.join(text, "zarr.json"))


class State:
    """For each step and destination: the identities of what it wrote, its hash, and its outcome."""

    def __init__(self, folder: Any) -> None:
        self._folder = folder
        try:
            self._entries: dict[str, dict[str, Any]] = json.loads(read_file(folder, _FILE_NAME) or b"{}")
        except ValueError:
            self._entries = {}

    def earlier_outcome(self, step: Step, step_hash: str) -> StepRecord | None:
        """The step's last outcome, if it need not run again: nothing has changed, and its outputs are whole."""
        entry = self._entries.get(self._key(step), {})
        if entry.get("signature") != step_hash or entry["outputs"] != list(map(identify_data, step.outputs)):
            return None
        return entry["report"] if all(map(_is_whole, step.outputs)) else None

    def claim_outputs(self, step: Step) -> bool:
        """Note that the step is about to write, and say whether what is at its outputs is the pipeline's to replace.

        A store that was appended to never is.
        """
        key = self._key(step)
        # hdscale 0.1.0 keyed its entries by absolute paths.
        absolute_key = hash_values(step.name, [str(resolve_location(output)) for output in step.outputs])
        is_ours = key in self._entries or absolute_key in self._entries or not any(map(identify_data, step.outputs))
        if is_ours and key not in self._entries:
            self._save(key, {})
        return is_ours and not any(is_appended(read_attributes(output)) for output in step.outputs)

    def finish(self, step: Step, step_hash: str, outcome: StepRecord) -> None:
        outputs = list(map(identify_data, step.outputs))
        self._save(self._key(step), {"outputs": outputs, "signature": step_hash, "report": outcome})

    def forget(self, step: Step) -> None:
        """Have the step run again."""
        if self._key(step) in self._entries:
            self._save(self._key(step), {})

    def _key(self, step: Step) -> str:
        """The outputs' paths are taken relative to the state's folder, so that the two can be moved together."""
        return hash_values(
            step.name,
            [to_relative_name(resolve_location(self._folder), resolve_location(output)) for output in step.outputs],
        )

    def _save(self, key: str, entry: dict[str, Any]) -> None:
        others = [pair for pair in self._entries.items() if pair[0] != key]
        self._entries = dict([*others[-_MOST_ENTRIES:], (key, entry)])
        write_file(self._folder / _FILE_NAME, json.dumps(self._entries).encode())
